"""Measure what erasure costs on SQLite in a store and in one ten times as large.

Times are ratios within one run. Bytes are counted by the kernel, so this needs Linux.
"""

import argparse
import random
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import NamedTuple

from bethink import Memory, Message
from bethink.nlp.text.lexicon import word_set

FACTOR = 10
_SCOPE_SIZE = 100  # Messages. Half of the store is in such scopes, and half in one large scope.
_ROUNDS = 5
_READ_SECONDS = 5

_OPERATIONS: dict[str, Callable[[Memory, int], object]] = {
    "forget, matching nothing": lambda store, n: store.scoped("0").forget(session="none"),
    "erase, of no such scope": lambda store, n: store.scoped("none").erase(),
    "forget one message": lambda store, n: store.scoped("0").forget(n + 1),
    "forget one of the large scope": lambda store, n: store.scoped("large").forget(n + 1),
    "erase a scope": lambda store, n: store.scoped(str(n + 1)).erase(),
}


class Cost(NamedTuple):
    seconds: float
    written: float


def fill(path: Path, size: int) -> None:
    rng, words = random.Random(1), sorted(word_set("nouns"))
    with Memory(path, encoder=None) as store:
        for number in range(size // (2 * _SCOPE_SIZE)):
            for scope in (str(number), "large"):
                texts = (" ".join(rng.choices(words, k=100)) for _ in range(_SCOPE_SIZE))
                store.scoped(scope).add_many(Message(text, role="assistant") for text in texts)


def _bytes_written() -> int:
    fields = dict(line.split(": ") for line in Path("/proc/self/io").read_text().splitlines())
    return int(fields["wchar"])


def cost(store: Memory, operation: Callable[[Memory, int], object]) -> Cost:
    rounds = []
    for number in range(_ROUNDS):
        written, start = _bytes_written(), time.perf_counter()
        operation(store, number)
        rounds.append(Cost(time.perf_counter() - start, _bytes_written() - written))
    return Cost(*map(median, zip(*rounds, strict=True)))


def slowest_add(store: Memory) -> float:
    slowest, end = 0.0, time.monotonic() + _READ_SECONDS
    while time.monotonic() < end:
        start = time.perf_counter()
        store.scoped("other").add("A note", role="assistant")
        slowest = max(slowest, time.perf_counter() - start)
        time.sleep(0.01)
    return slowest


def slowest_add_behind_a_reader(store: Memory, path: Path) -> float:
    """Return the longest that an add takes while a `forget` waits for a slow reader."""
    forgetting = threading.Thread(target=store.scoped("0").forget, args=(_ROUNDS + 1,))
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM bethink_store").fetchall()
        forgetting.start()
        slowest = slowest_add(store)
    forgetting.join()
    return slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=10_000, help="messages in the smaller store")
    size = parser.parse_args().size
    with tempfile.TemporaryDirectory() as folder:
        costs = []
        for path, messages in (
            (Path(folder, "small"), size),
            (Path(folder, "large"), size * FACTOR),
        ):
            fill(path, messages)
            print(f"{messages:,} messages: {path.stat().st_size / 1e6:.0f} MB")
            with Memory(path, encoder=None) as store:
                costs.append([cost(store, operation) for operation in _OPERATIONS.values()])
                held = slowest_add_behind_a_reader(store, path) / _READ_SECONDS
            print(f"  slowest add while a forget waits, as a share of the read: {held:.1%}")
    for name, small, large in zip(_OPERATIONS, *costs, strict=True):
        print(
            f"{name}: {large.seconds / small.seconds:.1f} times as long, "
            f"{small.written / 1e3:,.0f} and {large.written / 1e3:,.0f} kB written"
        )


if __name__ == "__main__":
    main()
