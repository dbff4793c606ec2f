"""Time each of the inspector's pages on a small scope and on one ten times its size.

Both scopes are generated, so that entities, values, repeated claims, events, versions and runs all
grow tenfold. No encoder is used, each figure is a ratio of medians, and a range covers a view's
filters, days and later pages.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from starlette.testclient import TestClient

from benchmarks import stores
from benchmarks.inspector import filling
from benchmarks.load.filling import multiply, scope
from bethink import Memory
from bethink.server.access import Policy
from bethink.server.app import create_app

_FIRST = filling.name(0)
PAGES = {
    "Beliefs": "/",
    "Beliefs on an early day": "/?on=2021-03-01",
    "Beliefs, a later page": "/?cursor=m",
    "Beliefs of one entity": f"/?entity={_FIRST}+Ilves",
    "Why, of a fact told again and again": "/why?entity=Ilka&attribute=employer",
    "Why, of ever more values": "/why?entity=Ilka&attribute=likes",
    "A message": "/message?seq=67",
    "Recall": "/recall?query=When+did+the+backfill+fail",
    "Recall of a belief": "/recall?query=Where+does+Ilka+work+now",
    "Timeline": "/timeline",
    "Timeline of early days": "/timeline?until=2021-03-01",
    "Timeline, a filter that nothing passes": "/timeline?speaker=Nobody",
    "Timeline of one entity": f"/timeline?entity={_FIRST}+Ilves",
    "Events": "/timeline?tab=Events",
    "Events of early days": "/timeline?tab=Events&until=2021-03-01",
    "Events since a day to come": "/timeline?tab=Events&since=2099-01-01",
    "Events, a filter that nothing passes": "/timeline?tab=Events&speaker=Nobody",
    "Events of one entity": "/timeline?tab=Events&entity=Ilka",
    "Procedures": "/procedures",
    "A procedure with ever more versions": "/procedure?name=deploy",
    "A procedure with ever more runs": f"/procedure?name=check-{_FIRST.lower()}",
    "Health": "/upkeep",
    "Scopes": "/scopes",
    "Import": "/import",
    "Correct": "/correct?seq=67",
    "Forget": "/forget?seq=67",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--postgres", metavar="URL", help="a server; by default SQLite")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="for the stores, to reuse them")
    parser.add_argument("--sizes", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--rounds", type=int, default=9)
    given = parser.parse_args()
    with ExitStack() as stack:
        folder = given.keep or Path(stack.enter_context(TemporaryDirectory()))
        clients = []
        for size in given.sizes:
            store = _filled(folder / f"{size}.db", size)
            if given.postgres:
                source, store = store, stack.enter_context(stores.fresh(given.postgres))
                multiply(source, store, 1)
            memory = stack.enter_context(Memory(store, scope=scope(0), encoder=None))
            app = create_app(memory, Policy(rate=0))
            clients.append(stack.enter_context(TestClient(app, "http://localhost")))
        for line in compare(clients, given.rounds):
            print(line, flush=True)


def compare(clients: Sequence[TestClient], rounds: int) -> Iterator[str]:
    """The two are asked in turns, so that whatever else the machine does slows both."""
    for name, address in PAGES.items():
        first, *rest = ([_seconds(e, address) for e in clients] for _ in range(rounds + 1))
        small, large = (median(each) * 1000 for each in zip(*rest, strict=True))
        yield (
            f"{name:40} {small:6.1f} ms {large:6.1f} ms  x{large / small:.1f}"
            f"   at first {first[0] * 1000:.0f} and {first[1] * 1000:.0f} ms"
        )


def _filled(path: Path, size: int) -> str:
    if not path.exists():
        with (
            TemporaryDirectory() as folder,
            Memory(Path(folder, "memory.db"), scope=scope(0), encoder=None) as memory,
        ):
            filling.fill(memory, size)
            memory.backup(path)
    return str(path)


def _seconds(client: TestClient, address: str) -> float:
    start = time.perf_counter()
    client.get(address).raise_for_status()
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
