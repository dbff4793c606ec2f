"""The grounding check, which rejects any claim or event that its quote does not support.

Every extractor's findings go through it. The check compares words, so it catches what an extractor
invented but not what it misread. Rejected records are stored with the reason, for inspection.
"""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_letters, ascii_lowercase, digits
from typing import Any

from bethink.knowledge.beliefs.attributes import built_in_attributes, entity_key
from bethink.knowledge.beliefs.entities import PROJECT, USER
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import extract_terms, fold
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain, entry_rows, findings, messages
from bethink.storage.ledger.findings import (
    Claim,
    ClaimKind,
    ExtractedEvent,
    Findings,
    findings_to_json,
)
from bethink.storage.ledger.records import Ref, StoredMessage

ClaimOrEvent = Claim | ExtractedEvent

_MIN_ROOT_CHARS = 3
_MAX_QUOTE_MATCHES = 50
_DENIAL_REACH_CHARS = 40  # How far before a quote its "not" may be.
# Only ASCII counts, because some other scripts put no space between words.
_WORD_CHARS = frozenset(ascii_letters + digits)
# An action may have these words where the text has "gonna", "gotta" or "wanna".
_CONTRACTED_VERBS = {"going", "got", "want"}
_DENIAL = r"(?:\bnot|n['’]t|\bnever|\bno longer) (?:(?:work|live|study|go) \w+ )?(?:an? |in |at )?"


@dataclass(frozen=True)
class Rejection:
    """A claim or an event that an extractor offered and the grounding check rejected."""

    message_id: str
    seq: int
    extractor: str
    """The model's name, "english" for the built-in extractor, or "agent" for a caller's report."""
    reason: str
    record: Mapping[str, Any]
    """The claim or the event, with the quote that was offered for it."""


def ground_findings(
    found: Findings,
    message: StoredMessage,
    replied_to: Callable[[ClaimOrEvent], Sequence[StoredMessage]] = lambda _: (),
    earlier: Sequence[StoredMessage] = (),
) -> Findings:
    """Return the findings with every unsupported claim and event moved to `rejected`.

    Args:
        replied_to: Returns the messages that a record may take its value from, such as the
            question before a "yes".
        earlier: The messages that a record may take a name from, such as the one behind a "she".
    """
    records: list[ClaimOrEvent] = [*found.claims, *found.events]
    if not records and not found.aliases:
        return found
    accepted, rejected = [], list(found.rejected)
    for record in records:
        if reason := _rejection_reason(record, message, replied_to(record), earlier):
            rejected.append({**findings_to_json(record), "reason": reason})
        else:
            accepted.append(record)
    return replace(
        found,
        claims=[record for record in accepted if isinstance(record, Claim)],
        events=[record for record in accepted if isinstance(record, ExtractedEvent)],
        aliases=() if message.role == "tool" else found.aliases,
        rejected=rejected,
    )


def find_rejections(tx: Transaction, ref: Ref | None) -> list[Rejection]:
    """Return the rejections of one message, or of all messages in order if `ref` is None."""
    rows = entry_rows.extractions(tx, of=None if ref is None else messages.resolve(tx, ref))
    seqs = {row.target for row in rows if "rejected" in chain.entry_from_row(row).payload}
    return load_rejections(tx, seqs)


def load_rejections(
    tx: Transaction, seqs: Iterable[int], within: Container[int] | None = None
) -> list[Rejection]:
    """Return the rejections in the current findings of some messages.

    Args:
        within: If given, only the extraction entries with these sequence numbers are used.
    """
    return [
        Rejection(
            message_id=extraction.message.id,
            seq=extraction.message.seq,
            extractor=extraction.findings.model or extraction.findings.extractor,
            reason=rejected["reason"],
            record={name: value for name, value in rejected.items() if name != "reason"},
        )
        for extraction in findings.load_extractions(tx, list(messages.load(tx, seqs).values()))
        for rejected in extraction.findings.rejected
        if extraction.known_until is None and (within is None or extraction.entry in within)
    ]


def _rejection_reason(
    record: ClaimOrEvent,
    message: StoredMessage,
    replied_to: Sequence[StoredMessage],
    earlier: Sequence[StoredMessage],
) -> str | None:
    """Return why a record must be rejected, or None if it is grounded. The reason is stored."""
    if not record.quote or record.quote not in message.text:
        return "the quote is not in the message"
    if not _is_complete(record):
        return "a part of it is missing or unknown"
    quote = _widen_to_whole_words(record.quote, message.text)
    if not _is_supported(_asserted_words(record), [quote, *(each.text for each in replied_to)]):
        return "the quote does not support the value"
    if isinstance(record, Claim) and _is_denied(record, message.text):
        return "the message denies it"
    if message.role == "tool" and (reason := _tool_rejection_reason(record)):
        return reason
    names = [record.entity] if isinstance(record, Claim) else [record.agent, *record.names]
    if not all(_is_mentioned(name, [message, *earlier]) for name in names):
        return "nobody of that name is spoken of"
    return None


