"""Combine what several extractors found in one message.

An LLM is the better reader of a message. Once it has read one, the built-in reader's claims and
events stand only if it found them too. An agent's report only adds. Whatever two extractors agree
on is kept once, and is taken to have been read right.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from bethink.extraction.llm.prompt import MAX_SHOWN_CHARS
from bethink.knowledge.beliefs.attributes import default_attribute, entity_key
from bethink.knowledge.beliefs.claims import load_closed_by_caller
from bethink.knowledge.beliefs.entities import EntityResolver
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import extract_terms
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.findings import (
    AGENT_EXTRACTOR,
    ENGLISH_EXTRACTOR,
    ENGLISH_VERSION,
    LLM_EXTRACTOR,
    Claim,
    ClaimKind,
    ExtractedEvent,
    Extraction,
    Findings,
)

# In this order, each of these is stripped of what the extractors before it found.
_SUPPLEMENTARY_EXTRACTORS = (AGENT_EXTRACTOR, LLM_EXTRACTOR)


def reconcile(extractions: Sequence[Extraction]) -> list[Extraction]:
    """Return the extractions as they are to be projected, in the order of their entries."""
    by_message = defaultdict(list)
    for extraction in extractions:
        by_message[extraction.message.seq].append(extraction)
    result = []
    for group in by_message.values():
        first = (e for e in group if e.findings.extractor not in _SUPPLEMENTARY_EXTRACTORS)
        merged = [part for each in first for part in _checked(each, group)]
        for extractor in _SUPPLEMENTARY_EXTRACTORS:
            for extra in (each for each in group if each.findings.extractor == extractor):
                known = [each.findings for each in merged if each.known_until == extra.known_until]
                merged.append(replace(extra, findings=_without_known(extra.findings, known)))
        result += merged
    return sorted(result, key=lambda extraction: extraction.entry)


def keep_corrected_claims(tx: Transaction, found: Findings, old: Findings) -> Findings:
    """Return new findings in which any claim that a caller has corrected keeps its old wording.

    A caller's correction or ending names its value exactly, so it would miss a new wording.
    """
    entities = EntityResolver(tx)

    def identify(claim: Claim, value: str) -> tuple[object, ...]:
        key = default_attribute(claim.attribute).key(value)
        return entities.group(entity_key(claim.entity)), claim.attribute, key

    given = (e.claim for e in load_closed_by_caller(tx, {each.attribute for each in old.claims}))
    closed = {identify(e, e.value if e.kind == ClaimKind.ENDING else e.replaces) for e in given}
    kept = [each for each in old.claims if each.value and identify(each, each.value) in closed]
    if all(each in found.claims for each in kept):
        return found
    others = [
        each
        for each in found.claims
        if not (each.value and any(_one_contains_other(each.value, k.value) for k in kept))
    ]
    premises = sorted({*found.premises, *old.premises})
    return replace(found, claims=[*kept, *others], premises=premises)


def _checked(read: Extraction, group: Sequence[Extraction]) -> Iterator[Extraction]:
    """Yield the reader's extraction as the other extractors leave it.

    An LLM that was shown only a part of a long message takes nothing away. If one came later,
    the claims are also yielded as they stood until then, for `known_at`.
    """
    found = read.findings
    if found.extractor != ENGLISH_EXTRACTOR or found.version < ENGLISH_VERSION:
        yield read
        return
    concurrent = {e.findings.extractor: e for e in group if e.known_until == read.known_until}
    claims = list(found.claims)
    if report := concurrent.get(AGENT_EXTRACTOR):
        claims = [_confirmed(e, report.findings, _one_contains_other) or e for e in claims]
    llm = concurrent.get(LLM_EXTRACTOR)
    if not llm or len(read.message.text) > MAX_SHOWN_CHARS[read.message.role]:
        yield replace(read, findings=replace(found, claims=claims))
        return
    if read.known_from < llm.known_from:
        earlier = Findings(found.extractor, found.version, claims, aliases=found.aliases)
        after_all = len(claims) + len(found.aliases)
        yield replace(read, findings=earlier, known_until=llm.known_from, first_number=after_all)
    # An LLM's claim must quote its value, so it has no way to confirm "I got fired".
    standing = (_confirmed(e, llm.findings, operator.eq) if e.value else e for e in claims)
    confirmed = replace(
        found,
        claims=list(filter(None, standing)),
        events=[e for e in found.events if any(_covers_event(e, o) for o in llm.findings.events)],
    )
    yield replace(read, findings=confirmed, known_from=max(read.known_from, llm.known_from))


def _confirmed(claim: Claim, other: Findings, match: Callable[[str, str], bool]) -> Claim | None:
    """Return a claim with full confidence if other findings make it too, or else None."""
    for each in other.claims:
        is_alike = each.kind == claim.kind and _have_one_subject(claim, each)
        if is_alike and claim.value and match(claim.value, each.value):
            return replace(claim, confidence=1.0, certainty=min(claim.certainty, each.certainty))
    return None


def _have_one_subject(first: Claim, second: Claim) -> bool:
    return len({(entity_key(claim.entity), claim.attribute) for claim in (first, second)}) == 1


def _without_known(extra: Findings, known: Sequence[Findings]) -> Findings:
    known_claims = [claim for found in known for claim in found.claims]
    known_events = [event for found in known for event in found.events]
    return replace(
        extra,
        claims=[c for c in extra.claims if not any(_covers_claim(k, c) for k in known_claims)],
        events=[e for e in extra.events if not any(_covers_event(k, e) for k in known_events)],
    )


def _covers_claim(known: Claim, extra: Claim) -> bool:
    """Return whether a known claim makes an extra one redundant.

    A plain statement does not cover a change or a correction to the same value. Either of those
    starts the belief afresh, so the two claims are not counted as double evidence.
    """
    if not _have_one_subject(known, extra) or not _one_contains_other(known.value, extra.value):
        return False
    if not known.value:
        return extra.kind == ClaimKind.ENDING and not known.displaced_by
    says_more = known.kind == ClaimKind.STATEMENT and extra.kind in (
        ClaimKind.CHANGE,
        ClaimKind.CORRECTION,
    )
    return not (says_more and entity_key(known.value) == entity_key(extra.value))


def _covers_event(known: ExtractedEvent, extra: ExtractedEvent) -> bool:
    return (
        entity_key(known.agent) == entity_key(extra.agent)
        and _one_contains_other(known.action, extra.action)
        and _one_contains_other(known.patient, extra.patient)
    )


def _one_contains_other(first: str, second: str) -> bool:
    """Return whether one phrase includes the other, as "a research chemist" does "chemist"."""
    first_terms, second_terms = (
        set(extract_terms(each)) - word_set("function") for each in (first, second)
    )
    return first_terms <= second_terms or second_terms <= first_terms
