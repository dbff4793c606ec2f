"""One scope's ledger. Each verb is one transaction, with the projections inside it."""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo
from itertools import islice
from typing import NamedTuple

from sqlalchemy import bindparam

from bethink.errors import ConflictError, InputError
from bethink.nlp.dates import timestamps
from bethink.nlp.redaction import is_same_text
from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY, expiration_date
from bethink.storage.db import schema
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Transaction, batches, scoped
from bethink.storage.ledger import chain, findings, messages, records, validation
from bethink.storage.ledger.chain import Entry, Kind
from bethink.storage.ledger.filters import Filter
from bethink.storage.ledger.findings import Findings
from bethink.storage.ledger.projection import Projection, UnnamedSessions, reproject
from bethink.storage.ledger.records import Page, Ref, StoredMessage
from bethink.storage.ledger.validation import Draft

# MERGED ledger/appending: Turn drafts into entries. An id is stored once, and a forgotten one never again.


class Added(NamedTuple):
    messages: list[StoredMessage]
    """One for each draft."""
    new: list[StoredMessage]


class Known:
    """What the scope already has under some ids."""

    def __init__(self, tx: Transaction, ids: set[str]) -> None:
        kept = messages.load(tx, messages.seqs_by_id(tx, ids).values()).values()
        self.kept = {message.id: message for message in kept}
        self.forgotten = messages.find(tx, ids - self.kept.keys())

    def has(self, draft: Draft) -> bool:
        """Raises if the id is taken by other text. Text that a correction replaced is not other."""
        message = self.kept.get(draft.id or "")
        if message and not has_had(message, draft.text):
            raise conflict(message.id)
        return message is not None or draft.id in self.forgotten


def has_had(message: StoredMessage, text: str) -> bool:
    """Return whether the message has or had this text, whichever words redaction took out."""
    return any(is_same_text(text, each) for each in (message.text, *message.earlier_texts))


def conflict(id: str) -> ConflictError:
    return ConflictError(
        f"The id {id!r} already belongs to other text. "
        "Use another id or scope, or correct the stored message."
    )


def append(tx: Transaction, drafts: Sequence[Draft], now: datetime) -> Added:
    known = Known(tx, {draft.id for draft in drafts if draft.id})
    sessions = UnnamedSessions(tx)
    ids = [draft.id or f"m-{secrets.token_hex(8)}" for draft in drafts]
    fresh: dict[str, Entry] = {}
    for id, draft in zip(ids, drafts, strict=True):
        if id in fresh and fresh[id].payload["text"] != draft.text:
            raise conflict(id)
        if id not in fresh and not known.has(draft):
            at = draft.at or now
            session = draft.session or sessions.place(tx.head.seq + len(fresh) + 1, at)
            settled = {"id": id, "at": at.isoformat(), "session": session}
            fresh[id] = Entry(Kind.MESSAGE, draft.payload | settled)
    new = [messages.from_entry(entry) for entry in chain.append(tx, fresh.values())]
    stored = known.kept | {message.id: message for message in new}
    stored |= {id: _forgotten(id, seq, now) for id, seq in known.forgotten.items()}
    return Added([stored[id] for id in ids], new)


def _forgotten(id: str, seq: int, now: datetime) -> StoredMessage:
    return StoredMessage(
        "",
        id=id,
        speaker="",
        role="",
        actor="",
        session="",
        at=now,
        metadata={},
        seq=seq,
        recorded_at=now,
        state="forgotten",
    )


# MERGED ledger/ledger: One scope's ledger. Each verb is one transaction, with the projections inside it.


