"""Measure the four axes, or some of them.

The published figures are the held-out half of a run without `--split`. Passing `--split` changes
drift's random draws, and so moves its figures by a point or two.
"""

import argparse
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random

from benchmarks.axes import drift, fidelity, repair, replay, samples
from bethink import Memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("axes", nargs="*", help="fidelity, drift, repair or replay")
    parser.add_argument("--split", choices=samples.SPLITS)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    splits = [arguments.split] if arguments.split else samples.SPLITS
    with tempfile.TemporaryDirectory() as name, Memory(":memory:") as memory:
        axes: dict[str, Callable[[Random], Iterator[str]]] = {
            "fidelity": lambda random: fidelity.measure(memory, random, splits),
            "drift": lambda random: drift.measure(memory, random, splits),
            "repair": lambda random: repair.measure(Path(name), random),
            "replay": lambda random: replay.measure(Path(name), random),
        }
        if unknown := set(arguments.axes) - axes.keys():
            parser.error(f"there is no axis {min(unknown)}")
        for axis in arguments.axes or axes:
            print(axis)
            for line in axes[axis](Random(arguments.seed)):
                print(f"  {line}", flush=True)


if __name__ == "__main__":
    main()
