"""Opening a store: what is refused, what errors say, and who may read the files."""

import sqlite3
from contextlib import closing

import pytest
from staging import sql

from bethink import InputError, Memory, StoreError


def test_the_files_are_private_to_their_owner(path):
    with Memory(path) as memory:
        memory.add("hello")
        assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}


def test_a_file_that_is_not_a_store_is_refused_and_left_alone(tmp_path):
    notes, other = tmp_path / "notes.txt", tmp_path / "other.db"
    notes.write_text("my notes " * 200)
    with closing(sqlite3.connect(other)) as connection:
        connection.execute("CREATE TABLE theirs (x)")
    for file, cause in [(notes, "not a database"), (other, "another program's")]:
        before = file.read_bytes()
        with pytest.raises(StoreError, match=cause):
            Memory(file)
        assert file.read_bytes() == before


def test_a_place_that_cannot_hold_a_store_is_explained(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="is a folder"):
        Memory(tmp_path)
    with pytest.raises(StoreError, match="cannot be created"):
        Memory(tmp_path / "file" / "memory.db")
    with pytest.raises(InputError, match="mysql://"):
        Memory("mysql://localhost/db")


def test_an_error_of_the_server_does_not_repeat_the_password(postgres):
    with pytest.raises(StoreError, match="does not exist") as raised:
        Memory(postgres.url("absent").replace("bethink@", "bethink:quince@"))
    assert "quince" not in str(raised.value)


def test_a_closed_memory_says_so(memory):
    memory.close()
    with pytest.raises(StoreError, match="closed"):
        memory.status()


def test_a_temporary_store_leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with Memory(":memory:") as memory:
        assert memory.get(memory.add("hello").id).text == "hello"
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_index_is_an_error_that_rebuild_repairs(memory, store):
    memory.add("The boiler was serviced")
    sql(store, "UPDATE bethink_keywords SET terms = :cut", cut=b"abcd")
    with pytest.raises(StoreError, match="rebuild"):
        memory.recall("boiler")
    memory.rebuild()
    assert "boiler" in memory.recall("boiler").text


def file_modes(path):
    return {file.stat().st_mode & 0o777 for file in path.parent.iterdir()}


@pytest.mark.parametrize(
    ("mode_before", "mode_after", "warning"),
    [(0o644, 0o600, "now private"), (0o660, 0o660, None), (0o666, 0o666, "chmod o-rw")],
)
def test_a_store_that_all_can_read_is_made_private_unless_it_was_shared_on_purpose(
    path, caplog, mode_before, mode_after, warning
):
    Memory(path, encoder=None).close()
    path.chmod(mode_before)
    with Memory(path, encoder=None) as memory:
        memory.add("Hello")
        assert (len(list(path.parent.iterdir())), file_modes(path)) == (3, {mode_after})
    assert [warning in each for each in caplog.messages] == ([True] if warning else [])


def test_another_programs_file_keeps_its_mode(path):
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE theirs (a)")
    path.chmod(0o644)
    with pytest.raises(StoreError):
        Memory(path)
    assert file_modes(path) == {0o644}
