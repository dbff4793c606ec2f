"""What a clause's tense and polarity make of its predicate: a statement, a change or an ending."""

from typing import NamedTuple

from bethink.extraction.english.clauses import Clause
from bethink.extraction.english.stance import PLAIN, REPORTED, Stance
from bethink.nlp.dates import Days
from bethink.storage.ledger.findings import ClaimKind


class Told(NamedTuple):
    """All of a claim but its subject and its value."""

    kind: str = ClaimKind.STATEMENT
    certainty: float = PLAIN
    days: Days | None = None
    due: Days | None = None
    is_presumed: bool = False


def told(effect: str, clause: Clause, stance: Stance) -> Told | None:
    """For an effect of frames.txt. None if the clause makes no claim."""
    kind = _kind(effect, clause, stance)
    if kind is None and effect == "abode" and _is_bygone(clause, stance):
        return Told(ClaimKind.ENDING, min(stance.certainty, REPORTED))
    if kind is None or not stance.certainty:
        return None
    date = clause.date or (clause.parent.date if clause.parent else None)
    is_start = date and (date.bound == "since" or kind != ClaimKind.STATEMENT)
    days = date.past if date and is_start and date.bound not in ("before", "after") else None
    is_booked = effect == "ever" and clause.is_a("arranging")
    return Told(kind, stance.certainty, days, date.future if date and is_booked else None)


def _kind(effect: str, clause: Clause, stance: Stance) -> ClaimKind | None:
    if effect == "cannot":
        return ClaimKind.STATEMENT if stance.phase == "can" and stance.is_negated else None
    if effect in ("state", "abode") or (
        effect == "habit"
        and (stance.tense == "present" or stance.phase or clause.has_been_going_on)
    ):
        return _state(clause, stance)
    if stance.is_negated or stance.phase in ("stop", "plan", "can") or stance.tense == "future":
        return None
    if effect == "ever":
        return None if clause.is_a("planning") and stance.tense == "past" else ClaimKind.STATEMENT
    if effect == "lacks":
        return ClaimKind.ENDING if stance.tense != "past" or clause.date or stance.phase else None
    is_done = stance.tense in ("past", "perfect") or (
        clause.is_passive and stance.tense == "present"
    )
    return {"begins": ClaimKind.CHANGE, "ends": ClaimKind.ENDING}.get(effect) if is_done else None


def _state(clause: Clause, stance: Stance) -> ClaimKind | None:
    if stance.phase in ("start", "stop"):
        return ClaimKind.CHANGE if stance.phase == "start" else ClaimKind.ENDING
    is_skill = clause.lemma in ("speak", "play") and not clause.has_subject("we")
    if stance.phase == "plan" or (stance.phase == "can" and not is_skill):
        return None
    if stance.tense == "past" and clause.has("over") and not stance.is_negated:
        return ClaimKind.ENDING
    if not _holds_now(clause, stance):
        return None
    if stance.is_negated:
        is_occasion = clause.date is not None or clause.has("occasional")
        return None if is_occasion and stance.tense != "perfect" else ClaimKind.ENDING
    return (
        ClaimKind.CHANGE
        if clause.has("present") and "still" not in clause.adverbs
        else ClaimKind.STATEMENT
    )


def _holds_now(clause: Clause, stance: Stance) -> bool:
    is_lifelong = any(each.is_a("lasting") for each in clause.after("when"))
    if stance.tense == "perfect":
        return is_lifelong or clause.has("lasting") or clause.is_passive or stance.is_negated
    if stance.tense == "past":  # "lived here all my life" has dropped its "have"
        return is_lifelong
    is_dated = clause.date is not None and clause.date.bound is None
    return stance.tense != "future" and not (is_dated and stance.tense == "progressive")


def _is_bygone(clause: Clause, stance: Stance) -> bool:
    """People say "I lived in Paris" of where they live no longer."""
    is_an_occasion = clause.date is not None and clause.date.relative
    is_plain = clause.tense == "past" and not stance.phase and not stance.is_negated
    return (
        is_plain and stance.certainty > 0 and not is_an_occasion and "still" not in clause.adverbs
    )
