"""Tie a clause to those before it: what governs it, and the subject or object that it omits."""

from collections.abc import Sequence

from bethink.extraction.english import words
from bethink.extraction.english.clauses import Argument, Clause
from bethink.extraction.english.phrases import Phrase, Verb

_GOVERNING = ("factive", "opining", "reporting", "imagining")


def connect(clause: Clause, before: Sequence[Clause], *, is_adjacent: bool) -> None:
    """`is_adjacent` says that no mark or conjunction parts it from the last."""
    last = before[-1]
    if clause.opener in ("who", "which", "that") and not clause.subjects and last.phrases:
        clause.subjects, clause.openers = last.phrases[-1:], ["relative"]
        return
    is_finite = not clause.is_dependent and not (clause.is_passive and not clause.subjects)
    if is_adjacent and is_finite and not clause.subjects:
        _resume(clause, last)
        return
    has_thing = last.lemma != "be" and any(not each.pronoun for each in last.objects)
    takes_clause = last.is_a(*_GOVERNING) and not has_thing and not _is_cleft(last, clause)
    takes_clause |= "like" in last.particles
    follows = is_adjacent or clause.openers == ["that"]
    if follows and (takes_clause or not is_finite):
        clause.parent, last.child = last, clause
    elif (follows or clause.opener in ("where", "which")) and not clause.is_inverted:
        _fill_gap(clause, last.phrases[-1:])
    elif clause.opener in ("and", "or") and len(clause.openers) == 1:
        _coordinate(clause, last)
    if not clause.subjects:
        _share_subject(clause, last if is_adjacent else _source(clause, before))


def _is_cleft(copula: Clause, clause: Clause) -> bool:
    """In "it's crab I'm allergic to"."""
    has_thing = any(
        each.tag in ("noun", "name") and not each.is_a("surmise") for each in copula.objects
    )
    return copula.lemma == "be" and has_thing and _has_gap(clause)


def _has_gap(clause: Clause) -> bool:
    return bool(clause.particles) or all(each.tag == "adjective" for each in clause.objects)


def _resume(clause: Clause, inner: Clause) -> None:
    """In "the city I live in is Leeds", the verb is the city's, and Leeds is where I live."""
    clause.subjects = inner.after("front")[-1:]
    if not clause.subjects:
        clause.parent = inner  # which vouches for nothing
    if clause.lemma == "be" and clause.tense == "present" and not clause.is_negated:
        _fill_gap(inner, clause.objects[:1])


def _fill_gap(clause: Clause, phrases: Sequence[Phrase]) -> None:
    """In "Leeds, where I live" and "the firm I work for"."""
    stranded = [each for each in clause.particles if each not in clause.true_particles]
    if clause.opener == "where":
        slots = ["in", "at"]
    else:
        slots = stranded or ["object"] * (
            _has_gap(clause) and not clause.is_a("opining") and clause.lemma != "be"
        )
    # "A book I love" does not say which, and one does not love all books.
    is_unsaid = clause.is_a("liking", "tastes")
    known = [each for each in phrases if not each.pronoun and not (is_unsaid and not each.is_bare)]
    clause.arguments += (Argument(slot, each) for slot in slots for each in known)


def _coordinate(clause: Clause, last: Clause) -> None:
    """The second of two stands under whatever governs the first."""
    if not clause.verb or not last.verb:
        return
    is_bare = not clause.subjects and clause.verb.form == "base"
    if is_bare and last.verb.is_infinitive:
        clause.set_verb(Verb(clause.verb.tokens, is_infinitive=True))
    if last.is_dependent == clause.is_dependent and not (clause.is_dependent and clause.subjects):
        clause.parent, clause.link = last.parent, last.link
        clause.openers[:0] = words.of("conditions").intersection(last.openers)


def _source(clause: Clause, before: Sequence[Clause]) -> Clause:
    """The clause whose subject a verb goes on with. "I" does not go on with "lives"."""
    is_third = clause.verb is not None and clause.verb.form == "s"
    for each in reversed(before):
        fits = not each.has_subject("i", "we") if is_third else each.opener != "relative"
        is_one_other = len(each.subjects) == 1 and each.verb is not None and each.verb.form == "s"
        if is_one_other and clause.verb and clause.verb.form == "base" and not clause.verb.modal:
            return Clause()  # nor does "he" with "love"
        if each.subjects and fits:
            return each
    if is_third and before[0].verb is None:  # "My sister, a nurse, lives in Oslo"
        return Clause(subjects=before[0].objects[:1])
    return Clause() if before[-1].subjects else before[-1]


def _share_subject(clause: Clause, source: Clause) -> None:
    clause.subjects, clause.shares_subject = list(source.subjects), source.verb is not None
    if (
        clause.opener not in ("and", "or")
        or "," in clause.openers
        or not (clause.verb and source.verb)
    ):
        return
    clause.is_inverted = source.is_inverted
    # In "I would be working there and living in Oslo", both verbs are under "would be".
    (own, *more), (*helpers, theirs) = clause.verb.chain, source.verb.chain
    is_alike = own.form == theirs.form or {own.form, theirs.form} == {"past", "participle"}
    if helpers and is_alike and not more and not (source.is_negated and clause.opener == "and"):
        own.form = theirs.form
        clause.set_verb(Verb([*helpers, *clause.verb.tokens]))
        clause.is_negated |= source.is_negated
