"""Write to one scope's ledger: add, correct and retract messages.

Each write updates the projections in the same transaction.
"""

import re
import secrets
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from itertools import islice
from typing import NamedTuple

from bethink.errors import ConflictError, InputError
from bethink.nlp.dates import timestamps
from bethink.nlp.redaction import is_same_except_for_secrets
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import catalogue, chain, findings, messages, records, validation
from bethink.storage.ledger.chain import Entry, EntryKind
from bethink.storage.ledger.filters import MessageFilter
from bethink.storage.ledger.findings import Findings
from bethink.storage.ledger.projection import Projection, reproject
from bethink.storage.ledger.records import Page, Ref, StoredMessage
from bethink.storage.ledger.validation import MessageDraft

_MAX_SESSION_GAP = timedelta(hours=1)
_MEM0_ID = re.compile(r"m0-[0-9a-f]{16}@.+")


class AppendResult(NamedTuple):
    """The outcome of appending drafts."""

    messages: list[StoredMessage]
    """One message for each draft, whether it was new or already stored."""
    new: list[StoredMessage]
    """The messages that were written."""


@dataclass(frozen=True)
class Ledger:
    """One scope's ledger.

    A method whose name ends in `_in` works in the caller's transaction. Each of the others is one
    transaction of its own.
    """

    database: Database
    scope: str
    zone: tzinfo
    projections: Sequence[Projection]
    on_correction: Callable[[Transaction, StoredMessage, StoredMessage], None]
    """Called with the old and the new message. It can refuse the correction by raising."""

    def read(self) -> AbstractContextManager[Transaction]:
        """Open a read-only transaction on the scope."""
        return self.database.read(self.scope)

    def write(self) -> AbstractContextManager[Transaction]:
        """Open a write transaction on the scope."""
        return self.database.write(self.scope)

    def get(self, ref: Ref) -> StoredMessage:
        """Return the message with an id or a citation, or raise `NotFoundError`."""
        with self.read() as tx:
            return messages.fetch(tx, ref)

    def page(self, filter: MessageFilter, cursor: str | None, limit: int) -> Page[StoredMessage]:
        """Return a page of the messages that pass a filter, in the order they were added."""
        after = records.parse_cursor(cursor)
        with self.read() as tx:
            seqs = list(islice(filter.seqs(tx, after), limit + 1))
            items = list(messages.load_required(tx, set(seqs[:limit])).values())
        return Page(items, str(seqs[limit - 1]) if len(seqs) > limit else None)

    def add_many(self, items: Iterable[object]) -> list[StoredMessage]:
        """Validate and store messages, either all of them or none."""
        if isinstance(items, str | bytes | dict) or not isinstance(items, Iterable):
            raise InputError("add_many takes a list of messages. For one message, use add.")
        return self.append(validation.make_batch(items, self.zone)).messages

    def append(self, drafts: Sequence[MessageDraft]) -> AppendResult:
        """Store validated drafts. See `append_in` for what happens to repeated ids."""
        with self.write() as tx:
            return self.append_in(tx, drafts)

    def append_in(
        self,
        tx: Transaction,
        drafts: Sequence[MessageDraft],
        given_findings: Findings | None = None,
    ) -> AppendResult:
        """Store validated drafts, except for those whose id is already stored or was forgotten.

        Args:
            given_findings: What the caller says the messages mean. No extractor then reads them.

        Raises:
            ConflictError: If an id already belongs to a different text.
        """
        now = timestamps.to_aware_datetime(datetime.now(self.zone), self.zone)
        result = _append_messages(tx, drafts, now)
        if given_findings:
            findings.append(tx, {message.seq: given_findings for message in result.new})
        for projection in self.projections:
            projection.add(tx, result.new)
        return result

    def correct(self, ref: Ref, text: str) -> StoredMessage:
        """Replace a message's text, and return the corrected message."""
        redacted_text = validation.clean_text(text)
        with self.write() as tx:
            return self.correct_in(tx, ref, redacted_text)

    def correct_in(
        self, tx: Transaction, ref: Ref, redacted_text: str, edited_at: datetime | None = None
    ) -> StoredMessage:
        """Replace a message's text with one that has already been validated and redacted.

        Args:
            edited_at: When the text was changed in the program that it was imported from.
        """
        message = messages.fetch(tx, ref, to_change=True)
        if message.kind in records.GENERATED_KINDS:
            raise InputError(
                f"A {message.kind} cannot be corrected. Retract it, and record another."
            )
        if message.text == redacted_text and message.state != "retracted":
            return message
        payload = {"text": redacted_text}
        if edited_at:
            payload["edited_at"] = edited_at.isoformat()
        corrected = self._revise(tx, message, Entry(EntryKind.CORRECTION, payload, message.seq))
        self.on_correction(tx, message, corrected)
        return corrected

    def retract(self, ref: Ref) -> StoredMessage:
        """Withdraw a message from recall and from the beliefs, without destroying its text."""
        with self.write() as tx:
            message = messages.fetch(tx, ref, to_change=True)
            if message.state == "retracted" and not message.expired:
                return message
            return self._revise(tx, message, Entry(EntryKind.RETRACTION, {}, message.seq))

    def retract_in(self, tx: Transaction, seqs: Sequence[int], *, expired: bool = False) -> None:
        """Retract messages that are not retracted yet.

        Args:
            expired: Whether to record that they expired, as opposed to being deleted by a caller.
        """
        if seqs:
            payload = {"expired": True} if expired else {}
            self._append_revisions(tx, [Entry(EntryKind.RETRACTION, payload, seq) for seq in seqs])

    def _revise(self, tx: Transaction, message: StoredMessage, revision: Entry) -> StoredMessage:
        self._append_revisions(tx, [revision])
        return messages.apply_revision(message, revision)

    def _append_revisions(self, tx: Transaction, revisions: Sequence[Entry]) -> None:
        chain.append_entries(tx, revisions)
        seqs = [entry.target for entry in revisions if entry.target]
        dependents = findings.dependent_extractions(tx, seqs)
        reproject(tx, [*seqs, *dependents.values()], self.projections)
        tx.start_epoch()


