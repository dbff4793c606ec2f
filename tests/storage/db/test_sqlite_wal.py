"""Erasure on SQLite leaves no byte, writes little, and holds up nobody."""

import random
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from staging import bytes_beside, eventually, sql

from bethink import Memory, Message, StoreError
from bethink.storage.db import sqlite_wal
from bethink.storage.db.sqlite_wal import PageFile


def fill(memory):
    """Interleave scopes, so that pages split and rows move between them."""
    rng = random.Random(1)
    for _ in range(12):
        for scope in rng.sample(range(10), 10):
            texts = (f"zyx{scope}moor " * rng.randint(1, 60) for _ in range(10))
            memory.scoped(f"of-zyx{scope}moor").add_many(
                Message(text, id=f"{rng.random()}zyx{scope}moor", role="system") for text in texts
            )


def words_left_after_erasing(memory, path):
    left = []
    for word in (f"zyx{scope}moor" for scope in range(6)):
        memory.scoped(f"of-{word}").erase()
        if word.encode() in bytes_beside(path):
            left.append(word)
    return left


@pytest.fixture(scope="module")
def unwiped(tmp_path_factory):
    """Return a store whose pages were never wiped, as SQLite alone would leave it."""
    path = tmp_path_factory.mktemp("unwiped") / "memory.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PageFile, "wipe", lambda *_: None)
        with Memory(path, encoder=None) as memory:
            fill(memory)
    return path


@pytest.fixture
def copied(unwiped, path):
    path.parent.mkdir()
    shutil.copy(unwiped, path)
    return path


@pytest.fixture
def full_reads(monkeypatch):
    calls, find = [], PageFile.find_dirty_pages
    monkeypatch.setattr(PageFile, "find_dirty_pages", lambda file: calls.append(1) or find(file))
    return calls


