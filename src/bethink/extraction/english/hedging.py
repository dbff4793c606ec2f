"""Asides that lower the certainty of what stands beside them."""

from collections.abc import Sequence

from bethink.extraction.english import words
from bethink.extraction.english.clauses import Clause


def is_hedged(clauses: Sequence[Clause], at: int, asides: Sequence[int]) -> bool:
    """By its own words, by an aside that opens the sentence, or by one nearby."""
    clause = clauses[at]
    is_unsure = clause.has("softening") and any(
        each.is_a("sureness") for each in clause.after("front")
    )
    is_checked = len(clause.arguments) > 1 and any(
        each.head == "right" for each in clause.objects[1:] + clause.after("in", "at")[1:]
    )
    is_near = any(each != at and (each == 0 or at - 1 <= each <= at + 2) for each in asides)
    return clause.has("hedges") or is_unsure or is_checked or is_near


def is_aside(clauses: Sequence[Clause], at: int) -> bool:
    """True of a bare "I think", "maybe", "rumour has it" or "no idea if that's true"."""
    clause, rest = clauses[at], clauses[at + 1 : at + 2]
    if clause.verb is None and clause.has("hedges"):
        return not clause.objects
    if _surmises(clause):
        return True
    is_told = clause.lemma == "hear" or (clause.lemma == "tell" and clause.is_passive)
    if clause.is_a("opining") or is_told:
        is_bare = not (clause.arguments or clause.child or clause.is_inverted)
        return clause.has_subject("i") and is_bare and all("," in each.openers for each in rest)
    return clause.child is None and _doubts(clause) and not any(map(_asks_about_more, rest))


def _surmises(clause: Clause) -> bool:
    if clause.lemma not in ("be", "have", "get", "go") or clause.tense != "present":
        return False
    nouns = [each for each in clause.subjects + clause.objects if not each.pronoun]
    return bool(nouns) and all(each.is_a("surmise") for each in nouns)


def _asks_about_more(clause: Clause) -> bool:
    is_about_the_truth = clause.lemma == "be" and clause.has_subject("that", "it", "this")
    return not words.of("asking").isdisjoint(clause.openers) and not is_about_the_truth


def _doubts(clause: Clause) -> bool:
    said = {clause.lemma, *(word for each in clause.objects for word in each.words)}
    is_possible = clause.verb is not None and clause.verb.modal in ("could", "might", "may")
    if not words.of("fallible").isdisjoint(
        said | {t.word for t in (clause.verb.chain if clause.verb else ())}
    ):
        return is_possible or not words.of("conditions").isdisjoint(clause.openers)
    if words.of("sureness").isdisjoint(said):
        return False
    is_negated = clause.is_negated or any(each.is_denied for each in clause.arguments)
    return is_negated and all(each.pronoun or each.has("sureness") for each in clause.phrases)
