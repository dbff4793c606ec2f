import gzip
import io
import threading

import pytest
from lives import seen
from staging import sql

from bethink import InputError, Memory, NotFoundError, StoreError


@pytest.fixture(params=["export", "backup"])
def write(request, source):
    return getattr(source, request.param)


def test_a_file_is_private_and_replaced_only_when_asked(write, tmp_path):
    file = tmp_path / "new" / "out"
    write(file)
    assert file.stat().st_mode & 0o777 == 0o600
    file.write_text("Mine")
    file.chmod(0o644)
    with pytest.raises(InputError, match="--overwrite"):
        write(file)
    assert file.read_text() == "Mine"
    write(file, overwrite=True)
    assert (file.stat().st_mode & 0o777, list(file.parent.iterdir())) == (0o600, [file])


@pytest.mark.parametrize("suffix", ["", "-wal", "-shm", "-journal"])
def test_the_store_is_never_written_over(source, write, tmp_path, suffix):
    own = tmp_path / f"source.db{suffix}"
    (tmp_path / "link").symlink_to(own)
    for name in (own, tmp_path / "link"):
        with pytest.raises(InputError, match="the store itself"):
            write(name, overwrite=True)
    assert source.verify()


def test_another_open_store_is_never_written_over(write, path):
    with Memory(path, encoder=None) as other:
        other.add("Mine")
        with pytest.raises(InputError, match="in use"):
            write(path, overwrite=True)


def test_a_path_that_is_not_a_file_is_refused(write, tmp_path):
    for name in (tmp_path, f"{tmp_path}/new/", "", "-", None, "a\0b", "pg://db", io.StringIO()):
        with pytest.raises(InputError):
            write(name, overwrite=True)
    (tmp_path / "file").touch()
    with pytest.raises(StoreError, match="cannot be written"):
        write(tmp_path / "file" / "out")


def test_an_interrupted_export_leaves_the_old_file(source, tmp_path):
    def interrupt(stage, done, total):
        raise KeyboardInterrupt

    file = tmp_path / "kept" / "out.jsonl"
    source.export(file)
    before = file.read_bytes()
    memory = Memory(source.status().store, scope="halcyon", encoder=None, progress=interrupt)
    with memory, pytest.raises(KeyboardInterrupt):
        memory.export(file, overwrite=True)
    assert (file.read_bytes(), list(file.parent.iterdir())) == (before, [file])


def test_a_gz_is_compressed(source, export, tmp_path):
    source.export(tmp_path / "out.jsonl.gz")
    assert gzip.decompress((tmp_path / "out.jsonl.gz").read_bytes()) == export.read_bytes()
    assert source.export(tmp_path / "out.csv.gz").format == "csv"
    with pytest.raises(InputError, match="not compressed"):
        source.backup(tmp_path / "out.db.gz")


def test_an_empty_scope_does_not_pass_for_a_backup(source, tmp_path):
    with pytest.raises(NotFoundError, match="--all-scopes"):
        source.scoped("halcyom").export(tmp_path / "out.jsonl")
    assert not (tmp_path / "out.jsonl").exists()


def test_a_backup_is_the_whole_store_in_one_file(source, tmp_path):
    source.keys.create("reader")
    copy = source.backup(tmp_path / "it's 100% ?new" / "copy é.db")
    assert list(copy.parent.iterdir()) == [copy]
    assert b"Zyxmoor" not in copy.read_bytes()
    with Memory(copy, scope="halcyon", encoder=None, create=False) as opened:
        assert seen(opened) == seen(source)
        assert (opened.keys.all(), opened.usage()) == (source.keys.all(), source.usage())


def test_a_backup_beside_writers_has_all_that_was_acknowledged(source, tmp_path):
    stop, acknowledged = threading.Event(), []

    def keep_writing(name):
        with Memory(tmp_path / "source.db", scope=name, encoder=None) as memory:
            while not stop.is_set():
                acknowledged.append((name, memory.add("A note").id))

    writers = [threading.Thread(target=keep_writing, args=[name]) for name in ("a", "b")]
    for each in writers:
        each.start()
    copies = []
    try:
        while len(copies) < 3 or len(copies[-1][0]) < 20:
            copies.append((list(acknowledged), source.backup(tmp_path / f"{len(copies)}.db")))
    finally:
        stop.set()
        for each in writers:
            each.join()
    for due, copy in copies[-3:]:
        with Memory(copy, encoder=None) as opened:
            assert all(opened.scoped(scope).get(id) for scope, id in due)
            assert opened.audit(all_scopes=True)


def test_a_damaged_copy_does_not_replace_a_good_one(source, tmp_path):
    copy = source.backup(tmp_path / "copy.db")
    before = copy.read_bytes()
    source.close()
    with (tmp_path / "source.db").open("r+b") as file:
        [(page,)] = sql(copy, "SELECT rootpage FROM sqlite_master WHERE name = 'bethink_entries'")
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 8 * 4096)
    damaged = Memory(tmp_path / "source.db", encoder=None)
    with damaged, pytest.raises(StoreError, match=r"malformed|damaged"):
        damaged.backup(copy, overwrite=True)
    assert copy.read_bytes() == before


def test_postgresql_is_pointed_to_its_own_tools(postgres, tmp_path):
    memory = Memory(postgres.new_database("backed_up"), encoder=None)
    with memory, pytest.raises(StoreError, match=r"pg_dump.*export --all-scopes"):
        memory.backup(tmp_path / "copy.db")
    assert list(tmp_path.glob("*copy*")) == []
