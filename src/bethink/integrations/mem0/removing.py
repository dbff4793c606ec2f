"""`delete_all` and `reset`. Neither destroys the memories of another collection."""

import logging
from collections.abc import Iterable, Iterator

from bethink import InputError, Memory
from bethink.integrations.mem0 import names
from bethink.integrations.mem0.collection import Collection, count_notes, is_note, is_unclaimed
from bethink.integrations.mem0.directory import Directory
from bethink.integrations.mem0.filters import Selection
from bethink.integrations.mem0.records import Record, listed


def delete_all(collection: Collection, index: Directory, selection: Selection) -> None:
    scopes = index.scopes(selection)
    _refuse_widening(collection, scopes, selection)
    for memory in map(collection.store.scoped, scopes):
        records = listed(memory, **selection.narrowing)
        _destroy(
            collection,
            memory,
            (each for each in records if selection.is_whole_user or selection.holds(each)),
            # A scope with no user is erased too, or every finished run would leave one.
            may_erase=selection.is_whole_user or names.user_of(memory.scope) is None,
        )
    collection.store.forget([])  # it scrubs, in case this repeats a call that was killed


def reset(collection: Collection, index: Directory) -> None:
    """Destroy the collection's memories. Unclaimed ones may be another's, and are only hidden."""
    hidden = 0
    for memory in map(collection.store.scoped, _scopes(collection.store)):
        if not _has_memories(memory):
            continue
        own = (each for each in listed(memory) if each.is_ours and not is_unclaimed(each))
        _destroy(collection, memory, own, may_erase=True)
        seqs = [r.message.seq for r in listed(memory) if is_unclaimed(r) and collection.shows(r)]
        collection.hide(memory.scope, seqs)
        hidden += len(seqs)
        if not _has_memories(memory):
            index.strike(memory.scope)
    index.erase_if_empty()
    collection.store.forget([])
    if hidden:
        logging.getLogger("bethink").warning(
            "Memories that bethink 0.1 stored may belong to another mem0 config, so reset hid %d "
            "from this one and did not destroy them. delete_all(user_id=...) does.",
            hidden,
        )


def _destroy(
    collection: Collection, memory: Memory, records: Iterable[Record], *, may_erase: bool
) -> None:
    doomed = [r.message.id for r in records if not is_note(r) and not collection.is_foreign(r)]
    if may_erase and len(doomed) + count_notes(memory) == memory.status().messages:
        memory.erase()
    elif doomed:
        memory.forget(doomed)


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


def _has_memories(memory: Memory) -> bool:
    return any(each.is_ours for each in listed(memory))


def _scopes(store: Memory) -> Iterator[str]:
    cursor = None
    while True:
        page = store.scopes(limit=1000, cursor=cursor)
        yield from page
        if not (cursor := page.cursor):
            return