@dataclass(frozen=True)
class Ledger:
    database: Database
    scope: str
    zone: tzinfo
    projections: Sequence[Projection]
    on_correction: Callable[[Transaction, StoredMessage, StoredMessage], None]
    """Called with the old and the new message. It refuses the correction by raising."""

    def reading(self) -> AbstractContextManager[Transaction]:
        return self.database.read(self.scope)

    def writing(self) -> AbstractContextManager[Transaction]:
        return self.database.write(self.scope)

    def add_many(self, items: Iterable[object]) -> list[StoredMessage]:
        if isinstance(items, str | bytes | dict) or not isinstance(items, Iterable):
            raise InputError("add_many takes a list of messages. For one message, use add.")
        return self.append(validation.batch(items, self.zone)).messages

    def append(self, drafts: Sequence[Draft]) -> Added:
        with self.writing() as tx:
            return self.append_in(tx, drafts)

    def append_in(
        self, tx: Transaction, drafts: Sequence[Draft], meaning: Findings | None = None
    ) -> Added:
        """A caller that gives the `meaning` of its message spares it the extractor."""
        added = append(tx, drafts, timestamps.aware(datetime.now(self.zone), self.zone))
        if meaning:
            findings.append(tx, {message.seq: meaning for message in added.new})
        for projection in self.projections:
            projection.add(tx, added.new)
        return added

    def get(self, ref: Ref) -> StoredMessage:
        with self.reading() as tx:
            return messages.fetch(tx, ref)

    def page(self, filter: Filter, cursor: str | None, limit: int) -> Page[StoredMessage]:
        after = records.number(cursor)
        with self.reading() as tx:
            seqs = list(islice(filter.seqs(tx, after), limit + 1))
            items = list(messages.load_all(tx, set(seqs[:limit])).values())
        return Page(items, str(seqs[limit - 1]) if len(seqs) > limit else None)

    def correct(self, ref: Ref, text: str) -> StoredMessage:
        clean = validation.text(text)
        with self.writing() as tx:
            return self.correct_in(tx, ref, clean)

    def correct_in(
        self, tx: Transaction, ref: Ref, clean: str, edited_at: datetime | None = None
    ) -> StoredMessage:
        """`edited_at` is when the text was changed in the program that it was imported from."""
        message = messages.fetch(tx, ref, to_change=True)
        if message.kind in records.GENERATED:
            raise InputError(
                f"A {message.kind} cannot be corrected. Retract it, and record another."
            )
        if message.text == clean and message.state != "retracted":
            return message
        payload = {"text": clean} | ({"edited_at": edited_at.isoformat()} if edited_at else {})
        corrected = self._revise(tx, message, Entry(Kind.CORRECTION, payload, message.seq))
        self.on_correction(tx, message, corrected)
        return corrected

    def retract(self, ref: Ref) -> StoredMessage:
        with self.writing() as tx:
            message = messages.fetch(tx, ref, to_change=True)
            if message.state == "retracted" and not message.expired:
                return message
            return self._revise(tx, message, Entry(Kind.RETRACTION, {}, message.seq))

    def retract_in(self, tx: Transaction, seqs: Sequence[int], *, expired: bool = False) -> None:
        """Retract messages that still stand. `expired` tells their ending from a deletion."""
        if seqs:
            payload = {"expired": True} if expired else {}
            self._append_revisions(tx, [Entry(Kind.RETRACTION, payload, seq) for seq in seqs])

    def _revise(self, tx: Transaction, message: StoredMessage, entry: Entry) -> StoredMessage:
        self._append_revisions(tx, [entry])
        return messages.revised(message, entry)

    def _append_revisions(self, tx: Transaction, revisions: Sequence[Entry]) -> None:
        chain.append(tx, revisions)
        seqs = [entry.target for entry in revisions if entry.target]
        leaning = findings.leaning_on(tx, seqs)
        reproject(tx, [*seqs, *leaning.values()], self.projections)
        tx.start_epoch()


# MERGED ledger/expiry: Retract mem0's memories once their `expiration_date` has passed.
#
# A retraction takes a message out of every kind of read at once and destroys nothing, which is what
# mem0 means by expiry. The date is a day in UTC, and the memory lasts to the end of it.

_BATCH = 500
_MAX_CACHED_SCOPES = 10_000
_MEM0_ID = re.compile(r"m0-[0-9a-f]{16}@.+")
_DATED = scoped(schema.messages, "seq").where(
    schema.messages.c.seq > bindparam("after"),
    schema.messages.c.metadata.contains(f'"{MEM0_EXPIRY_KEY}"'),
)


class _Checked(NamedTuple):
    """How far a scope has been searched for dates, and the earliest that is still to come."""

    epoch: str
    seq: int
    last_day: date


class ExpirySchedule:
    """Remembers what it has checked, so that a read searches only the newer messages."""

    def __init__(self) -> None:
        self._checked: dict[str, _Checked] = {}

    def retract_expired(self, ledger: Ledger) -> None:
        today = datetime.now(UTC).date()
        with ledger.reading() as tx:
            known = self._checked.get(ledger.scope)
            if not known or known.epoch != tx.head.epoch or known.last_day < today:
                known = _Checked(tx.head.epoch, 0, date.max)
            if known.seq == tx.head.seq:
                return
            days = dict(_last_days(tx, [row.seq for row in tx.all(_DATED, after=known.seq)]))
            checked = _Checked(tx.head.epoch, tx.head.seq, min([known.last_day, *days.values()]))
        for seqs in batches((seq for seq, day in days.items() if day < today), _BATCH):
            with ledger.writing() as tx:  # read again, since another process may have been first
                due = [seq for seq, day in _last_days(tx, seqs) if day < today]
                ledger.retract_in(tx, due, expired=True)
        if len(self._checked) >= _MAX_CACHED_SCOPES:
            self._checked.clear()
        self._checked[ledger.scope] = checked

    def forget(self, scope: str) -> None:
        self._checked.pop(scope, None)


def _last_days(tx: Transaction, seqs: list[int]) -> Iterator[tuple[int, date]]:
    for batch in batches(seqs, _BATCH):
        for message in messages.load(tx, batch).values():
            if message.state != "retracted" and (day := _last_day(message)):
                yield message.seq, day


def _last_day(message: StoredMessage) -> date | None:
    """Other programs may use the key for a passport or a contract, so only mem0's dates count."""
    is_from_mem0 = MEM0_COLLECTION_KEY in message.metadata or _MEM0_ID.fullmatch(message.id)
    return expiration_date(message.metadata) if is_from_mem0 else None
