"""Measure recall in one scope of 10,000 and of 100,000 messages, against a bare scan.

A scan is numpy's product of a query with as many float32 vectors as the scope has. Two thirds of a
recall at 100,000 messages do not depend on the size: encoding the query, ranking the shortlist, and
reading, dating and counting the lines. A new process reads the stored terms and vectors, but no
text beyond what it may quote. The first run takes 15 minutes to fill its stores.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median, quantiles

import numpy as np

from benchmarks import datasets, workspace
from benchmarks.scale import filling
from bethink import Memory
from bethink.memory.engine import Engine, EngineOptions
from bethink.storage.db import schema
from bethink.storage.db.transaction import batches
from bethink.storage.ledger import messages

SIZES = (10_000, 100_000)
_WARMING = 34  # questions, which are not those that are timed
_ADDS = 40
_TURN = 5  # scans, and then as many recalls
_SPINNING = 0.2  # seconds, in which the threads of a scan come to rest


@dataclass
class Costs:
    vectors: int
    scans: list[float]
    recalls: list[float]
    repeats: list[float]
    adds: list[float]
    recalls_after_adds: list[float]
    first_recall: float
    reading_all: float
    memory: int
    disk: int


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(store: Path, size: int, questions: Sequence[str], said: Sequence[str]) -> Costs:
    """But for the repeats, every question is new, so that the process has kept nothing for it."""
    disk, now = store.stat().st_size, filling.moment(size)
    command = [sys.executable, "-m", "benchmarks.scale.starting", str(store), questions[0]]
    starts = [json.loads(subprocess.check_output(command)) for _ in range(3)]
    vectors, reading_all = _read_all(store)
    matrix = np.random.default_rng(0).standard_normal((vectors, 384), np.float32)
    scans, recalls, repeats, adds, after = [], [], [], [], []
    with Memory(store) as memory:
        for question in questions[:_WARMING]:
            memory.recall(question, now=now)
        for some in batches(questions[_WARMING:-_ADDS], _TURN):
            scans += [timed(lambda: matrix @ matrix[0]) for _ in some]
            time.sleep(_SPINNING)
            recalls += [timed(partial(memory.recall, each, now=now)) for each in some]
            repeats += [timed(partial(memory.recall, each, now=now)) for each in some]
        for text, question in zip(said, questions[-_ADDS:], strict=False):
            adds.append(timed(partial(memory.add, text, at=now)))
            after.append(timed(partial(memory.recall, question, now=now)))
    first, held = (median(each[name] for each in starts) for name in ("seconds", "bytes"))
    return Costs(vectors, scans, recalls, repeats, adds, after, first, reading_all, held, disk)


def _read_all(store: Path) -> tuple[int, float]:
    """The number of vectors, and the seconds that it takes only to read every message."""
    engine = Engine(store, EngineOptions(encoder=None))
    with engine.retriever.indexes.open("default") as (tx, index):
        seqs = [row.seq for row in tx.all(tx.select(schema.messages, "seq"))]
        found = len(index.vectors), timed(lambda: messages.load(tx, seqs))
    engine.close()
    return found


def report(costs: dict[int, Costs]) -> None:
    def ms(seconds: float) -> str:
        return f"{1000 * seconds:,.1f} ms"

    def times(seconds: float, unit: Sequence[float]) -> str:
        return f"{seconds / median(unit):.1f} ({ms(seconds)})"

    rows: dict[str, Callable[[int, Costs], str]] = {
        "messages": lambda size, _: f"{size:,}",
        "vectors": lambda _, c: f"{c.vectors:,}",
        "a bare scan": lambda _, c: ms(median(c.scans)),
        "a warm recall, in scans": lambda _, c: times(median(c.recalls), c.scans),
        "its 95th percentile": lambda _, c: times(quantiles(c.recalls, n=20)[-1], c.scans),
        "the same question again": lambda _, c: times(median(c.repeats), c.scans),
        "in recalls at a tenth": lambda _, c: times(median(c.recalls), costs[SIZES[0]].recalls),
        "an add, in warm recalls": lambda _, c: times(median(c.adds), c.recalls),
        "the recall after it": lambda _, c: times(median(c.recalls_after_adds), c.recalls),
        "a new process's first": lambda _, c: times(c.first_recall, c.recalls),
        "reading every message": lambda _, c: times(c.reading_all, c.recalls),
        "memory for a message": lambda size, c: f"{c.memory / size / 1000:.1f} kB",
        "disk for a message": lambda size, c: f"{c.disk / size / 1000:.1f} kB",
    }
    for name, cell in rows.items():
        print(name, *(cell(size, each) for size, each in costs.items()), sep=" | ")


def main() -> None:
    arguments = workspace.parser(__doc__).parse_args()
    histories = datasets.load(arguments.data, ["longmemeval"])
    stores = {size: arguments.store.with_name(f"scale-{size}.db") for size in SIZES}
    if unfilled := {size: path for size, path in stores.items() if not _is_full(path, size)}:
        engine = workspace.filled(arguments.store, histories, with_vectors=True)
        encoder = filling.Embedded(engine, histories)
        engine.close()
        for size, path in unfilled.items():
            filling.fill(path, size, histories, encoder)
    questions = [question.text for history in histories for question in history.questions]
    said = [each.text for each in histories[-1].messages if each.role == "user"]
    costs = {}
    for size, path in stores.items():
        with tempfile.TemporaryDirectory() as folder:
            costs[size] = measure(Path(shutil.copy(path, folder)), size, questions, said)
    report(costs)


def _is_full(path: Path, size: int) -> bool:
    with Memory(path) as memory:
        status = memory.status()
    return status.messages == size and not status.pending


if __name__ == "__main__":
    main()
