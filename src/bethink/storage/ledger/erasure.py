"""Destroy messages and everything derived from them: the one exception to append-only."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from bethink.storage import usage
from bethink.storage.db.schema import entries
from bethink.storage.db.transaction import MAX_PARAMETERS, Head, Transaction, batches
from bethink.storage.ledger import catalogue, chain, findings, links, messages
from bethink.storage.ledger.chain import NOT_FORGOTTEN, Entry, EntryKind
from bethink.storage.ledger.projection import Projection, reproject


class ForgetPlan(NamedTuple):
    """What forgetting some messages would destroy, by sequence number."""

    messages: list[int]
    """The chosen messages, and those that depend on them, such as an action's results."""
    entries: list[int]
    """The entries of these messages, the entries about them, and the findings based on them."""
    to_extract_again: list[int]
    """The messages that lose findings because those were based on a forgotten message."""


def plan_forget(tx: Transaction, chosen: Collection[int]) -> ForgetPlan:
    """Return what forgetting the chosen messages would destroy. This changes nothing."""
    seqs = sorted(links.with_dependents(tx, chosen))
    existing = tx.select(entries, "seq").where(NOT_FORGOTTEN)
    message_seqs = [row.seq for row in tx.where_in(existing, entries.c.seq, seqs)]
    entries_about = (row.seq for row in tx.where_in(existing, entries.c.target, message_seqs))
    dependents = findings.dependent_extractions(tx, message_seqs)
    entry_seqs = sorted({*message_seqs, *entries_about, *dependents})
    return ForgetPlan(message_seqs, entry_seqs, list(dependents.values()))


def forget_messages(tx: Transaction, plan: ForgetPlan, projections: Sequence[Projection]) -> int:
    """Carry out a plan to forget messages, and return the number of derived rows deleted.

    The entries lose their payloads but keep their digests, so the chain still verifies. A new entry
    records which entries were destroyed.
    """
    if not plan.messages:
        return 0
    seq_by_id = {id: seq for seq, id in catalogue.column_values(tx, "id", plan.messages).items()}
    destroy_payloads(tx, plan.entries)
    marks = {mark: seq_by_id[id] for id, mark in messages.tombstone_marks(tx, seq_by_id).items()}
    chain.append_entries(
        tx, [Entry(EntryKind.FORGETTING, {"destroyed": plan.entries, "tombstones": marks})]
    )
    messages.add_tombstones(tx, marks)
    derived_rows = sum(projection.drop(tx, plan.messages) for projection in projections)
    reproject(tx, plan.to_extract_again, projections)
    return derived_rows


def destroy_payloads(tx: Transaction, seqs: Sequence[int]) -> None:
    """Destroy the payloads and salts of the given entries."""
    for batch in batches(seqs, MAX_PARAMETERS):
        tx.update(entries, entries.c.seq.in_(batch), payload=None, salt=None)
    tx.start_epoch(destroying=True)


def erase_scope(tx: Transaction, projections: Sequence[Projection]) -> tuple[int, int, int]:
    """Delete a whole scope, and return the numbers of messages, entries and derived rows deleted.

    Not even a record of the erasure is left, because a scope's name is often a person's name.
    """
    message_count = tx.count(entries, entries.c.kind == EntryKind.MESSAGE, NOT_FORGOTTEN)
    derived_rows = sum(projection.clear(tx) for projection in projections)
    derived_rows += messages.clear_tombstones(tx) + usage.clear(tx)
    counts = message_count, tx.delete(entries), derived_rows
    tx.destroys_data |= any(counts)
    tx.set_head(**vars(Head()))
    return counts
