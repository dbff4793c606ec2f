"""`delete_all`, `reset` and `adopt`. None of them destroys what another collection may own."""

import logging
from collections.abc import Callable, Iterable, Iterator

from bethink import InputError, Memory
from bethink.integrations.mem0 import names
from bethink.integrations.mem0.collection import Collection, is_note
from bethink.integrations.mem0.directory import Directory
from bethink.integrations.mem0.filters import Selection
from bethink.integrations.mem0.records import Record, listed


def delete_all(collection: Collection, index: Directory, selection: Selection) -> None:
    scopes = index.scopes(selection)
    _refuse_widening(collection, scopes, selection)
    kept = 0
    for memory in map(collection.store.scoped, scopes):
        kept += _remove(
            collection,
            memory,
            listed(memory, **selection.narrowing),
            lambda record: selection.is_whole_user or selection.holds(record),
            # A scope with no user is erased too, or every finished run would leave one.
            may_erase=selection.is_whole_user or names.user_of(memory.scope) is None,
        )
    _finish(collection, kept)


def reset(collection: Collection, index: Directory) -> None:
    kept = 0
    for memory in map(collection.store.scoped, _scopes(collection.store)):
        if _has_memories(memory):
            kept += _remove(collection, memory, listed(memory), _is_ours, may_erase=True)
            if not _has_memories(memory):
                index.strike(memory.scope)
    index.erase_if_empty()
    _finish(collection, kept)


def adopt(collection: Collection, user: str | None) -> int:
    """Claim the unclaimed memories, and destroy those that the collection had only hidden."""
    count = 0
    for memory in map(collection.store.scoped, [user] if user else _scopes(collection.store)):
        seqs = [each.message.seq for each in listed(memory) if collection.is_unclaimed(each)]
        collection.adopt(memory.scope, seqs)
        if any(map(collection.is_hidden, listed(memory))):
            _remove(collection, memory, listed(memory), collection.is_hidden, may_erase=True)
        count += len(seqs)
    return count


def _remove(
    collection: Collection,
    memory: Memory,
    records: Iterable[Record],
    is_selected: Callable[[Record], bool],
    *,
    may_erase: bool,
) -> int:
    """Destroy the selected records, and return the number of unclaimed ones that were kept."""
    doomed, to_hide, notes, kept = list[str](), list[int](), 0, 0
    for record in records:
        if is_note(record):
            notes += 1
        elif not is_selected(record) or collection.is_foreign(record):
            continue
        elif collection.is_unclaimed(record):
            kept += 1
            if not collection.is_hidden(record):
                to_hide.append(record.message.seq)
        else:
            doomed.append(record.message.id)
    collection.hide(memory.scope, to_hide)
    if may_erase and len(doomed) + notes == memory.status().messages:
        memory.erase()
    elif doomed:
        memory.forget(doomed)
    return kept


def _refuse_widening(collection: Collection, scopes: list[str], selection: Selection) -> None:
    """An id that came out as None by mistake must not stand for every agent or every run."""
    for key in selection.passed_as_none - {names.USER}:
        for scope in scopes:
            records = listed(collection.store.scoped(scope), **selection.narrowing)
            if any(
                key in r.shown() and selection.holds(r) and collection.shows(r) for r in records
            ):
                raise InputError(
                    f"The {key} is None, and some of these memories have one. Nothing was "
                    f"deleted. Name the {key}, or leave it out to delete them all."
                )


def _finish(collection: Collection, kept: int) -> None:
    collection.store.forget([])  # it scrubs, in case this repeats a call that was killed
    if kept:
        logging.getLogger("bethink").warning(
            "Memories that bethink 0.1 stored may belong to another mem0 config, so %d were hidden "
            "from this one and not destroyed. If they are this config's, call adopt() on it.",
            kept,
        )


def _is_ours(record: Record) -> bool:
    return record.is_ours


def _has_memories(memory: Memory) -> bool:
    return any(map(_is_ours, listed(memory)))


def _scopes(store: Memory) -> Iterator[str]:
    cursor = None
    while True:
        page = store.scopes(limit=1000, cursor=cursor)
        yield from page
        if not (cursor := page.cursor):
            return
