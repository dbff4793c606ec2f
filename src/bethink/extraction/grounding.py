"""Keep only the records that their quotes support, whichever extractor made them."""

import re
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from string import ascii_letters, ascii_lowercase, digits
from typing import Any

from bethink.knowledge.beliefs.attributes import built_in, entity_key
from bethink.knowledge.beliefs.entities import PROJECT, USER
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import fold, terms
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain, entry_rows, findings, messages
from bethink.storage.ledger.findings import Claim, Effect, Findings, Occurrence, plain
from bethink.storage.ledger.records import Ref, StoredMessage

# MERGED extraction/grounding: Keep only the records that their quotes support, whichever extractor made them.

Record = Claim | Occurrence

_SHORTEST_ROOT = 3
_OF_A_WORD = frozenset(ascii_letters + digits)  # some other scripts put no space between words
_MAX_PLACES = 50
_CONTRACTED = {"going", "got", "want"}  # as in "gonna", "gotta" and "wanna"
_DENIAL = r"(?:\bnot|n['’]t|\bnever|\bno longer) (?:(?:work|live|study|go) \w+ )?(?:an? |in |at )?"


def checked(
    found: Findings,
    message: StoredMessage,
    replied_to: Callable[[Record], Sequence[StoredMessage]],
    earlier: Sequence[StoredMessage],
) -> Findings:
    """What fails is kept as rejected.

    A value may come from a message that is replied to, as after a "yes", and a name from any of
    those `earlier`, as with a "she".
    """
    records: list[Record] = [*found.claims, *found.events]
    if not records and not found.aliases:
        return found
    faults = [_fault(record, message, replied_to(record), earlier) for record in records]
    kept = [record for record, fault in zip(records, faults, strict=True) if not fault]
    rejected = [{**plain(r), "reason": f} for r, f in zip(records, faults, strict=True) if f]
    return replace(
        found,
        claims=[record for record in kept if isinstance(record, Claim)],
        events=[record for record in kept if isinstance(record, Occurrence)],
        aliases=() if message.role == "tool" else found.aliases,
        rejected=[*found.rejected, *rejected],
    )


def _fault(
    record: Record,
    message: StoredMessage,
    replied_to: Sequence[StoredMessage],
    earlier: Sequence[StoredMessage],
) -> str | None:
    if not record.quote or record.quote not in message.text:
        return "the quote is not in the message"
    if not _is_whole(record):
        return "a part of it is missing or unknown"
    quoted = _in_whole_words(record.quote, message.text)
    if not _is_supported(_said(record), [quoted, *(each.text for each in replied_to)]):
        return "the quote does not support the value"
    if isinstance(record, Claim) and _is_denied(record, message.text):
        return "the message denies it"
    if message.role == "tool" and (fault := _out_of_a_tools_reach(record)):
        return fault
    names = [record.entity] if isinstance(record, Claim) else [record.agent, *record.names]
    if not all(_is_named(name, [message, *earlier]) for name in names):
        return "nobody of that name is spoken of"
    return None


def _in_whole_words(quote: str, text: str) -> str:
    """A quote may be cut from within a word: "pilot" from "autopilot", or "4" from "41"."""
    widened, start = list[str](), text.find(quote)
    while start >= 0 and len(widened) < _MAX_PLACES:
        first, end = start, start + len(quote)
        while first and {text[first - 1], text[first]} <= _OF_A_WORD:
            first -= 1
        while end < len(text) and {text[end - 1], text[end]} <= _OF_A_WORD:
            end += 1
        if end - first == len(quote):
            return quote
        widened.append(text[first:end])
        start = text.find(quote, end)
    return " ".join(widened)


def _said(record: Record) -> str:
    if isinstance(record, Claim):
        return record.value
    light = word_set("function") | _CONTRACTED
    return " ".join([*(w for w in record.action.split() if w not in light), record.patient])


def _is_whole(record: Record) -> bool:
    if isinstance(record, Occurrence):
        return bool(record.agent and (record.action or record.patient))
    needs_value = record.kind not in (Effect.ENDING, Effect.CORRECTION)
    is_told = bool(record.entity and record.attribute and (record.value or not needs_value))
    return is_told and record.kind in list(Effect)


def _is_supported(said: str, texts: Sequence[str]) -> bool:
    """Each word stands in a text, or shares its root with one: "piano" with "pianist"."""

    def akin(short: str, long: str) -> bool:
        if short.isdigit():
            return long.rstrip(ascii_lowercase) == short
        root = short[: max(len(short) - 1, _SHORTEST_ROOT)]
        return len(root) >= _SHORTEST_ROOT and long.startswith(root)

    if not (wanted := set(terms(said))):
        return any(said.strip() in text for text in texts)
    quoted = {term for text in texts for term in terms(text)}
    return all(any(akin(*sorted((t, each), key=len)) for each in quoted) for t in wanted - quoted)


def _is_denied(claim: Claim, text: str) -> bool:
    """A quote can be cut so as to leave out its "not". Likings are spared: "can't beat tea"."""
    attribute = built_in().get(claim.attribute)
    if not claim.value or claim.kind == Effect.ENDING or not attribute or attribute.several:
        return False
    start, value = text.find(claim.quote), re.escape(claim.value)
    around = text[max(start - 40, 0) : start + len(claim.quote)]
    denials = re.findall(rf"({_DENIAL})?\b{value}", around, re.IGNORECASE)
    return bool(denials) and all(denials)


def _is_named(name: str, messages: Sequence[StoredMessage]) -> bool:
    """Of "Sefa's sister", only Sefa need be."""
    owner = re.split("['’]s ", name)[0]
    if owner == PROJECT or any(fold(owner) == fold(each.speaker) for each in messages):
        return True
    return any(owner in each.text for each in messages) or _is_supported(
        owner, [text for each in messages for text in (each.speaker, each.text)]
    )


def _out_of_a_tools_reach(record: Record) -> str | None:
    """A tool's text may be a stranger's."""
    about = record.entity if isinstance(record, Claim) else record.agent
    if entity_key(about).partition("'")[0] == USER:
        return "a tool's text does not speak for the user"
    if isinstance(record, Claim) and (
        record.attribute in ("instructions", "name") or record.kind == Effect.ENDING
    ):
        return "a tool's text cannot instruct, rename or end anything"
    return None


# MERGED extraction/rejections: The records that extractors gave and their quotes did not support.


@dataclass(frozen=True)
class Rejection:
    message_id: str
    seq: int
    extractor: str
    """The model's name, "english" for the built-in extractor, or "agent" for a caller's report."""
    reason: str
    record: Mapping[str, Any]
    """The claim or the event, with the quote that was offered for it."""


def find(tx: Transaction, of: Ref | None) -> list[Rejection]:
    """Those of one message, or all in the order of their messages."""
    found = entry_rows.extractions(tx, of=None if of is None else messages.resolve(tx, of))
    seqs = {row.target for row in found if "rejected" in chain.decode(row).payload}
    return of_messages(tx, seqs)


def of_messages(
    tx: Transaction, seqs: Iterable[int], within: Container[int] | None = None
) -> list[Rejection]:
    """With `within`, only those that these entries tell of."""
    return [
        Rejection(
            message_id=reading.message.id,
            seq=reading.message.seq,
            extractor=reading.findings.model or reading.findings.extractor,
            reason=each["reason"],
            record={name: value for name, value in each.items() if name != "reason"},
        )
        for reading in findings.load(tx, list(messages.load(tx, seqs).values()))
        for each in reading.findings.rejected
        if reading.known_until is None and (within is None or reading.entry in within)
    ]
