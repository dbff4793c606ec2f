"""How much `audit(repair=True)` has to write, after a share of all derived rows is damaged.

The cost is the number of writes that the repair makes, divided by the number of ledger entries.
Each store must come back row for row.
"""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from random import Random

from benchmarks.axes import samples
from bethink import Memory
from bethink.storage.db import schema

_SHARES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1)
_NOT_DERIVED = (schema.store, schema.scopes, schema.entries, schema.usage, schema.jobs)
_DERIVED = [table for table in schema.metadata.tables.values() if table not in _NOT_DERIVED]


def measure(folder: Path, random: Random) -> Iterator[str]:
    sound = folder / "sound.db"
    with Memory(sound) as memory:
        samples.add_facts(memory, random)
        samples.add_episodes(memory)
        memory.settle()
    for share in _SHARES:
        copy = Path(shutil.copy(sound, folder / f"{share}.db"))
        damaged, rows = _damage(copy, share, random)
        with Memory(copy) as memory:
            audit = memory.audit(repair=True)
        yield (
            f"{share:.1%} damaged ({damaged} of {rows} rows): {audit.operations} operations over "
            f"{audit.entries} entries = {audit.operations / audit.entries:.4f}; "
            f"{'as before' if audit and _contents(copy) == _contents(sound) else 'NOT RESTORED'}"
        )


def _damage(path: Path, share: float, random: Random) -> tuple[int, int]:
    """Half of the chosen rows are deleted, and the others get a wrong value in one column."""
    with closing(sqlite3.connect(path)) as database, database:
        rows = [
            (t, id) for t in _DERIVED for [id] in database.execute(f"SELECT rowid FROM {t.name}")
        ]
        chosen = random.sample(rows, round(share * len(rows)))
        for table, id in chosen:
            columns = [c.name for c in table.c if not c.primary_key and c.name != "revision"]
            if not columns or random.random() < 0.5:
                database.execute(f"DELETE FROM {table.name} WHERE rowid = ?", [id])
                continue
            column = random.choice(columns)
            [[value]] = database.execute(f"SELECT {column} FROM {table.name} WHERE rowid = ?", [id])
            statement = f"UPDATE {table.name} SET {column} = ? WHERE rowid = ?"
            database.execute(statement, [_other(value, random), id])
    return len(chosen), len(rows)


def _other(value: object, random: Random) -> object:
    if isinstance(value, bytes):
        return random.randbytes(len(value))
    return f"{value}?" if isinstance(value, str) else int(value != 1)


def _contents(path: Path) -> list[set[object]]:
    with closing(sqlite3.connect(path)) as database:
        columns = {t.name: ", ".join(c.name for c in t.c if c.name != "revision") for t in _DERIVED}
        return [
            set(database.execute(f"SELECT {some} FROM {name}")) for name, some in columns.items()
        ]
