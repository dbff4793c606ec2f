"""Which text of a message is the later, in whatever order the exports are imported."""

from contextlib import suppress
from datetime import UTC

from bethink.errors import InputError
from bethink.importers.reading import EDITED_AT, Item
from bethink.language import times
from bethink.ledger import chain
from bethink.ledger.records import StoredMessage
from bethink.storage.schema import entries
from bethink.storage.scratch import Scratch
from bethink.storage.transaction import Transaction


def is_newer(tx: Transaction, scratch: Scratch, item: Item, stored: StoredMessage | None) -> bool:
    """Return whether the item is an edit that is to replace the text that its id has so far."""
    if item.edited_at is None or (stored and stored.state == "retracted"):
        return False
    edited_at, text = times.microseconds(item.edited_at), item.draft.text
    if noted := scratch.rows(("edit", tx.scope, item.draft.id)):
        noted_at, noted_text = noted[-1]
        return bool(edited_at > noted_at and hash(text) != noted_text)
    if stored is None:  # this import added it, unedited
        return scratch.claim(("text", tx.scope, item.draft.id), hash(text)) != hash(text)
    return text != stored.text and edited_at > _written_at(tx, stored)


def note(scratch: Scratch, scope: str, item: Item) -> None:
    """Remember an edit that was taken, for the other files of the same import."""
    if item.edited_at:
        version = (times.microseconds(item.edited_at), hash(item.draft.text))
        scratch.append(("edit", scope, item.draft.id), version)


def _written_at(tx: Transaction, stored: StoredMessage) -> int:
    """Return the microsecond after which an edit is newer than the stored text."""
    corrections = tx.select(entries).where(
        chain.KEPT, entries.c.kind == chain.Kind.CORRECTION, entries.c.target == stored.seq
    )
    if row := tx.first(corrections.order_by(entries.c.seq.desc())):
        last = chain.decode(row)
        edited_at = last.payload.get("edited_at")  # a user's own correction has none
        return times.microseconds(times.aware(edited_at, UTC)) if edited_at else last.recorded_at
    with suppress(InputError):  # most messages have no such time
        return times.microseconds(times.aware(stored.metadata.get(EDITED_AT), UTC))
    return times.microseconds(stored.at) - 1
