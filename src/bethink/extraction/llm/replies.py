"""Parse an LLM's reply into the findings of each message in its batch.

Nothing in a reply is trusted. The parsing tolerates the mistakes that models commonly make, and the
grounding check then rejects whatever the messages do not support.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from bethink.extraction.grounding import ClaimOrEvent, ground_findings
from bethink.extraction.llm.prompt import REPORTABLE_KINDS, BatchLine, PromptBatch
from bethink.extraction.turns import claim_days, event_days, message_date_order
from bethink.knowledge.beliefs.attributes import attribute_key, built_in_attributes, role_name
from bethink.knowledge.beliefs.entities import PROJECT, USER
from bethink.knowledge.beliefs.observations import MAX_NAME_CHARS, MAX_VALUE_CHARS
from bethink.llm.protocol import Completion
from bethink.llm.replies import coerce_bool, coerce_text, malformed_reply_error, parse_json_reply
from bethink.nlp.dates import DateMention, find_dates
from bethink.nlp.redaction import redact
from bethink.nlp.text.lexicon import relations_by_word, word_set
from bethink.nlp.text.terms import extract_terms, split_words
from bethink.storage.ledger.findings import (
    HEDGED_CERTAINTY,
    LLM_EXTRACTOR,
    Claim,
    ClaimKind,
    ExtractedEvent,
    Findings,
)
from bethink.storage.ledger.records import StoredMessage

VERSION = 1

ReportedItem = Mapping[str, Any]
"""One claim or event, in the JSON form in which a model or an agent reports it."""

_MAX_ITEMS = 300  # Of claims, and of events. This bounds the work for a model that loops.
_MAX_ELLIPSIS_CHARS = 200  # How much text an ellipsis in a quote may stand for.
_DATE_CONTEXT_CHARS = 60  # Enough text around a date to tell the month of May from the verb.

_SPEAKER_NAMES = ("i", "me", "myself", "speaker", "the speaker", USER, "the user")
_PROJECT_NAMES = (PROJECT, "the project", "our project")
_PRONOUNS = ("he", "him", "she", "her", "it", "they", "them", "we", "us", "you", "this", "that")
_BACK_REFERENCES = frozenset(
    ("it", "that", "there", "them", "those", "him", "her", "too", "same", "neither", "either")
)
_QUOTATION_MARKS = "'’‘\"“”"
_ELLIPSIS = re.compile(r"\[?(?:…|\.{3})]?")
_POSSESSIVE = re.compile(r"(?:(?P<my>my)|(?P<owner>.+)['’]s) (?P<noun>.+)", re.IGNORECASE)


def parse_reply(completion: Completion, batch: PromptBatch, model: str) -> dict[int, Findings]:
    """Return grounded findings for every message of the batch, even where nothing was found.

    Raises `LLMError` if the reply is not the JSON that was asked for.
    """
    reply = parse_json_reply(completion, ("claims", "events"))
    claims: dict[int, list[Claim]] = defaultdict(list)
    events: dict[int, list[ExtractedEvent]] = defaultdict(list)
    for item, message in _match_items_to_messages(reply.get("claims"), "attribute", batch):
        claims[message.seq].append(parse_claim(item, message))
    for item, message in _match_items_to_messages(reply.get("events"), "action", batch):
        events[message.seq].append(_parse_event(item, message))
    by_message = {}
    for index, line in enumerate(batch.lines):
        if line.is_target:
            seq = line.message.seq
            reported = Findings(
                LLM_EXTRACTOR, VERSION, _unique(claims[seq]), _unique(events[seq]), model=model
            )
            by_message[seq] = _ground_in_batch(reported, batch.lines, index)
    return by_message


def parse_claim(item: ReportedItem, message: StoredMessage) -> Claim:
    """Return the claim that an item reports about a message. It has yet to be grounded."""
    attribute = attribute_key(_clean_text(item.get("attribute"), MAX_NAME_CHARS))
    value = _clean_text(item.get("value"))
    kind = _clean_text(item.get("kind")).lower() or ClaimKind.STATEMENT
    days, due = claim_days(_find_date(item, message), attribute, message.at.date())
    return Claim(
        entity=_resolve_entity(item.get("entity"), message),
        attribute=attribute,
        value=value,
        quote=_locate_quote(item, message),
        # Grounding rejects an unknown kind. An ending without a value would end every value.
        kind=kind if value and kind in REPORTABLE_KINDS else "unknown",
        certainty=HEDGED_CERTAINTY if coerce_bool(item.get("sure")) is False else 1.0,
        days=None if kind == ClaimKind.CORRECTION else days,
        due=due,
        replaces=_clean_text(item.get("replaces")) if kind == ClaimKind.CORRECTION else "",
    )


def _parse_event(item: ReportedItem, message: StoredMessage) -> ExtractedEvent:
    agent, listed = _resolve_entity(item.get("agent"), message), item.get("names")
    names = [_resolve_entity(name, message) for name in listed] if isinstance(listed, list) else []
    if agent in names or agent == message.speaker:
        names.insert(0, agent)
    is_over, mention = not coerce_bool(item.get("upcoming")), _find_date(item, message)
    return ExtractedEvent(
        agent=agent,
        action=_clean_text(item.get("action"), MAX_NAME_CHARS).lower(),
        patient=_clean_text(item.get("patient")),
        quote=_locate_quote(item, message),
        days=event_days(mention, message.at.date(), is_over=is_over) if mention else None,
        certainty=HEDGED_CERTAINTY
        if coerce_bool(item.get("sure")) is False or not is_over
        else 1.0,
        names=list(dict.fromkeys(filter(None, names))),
    )


def _match_items_to_messages(
    listed: object, required_key: str, batch: PromptBatch
) -> Iterator[tuple[ReportedItem, StoredMessage]]:
    """Yield each item with the message that it is about.

    Models easily miscount, so the quote decides. The item's number only says where to look first.
    """
    targets = [line.message for line in batch.lines if line.is_target]
    for item in islice(_iter_items(listed, required_key), _MAX_ITEMS):
        number = re.fullmatch(r"[1-9][0-9]?", str(item.get("message")))
        numbered = targets[int(number[0]) - 1 : int(number[0])] if number else []
        candidates = [*numbered, *targets]
        with_quote = (each for each in candidates if _locate_quote(item, each) in each.text)
        yield item, next(with_quote, candidates[0])


def _iter_items(listed: object, required_key: str) -> Iterator[ReportedItem]:
    """Yield the items of a reply's list.

    Models may give a single item without its list, a blank item to mean none, or several values in
    one item. Anything else without the required key makes the reply malformed.
    """
    for item in listed if isinstance(listed, list) else [listed]:
        if not item or coerce_text(item).lower() in ("", "none", "null"):
            continue
        if not isinstance(item, dict) or required_key not in item:
            raise malformed_reply_error()
        if isinstance(values := item.get("value"), list) and values:
            yield from (item | {"value": value} for value in values)
        else:
            yield item


def _unique(records: Sequence[Any]) -> list[Any]:
    return list({repr(record): record for record in records}.values())


def _locate_quote(item: ReportedItem, message: StoredMessage) -> str:
    """Return an item's quote as the message spells it, or unchanged if it is not there."""
    quote = _clean_text(item.get("quote"))
    if match := _search_loosely(quote, message.text):
        return match[0]
    return _expand_ellipses(quote, message.text) or quote


