"""What two extractors both found in a message counts once."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from bethink.language.lexicon import word_set
from bethink.language.terms import terms
from bethink.ledger.findings import AGENT, MODEL, Claim, Effect, Findings, Occurrence, Reading
from bethink.semantic.keys import entity_key

_ADDING = (AGENT, MODEL)


def distinct(readings: Sequence[Reading]) -> list[Reading]:
    """An agent's report adds to the rules' findings, and a model to both. Neither takes one away.

    Where two have a record, the later is left out. It stays only if it knows a plain statement
    for a change or a correction: either starts the belief afresh, so the two do not add up.
    """
    by_message = defaultdict(list)
    for each in readings:
        by_message[each.message.seq].append(each)
    found = []
    for some in by_message.values():
        kept = [each for each in some if each.findings.extractor not in _ADDING]
        for adding in (e for name in _ADDING for e in some if e.findings.extractor == name):
            beside = [each.findings for each in kept if each.known_until == adding.known_until]
            kept.append(replace(adding, findings=_beyond(adding.findings, beside)))
        found += kept
    return sorted(found, key=lambda each: each.entry)


def _beyond(modelled: Findings, ruled: Sequence[Findings]) -> Findings:
    claims = [claim for each in ruled for claim in each.claims]
    events = [event for each in ruled for event in each.events]
    return replace(
        modelled,
        claims=[c for c in modelled.claims if not any(_has_claim(each, c) for each in claims)],
        events=[e for e in modelled.events if not any(_has_event(each, e) for each in events)],
    )


def _has_claim(ruled: Claim, modelled: Claim) -> bool:
    subjects = {(entity_key(each.entity), each.attribute) for each in (ruled, modelled)}
    if len(subjects) > 1 or not _alike(ruled.value, modelled.value):
        return False
    if not ruled.value:
        return modelled.kind == Effect.ENDING
    is_news = ruled.kind == Effect.STATEMENT and modelled.kind in (Effect.CHANGE, Effect.CORRECTION)
    return not (is_news and entity_key(ruled.value) == entity_key(modelled.value))


def _has_event(ruled: Occurrence, modelled: Occurrence) -> bool:
    return (
        entity_key(ruled.agent) == entity_key(modelled.agent)
        and _alike(ruled.action, modelled.action)
        and _alike(ruled.patient, modelled.patient)
    )


def _alike(first: str, second: str) -> bool:
    """One says no more than the other: "chemist" and "a research chemist"."""
    ours, theirs = (set(terms(each)) - word_set("function") for each in (first, second))
    return ours <= theirs or theirs <= ours
