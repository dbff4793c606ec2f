"""A batch of imported messages against its scope: which are new, known or edited."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from bethink.errors import at_place
from bethink.importers.reading import Item
from bethink.ledger import appending, links, messages
from bethink.ledger.intake import Draft
from bethink.ledger.ledger import Ledger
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
            ledger.correct_in(tx, str(item.draft.id), item.draft.text)
    return changes


def _changes(tx: Transaction, items: Sequence[Item], scratch: Scratch) -> Changes:
    ids = {id for item in items for id in (item.draft.id, _action(item)) if id}
    known, changes = appending.Known(tx, ids), Changes([], [])
    for item in items:
        draft, turn, place = item
        id, text = str(draft.id), hash(draft.text)
        if id in known.forgotten or _action(item) in known.forgotten:
            continue
        stored = known.kept.get(id)
        if stored and draft.text in (stored.text, *stored.earlier_texts):
            continue
        earlier = scratch.claim(("text", tx.scope, id), text)
        if not turn.id and (stored or earlier not in (None, text)):
            with at_place(place):
                raise appending.conflict(id)
        if earlier is None and not stored:
            changes.new.append(item)
        elif earlier is None and turn.is_edited and stored and stored.state != "retracted":
            changes.edited.append(item)
    return changes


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
