"""Kill writers in the middle of their work, and check that nothing is lost or doubled."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

from benchmarks import stores
from benchmarks.kills import trial
from benchmarks.kills.checks import Breach


@contextmanager
def server_of(choice: str) -> Iterator[str | None]:
    if choice != "postgres":
        yield None if choice == "sqlite" else choice
        return
    sys.path.append(str(stores.TESTS))
    server = import_module("postgres_server").PostgresServer.find()
    if server is None:
        raise SystemExit("PostgreSQL's initdb was not found. Install it, or give a server's URL.")
    with server.running():
        yield server.url("postgres")


def table(tally: trial.Tally) -> str:
    lines = [
        "| Operation | Kills inside it | With changes uncommitted | Too late | Acknowledged |",
        "|---|---|---|---|---|",
    ]
    columns = vars(tally).values()
    rows = {name: [each[name] for each in columns] for name in trial.OPERATIONS}
    rows["all"] = list(map(sum, zip(*rows.values(), strict=True)))
    lines += (f"| {name} | {' | '.join(map(str, row))} |" for name, row in rows.items())
    return "\n".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "stores",
        nargs="*",
        default=["sqlite", "postgres"],
        help="sqlite, postgres for a throwaway server, or a postgresql:// URL",
    )
    parser.add_argument("--kills", type=int, default=200, help="on each store")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for choice in arguments.stores:
        name = choice.partition(":")[0]
        if name not in ("sqlite", "postgres", "postgresql") or choice.startswith("sqlite:"):
            parser.error("A store is sqlite, postgres or a postgresql:// URL.")
        try:
            with server_of(choice) as server:
                tally = trial.run(server, arguments.kills, arguments.seed)
        except Breach as breach:
            raise SystemExit(f"{name}: FAILED. {breach}") from None
        print(f"{name}: nothing was lost or doubled.\n\n{table(tally)}\n", flush=True)


if __name__ == "__main__":
    main()
