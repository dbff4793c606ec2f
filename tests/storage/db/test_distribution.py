"""What tables that are distributed by scope need: every statement stays within one."""

import io
import re
import threading
import traceback
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from lives import live, seen
from sqlalchemy import Engine, Insert, UniqueConstraint, event
from staging import HashEncoder, sql

from bethink import Memory, Message
from bethink.memory.internal import backlog
from bethink.storage.db import schema

SCOPED = {name for name, table in schema.metadata.tables.items() if "scope" in table.c}
STORE_WIDE = {
    "database.scopes",
    "database.every_scope",
    "backlog.counted",
    "backlog.waiting",
}


@contextmanager
def listening(name, listener):
    event.listen(Engine, name, listener)
    try:
        yield
    finally:
        event.remove(Engine, name, listener)


def use(store):
    live(store)
    with Memory(store, scope="halcyon", encoder=HashEncoder()) as memory:
        with memory.background():
            memory.settle()
        seen(memory)
        memory.recall("Where does Hal live?", also=["other"], speaker="Halcyon")
        memory.events(entity="Halcyon")
        for read in (memory.conflicts, memory.resume, memory.usage, memory.rejections):
            read()
        for work in (memory.reextract, memory.rebuild, memory.retry, memory.audit):
            work()
        memory.export(io.BytesIO(), all_scopes=True)
        assert memory.scopes().items
        assert backlog(memory)
        memory.erase()


def test_only_the_format_and_the_keys_belong_to_no_scope():
    assert set(schema.metadata.tables) - SCOPED == {schema.store.name, schema.keys.name}
    for table in map(schema.metadata.tables.get, SCOPED):
        unique = [each for each in table.constraints if isinstance(each, UniqueConstraint)]
        assert all(each.columns[0].name == "scope" for each in unique)
        assert not table.foreign_keys


def test_every_statement_of_a_life_names_one_scope_for_each_of_its_tables(postgres_url):
    Memory(postgres_url).close()
    loose, touched, depth = set(), set(), Counter()

    def watch(connection, cursor, statement, parameters, context, many):
        tables = Counter(re.findall(r"(?<![.\w])bethink_\w+\b(?!\.)", statement))
        tables = {name: times for name, times in tables.items() if name in SCOPED}
        touched.update(tables)
        rows = parameters if isinstance(parameters, list | tuple) else [parameters]
        if tables and isinstance(context.compiled.statement, Insert) and "SELECT" not in statement:
            bound = [(name, "scope") for name in tables]
        else:
            bound = re.findall(r"(?:WHERE|AND) (bethink_\w+)\.scope = %\((\w+)\)s", statement)
            joins = re.findall(r"JOIN (\w+) ON \1\.scope = (\w+)\.scope", statement)
            bound += [(name, dict(bound)[to]) for name, to in joins if to in dict(bound)]
        scopes = {row[parameter] for row in rows for _, parameter in bound}
        if tables and (Counter(name for name, _ in bound) != tables or len(scopes) != 1):
            loose.add(asker())

    def count(step):
        def listener(connection):
            depth[threading.get_ident()] += step
            depth["most"] = max(depth["most"], depth[threading.get_ident()])

        return listener

    with (
        listening("before_cursor_execute", watch),
        listening("begin", count(1)),
        listening("commit", count(-1)),
        listening("rollback", count(-1)),
    ):
        use(postgres_url)
    assert touched == SCOPED
    assert loose - {"backlog.waiting"} == STORE_WIDE - {"backlog.waiting"}  # a thread's, if in time
    assert depth["most"] == 1  # or threads could each hold a connection and wait for a second


def asker():
    ours = [f for f in traceback.extract_stack() if "bethink" in Path(f.filename).parts[-3:-1]]
    askers = (f for f in reversed(ours) if f.name[0] != "<" and "transaction" not in f.filename)
    frame = next(askers)
    return f"{Path(frame.filename).stem}.{frame.name}"


def test_a_scope_is_read_by_index_when_others_hold_far_more(store):
    live(store)
    with Memory(store, scope="halcyon", encoder=HashEncoder()) as memory:
        memory.add_many([Message("My sister Ada likes tea", speaker="Hal")])
        memory.settle()
        memory.add("Left waiting")
        crowd(store)
        asked = {}

        def keep(connection, cursor, statement, parameters, context, many):
            if statement.startswith(("SELECT", "UPDATE", "DELETE")) and ".scope = " in statement:
                asked[statement] = parameters

        with listening("before_cursor_execute", keep):
            memory.recall("Where does Hal live?")
            seen(memory)
            memory.forget("bike")
        is_postgres = store.startswith("postgresql:")
        with memory._engine.database.begin(writing=True) as connection:
            explain = "EXPLAIN " if is_postgres else "EXPLAIN QUERY PLAN "
            steps = [
                row[-1]
                for statement, parameters in asked.items()
                for row in connection.exec_driver_sql(explain + statement, parameters)
            ]
    assert len(asked) > 40
    scanned = {name for step in steps for name in re.findall(r"(?:Seq Scan on|SCAN) (\w+)", step)}
    assert {
        name for name in scanned & SCOPED if sql(store, f"SELECT 1 FROM {name} LIMIT 1")
    } == set()
    assert [
        each for each in steps if re.search("Index Cond|SEARCH", each) and "scope" not in each
    ] == []


def crowd(store):
    """Each table's rows again under other names, until it has thousands."""
    for name in SCOPED:
        if count := sql(store, f"SELECT count(*) FROM {name}")[0][0]:
            rest = ", ".join(f'"{c.name}"' for c in schema.metadata.tables[name].c[1:])
            sql(
                store,
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :copies) "
                f"INSERT INTO {name} (scope, {rest}) SELECT 'other' || i, {rest} FROM {name}, n",
                copies=max(1500 // count, 100),
            )
    sql(store, "ANALYZE")