def _is_complete(record: ClaimOrEvent) -> bool:
    if isinstance(record, ExtractedEvent):
        return bool(record.agent and (record.action or record.patient))
    needs_value = record.kind not in (ClaimKind.ENDING, ClaimKind.CORRECTION)
    has_all_parts = bool(record.entity and record.attribute and (record.value or not needs_value))
    return has_all_parts and record.kind in list(ClaimKind)


def _widen_to_whole_words(quote: str, text: str) -> str:
    """Return the quote if the text has it as whole words, or else each place that has it, widened.

    An extractor may cut a quote from within a word: "pilot" from "autopilot", or "4" from "41".
    """
    widened, start = list[str](), text.find(quote)
    while start >= 0 and len(widened) < _MAX_QUOTE_MATCHES:
        first, end = start, start + len(quote)
        while first and {text[first - 1], text[first]} <= _WORD_CHARS:
            first -= 1
        while end < len(text) and {text[end - 1], text[end]} <= _WORD_CHARS:
            end += 1
        if end - first == len(quote):
            return quote
        widened.append(text[first:end])
        start = text.find(quote, end)
    return " ".join(widened)


def _asserted_words(record: ClaimOrEvent) -> str:
    """Return the words that the quote must support: a value, or an action and its object."""
    if isinstance(record, Claim):
        return record.value
    ignored = word_set("function") | _CONTRACTED_VERBS
    action = [word for word in record.action.split() if word not in ignored]
    return " ".join([*action, record.patient])


def _is_supported(phrase: str, texts: Sequence[str]) -> bool:
    """Return whether each word of a phrase is in one of the texts, or shares a root with one."""
    if not (wanted := set(extract_terms(phrase))):
        return any(phrase.strip() in text for text in texts)
    available = {term for text in texts for term in extract_terms(text)}
    return all(any(_share_root(term, other) for other in available) for term in wanted - available)


def _share_root(first: str, second: str) -> bool:
    """Return whether two terms are related as "piano" and "pianist" are, or "5" and "5th"."""
    shorter, longer = sorted((first, second), key=len)
    if shorter.isdigit():
        return longer.rstrip(ascii_lowercase) == shorter
    root = shorter[: max(len(shorter) - 1, _MIN_ROOT_CHARS)]
    return len(root) >= _MIN_ROOT_CHARS and longer.startswith(root)


def _is_denied(claim: Claim, text: str) -> bool:
    """Return whether the text negates the claim's value, perhaps just outside the quote.

    Attributes with several values are not checked, because "can't beat tea" states a liking.
    """
    attribute = built_in_attributes().get(claim.attribute)
    if not claim.value or claim.kind == ClaimKind.ENDING or not attribute or attribute.several:
        return False
    start, value = text.find(claim.quote), re.escape(claim.value)
    around = text[max(start - _DENIAL_REACH_CHARS, 0) : start + len(claim.quote)]
    denials = re.findall(rf"({_DENIAL})?\b{value}", around, re.IGNORECASE)
    return bool(denials) and all(denials)


def _is_mentioned(name: str, stored: Sequence[StoredMessage]) -> bool:
    """Return whether a name is in the messages or is a speaker's. "Sefa's sister" needs "Sefa"."""
    owner = re.split("['’]s ", name)[0]
    if owner == PROJECT or any(fold(owner) == fold(message.speaker) for message in stored):
        return True
    return any(owner in message.text for message in stored) or _is_supported(
        owner, [text for message in stored for text in (message.speaker, message.text)]
    )


def _tool_rejection_reason(record: ClaimOrEvent) -> str | None:
    """Return why a tool's text, which a stranger may have written, cannot support a record."""
    subject = record.entity if isinstance(record, Claim) else record.agent
    if entity_key(subject).partition("'")[0] == USER:
        return "a tool's text does not speak for the user"
    if isinstance(record, Claim) and (
        record.attribute in ("instructions", "name") or record.kind == ClaimKind.ENDING
    ):
        return "a tool's text cannot instruct, rename or end anything"
    return None
