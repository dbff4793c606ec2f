"""Draw beliefs at random from real histories, each with its quote, for a reader to judge."""

import json
import random
from collections.abc import Iterator
from datetime import UTC

from benchmarks import datasets, workspace
from benchmarks.datasets import History
from bethink import Memory
from bethink.nlp.dates.timestamps import to_aware_datetime


def beliefs(memory: Memory, history: History) -> Iterator[dict[str, object]]:
    """As they stand at its end, with what a reader needs to follow a name or a short answer."""
    for belief in memory.beliefs(
        as_of=max(to_aware_datetime(each.at, UTC) for each in history.messages)
    ):
        last = belief.evidence[-1]
        yield {
            "belief": f"{belief.entity} {belief.attribute}: {belief.value}",
            "also called": [name for e in memory.entities(belief.entity) for name in e.aliases],
            "probability": round(belief.probability, 2),
            "speaker": last.speaker,
            "quotes": [each.quote for each in belief.evidence[:-1][:2]] + [last.quote],
            "said before": memory.get(last.seq - 1).text[-200:] if last.seq > 1 else "",
        }


def main() -> None:
    parser = workspace.parser(__doc__)
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--size", type=int, default=50, help="from each suite")
    arguments = parser.parse_args()
    for suite in ("locomo", "longmemeval"):
        histories = datasets.load(arguments.data, [suite])
        workspace.filled(arguments.store, histories, with_vectors=False).close()
        with Memory(arguments.store, encoder=None) as store:
            found = [each for h in histories for each in beliefs(store.scoped(h.scope), h)]
        for each in random.Random(arguments.seed).sample(found, arguments.size):
            print(json.dumps({"suite": suite, **each}, ensure_ascii=False))


if __name__ == "__main__":
    main()
