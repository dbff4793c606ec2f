"""From a model's reply to the findings of each message in its batch."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from bethink.extraction import grounding
from bethink.extraction.grounding import Record
from bethink.extraction.llm.prompt import KINDS, Batch, Line
from bethink.extraction.turns import date_order_of, days_of
from bethink.knowledge.beliefs.attributes import attribute_key, built_in, role_name
from bethink.knowledge.beliefs.entities import PROJECT, USER
from bethink.knowledge.beliefs.observations import MAX_NAME_CHARS, MAX_VALUE_CHARS
from bethink.llm import requests
from bethink.llm.protocol import Completion
from bethink.llm.requests import as_flag
from bethink.nlp.dates import Days, Mention, find_dates
from bethink.nlp.redaction import redact
from bethink.nlp.text.lexicon import relations, word_set
from bethink.nlp.text.terms import terms, words
from bethink.storage.ledger.findings import HEDGED, MODEL, Claim, Effect, Findings, Occurrence
from bethink.storage.ledger.records import StoredMessage

# MERGED extraction/llm/records: One item of a model's reply as a claim or an event. Nothing in it is taken on trust.

Item = Mapping[str, Any]

_SPEAKER = ("i", "me", "myself", "speaker", "the speaker", USER, "the user")
_PROJECT = (PROJECT, "the project", "our project")
_PRONOUNS = ("he", "him", "she", "her", "it", "they", "them", "we", "us", "you", "this", "that")
_ELLIPSIS = re.compile(r"\[?(?:…|\.{3})]?")
_LONGEST_GAP = 200  # characters that a quote may leave out
_OWNED = re.compile(r"(?:(my)|(.+)['’]s) (.+)", re.IGNORECASE)
_MARKS = "'’‘\"“”"
_AROUND_A_DATE = 60  # characters, which tell the month of May from the verb


def claim(item: Item, message: StoredMessage) -> Claim:
    attribute = attribute_key(_text(item.get("attribute"), MAX_NAME_CHARS))
    value, kind = _text(item.get("value")), _text(item.get("kind")).lower() or Effect.STATEMENT
    mention, today = _mention(item, message), message.at.date()
    days: Days | None = None
    due: Days | None = None
    if mention and attribute == "plans":
        due = mention.future if mention.bound in (None, "before", "until") else None
    elif mention and mention.bound in (None, "since") and mention.past.first <= today:
        days = Days(mention.past.first, min(mention.past.last, today))
    return Claim(
        entity=_entity(item.get("entity"), message),
        attribute=attribute,
        value=value,
        quote=quote(item, message),
        kind=kind if value and kind in KINDS else "unknown",  # with no value, it could end them all
        certainty=HEDGED if as_flag(item.get("sure")) is False else 1.0,
        days=None if kind == Effect.CORRECTION else days,
        due=due,
        replaces=_text(item.get("replaces")) if kind == Effect.CORRECTION else "",
    )


def event(item: Item, message: StoredMessage) -> Occurrence:
    agent, given = _entity(item.get("agent"), message), item.get("names")
    names = [_entity(name, message) for name in given] if isinstance(given, list) else []
    names[:0] = [agent] * (agent in (*names, message.speaker))
    is_over, mention = not as_flag(item.get("upcoming")), _mention(item, message)
    return Occurrence(
        agent=agent,
        action=_text(item.get("action"), MAX_NAME_CHARS).lower(),
        patient=_text(item.get("patient")),
        quote=quote(item, message),
        days=mention and days_of(mention, message.at.date(), is_over=is_over),
        certainty=HEDGED if as_flag(item.get("sure")) is False or not is_over else 1.0,
        names=list(dict.fromkeys(filter(None, names))),
    )


def quote(item: Item, message: StoredMessage) -> str:
    """As the message has it, if it has. Models tidy up case, spaces and quotation marks."""
    given = _text(item.get("quote"))
    if found := _find(given, message.text):
        return found[0]
    return _with_gaps_filled(given, message.text) or given


def _with_gaps_filled(given: str, text: str) -> str | None:
    """Of "I moved ... to Ghent", all from its first word to its last."""
    spans: list[re.Match[str]] = []
    for part in filter(str.strip, _ELLIPSIS.split(given)):
        position = spans[-1].end() if spans else 0
        found = _find(part, text, position)
        if not found or (spans and found.start() - position > _LONGEST_GAP):
            return None
        spans.append(found)
    return text[spans[0].start() : spans[-1].end()] if spans else None


def _find(words: str, text: str, start: int = 0) -> re.Match[str] | None:
    pieces = re.findall(r"\w+|\S", words.strip(f" .…{_MARKS}"))
    loose = (f"[{_MARKS}]" if each in _MARKS else re.escape(each) for each in pieces)
    if not pieces:
        return None
    pattern = r"\s*".join(loose)
    whole = re.compile(rf"(?<!\w){pattern}(?!\w)", re.IGNORECASE).search(text, start)
    return whole or re.compile(pattern, re.IGNORECASE).search(text, start)


def _mention(item: Item, message: StoredMessage) -> Mention | None:
    """The model only points at the words. They are resolved against the message's own day."""
    text, when = message.text, _text(item.get("when"))
    quoted = _find(_text(item.get("quote")), text)
    near = max(quoted.start() - _AROUND_A_DATE, 0) if quoted else 0
    if not (found := _find(when, text, near) or _find(when, text)):
        return None
    offset = max(found.start() - _AROUND_A_DATE, 0)
    start, end = found.start() - offset, found.end() - offset
    excerpt = text[offset : found.end() + _AROUND_A_DATE]
    around = find_dates(excerpt, message.at.date(), date_order_of(message))
    return next((each for each in around if each.start < end and start < each.end), None)