def _expand_ellipses(quote: str, text: str) -> str | None:
    """Return all the text that a quote such as "I moved ... to Ghent" spans, if it is there."""
    matches: list[re.Match[str]] = []
    for part in filter(str.strip, _ELLIPSIS.split(quote)):
        position = matches[-1].end() if matches else 0
        match = _search_loosely(part, text, position)
        if not match or (matches and match.start() - position > _MAX_ELLIPSIS_CHARS):
            return None
        matches.append(match)
    return text[matches[0].start() : matches[-1].end()] if matches else None


def _search_loosely(phrase: str, text: str, start: int = 0) -> re.Match[str] | None:
    """Find a phrase, ignoring the case, spacing and quotation marks that models tend to tidy up.

    A match of whole words is preferred.
    """
    tokens = re.findall(r"\w+|\S", phrase.strip(f" .…{_QUOTATION_MARKS}"))
    if not tokens:
        return None
    pattern = r"\s*".join(
        f"[{_QUOTATION_MARKS}]" if token in _QUOTATION_MARKS else re.escape(token)
        for token in tokens
    )
    whole_words = re.compile(rf"(?<!\w){pattern}(?!\w)", re.IGNORECASE).search(text, start)
    return whole_words or re.compile(pattern, re.IGNORECASE).search(text, start)


