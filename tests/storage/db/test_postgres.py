"""What is specific to PostgreSQL: poolers, lost connections, timeouts, rights and URLs."""

import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from lives import live, seen
from sqlalchemy import event, make_url
from staging import eventually, ids, sql

from bethink import InputError, Memory, StoreError
from bethink.storage.db import postgres, schema
from bethink.storage.db.database import Database

OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"


def engine(memory):
    return memory._engine.database._backend.engine


def cut_off(store):
    assert sql(store, f"SELECT pg_terminate_backend(pid, 10000) {OTHERS}")


def test_a_whole_life_through_pgbouncer_leaves_nothing_on_its_connections(pooled_url, postgres_url):
    live(pooled_url)
    with (
        Memory(pooled_url, scope="halcyon", encoder=None) as pooled,
        Memory(postgres_url, scope="halcyon", encoder=None) as direct,
    ):
        assert seen(pooled)["messages"] == direct.messages(limit=1000).items
        assert pooled.audit()
    left = (
        "SELECT name FROM pg_prepared_statements UNION SELECT name FROM pg_settings WHERE "
        "source = 'session' AND name LIKE '%timeout' UNION SELECT mode FROM pg_locks WHERE "
        "locktype = 'advisory'"
    )
    assert [sql(pooled_url, left) for _ in range(3)] == [[]] * 3


def test_an_open_memory_goes_on_after_the_server_crashes_or_restarts(
    postgres, postgres_url, pooled_url
):
    with Memory(postgres_url, encoder=None) as direct, Memory(pooled_url, encoder=None) as pooled:
        for mode in ("fast", "immediate"):
            direct.add(f"Said before the {mode} stop", id=mode)
            assert ids(pooled.search(mode)) == [mode]
            with postgres.stopped(mode), pytest.raises(StoreError, match="server is up"):
                direct.recall("stop")
            assert ids(direct.search(mode)) == [mode]
            pooled.add("Said after it")
        assert (direct.status().messages, direct.verify().ok) == (4, True)


def test_a_connection_lost_in_a_write_stores_none_of_it(postgres_url):
    with Memory(postgres_url, encoder=None) as memory:

        def lose(connection, statement, *_):
            if getattr(statement, "table", None) is schema.messages:  # The entry is written.
                cut_off(postgres_url)

        event.listen(engine(memory), "before_execute", lose)
        with pytest.raises(StoreError, match="server is up"):
            memory.add("lost")
        event.remove(engine(memory), "before_execute", lose)
        assert memory.add("stored").seq == 1


def test_a_connection_lost_at_the_commit_claims_neither_outcome(postgres_url):
    with Memory(postgres_url, encoder=None) as memory:
        event.listen(engine(memory), "commit", lambda _: cut_off(postgres_url), once=True)
        with pytest.raises(StoreError, match=r"may or may not be stored.*again safely"):
            memory.add("in doubt", id="once")
        assert memory.add("in doubt", id="once").seq == 1


def test_a_writer_that_freezes_loses_the_scope(postgres_url):
    database = Database(f"{postgres_url}&options=-cidle_in_transaction_session_timeout%3D500")

    def freeze_until_another_has_written():
        with database.write("default") as tx:
            memory.add("went ahead")
            tx.set_head(paused="too late")

    with Memory(postgres_url, encoder=None) as memory:
        with pytest.raises(StoreError, match=r"stalled|server is up"):
            freeze_until_another_has_written()
        assert memory.status().messages == 1
    database.close()


def test_a_write_has_timeouts_unless_the_server_has_its_own(postgres_url):
    def timeouts(store):
        database = Database(store)
        names = ("lock_timeout", "idle_in_transaction_session_timeout")
        with database.begin(writing=True) as connection:
            found = [connection.exec_driver_sql(f"SHOW {n}").scalar() for n in names]
        database.close()
        return found

    assert timeouts(postgres_url) == ["1min", "5min"]
    assert timeouts(f"{postgres_url}&options=-clock_timeout%3D7s") == ["7s", "5min"]


def test_waiting_too_long_for_a_scope_is_explained_and_holds_up_no_other(postgres_url):
    impatient = f"{postgres_url}&options=-clock_timeout%3D50"
    with Memory(impatient, encoder=None) as memory, memory._engine.database.write("default"):
        with pytest.raises(StoreError, match="held the scope too long"):
            memory.add("waits")
        assert memory.scoped("other").add("does not").seq == 1


