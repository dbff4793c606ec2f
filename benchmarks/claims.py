"""Measure the time to add one claim as the scope's other beliefs grow, as a ratio in one run."""

import tempfile
import time
from pathlib import Path
from statistics import median

from bethink import Memory

_SIZES = (100, 10_000)
_TRIALS = 200


def fill(memory: Memory, beliefs: int) -> None:
    """Half of them are further values of the very attribute that is then observed."""
    texts = (f"I love thing{n}x. Person{n} works at Firm{n}." for n in range(beliefs // 2))
    memory.add_many({"text": text, "speaker": "Ada"} for text in texts)
    memory.settle()


def seconds(memory: Memory, trial: int) -> float:
    start = time.perf_counter()
    memory.observe("Ada", "likes", f"novelty {trial}")
    memory.observe(f"Newcomer{trial}", "employer", "Firm1")
    return time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        memories = [Memory(Path(folder, f"{size}.db"), encoder=None) for size in _SIZES]
        for memory, size in zip(memories, _SIZES, strict=True):
            fill(memory, size)
        trials = [[seconds(memory, trial) for memory in memories] for trial in range(_TRIALS)]
        for memory in memories:
            memory.close()
    few, many = map(median, zip(*trials, strict=True))
    print(f"Among {_SIZES[1]:,} beliefs, {many / few:.2f} times as long as among {_SIZES[0]}")


if __name__ == "__main__":
    main()