def _find_date(item: ReportedItem, message: StoredMessage) -> DateMention | None:
    """Find the words of an item's `when` in the message, and resolve them against its own day.

    The model only points at the words. It is never trusted to work out a date.
    """
    text, when = message.text, _clean_text(item.get("when"))
    quoted = _search_loosely(_clean_text(item.get("quote")), text)
    near_quote = max(quoted.start() - _DATE_CONTEXT_CHARS, 0) if quoted else 0
    if not (match := _search_loosely(when, text, near_quote) or _search_loosely(when, text)):
        return None
    offset = max(match.start() - _DATE_CONTEXT_CHARS, 0)
    start, end = match.start() - offset, match.end() - offset
    excerpt = text[offset : match.end() + _DATE_CONTEXT_CHARS]
    mentions = find_dates(excerpt, message.at.date(), message_date_order(message))
    return next((each for each in mentions if each.start < end and start < each.end), None)


def _resolve_entity(given: object, message: StoredMessage) -> str:
    """Return the entity that a name such as "I" or "my sister" means, or "" for a bare pronoun."""
    name = _clean_text(given, MAX_NAME_CHARS)
    if name.lower() in _SPEAKER_NAMES or name.lower() == message.speaker.lower():
        return message.speaker if message.role == "user" else USER
    if name.lower() in _PROJECT_NAMES:
        return PROJECT
    if name.lower() in _PRONOUNS and not name.isupper():  # "US" and "IT" are names.
        return ""
    if possessive := _POSSESSIVE.fullmatch(name):
        if relation := relations_by_word().get(attribute_key(possessive["noun"])):
            return role_name(_resolve_entity(possessive["owner"] or "me", message), relation.name)
        if possessive["my"]:
            return role_name(_resolve_entity("me", message), possessive["noun"])
    return name


def _clean_text(value: object, max_chars: int = MAX_VALUE_CHARS) -> str:
    """Return a string or a number as one redacted line, and anything else as ""."""
    is_text = isinstance(value, str | int | float) and not isinstance(value, bool)
    return " ".join(redact(str(value)[:max_chars]).split()) if is_text else ""


def _ground_in_batch(reported: Findings, lines: Sequence[BatchLine], index: int) -> Findings:
    """Ground the findings of one line of a batch, and record which other lines they draw on."""
    message = lines[index].message
    earlier = [line.as_shown for line in lines[:index] if _may_borrow_from(line.message, message)]

    def replied_to(record: ClaimOrEvent) -> Sequence[StoredMessage]:
        refers_back = not _BACK_REFERENCES.isdisjoint(split_words(record.quote))
        return [previous for previous in earlier[-1:] if refers_back or "?" in previous.text]

    others = [line.as_shown for line in (*reversed(lines[:index]), *lines[index + 1 :])]
    premises = _find_premises([*reported.claims, *reported.events], lines[index].as_shown, others)
    return replace(ground_findings(reported, message, replied_to, earlier), premises=premises)


def _may_borrow_from(earlier: StoredMessage, message: StoredMessage) -> bool:
    # A stranger may have written a tool's text, so it neither lends words nor borrows them.
    return earlier.session == message.session and "tool" not in (earlier.role, message.role)


def _find_premises(
    records: Sequence[ClaimOrEvent], message: StoredMessage, others: Sequence[StoredMessage]
) -> list[int]:
    """Return the other messages whose words appear in a message's records, even rejected ones.

    Forgetting any of those messages must destroy these findings too.
    """
    borrowed = {
        term for record in records for text in _free_text(record) for term in extract_terms(text)
    }
    borrowed -= {*extract_terms(f"{message.speaker} {message.text}"), *word_set("function")}
    premises = []
    for other in others:
        if borrowed and (
            lent := borrowed.intersection(extract_terms(f"{other.speaker} {other.text}"))
        ):
            premises.append(other.seq)
            borrowed -= lent
    return sorted(premises)


def _free_text(record: ClaimOrEvent) -> tuple[str, ...]:
    """Return the fields of a record in which the model could have copied a message's words."""
    if isinstance(record, ExtractedEvent):
        return record.quote, record.agent, record.action, record.patient, *record.names
    custom_attribute = "" if record.attribute in built_in_attributes() else record.attribute
    return record.quote, record.entity, custom_attribute, record.value, record.replaces
