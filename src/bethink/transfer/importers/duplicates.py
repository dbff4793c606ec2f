"""Compare imported messages with their scope, to find which are new, known or edited.

An edit replaces the stored text only if it is later, so exports can be imported in any order.

A row with neither an id nor a session is identified by its text, speaker and time. A short reply
such as "Yes" often has all three in common with a reply in another conversation, so it gets an id
of its own if it follows a different message than the stored reply does.
"""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from typing import NamedTuple

from bethink.errors import InputError, prefix_errors
from bethink.nlp.dates import timestamps
from bethink.storage.db.scratch import Scratch
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain, entry_rows, ledger, links, messages
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.ledger.validation import MessageDraft
from bethink.transfer.importers.drafts import EDITED_AT_KEY, ImportItem, lookup_batches
from bethink.transfer.importers.turns import fingerprint

_MAX_REPLY_WORDS = 4
_MAX_REPLY_CHARS = 40


class BatchChanges(NamedTuple):
    """The items of a batch that are added to the scope, and those that correct a message."""

    new: list[ImportItem]
    edited: list[ImportItem]


def check_batch(ledger: Ledger, items: Sequence[ImportItem], scratch: Scratch) -> BatchChanges:
    """Return what `write_batch` would change, as if the batches checked earlier were written."""
    with ledger.read() as tx:
        return _find_changes(tx, items, scratch)


def write_batch(ledger: Ledger, items: Sequence[ImportItem], scratch: Scratch) -> BatchChanges:
    """Add the new items and apply the edits in one transaction, and return them."""
    with ledger.write() as tx:
        changes = _find_changes(tx, items, scratch)
        ledger.append_in(tx, list(_link_results(tx, changes.new)))
        for item in changes.edited:
            ledger.correct_in(tx, str(item.draft.id), item.draft.text, item.edited_at)
    return changes


def filter_unknown(ledger: Ledger, items: Sequence[ImportItem]) -> list[ImportItem]:
    """Return the items that the ledger's scope neither holds nor has forgotten."""
    with ledger.read() as tx:
        known = _look_up(tx, items)
    known_ids = known.stored.keys() | known.forgotten.keys()
    return [
        item
        for item in items
        if item.draft.id not in known_ids and _action_id(item) not in known.forgotten
    ]


def disambiguate_replies(
    ledger: Ledger, scratch: Scratch, items: Iterable[ImportItem]
) -> Iterator[ImportItem]:
    """Yield one file's items, with a new id for each reply that only looks like a known one."""
    rows = _ReplyIdentifier(scratch)
    for chunk in lookup_batches(items):
        if any(each.has_content_id for each in chunk):
            with ledger.read() as tx:
                chunk = rows.identify(tx, chunk)
        yield from chunk


def is_short(text: str) -> bool:
    """Return whether the text is short enough to be sent in two conversations at the same time."""
    return len(text) <= _MAX_REPLY_CHARS and len(text.split()) <= _MAX_REPLY_WORDS


def _find_changes(tx: Transaction, items: Sequence[ImportItem], scratch: Scratch) -> BatchChanges:
    known, changes = _look_up(tx, items), BatchChanges([], [])
    for item in (_with_stored_id(each, known) for each in items if not each.is_known):
        id = str(item.draft.id)
        if id in known.forgotten or _action_id(item) in known.forgotten:
            continue
        stored = known.stored.get(id)
        if _is_new(item, stored, tx.scope, scratch):
            _note_edit(scratch, tx.scope, item)
            changes.new.append(item)
        elif _is_newer_edit(tx, scratch, item, stored):
            _note_edit(scratch, tx.scope, item)
            changes.edited.append(item)
    return changes


def _look_up(tx: Transaction, items: Sequence[ImportItem]) -> ledger.ExistingIds:
    named = (
        id for each in items for id in (each.draft.id, _action_id(each), *each.turn.former_ids)
    )
    return ledger.ExistingIds(tx, set(filter(None, named)))


def _with_stored_id(item: ImportItem, known: ledger.ExistingIds) -> ImportItem:
    """Return the item under the id that an earlier import stored it with, if that differs."""
    ids = (item.draft.id, *item.turn.former_ids)
    id = next((each for each in ids if each in known.stored or each in known.forgotten), None)
    return item if id in (None, item.draft.id) else item.with_id(str(id))


def _is_new(item: ImportItem, stored: StoredMessage | None, scope: str, scratch: Scratch) -> bool:
    """Return whether the item's id is new, both to the scope and to this import.

    Raise `ConflictError` if the id is taken by different text, unless it is a `Turn.id`.
    """
    id, text = str(item.draft.id), item.draft.text
    if stored and ledger.has_or_had_text(stored, text):
        return False
    earlier = scratch.put_if_absent(("text", scope, id), hash(text))
    if not item.turn.id and (stored or earlier not in (None, hash(text))):
        with prefix_errors(item.place):
            raise ledger.id_conflict_error(id)
    return earlier is None and not stored


