"""`delete_all` and `reset`, which destroy."""

from collections.abc import Iterator

from bethink import Memory
from bethink.integrations.mem0 import directory, names
from bethink.integrations.mem0.directory import Directory
from bethink.integrations.mem0.filters import Selection
from bethink.integrations.mem0.records import listed


def delete_all(store: Memory, index: Directory, selection: Selection) -> None:
    emptied = []
    for memory in map(store.scoped, index.scopes(selection)):
        if selection.is_whole_user:
            emptied.append(memory.scope)
        elif ids := [
            record.message.id
            for record in listed(memory, **selection.narrowing)
            if selection.holds(record)
        ]:
            if names.user_of(memory.scope) is None and len(ids) == memory.status().messages:
                emptied.append(memory.scope)  # or every finished run would leave a scope
            else:
                memory.forget(ids)
    index.strike(emptied)
    for scope in emptied:
        store.scoped(scope).erase()


def reset(store: Memory) -> None:
    """A scope is erased only if it has no message from another door."""
    for memory in map(store.scoped, _scopes(store)):
        ours = [record.message.id for record in listed(memory) if record.is_ours]
        if ours and len(ours) == memory.status().messages:
            memory.erase()
        elif ours:
            memory.forget(ours)
    store.scoped(directory.SCOPE).erase()


def _scopes(store: Memory) -> Iterator[str]:
    cursor = None
    while True:
        page = store.scopes(limit=1000, cursor=cursor)
        yield from page
        if not (cursor := page.cursor):
            return
