"""The indexes of the scopes that were read last, within a bound on their memory."""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from bethink.storage.database import Database
from bethink.storage.transaction import Transaction
from bethink.working.index import Index

MOST_SCOPES = 256
MOST_BYTES = 1 << 30


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    index: Index | None = None
    nbytes: int = 0


class IndexCache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._slots: OrderedDict[str, _Slot] = OrderedDict()

    @contextmanager
    def open(self, scope: str) -> Iterator[tuple[Transaction, Index]]:
        """A snapshot of the scope, and its index as of that snapshot, for this thread alone."""
        slot = self._slot(scope)
        with slot.lock, self._database.read(scope) as tx:
            # Taken out while it changes: an index that was interrupted halfway is not kept.
            index, slot.index = slot.index, None
            if index is None or index.epoch != tx.head.epoch:
                index = Index(tx.head.epoch)
            index.catch_up(tx)
            slot.index, slot.nbytes = index, index.nbytes
            yield tx, index

    def drop(self, scope: str) -> None:
        with self._lock:
            self._slots.pop(scope, None)

    def clear(self) -> None:
        with self._lock:
            self._slots.clear()

    def _slot(self, scope: str) -> _Slot:
        with self._lock:
            slot = self._slots.setdefault(scope, _Slot())
            self._slots.move_to_end(scope)
            while len(self._slots) > 1 and (
                len(self._slots) > MOST_SCOPES
                or sum(each.nbytes for each in self._slots.values()) > MOST_BYTES
            ):
                self._slots.popitem(last=False)
            return slot
