"""One scope's ledger. Each verb is one transaction, with the projections inside it."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import islice

from bethink import cursors
from bethink.errors import InputError
from bethink.language import times
from bethink.ledger import (
    appending,
    chain,
    findings,
    intake,
    kinds,
    messages,
    premises,
)
from bethink.ledger.chain import Entry, Kind
from bethink.ledger.filters import Filter
from bethink.ledger.findings import Findings
from bethink.ledger.intake import Draft
from bethink.ledger.projection import Projection, reproject
from bethink.ledger.records import Page, Ref, StoredMessage
from bethink.storage.database import Database
from bethink.storage.transaction import Transaction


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
        return self.append(intake.batch(items, self.zone)).messages

    def append(self, drafts: Sequence[Draft]) -> appending.Added:
        with self.writing() as tx:
            return self.append_in(tx, drafts)

    def append_in(
        self, tx: Transaction, drafts: Sequence[Draft], meaning: Findings | None = None
    ) -> appending.Added:
        """A caller that gives the `meaning` of its message spares it the extractor."""
        added = appending.append(tx, drafts, times.aware(datetime.now(self.zone), self.zone))
        if meaning:
            findings.append(tx, {message.seq: meaning for message in added.new})
        for projection in self.projections:
            projection.add(tx, added.new)
        return added

    def get(self, ref: Ref) -> StoredMessage:
        with self.reading() as tx:
            return messages.fetch(tx, ref)

    def page(self, filter: Filter, cursor: str | None, limit: int) -> Page[StoredMessage]:
        after = cursors.number(cursor)
        with self.reading() as tx:
            seqs = list(islice(filter.seqs(tx, after), limit + 1))
            items = list(messages.load_all(tx, set(seqs[:limit])).values())
        return Page(items, str(seqs[limit - 1]) if len(seqs) > limit else None)

    def correct(self, ref: Ref, text: str) -> StoredMessage:
        clean = intake.text(text)
        with self.writing() as tx:
            return self.correct_in(tx, ref, clean)

    def correct_in(
        self, tx: Transaction, ref: Ref, clean: str, edited_at: datetime | None = None
    ) -> StoredMessage:
        """`edited_at` is when the text was changed in the program that it was imported from."""
        message = messages.fetch(tx, ref, to_change=True)
        if message.kind in kinds.GENERATED:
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
        leaning = premises.leaning_on(tx, seqs)
        reproject(tx, [*seqs, *leaning.values()], self.projections)
        tx.start_epoch()
