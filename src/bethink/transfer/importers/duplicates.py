"""A batch of imported messages against its scope: which are new, known or edited."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC
from typing import NamedTuple

from bethink.errors import InputError, at_place
from bethink.nlp.dates import timestamps
from bethink.storage.db.scratch import Scratch
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain, entry_rows, ledger, links, messages
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.ledger.validation import Draft
from bethink.transfer.importers.drafts import EDITED_AT, Item, in_chunks
from bethink.transfer.importers.turns import fingerprint

# MERGED importers/edits: Which text of a message is the later, in whatever order the exports are imported.


def is_newer(tx: Transaction, scratch: Scratch, item: Item, stored: StoredMessage | None) -> bool:
    """Return whether the item is an edit that is to replace the text that its id has so far."""
    if item.edited_at is None or (stored and stored.state == "retracted"):
        return False
    edited_at, text = timestamps.microseconds(item.edited_at), item.draft.text
    if noted := scratch.rows(("edit", tx.scope, item.draft.id)):
        noted_at, noted_text = noted[-1]
        return bool(edited_at > noted_at and hash(text) != noted_text)
    if stored is None:  # this import added it, unedited
        return scratch.claim(("text", tx.scope, item.draft.id), hash(text)) != hash(text)
    return text != stored.text and edited_at > _written_at(tx, stored)


def note(scratch: Scratch, scope: str, item: Item) -> None:
    """Remember an edit that was taken, for the other files of the same import."""
    if item.edited_at:
        version = (timestamps.microseconds(item.edited_at), hash(item.draft.text))
        scratch.append(("edit", scope, item.draft.id), version)


def _written_at(tx: Transaction, stored: StoredMessage) -> int:
    """Return the microsecond after which an edit is newer than the stored text."""
    if row := entry_rows.last_correction(tx, stored.seq):
        last = chain.decode(row)
        edited_at = last.payload.get("edited_at")  # a user's own correction has none
        return (
            timestamps.microseconds(timestamps.aware(edited_at, UTC))
            if edited_at
            else last.recorded_at
        )
    with suppress(InputError):  # most messages have no such time
        return timestamps.microseconds(timestamps.aware(stored.metadata.get(EDITED_AT), UTC))
    return timestamps.microseconds(stored.at) - 1


# MERGED importers/writing: A batch of imported messages against its scope: which are new, known or edited.


class Changes(NamedTuple):
    new: list[Item]
    edited: list[Item]


def check(ledger: Ledger, items: Sequence[Item], scratch: Scratch) -> Changes:
    """What `write` would do, given the batches that were checked before."""
    with ledger.reading() as tx:
        return _changes(tx, items, scratch)


def write(ledger: Ledger, items: Sequence[Item], scratch: Scratch) -> Changes:
    with ledger.writing() as tx:
        changes = _changes(tx, items, scratch)
        ledger.append_in(tx, list(_linked(tx, changes.new)))
        for item in changes.edited:
            ledger.correct_in(tx, str(item.draft.id), item.draft.text, item.edited_at)
    return changes


def unknown_to(ledger: Ledger, items: Sequence[Item]) -> list[Item]:
    """Return the items that the ledger's scope neither holds nor has forgotten."""
    with ledger.reading() as tx:
        known = _known(tx, items)
    had = known.kept.keys() | known.forgotten.keys()
    return [e for e in items if e.draft.id not in had and _action(e) not in known.forgotten]


def _changes(tx: Transaction, items: Sequence[Item], scratch: Scratch) -> Changes:
    known, changes = _known(tx, items), Changes([], [])
    for item in (_under_stored_id(each, known) for each in items if not each.is_known):
        id = str(item.draft.id)
        if id in known.forgotten or _action(item) in known.forgotten:
            continue
        stored = known.kept.get(id)
        if _is_new(item, stored, tx.scope, scratch):
            note(scratch, tx.scope, item)
            changes.new.append(item)
        elif is_newer(tx, scratch, item, stored):
            note(scratch, tx.scope, item)
            changes.edited.append(item)
    return changes


def _known(tx: Transaction, items: Sequence[Item]) -> ledger.Known:
    named = (id for each in items for id in (each.draft.id, _action(each), *each.turn.former_ids))
    return ledger.Known(tx, set(filter(None, named)))


def _under_stored_id(item: Item, known: ledger.Known) -> Item:
    """Give the item the id under which an earlier import stored it, if that is another."""
    ids = (item.draft.id, *item.turn.former_ids)
    id = next((each for each in ids if each in known.kept or each in known.forgotten), None)
    return item if id in (None, item.draft.id) else item.with_id(str(id))