class ExistingIds:
    """What a scope already has under some ids: the stored messages, and the forgotten ids."""

    def __init__(self, tx: Transaction, ids: set[str]) -> None:
        stored = messages.load(tx, messages.seqs_by_id(tx, ids).values())
        self.stored = {message.id: message for message in stored.values()}
        self.forgotten = messages.find_forgotten_ids(tx, ids - self.stored.keys())

    def has(self, draft: MessageDraft) -> bool:
        """Return whether a draft's id is stored or forgotten, so that it must not be added.

        Raises `ConflictError` if the id belongs to a message that never had the draft's text.
        """
        message = self.stored.get(draft.id or "")
        if message and not has_or_had_text(message, draft.text):
            raise id_conflict_error(message.id)
        return message is not None or draft.id in self.forgotten


def has_or_had_text(message: StoredMessage, text: str) -> bool:
    """Return whether a message has or once had this text, whichever words redaction removed."""
    return any(
        is_same_except_for_secrets(text, version)
        for version in (message.text, *message.earlier_texts)
    )


def id_conflict_error(id: str) -> ConflictError:
    """Return the error for an id that is already used by a different text."""
    return ConflictError(
        f"The id {id!r} already belongs to other text. "
        "Use another id or scope, or correct the stored message."
    )


def _append_messages(
    tx: Transaction, drafts: Sequence[MessageDraft], now: datetime
) -> AppendResult:
    """Append an entry for each new draft, filling in any missing id, time and session."""
    existing = ExistingIds(tx, {draft.id for draft in drafts if draft.id})
    sessions = _UnnamedSessions(tx)
    ids = [draft.id or f"m-{secrets.token_hex(8)}" for draft in drafts]
    new_entries: dict[str, Entry] = {}
    for id, draft in zip(ids, drafts, strict=True):
        if id in new_entries and new_entries[id].payload["text"] != draft.text:
            raise id_conflict_error(id)
        if id not in new_entries and not existing.has(draft):
            at = draft.at or now
            session = draft.session or sessions.assign(tx.head.seq + len(new_entries) + 1, at)
            filled_in = {"id": id, "at": at.isoformat(), "session": session}
            new_entries[id] = Entry(EntryKind.MESSAGE, draft.payload | filled_in)
    new = [messages.from_entry(entry) for entry in chain.append_entries(tx, new_entries.values())]
    by_id = existing.stored | {message.id: message for message in new}
    by_id |= {id: _forgotten_placeholder(id, seq, now) for id, seq in existing.forgotten.items()}
    return AppendResult([by_id[id] for id in ids], new)


def _forgotten_placeholder(id: str, seq: int, now: datetime) -> StoredMessage:
    """Return the empty message that a caller gets for adding a forgotten id again."""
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


class _UnnamedSessions:
    """Groups the messages that name no session into sessions, by the gaps between them."""

    def __init__(self, tx: Transaction) -> None:
        self._last = catalogue.last_unnamed_session(tx)

    def assign(self, seq: int, at: datetime) -> str:
        """Return the last unnamed session if it was active within an hour, or else a new one."""
        session = f"~{seq}"
        if self._last:
            last_session, last_at = self._last
            if abs(at - last_at) <= _MAX_SESSION_GAP:
                session = last_session
        self._last = (session, at)
        return session