@contextmanager
def slow_reader(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM bethink_entries").fetchall()
        yield


def test_without_wiping_these_stores_would_keep_erased_words(copied, monkeypatch):
    monkeypatch.setattr(PageFile, "wipe", lambda *_: None)
    with Memory(copied, encoder=None) as memory:
        assert words_left_after_erasing(memory, copied)


def test_rows_that_moved_leave_no_copy_and_the_file_is_never_read_whole(
    path, full_reads, monkeypatch
):
    monkeypatch.setattr("bethink.storage.db.sqlite.MAX_LOG_BYTES", 200_000)
    with Memory(path, encoder=None) as memory:
        fill(memory)
        assert path.with_name("memory.db-wal").stat().st_size < 1_000_000
    with Memory(path, encoder=None) as memory:
        assert words_left_after_erasing(memory, path) == []
        assert memory.audit(all_scopes=True)
    assert full_reads == []
    assert sql(path, "PRAGMA integrity_check") == [("ok",)]


def test_a_file_that_another_program_wrote_is_read_whole_once(copied, full_reads):
    with Memory(copied, encoder=None) as memory:
        assert words_left_after_erasing(memory, copied) == []
        assert len(full_reads) == 1
        memory.add("Hello", id="a")
        sql(copied, "PRAGMA wal_checkpoint(TRUNCATE)")
        memory.forget("a")
        assert len(full_reads) == 2
    assert sql(copied, "PRAGMA integrity_check") == [("ok",)]


def test_a_file_with_auto_vacuum_is_rewritten_instead(copied):
    with closing(sqlite3.connect(copied)) as connection:
        connection.executescript("PRAGMA auto_vacuum = FULL; VACUUM")
    with Memory(copied, encoder=None) as memory:
        assert words_left_after_erasing(memory, copied) == []
    assert sql(copied, "PRAGMA integrity_check") == [("ok",)]


def test_forgetting_one_message_changes_a_small_part_of_the_file(copied):
    def pages():
        data = copied.read_bytes()
        return [data[start : start + 4096] for start in range(0, len(data), 4096)]

    with Memory(copied, encoder=None, scope="of-zyx0moor") as memory:
        memory.forget(1)
    before = pages()
    with Memory(copied, encoder=None, scope="of-zyx0moor") as memory:
        memory.forget(2)
    assert 0 < sum(old != new for old, new in zip(before, pages(), strict=False)) < len(before) / 10


def test_a_call_that_matches_nothing_leaves_the_file_alone_and_waits_for_no_reader(path):
    with Memory(path, encoder=None) as memory:
        memory.forget(memory.add("Zyxmoor").id)
        memory.add("Harrowgate")
        modified = path.stat().st_mtime_ns
        with slow_reader(path):
            assert memory.forget(session="none").messages == 0
            assert memory.forget([]).messages == 0
            assert memory.scoped("nobody").erase().messages == 0
        assert path.stat().st_mtime_ns == modified


def test_writers_go_on_while_a_forget_waits_for_a_slow_reader(path):
    with Memory(path, encoder=None) as memory, ThreadPoolExecutor(1) as pool:
        memory.add("My clinic is Zyxmoor", id="a")
        with slow_reader(path):
            forgetting = pool.submit(memory.forget, "a")
            eventually(lambda: not memory.messages().items)
            for number in range(10):
                memory.scoped("other").add(f"Note {number}")
            assert not forgetting.done()
        assert forgetting.result().messages == 1
        assert b"Zyxmoor" not in bytes_beside(path)
        assert memory.scoped("other").status().messages == 10


def test_a_reader_that_outlasts_the_wait_is_named_and_repeating_finishes(path, monkeypatch):
    monkeypatch.setattr(sqlite_wal, "LOCK_TIMEOUT_SECONDS", 0)
    with Memory(path, encoder=None) as memory:
        memory.add("My clinic is Zyxmoor", id="a")
        with slow_reader(path), pytest.raises(StoreError, match="a long read"):
            memory.forget("a")
        memory.forget([])
        assert b"Zyxmoor" not in bytes_beside(path)


def test_no_write_can_begin_during_any_checkpoint(path, monkeypatch):
    """That race is the WAL-reset bug, which corrupts files before SQLite 3.51.3."""
    connect, was_locked = sqlite3.connect, []

    def probe(action, name, *_):
        if (action, name) == (sqlite3.SQLITE_PRAGMA, "wal_checkpoint"):
            with closing(connect(path, timeout=0)) as rival:
                try:
                    rival.execute("BEGIN IMMEDIATE")
                    was_locked.append(False)
                except sqlite3.OperationalError:
                    was_locked.append(True)
        return sqlite3.SQLITE_OK

    def traced(*arguments, **options):
        connection = connect(*arguments, **options)
        connection.set_authorizer(probe)
        return connection

    monkeypatch.setattr(sqlite3, "connect", traced)
    monkeypatch.setattr("bethink.storage.db.sqlite.MAX_LOG_BYTES", 200_000)
    with Memory(path, encoder=None) as memory:
        memory.forget(memory.add("long " * 50_000, role="system").id)
        with memory._engine.database.begin(writing=False) as connection:
            assert connection.exec_driver_sql("PRAGMA wal_autocheckpoint").scalar() == 0
    assert len(was_locked) >= 3
    assert all(was_locked)


def test_closing_one_memory_keeps_the_locks_of_the_other_connections(path):
    """Without its lock, the next process to close the store would delete the log under it."""
    open_and_close = (
        "import sqlite3, sys; sqlite3.connect(sys.argv[1]).execute('PRAGMA table_list')"
    )
    first = Memory(path, encoder=None)
    with closing(sqlite3.connect(path)) as other:
        other.execute("SELECT * FROM bethink_store").fetchall()
        first.forget(first.add("Zyxmoor").id)
        first.close()
        subprocess.run([sys.executable, "-c", open_and_close, path], check=True)
        assert path.with_name("memory.db-wal").exists()
