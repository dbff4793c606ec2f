"""From a model's reply to the findings of each message in its batch."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from bethink.extraction import grounding
from bethink.extraction.grounding import Record
from bethink.extraction.llm import records
from bethink.extraction.llm.batches import Batch, Line
from bethink.extraction.llm.records import Item
from bethink.language.lexicon import word_set
from bethink.language.terms import terms, words
from bethink.ledger.findings import MODEL, Claim, Findings, Occurrence
from bethink.ledger.records import StoredMessage
from bethink.llm import replies
from bethink.llm.protocol import Completion
from bethink.semantic.attributes import built_in

VERSION = 1

_MOST_ITEMS = 300  # of one kind in a reply; a model that loops writes no more than this matters
_POINTING_BACK = frozenset(
    ("it", "that", "there", "them", "those", "him", "her", "too", "same", "neither", "either")
)


def findings_in(completion: Completion, batch: Batch, model: str) -> dict[int, Findings]:
    """For every message that was to be read, even one in which nothing was found."""
    reply = replies.json_object(completion, ("claims", "events"))
    claims: dict[int, list[Claim]] = defaultdict(list)
    events: dict[int, list[Occurrence]] = defaultdict(list)
    for item, message in _placed(reply, "claims", "attribute", batch):
        claims[message.seq].append(records.claim(item, message))
    for item, message in _placed(reply, "events", "action", batch):
        events[message.seq].append(records.event(item, message))
    found = {}
    for at, line in enumerate(batch.lines):
        if line.is_read:
            seq = line.message.seq
            given = Findings(MODEL, VERSION, _once(claims[seq]), _once(events[seq]), model=model)
            found[seq] = _grounded(given, batch.lines, at)
    return found


def _placed(
    reply: Mapping[str, Any], key: str, needed: str, batch: Batch
) -> Iterator[tuple[Item, StoredMessage]]:
    """A number is easily miscounted, so the quote decides which message an item is about."""
    read = [line.message for line in batch.lines if line.is_read]
    for item in islice(_items(reply.get(key), needed), _MOST_ITEMS):
        number = re.fullmatch(r"[1-9][0-9]?", str(item.get("message")))
        named = read[int(number[0]) - 1 :][:1] if number else []
        quoted = (each for each in (*named, *read) if records.quote(item, each) in each.text)
        yield item, next(quoted, (named or read)[0])


def _items(given: object, needed: str) -> Iterator[Item]:
    """Models give a lone item without its list, a blank one for none, and several values in one."""
    for item in given if isinstance(given, list) else [given]:
        if not item or replies.as_text(item).lower() in ("", "none", "null"):
            continue
        if not isinstance(item, dict) or needed not in item:
            raise replies.malformed()
        if isinstance(values := item.get("value"), list) and values:
            yield from (item | {"value": value} for value in values)
        else:
            yield item


def _once(found: Sequence[Any]) -> list[Any]:
    return list({repr(each): each for each in found}.values())


def _grounded(given: Findings, lines: Sequence[Line], at: int) -> Findings:
    message = lines[at].message
    talk = [line.shown for line in lines[:at] if _is_heard_by(line.message, message)]

    def replied_to(record: Record) -> Sequence[StoredMessage]:
        points_back = not _POINTING_BACK.isdisjoint(words(record.quote))
        return [each for each in talk[-1:] if points_back or "?" in each.text]

    others = [line.shown for line in (*reversed(lines[:at]), *lines[at + 1 :])]
    premises = _sources([*given.claims, *given.events], lines[at].shown, others)
    return replace(grounding.checked(given, message, replied_to, talk), premises=premises)


def _is_heard_by(earlier: StoredMessage, message: StoredMessage) -> bool:
    """A tool's text may be a stranger's, so it neither lends words nor borrows them."""
    return earlier.session == message.session and "tool" not in (earlier.role, message.role)


def _sources(
    given: Sequence[Record], message: StoredMessage, others: Sequence[StoredMessage]
) -> list[int]:
    """The other messages whose words the model wrote down here, in rejected records too.

    Forgetting one of them must destroy these findings.
    """
    borrowed = {term for record in given for text in _texts(record) for term in terms(text)}
    borrowed -= {*terms(f"{message.speaker} {message.text}"), *word_set("function")}
    sources = []
    for each in others:
        if borrowed and (lent := borrowed.intersection(terms(f"{each.speaker} {each.text}"))):
            sources.append(each.seq)
            borrowed -= lent
    return sorted(sources)


def _texts(record: Record) -> tuple[str, ...]:
    if isinstance(record, Occurrence):
        return record.quote, record.agent, record.action, record.patient, *record.names
    own_attribute = "" if record.attribute in built_in() else record.attribute
    return record.quote, record.entity, own_attribute, record.value, record.replaces
