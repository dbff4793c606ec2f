"""The tables can be sharded by scope, and a scope costs the same however large the others are."""

import io
import threading
from collections import Counter
from contextlib import contextmanager

import pytest
from lives import live, seen
from sqlalchemy import Engine, MetaData, UniqueConstraint, event
from staging import HashEncoder, sql

from benchmarks import stores
from bethink import Memory, Message, StoreError
from bethink.memory.internal import count_backlog_jobs
from bethink.storage.db import migrations, schema

SCOPED_TABLES = [table for table in schema.metadata.tables.values() if "scope" in table.c]
CROWD_ROWS = 2000


@contextmanager
def listening(name, listener):
    event.listen(Engine, name, listener)
    try:
        yield
    finally:
        event.remove(Engine, name, listener)


def use_every_method_of_one_scope(store):
    live(store)
    with Memory(store, scope="halcyon", encoder=HashEncoder()) as memory:
        memory.settle()
        seen(memory)
        memory.recall("Where does Hal live?", also=["other"], speaker="Halcyon")
        memory.events(entity="Halcyon")
        for read in (memory.conflicts, memory.resume, memory.usage, memory.rejections):
            read()
        for work in (memory.reextract, memory.rebuild, memory.retry, memory.audit):
            work()
        memory.export(io.BytesIO())
        memory.erase()


def test_the_scope_leads_every_key_and_index_and_no_table_refers_to_another():
    unscoped = set(schema.metadata.tables.values()) - set(SCOPED_TABLES)
    assert unscoped == {schema.store, schema.keys, schema.sessions}
    for table in SCOPED_TABLES:
        unique = [each for each in table.constraints if isinstance(each, UniqueConstraint)]
        keys = [table.primary_key, *table.indexes, *unique]
        assert {key.columns[0].name for key in keys} == {"scope"}
        assert not table.foreign_keys


def create_sharded_store(url):
    """Create a store in which the scope "elsewhere" has its own partition of every table."""
    sharded = MetaData()
    for table in schema.metadata.tables.values():
        copy = table.to_metadata(sharded)
        if table in SCOPED_TABLES:
            copy.dialect_kwargs["postgresql_partition_by"] = "LIST (scope)"
    with stores.connected(url) as connection:
        migrations.migrate(connection, sharded)
        for table in SCOPED_TABLES:
            for shard, values in [("here", "DEFAULT"), ("there", "FOR VALUES IN ('elsewhere')")]:
                connection.exec_driver_sql(
                    f"CREATE TABLE {shard}_{table.name} PARTITION OF {table.name} {values}"
                )


def test_a_scope_works_while_the_shard_of_another_is_unavailable(postgres_url):
    """Any statement that is not confined to its scope would wait for the locked partitions."""
    create_sharded_store(postgres_url)
    impatient = f"{postgres_url}&options=-clock_timeout%3D200"
    with stores.connected(postgres_url) as blocker:
        for table in SCOPED_TABLES:
            blocker.exec_driver_sql(f"LOCK TABLE there_{table.name}")
        use_every_method_of_one_scope(impatient)
        with Memory(impatient, encoder=None) as memory:
            for needs_the_shard in (memory.scopes, memory.scoped("elsewhere").status):
                with pytest.raises(StoreError, match="lock timeout"):
                    needs_the_shard()


def test_no_thread_holds_two_transactions_at_once(path):
    """Otherwise, threads could each hold one of the pool's connections and wait for a second."""
    depth_by_thread, depths = Counter(), set()

    def change_depth(step):
        def listener(connection):
            depth_by_thread[threading.get_ident()] += step
            depths.add(depth_by_thread[threading.get_ident()])

        return listener

    with (
        listening("begin", change_depth(1)),
        listening("commit", change_depth(-1)),
        listening("rollback", change_depth(-1)),
    ):
        use_every_method_of_one_scope(path)
        with Memory(path, encoder=HashEncoder()) as memory:
            memory.add("I live in Leith")
            with memory.background():
                memory.settle()
            memory.export(io.BytesIO(), all_scopes=True)
            assert memory.scopes().items
            assert count_backlog_jobs(memory)
    assert max(depths) == 1


@contextmanager
def measuring_statements():
    """Yield a list that gets the work done by each statement, as the database itself counts it.

    The unit is a row or an index entry on PostgreSQL, and a step of the virtual machine on SQLite.
    """
    work = []

    def rows_read(connection):
        total = "SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FROM pg_class WHERE oid >= 16384"
        return connection.connection.driver_connection.execute(total).fetchone()[0]

    def count_step():
        work[-1] += 1

    def before(connection, cursor, statement, parameters, context, many):
        if connection.dialect.name == "sqlite":
            work.append(0)
            cursor.connection.set_progress_handler(count_step, 1)
        elif context.compiled:  # No query may come before the statement that sets the isolation.
            work.append(-rows_read(connection))

    def after(connection, cursor, statement, parameters, context, many):
        if connection.dialect.name == "postgresql" and context.compiled:
            work[-1] += rows_read(connection)

    with listening("before_cursor_execute", before), listening("after_cursor_execute", after):
        yield work


def crowd_with_other_scopes(store):
    """Copy each table's rows into other scopes, until it has thousands."""
    for table in SCOPED_TABLES:
        if count := sql(store, f"SELECT count(*) FROM {table.name}")[0][0]:
            rest = ", ".join(f'"{column.name}"' for column in table.c[1:])
            sql(
                store,
                "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < :copies) "
                f"INSERT INTO {table.name} (scope, {rest}) "
                f"SELECT 'other' || i, {rest} FROM {table.name}, n",
                copies=max(CROWD_ROWS // count, 100),
            )
    sql(store, "ANALYZE")


def test_no_statement_reads_the_rows_of_other_scopes(store):
    live(store)
    with Memory(store, scope="halcyon", encoder=HashEncoder()) as memory:
        memory.add_many([Message("My sister Ada likes tea", speaker="Hal")])
        memory.settle()
        memory.add("Left waiting")
        crowd_with_other_scopes(store)
        with measuring_statements() as work:
            memory.recall("Where does Hal live?")
            seen(memory)
            memory.forget("bike")
        with measuring_statements() as work_across_scopes:
            count_backlog_jobs(memory)
    assert len(work) > 100
    assert max(work) < 0.75 * CROWD_ROWS < max(work_across_scopes)
