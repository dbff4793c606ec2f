"""A writer's process. It tells through a pipe what it begins, and what has returned."""

import json
import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes import c_int
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import event

from benchmarks.kills import models
from bethink import Memory
from bethink.extraction import jobs
from bethink.storage.db import jobs as db_jobs
from bethink.transfer.importers import importer

ADD, IMPORT, SETTLE, WORKER, FORGET = WRITES = ("add", "import", "settle", "worker", "forget")
MIGRATION, MOVE = "migration", "move"
BEGUN, CUE, DONE = "begun", "cue", "done"
LEASE = 0.5  # seconds

_CHANGES = ("INSERT", "UPDATE", "DELETE", "CREATE", "ALTER")


@dataclass(frozen=True)
class Deed:
    operation: str
    words: tuple[str, ...] = ()
    """One for each message, and found in no other."""
    file: Path | None = None


@dataclass(frozen=True)
class Orders:
    store: str
    scope: str
    folder: Path
    seed: int
    operations: Sequence[str]
    """Drawn at random until the parent says stop. With `MIGRATION` first, opening is a deed too."""
    doomed: dict[str, str] = field(default_factory=dict)
    """The words and ids of earlier messages that this writer may forget."""
    target: str = ""
    """Where a move goes."""
    cue: int | None = None
    """At this step of the first of its operations, it asks to be killed, and carries on."""


class _Witness:
    """A step is a statement, a commit, or the return of a connection just after one."""

    def __init__(self, orders: Orders, pipe: Connection, uncommitted: c_int) -> None:
        self._orders, self._pipe, self._uncommitted = orders, pipe, uncommitted
        self._lock, self._changing = threading.Lock(), set[int]()
        self._steps, self._is_counting = 0, False
        event.listen(sqlalchemy.Engine, "after_cursor_execute", self._executed, named=True)
        event.listen(sqlalchemy.Engine, "commit", self._step)
        event.listen(sqlalchemy.Pool, "checkin", self._returned)

    @contextmanager
    def doing(self, deed: Deed) -> Iterator[None]:
        before, start = self._steps, time.perf_counter()
        self._pipe.send((BEGUN, deed))
        self._is_counting = deed.operation == self._orders.operations[0]
        yield
        with self._lock:
            self._is_counting = False
            self._pipe.send((DONE, (self._steps - before, time.perf_counter() - start)))

    def _executed(self, statement: str, **_: Any) -> None:
        if statement.lstrip().startswith(_CHANGES):
            self._changing.add(threading.get_ident())
        self._step()

    def _returned(self, *_: object) -> None:
        self._changing.discard(threading.get_ident())
        self._step()

    def _step(self, *_: object) -> None:
        is_main = threading.current_thread() is threading.main_thread()
        only_watches = is_main and self._orders.operations[0] == WORKER
        with self._lock:
            self._uncommitted.value = len(self._changing)
            if self._is_counting and not only_watches:
                self._steps += 1
                if self._steps == self._orders.cue:
                    self._pipe.send((CUE, None))


class _Writer:
    def __init__(self, orders: Orders, memory: Memory, witness: _Witness) -> None:
        self._memory, self._doing, self._folder = memory, witness.doing, orders.folder
        self._target = orders.target
        self._ids, self.chance = dict(orders.doomed), random.Random(orders.seed)

    def do(self, operation: str) -> None:
        methods = {ADD: self._add, IMPORT: self._import, FORGET: self._forget}
        (methods | {SETTLE: self._settle, WORKER: self._work, MOVE: self._move})[operation]()

    def _add(self, count: int | None = None) -> None:
        """Without ids, so that nothing would hide a message that was stored twice."""
        words = self._words(count or self.chance.choice([1, 1, 3]))
        texts = list(map(models.text_of, words))
        with self._doing(Deed(ADD, words)):
            if len(texts) == 1:
                stored = [self._memory.add(texts[0], speaker="Kestrel")]
            else:
                stored = self._memory.add_many({"text": t, "speaker": "Kestrel"} for t in texts)
        self._ids |= {word: each.id for word, each in zip(words, stored, strict=True)}

    def _import(self) -> None:
        words = self._words(12)
        file = self._folder / f"{words[0]}.jsonl"
        source = {"speaker": "Kestrel", "at": "2025-07-02"}
        file.write_text("\n".join(json.dumps({"text": models.text_of(w)} | source) for w in words))
        with self._doing(Deed(IMPORT, words, file)):
            self._memory.import_files(file)

    def _settle(self) -> None:
        self._add(6)
        with self._doing(Deed(SETTLE)):
            self._memory.settle()

    def _work(self) -> None:
        self._add(6)
        deadline = time.monotonic() + 1  # others keep adding jobs
        with self._doing(Deed(WORKER)), self._memory.background():
            while self._memory.status().pending and time.monotonic() < deadline:
                time.sleep(0.02)

    def _forget(self) -> None:
        self._add(2)
        words = tuple(self.chance.sample(sorted(self._ids), 2))
        with self._doing(Deed(FORGET, words)):
            self._memory.forget([self._ids.pop(word) for word in words])

    def _move(self) -> None:
        with self._doing(Deed(MOVE)):
            self._memory.move(self._target)

    def _words(self, count: int) -> tuple[str, ...]:
        letters = ("".join(self.chance.choices("bcdfgkmprtvz", k=12)) for _ in range(count))
        return tuple(f"Q{each}" for each in letters)


def run(orders: Orders, pipe: Connection, uncommitted: c_int) -> None:
    # Small batches and short leases, so that a little work has many places to be cut.
    importer._BATCH_MESSAGES = jobs._BATCH_MESSAGES = 4
    db_jobs.LEASE_SECONDS = LEASE
    witness, operations = _Witness(orders, pipe, uncommitted), list(orders.operations)
    pipe.recv()
    with witness.doing(Deed(operations.pop(0) if operations[0] == MIGRATION else "open")):
        memory = models.opened(orders.store, orders.scope)
    with memory:
        writer = _Writer(orders, memory, witness)
        writer.do(operations[0])
        while not pipe.poll(writer.chance.uniform(0, 0.06)):
            writer.do(writer.chance.choice(operations))