def _is_new(item: Item, stored: StoredMessage | None, scope: str, scratch: Scratch) -> bool:
    """Raise if the id is one that cannot have other text, and does."""
    id, text = str(item.draft.id), item.draft.text
    if stored and ledger.has_had(stored, text):
        return False
    earlier = scratch.claim(("text", scope, id), hash(text))
    if not item.turn.id and (stored or earlier not in (None, hash(text))):
        with at_place(item.place):
            raise ledger.conflict(id)
    return earlier is None and not stored


def _linked(tx: Transaction, new: Sequence[Item]) -> Iterator[Draft]:
    """A result points at its action's number, which may be given out in this very batch."""
    seqs = messages.seqs_by_id(tx, filter(None, map(_action, new)))
    for seq, item in enumerate(new, tx.head.seq + 1):
        draft, action = item.draft, seqs.get(_action(item) or "")
        seqs[str(draft.id)] = seq
        link = links.detail(result=[action]) if action else {}
        yield replace(draft, details={**draft.details, **link}) if link else draft


def _action(item: Item) -> str | None:
    return item.turn.deed.action if item.turn.deed else None


# MERGED importers/replies: Tell "Yes" to one question from "Yes" to another, in files that have neither ids nor sessions.
#
# Such a row is known by its words, speaker and time. Short replies in two conversations often share
# all three, so one that follows something else than the stored reply did gets an id of its own.

_MAX_REPLY_WORDS, _MAX_REPLY_CHARACTERS = 4, 40


class _Row(NamedTuple):
    id: str
    speaker: str
    was_known: bool


def is_short(text: str) -> bool:
    """Return whether the same text could well be written in two conversations at once."""
    return len(text) <= _MAX_REPLY_CHARACTERS and len(text.split()) <= _MAX_REPLY_WORDS


def told_apart(ledger: Ledger, scratch: Scratch, items: Iterable[Item]) -> Iterator[Item]:
    """Yield one file's items, with a new id for each reply that only looks like a known one."""
    rows = _Rows(scratch)
    for chunk in in_chunks(items):
        if any(each.has_content_id for each in chunk):
            with ledger.reading() as tx:
                chunk = rows.identify(tx, chunk)
        yield from chunk


class _Rows:
    """The rows of one file, in their order."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._file = scratch.count("files of rows")
        self._before: list[_Row] = []

    def identify(self, tx: Transaction, items: Sequence[Item]) -> list[Item]:
        ids = [str(each.draft.id) for each in items]
        previous = [self._before[-1].id if self._before else "", *ids[:-1]]
        own_ids = [f"{id}~{fingerprint(one)[:8]}" for id, one in zip(ids, previous, strict=True)]
        short = (own for own, e in zip(own_ids, items, strict=True) if is_short(e.draft.text))
        known = ledger.Known(tx, {*ids, *short})
        questions = _questions(tx, known)
        return [
            self._identified(*pair, known, questions) for pair in zip(items, own_ids, strict=True)
        ]

    def _identified(
        self, item: Item, own_id: str, known: ledger.Known, questions: dict[str, int]
    ) -> Item:
        id, before = str(item.draft.id), self._before
        if not item.has_content_id:
            return item
        is_reply = bool(before) and before[-1].speaker != item.draft.speaker
        question = hash(before[-1].id) if is_reply else 0
        imported = self._scratch.claim(("row", id), question)
        was_known = imported is not None or id in known.kept or id in known.forgotten
        self._scratch.claim(("row", self._file, hash(id)), 1)
        self._before = [*before[-1:], _Row(id, item.draft.speaker, was_known)]
        if not is_reply or not is_short(item.draft.text):
            return item
        if own_id in known.kept or own_id in known.forgotten or self._scratch.has(("row", own_id)):
            return item.with_id(own_id)
        other = questions.get(id) if id in known.kept or id in known.forgotten else imported
        # A file that has the other question too, or known rows just before, is the same talk.
        if not other or self._scratch.has(("row", self._file, other)):
            return item
        if any(row.was_known for row in before):
            return item
        self._scratch.claim(("row", own_id), question)
        return item.with_id(own_id)


def _questions(tx: Transaction, known: ledger.Known) -> dict[str, int]:
    """Return for each stored reply the hash of the id of the row that came before it."""
    replies = [each for each in known.kept.values() if is_short(each.text)]
    earlier = messages.load(tx, (each.seq - 1 for each in replies))
    return {
        reply.id: hash(question.id.partition("~")[0])
        for reply in replies
        if (question := earlier.get(reply.seq - 1))
        and question.recorded_at == reply.recorded_at
        and question.speaker != reply.speaker
    }
