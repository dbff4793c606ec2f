"""A batch of imported messages against its scope: which are new, known or edited."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bethink.errors import at_place
from bethink.importers import edits
from bethink.importers.reading import Item
from bethink.ledger import appending, links, messages
from bethink.ledger.intake import Draft
from bethink.ledger.ledger import Ledger
from bethink.ledger.records import StoredMessage
from bethink.storage.scratch import Scratch
from bethink.storage.transaction import Transaction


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
            edits.note(scratch, tx.scope, item)
            changes.new.append(item)
        elif edits.is_newer(tx, scratch, item, stored):
            edits.note(scratch, tx.scope, item)
            changes.edited.append(item)
    return changes


def _known(tx: Transaction, items: Sequence[Item]) -> appending.Known:
    named = (id for each in items for id in (each.draft.id, _action(each), *each.turn.former_ids))
    return appending.Known(tx, set(filter(None, named)))


def _under_stored_id(item: Item, known: appending.Known) -> Item:
    """Give the item the id under which an earlier import stored it, if that is another."""
    ids = (item.draft.id, *item.turn.former_ids)
    id = next((each for each in ids if each in known.kept or each in known.forgotten), None)
    return item if id in (None, item.draft.id) else item.with_id(str(id))


def _is_new(item: Item, stored: StoredMessage | None, scope: str, scratch: Scratch) -> bool:
    """Raise if the id is one that cannot have other text, and does."""
    id, text = str(item.draft.id), item.draft.text
    if stored and appending.has_had(stored, text):
        return False
    earlier = scratch.claim(("text", scope, id), hash(text))
    if not item.turn.id and (stored or earlier not in (None, hash(text))):
        with at_place(item.place):
            raise appending.conflict(id)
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
