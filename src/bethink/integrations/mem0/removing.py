"""`delete_all` and `reset`, which destroy."""

from collections.abc import Iterator

from bethink import Memory
from bethink.integrations.mem0 import names
from bethink.integrations.mem0.directory import Directory
from bethink.integrations.mem0.filters import Selection
from bethink.integrations.mem0.records import listed
from bethink.settings import DIRECTORY_SCOPE


def delete_all(store: Memory, index: Directory, selection: Selection) -> None:
    receipts = []
    for memory in map(store.scoped, index.scopes(selection)):
        if selection.is_whole_user:
            receipts.append(memory.erase())
        elif ids := [
            record.message.id
            for record in listed(memory, **selection.narrowing)
            if selection.holds(record)
        ]:
            # Or every finished run would leave a scope.
            is_all = names.user_of(memory.scope) is None and len(ids) == memory.status().messages
            receipts.append(memory.erase() if is_all else memory.forget(ids))
    if not receipts:
        store.forget([])  # it scrubs, in case this repeats a call that was killed


def reset(store: Memory) -> None:
    """A scope is erased only if it has no message from another door."""
    for memory in map(store.scoped, _scopes(store)):
        ours = [record.message.id for record in listed(memory) if record.is_ours]
        if ours and len(ours) == memory.status().messages:
            memory.erase()
        elif ours:
            memory.forget(ours)
    store.scoped(DIRECTORY_SCOPE).erase()


def _scopes(store: Memory) -> Iterator[str]:
    cursor = None
    while True:
        page = store.scopes(limit=1000, cursor=cursor)
        yield from page
        if not (cursor := page.cursor):
            return