def test_connections_have_a_timeout_and_keepalives_unless_the_url_has_its_own(postgres_url):
    with (
        Memory(f"{postgres_url}&keepalives_idle=7") as memory,
        engine(memory).connect() as connection,
    ):
        used = connection.connection.driver_connection.info.get_parameters()
    assert (used["connect_timeout"], used["keepalives_idle"]) == ("10", "7")
    assert used["keepalives_count"] == "3"


def test_a_server_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as mute:
        store = f"postgresql://ada:quince@127.0.0.1:{mute.getsockname()[1]}/db?connect_timeout=2"
        with pytest.raises(StoreError, match=r"timeout.*server is up") as raised:
            Memory(store)
    assert "quince" not in str(raised.value)


def test_threads_beyond_the_pool_wait_their_turn(postgres_url):
    together = threading.Barrier(41)

    def add(n):
        together.wait()
        return memory.add(f"note {n}").seq

    with Memory(postgres_url, encoder=None) as memory, ThreadPoolExecutor(40) as pool:
        with memory._engine.database.write("default"):
            seqs = pool.map(add, range(40))
            together.wait()
            eventually(lambda: engine(memory).pool.checkedout() == postgres._POOL_SIZE)
        assert sorted(seqs) == [*range(1, 41)]


def test_a_user_who_may_not_create_tables_can_use_those_of_their_owner(postgres, postgres_url):
    postgres.execute("CREATE ROLE clerk LOGIN")
    sql(postgres_url, "REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    clerks = postgres_url.replace("bethink@", "clerk@")
    with pytest.raises(StoreError, match="once as their owner"):
        Memory(clerks)
    Memory(postgres_url).close()
    with pytest.raises(StoreError, match="Grant this user"):
        Memory(clerks)
    rights = "SELECT, INSERT, UPDATE, DELETE"
    sql(postgres_url, f"GRANT {rights} ON ALL TABLES IN SCHEMA public TO clerk")
    with Memory(clerks, encoder=None) as memory:
        assert memory.forget(memory.add("hello").id).messages == 1


def test_each_schema_of_a_database_is_a_store_of_its_own(postgres_url):
    one, other = (f"{postgres_url}&options=-csearch_path%3D{name}" for name in ("one", "public"))
    with Memory(other, encoder=None) as memory:
        memory.add("in public")
    with pytest.raises(StoreError, match="Create the schema"):
        Memory(one)
    sql(postgres_url, "CREATE SCHEMA one")
    with Memory(one, encoder=None) as memory:
        assert memory.add("in one").seq == 1


def test_a_database_that_cannot_hold_every_language_is_refused(postgres):
    store = postgres.new_database("latin", "TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    with pytest.raises(StoreError, match=r"LATIN1.*--encoding UTF8"):
        Memory(store)


def test_a_key_too_long_for_an_index_is_explained(postgres_url):
    rare = [chr(each) for each in random.Random(0).sample(range(0x20000, 0x2A000), 700)]
    with Memory(postgres_url, scope="".join(rare[:200]), encoder=None) as memory:
        with pytest.raises((StoreError, InputError), match="too long"):
            memory.add("hello", id="".join(rare[200:]))
        assert memory.add("hello", id="".join(rare[200:650])).seq == 1


@pytest.mark.parametrize(
    "written",
    [
        "postgresql://bethink:quince@/absent?host={}",
        "postgresql://bethink@/absent?host={}&password=quince&sslpassword=quince",
        "postgresql://bethink@/absent?host={}&pasword=quince",
        "postgresql://bethink:a@quince@/absent?host={}",
        "postgresql://bethink:a@b/quince@/absent?host={}",
        "postgresql:/bethink:quince@/absent?host={}",
        " postgresql://bethink:quince@/absent?host={}",
        "host={} password=quince",
    ],
)
def test_no_way_of_writing_a_password_shows_it(postgres, written, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((StoreError, InputError)) as raised:
        Memory(written.format(make_url(postgres.url("")).query["host"]))
    assert "quince" not in f"{raised.value} {raised.value.__cause__}"
    assert list(tmp_path.iterdir()) == []
