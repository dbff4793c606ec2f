"""Draw beliefs at random from real histories, each with its quote, for a reader to judge."""

import argparse
import json
import random
from collections.abc import Iterator
from pathlib import Path

from benchmarks import datasets
from benchmarks.datasets import History
from bethink import Memory


def beliefs(history: History) -> Iterator[dict[str, object]]:
    """As they stand at its end. A short answer comes with the question before it."""
    with Memory(":memory:", encoder=None) as memory:
        stored = memory.add_many(history.messages)
        for belief in memory.beliefs(as_of=max(each.at for each in stored)):
            last = belief.evidence[-1]
            yield {
                "belief": f"{belief.entity} {belief.attribute}: {belief.value}",
                "probability": round(belief.probability, 2),
                "speaker": last.speaker,
                "quote": last.quote,
                "said before": stored[last.seq - 2].text[-200:] if last.seq > 1 else "",
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with the benchmarks' files")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--size", type=int, default=50, help="from each suite")
    arguments = parser.parse_args()
    for suite in ("locomo", "longmemeval"):
        found = [each for h in datasets.load(arguments.data, [suite]) for each in beliefs(h)]
        for each in random.Random(arguments.seed).sample(found, arguments.size):
            print(json.dumps({"suite": suite, **each}, ensure_ascii=False))


if __name__ == "__main__":
    main()
