"""Match each correction in a message to the earlier claim that it puts right."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from typing import NamedTuple

from bethink.extraction.reader.claims import MIN_CHANCE, claims_of
from bethink.extraction.reader.marks import Kind, Mark, rounded
from bethink.extraction.reader.reading import Reading, proper_name
from bethink.extraction.turns import Turn
from bethink.knowledge.beliefs.attributes import default_attribute
from bethink.nlp.text.lexicon import relations_by_word
from bethink.nlp.text.terms import extract_terms
from bethink.storage.ledger.findings import Claim, ClaimKind

CORRECTING_KINDS = (Kind.CORRECTION, Kind.BARE_CORRECTION, Kind.WRONG)

# The model doubts that a bare value is a fact, since it often cannot see the claim that it fits.
# Once such a claim is found, an admission of a slip leaves little doubt.
ADMISSION = re.compile(r"\b(?:w?h?oops|typo|meant|mistake|misspoke|correction)\b|\w\*|\*\w", re.I)
_ADMITTED_CHANCE = 0.8
_MIN_FIT = 0.6  # How well a bare value must fit an earlier claim, by attribute and by spelling.


class _EarlierClaim(NamedTuple):
    """A claim that the same speaker made in a recent message."""

    claim: Claim
    turn: Turn


def apply_corrections(reading: Reading, claims: Sequence[Claim]) -> list[Claim]:
    """Return a message's other claims together with its corrections.

    A value that is named as wrong turns any new value of its attribute into a correction. If there
    is none, the value is only taken back.
    """
    marks = [e for e in reading.marks if e.kind in CORRECTING_KINDS and e.chance >= MIN_CHANCE]
    if not marks:
        return list(claims)
    earlier = list(_earlier_claims(reading))
    wrong = [claim for e in marks if e.kind == Kind.WRONG for claim in claims_of(reading, e)]
    named = [e for e in earlier if any(_is_named(each.value, e.claim) for each in wrong)]
    result = [_replacing(reading, each, wrong, earlier, is_admitted=False) for each in claims]
    for mark in marks:
        if mark.kind == Kind.CORRECTION:
            stated = claims_of(reading, mark)
            result += (_replacing(reading, e, wrong, earlier, is_admitted=True) for e in stated)
        elif mark.kind == Kind.BARE_CORRECTION:
            last = [e for e in earlier if e.turn is _own_turns(reading)[0]]
            admitted = _ADMITTED_CHANCE if ADMISSION.search(reading.quote(mark)) else 0.0
            chance = max(mark.chance, admitted, *(each.confidence for each in wrong))
            borne_out = replace(mark, chance=chance)
            result += _bare_correction(reading, borne_out, named if wrong else last)
    for claim in wrong:
        is_replaced = any(_is_named(claim.value, replace(e, value=e.replaces)) for e in result)
        if not is_replaced:
            result.append(replace(claim, kind=ClaimKind.CORRECTION, value="", replaces=claim.value))
    return result


def _own_turns(reading: Reading) -> list[Turn]:
    """Return the speaker's recent messages, latest first."""
    return [e for e in reversed(reading.earlier) if e.message.speaker == reading.message.speaker]


def _earlier_claims(reading: Reading) -> Iterator[_EarlierClaim]:
    for turn in _own_turns(reading):
        for claim in turn.findings.claims if turn.findings else ():
            if claim.value and claim.kind != ClaimKind.ENDING:
                yield _EarlierClaim(claim, turn)


def _is_named(words: str, claim: Claim) -> bool:
    terms = set(extract_terms(words))
    return bool(terms) and terms <= set(extract_terms(claim.value))


def _replacing(
    reading: Reading,
    claim: Claim,
    wrong: Sequence[Claim],
    earlier: Sequence[_EarlierClaim],
    *,
    is_admitted: bool,
) -> Claim:
    """Return a claim as a correction, if a wrong value is named or the speaker admits a slip."""
    if claim.kind == ClaimKind.ENDING:
        return claim
    corrected = replace(claim, kind=ClaimKind.CORRECTION)
    subject = (claim.entity, claim.attribute)
    if named := next((each for each in wrong if (each.entity, each.attribute) == subject), None):
        confidence = max(claim.confidence, named.confidence)  # Each mark bears the other out.
        return replace(corrected, replaces=named.value, confidence=confidence)
    if not is_admitted:
        return claim
    same = [each for each in earlier if (each.claim.entity, each.claim.attribute) == subject]
    latest = [each for each in same if each.turn is same[0].turn]
    several = default_attribute(claim.attribute).several
    if several and latest and latest[0].turn is not _own_turns(reading)[0]:
        latest = [e for e in latest if _likeness(e.claim.value, claim.value) >= _MIN_FIT]
    if not latest or any(each.claim.value == claim.value for each in latest):
        return claim if several or latest else corrected
    slip = max(latest, key=lambda each: _likeness(each.claim.value, claim.value))
    _add_premises(reading, slip)
    return replace(corrected, replaces=slip.claim.value)


def _bare_correction(
    reading: Reading, mark: Mark, candidates: Sequence[_EarlierClaim]
) -> Iterator[Claim]:
    """Yield the candidate that a bare value such as "oops, 34" fits best, with that value."""
    value = reading.phrase(mark.value)

    def fit(candidate: _EarlierClaim) -> float:
        chances = mark.alternatives or {}
        name, old = candidate.claim.attribute, candidate.claim.value
        names = ("relation", "partner", "manager") if name in relations_by_word() else (name,)
        chance = sum(chances.get(each, chances["other"] + chances["likes"]) for each in names)
        is_same_sort = any(map(str.isdigit, value)) == any(map(str.isdigit, old))
        return 2 * chance + _likeness(value, old) + (0.2 if is_same_sort else -0.5)

    slip = max(candidates, key=fit, default=None)
    if slip and fit(slip) >= _MIN_FIT and value != slip.claim.value:
        _add_premises(reading, slip)
        is_name = default_attribute(slip.claim.attribute).is_of_entities
        yield replace(
            slip.claim,
            value=proper_name(value) if is_name else value,
            quote=reading.quote(mark),
            kind=ClaimKind.CORRECTION,
            replaces=slip.claim.value,
            confidence=min(slip.claim.confidence, rounded(mark.chance)),
        )


def _likeness(first: str, second: str) -> float:
    return SequenceMatcher(None, first.lower(), second.lower()).ratio()


def _add_premises(reading: Reading, slip: _EarlierClaim) -> None:
    reading.premises.add(slip.turn.message.seq)
    reading.premises.update(slip.turn.findings.premises if slip.turn.findings else ())
