"""Whether a speaker asserts a clause, how firmly, and of what time."""

from collections.abc import Sequence
from typing import NamedTuple

from bethink.extraction.english import hedging, words
from bethink.extraction.english.clauses import Clause
from bethink.storage.ledger.findings import HEDGED_CERTAINTY

PLAIN = 1.0
IMPLIED = 0.85
REPORTED = 0.7
GUESSED = 0.5
POSSIBLE = 0.4
UNREAL = 0.0
"""A question, a wish, a condition or an order."""


class Stance(NamedTuple):
    certainty: float = PLAIN
    tense: str = "present"
    phase: str = ""
    """After a verb such as "began", "quit", "intend" or a modal: start, stop, plan, can or may."""
    is_negated: bool = False

    def at_most(self, certainty: float) -> "Stance":
        return self._replace(certainty=min(self.certainty, certainty))


def stances(clauses: Sequence[Clause], *, asks: bool) -> dict[Clause, Stance]:
    """For one sentence. `asks` says that it ends with a question mark."""
    found: dict[Clause, Stance] = {}
    asides = [at for at in range(len(clauses)) if hedging.is_aside(clauses, at)]
    for at, clause in enumerate(clauses):
        stance = _own(clause, clauses[at + 1 :])
        if clause.parent:
            stance = _governed(clause, stance, clause.parent, found[clause.parent])
        if hedging.is_hedged(clauses, at, asides):
            stance = stance.at_most(HEDGED_CERTAINTY)
        elif asks and _is_asked(clause, clauses[at + 1 :]):
            stance = stance.at_most(UNREAL)
        found[clause] = stance
    return found


def is_order(clause: Clause) -> bool:
    verb = clause.verb
    if verb is None or verb.form != "base" or clause.is_dependent or clause.subjects:
        return False
    is_own = clause.is_a("subjectless") or (clause.is_negated and clause.is_a("liking"))
    return not clause.is_inverted and (not is_own or verb.chain[0].word == "be")


def _own(clause: Clause, later: Sequence[Clause]) -> Stance:
    stance = Stance(PLAIN, clause.tense, is_negated=clause.is_negated)
    is_conditional = not words.of("conditions").isdisjoint(clause.openers)
    is_indirect = clause.opener in words.of("asking") and not clause.subjects
    is_whenever = clause.opener in ("when", "after") and clause.tense not in ("past", "progressive")
    if is_conditional or is_indirect or is_whenever or clause.is_inverted or is_order(clause):
        return stance.at_most(UNREAL)
    if clause.has("unreal") and not any(each.is_a("sureness") for each in clause.phrases):
        return stance.at_most(UNREAL)
    if clause.is_dependent and clause.parent is None:
        return _ungoverned(clause, stance, later)
    return _by_modal(clause.verb.modal, stance) if clause.verb and clause.verb.modal else stance


def _by_modal(modal: str, stance: Stance) -> Stance:
    if modal == "can":
        return stance._replace(phase="can")
    if stance.tense == "future":
        return stance
    if modal == "used_to" and not stance.is_negated:
        return stance._replace(phase="stop")
    if modal in ("may", "might", "could", "must") and not stance.is_negated:
        return stance._replace(phase="may").at_most(POSSIBLE)
    return stance.at_most(UNREAL)


def _ungoverned(clause: Clause, stance: Stance, later: Sequence[Clause]) -> Stance:
    """ "Being diabetic, I…" is so, and "Living in Oslo would be…" is not."""
    if clause.link or (clause.verb and clause.verb.is_infinitive) or clause.opener in ("and", "or"):
        return stance.at_most(UNREAL)
    if clause.lemma == "use":  # "Using the SDK" opens an order
        return stance.at_most(UNREAL)
    if clause.opener in ("after", "since"):
        return stance._replace(tense="past")
    if later and later[0].verb and "," not in later[0].openers and not clause.openers:
        main = later[0].verb  # whose subject the gerund is
        is_felt = main.lemma != "be" and not main.modal and main.tense != "past"
        return stance.at_most(PLAIN if is_felt else UNREAL)
    is_anothers = later and later[0].subjects and not later[0].has_subject("i", "we")
    return stance.at_most(UNREAL) if is_anothers and not clause.openers else stance


