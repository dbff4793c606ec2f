import sqlite3
from contextlib import closing

import pytest

from bethink import Memory, StoreError


def modes(path):
    return {file.stat().st_mode & 0o777 for file in path.parent.iterdir()}


@pytest.mark.parametrize(
    ("found", "left", "warning"),
    [(0o644, 0o600, "now private"), (0o660, 0o660, None), (0o666, 0o666, "chmod o-rw")],
)
def test_a_store_that_all_can_read_is_made_private_unless_it_was_shared_on_purpose(
    path, caplog, found, left, warning
):
    Memory(path, encoder=None).close()
    path.chmod(found)
    with Memory(path, encoder=None) as memory:
        memory.add("Hello")
        assert (len(list(path.parent.iterdir())), modes(path)) == (3, {left})
    assert [warning in each for each in caplog.messages] == [True] * bool(warning)


def test_another_programs_file_keeps_its_mode(path):
    path.parent.mkdir()
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("CREATE TABLE theirs (a)")
    path.chmod(0o644)
    with pytest.raises(StoreError):
        Memory(path)
    assert modes(path) == {0o644}
