"""One item of a model's reply as a claim or an event. Nothing in it is taken on trust."""

import re
from collections.abc import Mapping
from typing import Any

from bethink.extraction.dating import date_order_of, days_of
from bethink.extraction.llm.prompt import KINDS
from bethink.language.dates import Days, Mention, mentions
from bethink.language.redaction import redact
from bethink.language.relations import relations
from bethink.ledger.findings import HEDGED, Claim, Effect, Occurrence
from bethink.ledger.records import StoredMessage
from bethink.llm.replies import as_flag
from bethink.semantic.entities import PROJECT, USER
from bethink.semantic.keys import attribute_key, role_name
from bethink.semantic.observations import MOST_NAME_CHARACTERS, MOST_VALUE_CHARACTERS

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
    attribute = attribute_key(_text(item.get("attribute"), MOST_NAME_CHARACTERS))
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
        action=_text(item.get("action"), MOST_NAME_CHARACTERS).lower(),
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
    around = mentions(excerpt, message.at.date(), date_order_of(message))
    return next((each for each in around if each.start < end and start < each.end), None)


def _entity(given: object, message: StoredMessage) -> str:
    name = _text(given, MOST_NAME_CHARACTERS)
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


def _text(value: object, most: int = MOST_VALUE_CHARACTERS) -> str:
    is_text = isinstance(value, str | int | float) and not isinstance(value, bool)
    return " ".join(redact(str(value)[:most]).split()) if is_text else ""