def _governed(clause: Clause, own: Stance, parent: Clause, outer: Stance) -> Stance:
    if not clause.is_dependent and not clause.shares_subject:
        return own.at_most(_vouched(clause, parent, outer) if clause.subjects else UNREAL)
    is_infinitive = clause.verb is not None and clause.verb.is_infinitive
    is_negated = outer.is_negated != clause.is_negated
    is_direct = not outer.phase and (parent.lemma == "be" or not parent.objects)
    if parent.is_a("stopping", "starting"):
        phase = "stop" if parent.is_a("stopping") else "start"
        happened = outer.tense in ("past", "perfect") or parent.lemma == "be"
        is_purpose = phase == "stop" and is_infinitive
        is_real = happened and is_direct and not is_negated and not is_purpose
        return Stance(outer.certainty * is_real, "past", phase)
    if parent.is_a("planning") or (
        parent.lemma == "go" and outer.tense == "progressive" and is_infinitive
    ):
        is_current = outer.tense != "past" or parent.lemma == "decide"
        is_dropped = is_negated or clause.link == "against"
        return Stance(outer.certainty * (is_current and is_direct), "future", "plan", is_dropped)
    if parent.is_a("learning") and clause.is_a("tastes") and outer.tense in ("past", "perfect"):
        return Stance(outer.certainty * (not is_negated), "past", "start")
    if parent.is_a("seeming") or (parent.lemma == "suppose" and parent.is_passive):
        return outer._replace(is_negated=is_negated).at_most(HEDGED_CERTAINTY)
    if parent.is_a("continuing") and not clause.link and not is_infinitive:
        is_distaste = parent.is_a("liking") and outer.is_negated
        tense = "present" if parent.lemma == "grow" else outer.tense
        return outer._replace(tense=tense, is_negated=is_negated).at_most(PLAIN * (not is_distaste))
    if parent.is_a("succeeding") or (parent.lemma == "have" and outer.tense == "past"):
        return outer.at_most(PLAIN * (not is_negated))
    return own.at_most(UNREAL)


def _vouched(clause: Clause, parent: Clause, outer: Stance) -> float:
    """How far a verb such as "know", "think" or "wish" stands behind what follows it."""
    is_own = not parent.subjects or parent.has_subject("i", "we")
    if "like" in parent.particles and not parent.is_a("opining", "reporting"):
        return UNREAL  # explain it like I'm five
    if parent.is_a("opining") and not is_order(parent):
        holds = is_own and outer.tense != "past" and not outer.is_negated
        return min(outer.certainty, HEDGED_CERTAINTY) * holds
    if parent.is_a("reporting"):
        if parent.lemma == "tell" and parent.is_inverted:
            return PLAIN
        # People quote what others say of them mostly to deny it, unless a doctor said it.
        is_credible = not clause.has_subject("i") or any(
            e.is_a("examiners") for e in parent.subjects
        )
        is_hearsay = (not is_own and is_credible) or parent.is_passive or not parent.is_a("saying")
        return min(outer.certainty, REPORTED) * (is_hearsay and not outer.is_negated)
    if parent.lemma == "be":
        return _vouched_by_noun(parent, outer) * (not outer.is_negated)
    if parent.is_a("imagining") or not parent.is_a("factive"):
        return UNREAL
    if parent.has("hedges") or (parent.parent and parent.parent.lemma == "seem"):
        return HEDGED_CERTAINTY
    return PLAIN * (not outer.is_negated or parent.lemma not in ("mean", "remember", "recall"))


def _vouched_by_noun(parent: Clause, outer: Stance) -> float:
    """After "the thing is", "my guess is", "my hope is" and "I'm fairly sure"."""
    if any(each.is_a("surmise") for each in parent.phrases):
        return min(outer.certainty, HEDGED_CERTAINTY)
    if any(each.is_a("sureness") for each in parent.objects) and (
        parent.has("softening") or len(parent.objects[0].tokens) > 1
    ):
        return min(outer.certainty, REPORTED)
    return outer.certainty * (not any(each.is_a("imagining") for each in parent.subjects))


def _is_asked(clause: Clause, later: Sequence[Clause]) -> bool:
    """A statement with a question mark is asked, unless something else does the asking."""
    is_reason = not words.of("causal").isdisjoint(clause.openers)
    is_unsure = clause.is_a("opining") and clause.has_subject("i")
    has_asker = is_unsure or any(each.is_inverted or each.openers for each in later)
    has_tail = any(each.joint == "," for each in clause.arguments)
    is_given = clause.parent is not None and (
        clause.parent.is_inverted or clause.parent.is_a("opining")
    )
    return not (is_reason or has_asker or has_tail or is_given)