def _entity(given: object, message: StoredMessage) -> str:
    name = _text(given, MAX_NAME_CHARS)
    if name.lower() in _SPEAKER or name.lower() == message.speaker.lower():
        return message.speaker if message.role == "user" else USER
    if name.lower() in _PROJECT:
        return PROJECT
    if name.lower() in _PRONOUNS and not name.isupper():  # "US" and "IT" are names
        return ""
    owned = _OWNED.fullmatch(name)
    if owned and (relation := relations().get(attribute_key(owned[3]))):
        return role_name(_entity(owned[2] or "me", message), relation.name)
    return role_name(_entity("me", message), owned[3]) if owned and owned[1] else name


def _text(value: object, most: int = MAX_VALUE_CHARS) -> str:
    is_text = isinstance(value, str | int | float) and not isinstance(value, bool)
    return " ".join(redact(str(value)[:most]).split()) if is_text else ""


# MERGED extraction/llm/reading: From a model's reply to the findings of each message in its batch.

VERSION = 1

_MAX_ITEMS = 300  # of one kind in a reply; a model that loops writes no more than this matters
_POINTING_BACK = frozenset(
    ("it", "that", "there", "them", "those", "him", "her", "too", "same", "neither", "either")
)


def findings_in(completion: Completion, batch: Batch, model: str) -> dict[int, Findings]:
    """For every message that was to be read, even one in which nothing was found."""
    reply = requests.json_object(completion, ("claims", "events"))
    claims: dict[int, list[Claim]] = defaultdict(list)
    events: dict[int, list[Occurrence]] = defaultdict(list)
    for item, message in _placed(reply, "claims", "attribute", batch):
        claims[message.seq].append(claim(item, message))
    for item, message in _placed(reply, "events", "action", batch):
        events[message.seq].append(event(item, message))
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
    for item in islice(_items(reply.get(key), needed), _MAX_ITEMS):
        number = re.fullmatch(r"[1-9][0-9]?", str(item.get("message")))
        named = read[int(number[0]) - 1 :][:1] if number else []
        quoted = (each for each in (*named, *read) if quote(item, each) in each.text)
        yield item, next(quoted, (named or read)[0])


def _items(given: object, needed: str) -> Iterator[Item]:
    """Models give a lone item without its list, a blank one for none, and several values in one."""
    for item in given if isinstance(given, list) else [given]:
        if not item or requests.as_text(item).lower() in ("", "none", "null"):
            continue
        if not isinstance(item, dict) or needed not in item:
            raise requests.malformed()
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
