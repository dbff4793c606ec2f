"""A store that fails says why and what to do, and never passes for an empty one."""

import os
import re
import resource
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest
from sqlalchemy import event
from staging import run, sql
from typer.testing import CliRunner

from bethink import Memory, StoreError
from bethink.cli import app

DAMAGED = "restore (it|the store) from a backup"


def with_one_message(store):
    with Memory(store, encoder=None) as memory:
        memory.add("The boiler was serviced")
        memory.settle()
    return store


def assert_refused(store, method, expected):
    """Assert that a call fails with this error, in the library and on the command line."""
    store = str(store).replace("bethink@", "bethink:quince@")
    with pytest.raises(StoreError, match=expected), Memory(store, encoder=None) as memory:
        getattr(memory, method)("boiler")
    result = CliRunner().invoke(app, [method, "boiler", "--store", store, "--encoder", "none"])
    assert (result.exit_code, result.stdout) == (1, "")
    assert re.search(f"^error: .*({expected})", result.stderr, re.MULTILINE)
    assert "quince" not in result.stderr


def is_intact(store):
    with Memory(store, encoder=None) as memory:
        return memory.status().messages == 1 and "boiler" in memory.recall("boiler").text


def test_a_file_that_may_not_grow_loses_nothing(path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    options = ["--store", with_one_message(path), "--encoder", "none"]
    result = run("add", "-", *options, input="long " * 50_000, preexec_fn=limit)
    assert (result.returncode, result.stdout) == (1, "")
    assert re.fullmatch(r"error: .*free space\.\n", result.stderr)
    assert is_intact(path)


def test_a_full_file_can_be_read_and_takes_writes_once_there_is_room(path):
    with Memory(with_one_message(path), encoder=None) as memory:
        engine = memory._engine.database._backend.engine

        def fill(connection, *_):
            connection.execute("PRAGMA max_page_count = 1")

        event.listen(engine, "checkout", fill)
        with pytest.raises(StoreError, match="Free some disk space"):
            memory.add("long " * 50_000)
        assert "boiler" in memory.recall("boiler").text
        event.remove(engine, "checkout", fill)
        engine.dispose()
        memory.add("long " * 50_000)
        assert (memory.status().messages, memory.verify().ok) == (2, True)


@contextmanager
def file_of_entries(postgres, store):
    """Move the ledger's file aside, while it is empty and so not cached, and yield its path."""
    Memory(store).close()
    [(name,)] = sql(store, "SELECT pg_relation_filepath('bethink_entries')")
    file = postgres.data / name
    saved = file.rename(file.with_suffix(".saved"))
    try:
        yield file
    finally:
        saved.replace(file)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_server_with_a_full_disk_takes_writes_once_there_is_room(postgres, postgres_url):
    with file_of_entries(postgres, postgres_url) as file:
        file.symlink_to("/dev/full")
        assert_refused(postgres_url, "add", "No space left.*Free some disk space on the server")
    assert is_intact(with_one_message(postgres_url))


def test_a_damaged_page_on_the_server_is_reported(postgres, postgres_url):
    with file_of_entries(postgres, postgres_url) as file:
        file.write_bytes(b"rot!" * 2048)
        file.chmod(0o666)
        assert_refused(postgres_url, "add", f"invalid page.*{DAMAGED}")


def test_a_read_only_server_is_read_and_refuses_writes(postgres_url):
    name = sql(with_one_message(postgres_url), "SELECT current_database()")[0][0]
    sql(postgres_url, f"ALTER DATABASE {name} SET default_transaction_read_only = on")
    assert_refused(postgres_url, "add", "read-only.*primary")
    assert is_intact(postgres_url)


@contextmanager
def unprivileged():
    """Run as an ordinary user, because root ignores the modes of files."""
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)


@pytest.mark.parametrize(("file_mode", "folder_mode"), [(0o400, 0o700), (0o600, 0o500), (0, 0o700)])
def test_a_file_that_may_not_be_written_is_reported(path, file_mode, folder_mode):
    # This call also imports everything, which the unprivileged user may not be able to do.
    assert_refused(with_one_message(path).parent, "add", "is a folder")
    content = path.read_bytes()
    with unprivileged(), tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "memory.db")).write_bytes(content)
        file.chmod(file_mode)
        Path(folder).chmod(folder_mode)
        assert_refused(file, "add", "you may write to")


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda content: content[:1], id="one byte"),
        pytest.param(lambda content: content[:60], id="half a header"),
        pytest.param(lambda content: content[:8192], id="two pages"),
        pytest.param(lambda content: content[:-100], id="most of the last page"),
        pytest.param(lambda content: bytes(100) + content[100:], id="no header"),
        pytest.param(lambda content: content[:4096].ljust(len(content), b"\0"), id="zeros"),
    ],
)
def test_a_damaged_file_is_reported_and_left_as_it_is(path, damage):
    path.write_bytes(left := damage(with_one_message(path).read_bytes()))
    for method in ("recall", "add"):
        assert_refused(path, method, DAMAGED)
    assert path.read_bytes() == left


@pytest.mark.parametrize("lose", [lambda path: path.write_bytes(b""), Path.unlink])
def test_a_log_without_its_file_is_kept_and_makes_no_new_store(path, lose):
    script = "import os, sqlite3, sys; c = sqlite3.connect(sys.argv[1])"
    script += "; c.executescript(sys.argv[2]); os._exit(0)"
    write = "UPDATE bethink_scopes SET revision = 9"
    subprocess.run([sys.executable, "-c", script, with_one_message(path), write], check=True)
    log = Path(f"{path}-wal").read_bytes()
    lose(path)
    assert_refused(path, "recall", f"its log.*{DAMAGED}")
    assert Path(f"{path}-wal").read_bytes() == log


def test_a_file_that_vanishes_while_it_is_open_is_not_recreated(path):
    with Memory(with_one_message(path), encoder=None) as memory:
        memory._engine.database._backend.engine.dispose()
        shutil.move(path, path.with_name("elsewhere"))
        with pytest.raises(StoreError, match="the file is there"):
            memory.recall("boiler")
    assert not path.exists()


@pytest.mark.parametrize("table", ["store", "scopes", "keywords"])
def test_a_missing_table_is_damage(store, table):
    sql(with_one_message(store), f"DROP TABLE bethink_{table}")
    for method in ("recall", "add"):
        assert_refused(store, method, DAMAGED)


def test_a_store_that_is_upgraded_while_it_is_open_is_neither_read_nor_written(store):
    with Memory(with_one_message(store), encoder=None) as memory:
        sql(store, "UPDATE bethink_store SET format = format + 1")
        for method in (memory.recall, memory.add):
            with pytest.raises(StoreError, match="Upgrade bethink"):
                method("boiler")
    assert_refused(store, "recall", "Upgrade bethink")


def test_a_server_that_is_not_there_is_reported(tmp_path):
    assert_refused(f"postgresql://bethink@/memory?host={tmp_path}", "recall", "server is up")
