"""Workers share the job queues by means of leases."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import create_engine, text
from staging import NOTHING, eventually, sql

from bethink import Memory, ScriptedLLM
from bethink.extraction.llm.jobs import EnrichmentRun
from bethink.memory.internal import count_backlog_jobs
from bethink.progress import silent
from bethink.storage.db import jobs
from bethink.storage.db.jobs import EMBEDDING, EXTRACTION


@pytest.fixture
def hold(memory):
    memory.add_many({"text": f"note {n}"} for n in range(10))
    return lambda queue, limit, **options: jobs.lease_jobs(
        memory._engine.database, "default", queue, limit, **options
    )


def lease_to_a_dead_worker(store, kind, *, until):
    dead = "UPDATE bethink_jobs SET lease = 'dead', leased_until = :until WHERE kind = :kind"
    sql(store, f"{dead} AND seq <= 3", until=until, kind=kind)


def test_workers_share_a_scopes_embedding_and_take_turns_at_its_extraction(memory, hold):
    with hold(EMBEDDING, 4) as first, hold(EMBEDDING, 9) as second, hold(EMBEDDING, 9) as third:
        assert (first, second, third) == ([1, 2, 3, 4], [5, 6, 7, 8, 9, 10], [])
        with hold(EXTRACTION, 2) as first, hold(EXTRACTION, 2) as second:
            assert (first, second) == ([1, 2], [])
            assert [each.leased for each in count_backlog_jobs(memory)] == [2, 0, 10, 0]
    assert [(each.pending, each.leased) for each in count_backlog_jobs(memory)] == [
        (10, 0),
        (0, 0),
        (10, 0),
        (0, 0),
    ]


def test_what_an_llm_finds_leaves_the_extractors_jobs_with_their_worker(store):
    with Memory(store, encoder=None, llm=ScriptedLLM(NOTHING)) as memory:
        memory.add_many({"text": f"note {n}"} for n in range(3))
        engine = memory._engine
        with jobs.lease_jobs(engine.database, "default", EXTRACTION, 3):
            EnrichmentRun(engine.require_llm("settle"), "default", silent).finish()
            assert memory.status().enriched == 3
            assert [each.leased for each in count_backlog_jobs(memory)] == [3, 0, 0, 0]


def test_workers_that_ask_at_once_get_different_jobs(hold):
    all_there = threading.Barrier(5, timeout=60)

    def take(_):
        all_there.wait()
        with hold(EMBEDDING, 2) as shared, hold(EXTRACTION, 2) as ordered:
            all_there.wait()
            return shared, ordered

    with ThreadPoolExecutor(5) as pool:
        shared, ordered = zip(*pool.map(take, range(5)), strict=True)
    assert sorted(seq for some in shared for seq in some) == list(range(1, 11))
    assert list(filter(None, ordered)) == [[1, 2]]


def test_locked_jobs_and_a_locked_scope_keep_no_worker_waiting(postgres):
    url = postgres.new_database("skipping")
    engine = create_engine(url.replace(":", "+psycopg:", 1))
    with Memory(url, encoder=None) as memory:
        memory.add_many({"text": f"note {n}"} for n in range(4))
        with engine.begin() as writer:
            writer.execute(text("SELECT 1 FROM bethink_scopes FOR UPDATE"))
            writer.execute(text("SELECT 1 FROM bethink_jobs WHERE seq <= 2 FOR UPDATE"))
            with jobs.lease_jobs(memory._engine.database, "default", EMBEDDING, 9) as seqs:
                assert seqs == [3, 4]
    engine.dispose()


def test_a_lease_is_renewed_while_its_holder_lives(store, hold, monkeypatch):
    def end():
        return sql(store, "SELECT max(leased_until) FROM bethink_jobs")[0][0]

    monkeypatch.setattr(jobs, "LEASE_SECONDS", 0.06)
    with hold(EMBEDDING, 1):
        first = end()
        eventually(lambda: end() > first)
    assert end() is None


def test_a_dead_workers_jobs_wait_for_its_lease_to_expire_but_not_for_a_reader(memory, store, hold):
    lease_to_a_dead_worker(store, "extract", until=2**62)
    with hold(EXTRACTION, 9) as seqs:
        assert seqs == []
    assert memory.settle().pending == 0


def test_a_job_that_kills_each_worker_is_tried_alone_and_then_fails(memory, store, hold):
    for _ in range(3):
        lease_to_a_dead_worker(store, "extract", until=1)
        with hold(EXTRACTION, 9, isolate_expired=True) as seqs:
            assert seqs == [1]
    status = memory.settle()
    assert (status.pending, status.failed) == (0, 1)
    assert "died" in status.error
    assert memory.retry().failed == 0