def _is_newer_edit(
    tx: Transaction, scratch: Scratch, item: ImportItem, stored: StoredMessage | None
) -> bool:
    """Return whether the item is an edit that should replace the latest text under its id."""
    if item.edited_at is None or (stored and stored.state == "retracted"):
        return False
    edited_at, text = timestamps.to_microseconds(item.edited_at), item.draft.text
    if noted := scratch.rows(("edit", tx.scope, item.draft.id)):
        noted_at, noted_text = noted[-1]
        return bool(edited_at > noted_at and hash(text) != noted_text)
    if stored is None:  # This import added the message, unedited.
        return scratch.put_if_absent(("text", tx.scope, item.draft.id), hash(text)) != hash(text)
    return text != stored.text and edited_at > _written_at(tx, stored)


def _note_edit(scratch: Scratch, scope: str, item: ImportItem) -> None:
    """Remember an accepted edit, so that later files of this import are compared with it."""
    if item.edited_at:
        version = (timestamps.to_microseconds(item.edited_at), hash(item.draft.text))
        scratch.append(("edit", scope, item.draft.id), version)


def _written_at(tx: Transaction, stored: StoredMessage) -> int:
    """Return the time, in microseconds, after which an edit is newer than the stored text."""
    if row := entry_rows.last_correction(tx, stored.seq):
        last = chain.entry_from_row(row)
        edited_at = last.payload.get("edited_at")  # A user's own correction has no such time.
        return (
            timestamps.to_microseconds(timestamps.to_aware_datetime(edited_at, UTC))
            if edited_at
            else last.recorded_at
        )
    with suppress(InputError):  # Most messages were never edited.
        return timestamps.to_microseconds(
            timestamps.to_aware_datetime(stored.metadata.get(EDITED_AT_KEY), UTC)
        )
    return timestamps.to_microseconds(stored.at) - 1


def _link_results(tx: Transaction, new: Sequence[ImportItem]) -> Iterator[MessageDraft]:
    """Yield the drafts, linking each result to its action, which may be in the same batch."""
    seqs = messages.seqs_by_id(tx, filter(None, map(_action_id, new)))
    for seq, item in enumerate(new, tx.head.seq + 1):
        draft, action = item.draft, seqs.get(_action_id(item) or "")
        seqs[str(draft.id)] = seq
        link = links.as_details(result=[action]) if action else {}
        yield replace(draft, details={**draft.details, **link}) if link else draft


def _action_id(item: ImportItem) -> str | None:
    return item.turn.journal.action_id if item.turn.journal else None


class _SeenRow(NamedTuple):
    """A recent row of the file, and whether the scope or this import had it already."""

    id: str
    speaker: str
    was_known: bool


class _ReplyIdentifier:
    """Follows the rows of one file in order, to tell which question each short reply answers."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._file = scratch.increment("files of rows")
        self._before: list[_SeenRow] = []

    def identify(self, tx: Transaction, items: Sequence[ImportItem]) -> list[ImportItem]:
        """Return the file's next items, each with the id that it should be stored under."""
        ids = [str(each.draft.id) for each in items]
        previous = [self._before[-1].id if self._before else "", *ids[:-1]]
        own_ids = [f"{id}~{fingerprint(one)[:8]}" for id, one in zip(ids, previous, strict=True)]
        short = (own for own, item in zip(own_ids, items, strict=True) if is_short(item.draft.text))
        known = ledger.ExistingIds(tx, {*ids, *short})
        questions = _stored_questions(tx, known)
        return [
            self._identify_item(*pair, known, questions)
            for pair in zip(items, own_ids, strict=True)
        ]

    def _identify_item(
        self, item: ImportItem, own_id: str, known: ledger.ExistingIds, questions: dict[str, int]
    ) -> ImportItem:
        """Return the item, under `own_id` if it answers a different question than its namesake."""
        id, before = str(item.draft.id), self._before
        if not item.has_content_id:
            return item
        is_reply = bool(before) and before[-1].speaker != item.draft.speaker
        question = hash(before[-1].id) if is_reply else 0
        imported = self._scratch.put_if_absent(("row", id), question)
        was_known = imported is not None or id in known.stored or id in known.forgotten
        self._scratch.put_if_absent(("row", self._file, hash(id)), 1)
        self._before = [*before[-1:], _SeenRow(id, item.draft.speaker, was_known)]
        if not is_reply or not is_short(item.draft.text):
            return item
        if (
            own_id in known.stored
            or own_id in known.forgotten
            or self._scratch.has(("row", own_id))
        ):
            return item.with_id(own_id)
        other = questions.get(id) if id in known.stored or id in known.forgotten else imported
        # It is the same conversation if this file has the other question too, or if the rows just
        # before this one were known.
        if not other or self._scratch.has(("row", self._file, other)):
            return item
        if any(row.was_known for row in before):
            return item
        self._scratch.put_if_absent(("row", own_id), question)
        return item.with_id(own_id)


def _stored_questions(tx: Transaction, known: ledger.ExistingIds) -> dict[str, int]:
    """Map the id of each stored short reply to the hash of the id of the message before it."""
    replies = [each for each in known.stored.values() if is_short(each.text)]
    earlier = messages.load(tx, (each.seq - 1 for each in replies))
    return {
        reply.id: hash(question.id.partition("~")[0])
        for reply in replies
        if (question := earlier.get(reply.seq - 1))
        and question.recorded_at == reply.recorded_at
        and question.speaker != reply.speaker
    }
