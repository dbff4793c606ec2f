"""Stores of many scopes, made by copying one that was ingested in earnest."""

import json
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

from sqlalchemy import func, select

from benchmarks import stores
from bethink import Memory
from bethink.settings import url_scheme
from bethink.storage.db import schema
from bethink.storage.db.transaction import batches

SAMPLE: list[dict[str, Any]] = [
    json.loads(line)
    for line in files("bethink.cli").joinpath("demo_history.jsonl").read_text("utf-8").splitlines()
]


def scope(number: int) -> str:
    return f"user-{number}"


def ingest(store: str, years: int) -> int:
    """The sample history, once for each year, into the first scope. Gives its messages."""
    with Memory(store, scope=scope(0)) as memory:
        for year in range(years):
            memory.add_many(_earlier(each, years - year - 1) for each in SAMPLE)
        return memory.settle().messages


def multiply(source: str, store: str, scopes: int) -> None:
    """Row by row, so that the scopes lie mingled on disk, as those of people who take turns."""
    Memory(store, encoder=None).close()
    with stores.connected(source) as old, stores.connected(store) as new:
        for table in (each for each in schema.metadata.tables.values() if "scope" in each.c):
            rows = old.execute(table.select()).mappings().all()
            copies = ({**row, "scope": scope(n)} for row in rows for n in range(scopes))
            for some in batches(copies, 5000):
                new.execute(table.insert(), some)
        if url_scheme(store):  # as autovacuum soon would
            new.exec_driver_sql(f"ANALYZE {', '.join(schema.metadata.tables)}")


def size(store: str) -> int:
    """In bytes, with the indexes."""
    if url_scheme(store) is None:
        return Path(store).stat().st_size
    with stores.connected(store) as connection:
        sizes = (select(func.pg_total_relation_size(name)) for name in schema.metadata.tables)
        return sum(connection.execute(each).scalar_one() for each in sizes)


def _earlier(message: dict[str, Any], years: int) -> dict[str, Any]:
    at = datetime.fromisoformat(message["at"]) - timedelta(days=365 * years)
    return message | {"at": at, "session": f"{message['session']}-{years}"}
