"""What a scope must hold, by what its writers have acknowledged.

After each kill, all of this must hold:
- Every acknowledged message is stored once, and no acknowledged `forget` is undone. An interrupted
  `add` or `forget` has happened completely or not at all.
- `verify` passes with the head from before the kill, and so does `audit`.
- Repeating an interrupted import or `forget` finishes it, another worker finishes a dead worker's
  jobs, and one more import adds nothing.
- The extractor and the LLM have each read every message once, and no job is left.
- On SQLite, the forgotten words are in none of the store's files.
- A migrated store has its old entries unchanged, and the schema of a new store.
- The target of a move passes the audit, and has every entry after the next move.
"""

import time
from collections import Counter
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.kills import models, writer
from benchmarks.kills.writer import Deed
from bethink import Memory, StoredMessage
from bethink.storage.db.database import Database
from bethink.storage.ledger import findings

_PATIENCE = 60  # seconds


class Breach(Exception):  # noqa: N818 - as the audit calls one
    """The store did not keep its word."""


def require(holds: object, problem: str) -> None:
    if not holds:
        raise Breach(problem)


@dataclass
class Account:
    store: str
    scope: str
    kept: set[str] = field(default_factory=set)
    forgotten: set[str] = field(default_factory=set)
    ids: dict[str, str] = field(default_factory=dict)
    """Of each word that was ever seen in the scope."""
    files: list[Path] = field(default_factory=list)
    head: str | None = None

    def acknowledge(self, deeds: Iterable[Deed]) -> None:
        for deed in deeds:
            (self.forgotten if deed.operation == writer.FORGET else self.kept).update(deed.words)
            self.files += filter(None, [deed.file])
        self.kept -= self.forgotten

    def check(self, cut: Deed | None = None) -> None:
        """The scope as the kill left it, and again when the work that was cut has been finished."""
        with models.opened(self.store, self.scope) as memory:
            self._require_whole(memory, cut)
            if cut:
                self._take_up(memory, cut)
            if self.files:  # again, which must neither double nor revive anything
                require(not memory.import_files(*self.files[-3:]).added, "An import added again.")
            status = memory.settle()
            require(not status.pending and not status.failed, f"Work is left: {status}")
            self._require_read_once(self._require_whole(memory, None))

    def require_scrubbed(self) -> None:
        """For SQLite, once this process has closed the store."""
        stored = b"".join(each.read_bytes() for each in Path(self.store).parent.iterdir())
        left = [word for word in self.forgotten if word[1:].encode() in stored]
        require(not left, f"Forgotten, and still in the files: {left}")

    def _require_whole(self, memory: Memory, cut: Deed | None) -> list[StoredMessage]:
        messages = _messages(memory)
        found = Counter(models.word_of(each.text) for each in messages)
        self.ids |= {models.word_of(each.text): each.id for each in messages}
        in_doubt = set(cut.words if cut else ())
        for problem, words in {
            "Doubled": {word for word, count in found.items() if count > 1},
            "Lost": self.kept - found.keys() - in_doubt,
            "Revived": self.forgotten & found.keys(),
            "Never written": found.keys() - self.kept - in_doubt,
        }.items():
            require(not words, f"{problem} in {self.scope}: {sorted(words)}")
        if cut and cut.operation != writer.IMPORT:
            require(len({word in found for word in in_doubt}) < 2, f"Half done: {cut}")
        verification, audit = memory.verify(self.head), memory.audit()
        require(verification, f"verify failed: {verification.problem}")
        require(audit, f"audit failed: {audit.breaches}")
        self.head = verification.head if verification.entries else None
        return messages

    def _take_up(self, memory: Memory, cut: Deed) -> None:
        if cut.file:
            memory.import_files(cut.file)
        elif cut.operation == writer.FORGET:
            memory.forget([self.ids[word] for word in cut.words if word in self.ids])
        elif cut.operation == writer.WORKER:
            _work_off(memory)
        elif cut.operation == writer.ADD and cut.words[0] not in self.ids:
            return
        self.acknowledge([cut])

    def _require_read_once(self, messages: list[StoredMessage]) -> None:
        with closing(Database(self.store)) as database, database.read(self.scope) as tx:
            readings = findings.load_extractions(tx, messages)
        counts = Counter((each.message.seq, each.findings.extractor) for each in readings)
        wrong = [key for key, count in counts.items() if count != 1]
        require(not wrong, f"Jobs took effect twice: {wrong}")
        require(len(counts) == 2 * len(messages), "A job of the extractor or the LLM was lost.")


def _messages(memory: Memory) -> list[StoredMessage]:
    page = memory.messages()
    found = list(page)
    while page.cursor:
        page = memory.messages(cursor=page.cursor)
        found += page
    return found


def _work_off(memory: Memory) -> None:
    """Another worker, and no `settle`, which may do jobs that are leased."""
    time.sleep(writer.LEASE)
    deadline = time.monotonic() + _PATIENCE
    with memory.background():
        while memory.status().pending:
            require(time.monotonic() < deadline, "No worker took over the jobs of the dead one.")
            time.sleep(0.05)
