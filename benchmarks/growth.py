"""Measure how the cost of beliefs grows when a scope is ten times as large.

Each shape is a history that is hard in its own way. Every figure is a ratio within one run, of the
large scope's cost to the small one's. The exit status is 1 if any call grows more than twelvefold.

Filling a scope from nothing is reported apart. It grows faster for a long history of one
attribute, which each batch of extraction reads again to learn the half-life.

Ten calls are timed, with no encoder and nothing cached. Seven shapes are histories of one
attribute, with 400 and 4,000 messages, and four are crowds of 200 and 2,000 people who share a
first name.
"""

import argparse
import gc
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path
from typing import NamedTuple

from bethink import Memory, Message

FACTOR = 10
MAX_RATIO = 12
_START = datetime(2020, 1, 1, tzinfo=UTC)
_ROUNDS = 3
_USER = "Ada"


@dataclass(frozen=True)
class Shape:
    """A kind of history, and the belief to ask it for."""

    text: Callable[[int], str]
    attribute: str
    question: str
    size: int = 400
    """The number of messages in the small scope."""
    speaker: Callable[[int], str] = lambda number: _USER
    role: str = "user"

    def message(self, number: int) -> Message:
        at = _START + timedelta(hours=6 * number)
        return Message(self.text(number), speaker=self.speaker(number), role=self.role, at=at)


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def _name(number: int) -> str:
    """Return a made-up name that no other number has."""
    return "K" + "".join("bdfgklmnpr"[int(digit)] + "o" for digit in f"{number:04}")


def _in_turn(*templates: str) -> Callable[[int], str]:
    """Return texts that go through the templates once for each value."""

    def text(number: int) -> str:
        value, turn = divmod(number, len(templates))
        return templates[turn].format(n=1000 + value, name=_name(value), other=_name(value + 5000))

    return text


def _sam(number: int) -> str:
    return f"Sam {_name(number)}"


SHAPES = {
    "changes": Shape(_in_turn("My rent went up to {n}."), "rent", "What is my rent?"),
    "dated": Shape(_in_turn("I moved to {name} yesterday."), "lives_in", "Where do I live?"),
    "repeats": Shape(_in_turn("I live in Leeds."), "lives_in", "Where do I live?"),
    "guesses": Shape(_in_turn("I think I live in {name}."), "lives_in", "Where do I live?"),
    "corrections": Shape(
        _in_turn("I live in {name}.", "Sorry, I meant {other}, not {name}."),
        "lives_in",
        "Where do I live?",
    ),
    "endings": Shape(
        _in_turn("I work at {name}.", "I quit my job."), "employer", "Where do I work?"
    ),
    "several": Shape(
        _in_turn("I bought a {name} bike.", "I own a {other} kayak.", "I sold my {name} bike."),
        "owns",
        "What do I own?",
    ),
    "namesakes": Shape(
        _in_turn("My name is Sam. I live in Leeds."), "lives_in", "Where does Sam live?", 200, _sam
    ),
    "people": Shape(
        _in_turn("Sam {name} works at Norvane."), "employer", "Where does Sam work?", 200
    ),
    "friends": Shape(
        _in_turn("My friend Sam {name} lives in Leeds."), "friend", "Who is Sam?", 200
    ),
    "sisters": Shape(
        _in_turn("My sister Ines lives in Leeds."), "sister", "Where does Ines live?", 200, _sam
    ),
}


def operations(shape: Shape, size: int) -> dict[str, Callable[[Memory], object]]:
    entity, numbers = shape.speaker(0), count(size)
    return {
        "recall": lambda memory: memory.recall(shape.question),
        "resume": lambda memory: memory.resume(),
        "belief": lambda memory: memory.belief(entity, shape.attribute),
        "beliefs": lambda memory: memory.beliefs(),
        "history": lambda memory: memory.history(entity, shape.attribute),
        "conflicts": lambda memory: memory.conflicts(resolved=True),
        "entities": lambda memory: memory.entities(),
        "proposals": lambda memory: memory.proposals(),
        "add, settle": lambda memory: _fill(memory, shape, [next(numbers)]),
        "observe": lambda memory: memory.observe(entity, shape.attribute, _name(next(numbers))),
    }


def _fill(memory: Memory, shape: Shape, numbers: list[int]) -> None:
    memory.add_many(map(shape.message, numbers))
    memory.settle()


def _seconds(store: Path, operation: Callable[[Memory], object]) -> float:
    """Time it on a newly opened store, which has cached nothing.

    Processor time leaves out the disk and other programs. The collector of cycles is held off,
    because its pauses depend on all that the process holds.
    """
    with Memory(store, encoder=None) as memory:
        gc.collect()
        gc.disable()
        start = time.process_time()
        operation(memory)
        seconds = time.process_time() - start
        gc.enable()
    return seconds


def _peak_bytes(store: Path, operation: Callable[[Memory], object]) -> int:
    with Memory(store, encoder=None) as memory:
        tracemalloc.start()
        operation(memory)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    return peak


def measure(shape: Shape, folder: Path, rounds: int) -> Iterator[tuple[str, Cost, Cost]]:
    """Yield each operation's cost in the small scope and in the large one. The two take turns."""
    sizes = (shape.size, FACTOR * shape.size)
    stores = [folder / f"{size}.db" for size in sizes]
    small, large = (operations(shape, size) for size in sizes)
    for store, size in zip(stores, sizes, strict=True):
        with Memory(store, encoder=None) as memory:
            _fill(memory, shape, list(range(size)))
    for name in small:
        runs = list(zip(stores, (small[name], large[name]), strict=True))
        times = zip(*([_seconds(*run) for run in runs] for _ in range(rounds)), strict=True)
        costs = [Cost(min(each), _peak_bytes(*run)) for each, run in zip(times, runs, strict=True)]
        yield name, costs[0], costs[1]


def filling_seconds(shape: Shape, folder: Path, size: int, rounds: int) -> float:
    """Return the time to add and settle a whole history."""
    return min(
        _seconds(folder / f"{size}-{n}.db", lambda memory: _fill(memory, shape, list(range(size))))
        for n in range(rounds)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", help=", ".join(SHAPES))
    parser.add_argument("--rounds", type=int, default=_ROUNDS, help="the fastest one counts")
    arguments = parser.parse_args()
    if unknown := set(arguments.shapes) - SHAPES.keys():
        parser.error(f"there is no shape {min(unknown)}")
    ratios: list[float] = []
    fillings: list[float] = []
    for name in arguments.shapes or SHAPES:
        shape = SHAPES[name]
        sizes = (shape.size, FACTOR * shape.size)
        print(f"{name}: {sizes[0]:,} and {sizes[1]:,} messages such as {shape.text(0)!r}")
        with tempfile.TemporaryDirectory() as folder:
            for operation, small, large in measure(shape, Path(folder), arguments.rounds):
                ratios += (large.seconds / small.seconds, large.peak_bytes / small.peak_bytes)
                print(
                    f"  {operation:12} time {ratios[-2]:5.1f} times ({large.seconds:6.3f} s)"
                    f"   memory {ratios[-1]:5.1f} times ({large.peak_bytes / 1e6:5.1f} MB)",
                    flush=True,
                )
            few, many = (filling_seconds(shape, Path(folder), n, arguments.rounds) for n in sizes)
            fillings.append(many / few)
            print(f"  {'filling':12} time {fillings[-1]:5.1f} times ({many:6.3f} s)", flush=True)
    print(f"The greatest ratio is {max(ratios):.1f} for a call, {max(fillings):.1f} for filling.")
    print(f"The aim is at most {MAX_RATIO}.")
    sys.exit(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    main()
