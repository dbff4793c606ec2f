import json

import pytest
from lives import live
from sqlalchemy import select
from staging import HashEncoder, bytes_beside, ids, sql
from typer.testing import CliRunner

from bethink import InputError, Memory
from bethink.cli import app
from bethink.memory.keys import Credentials
from bethink.storage.db import schema


def content(memory):
    """Every row but the marks of moves. A scope that arrives starts a new epoch."""
    with memory._engine.database.begin(writing=False) as connection:
        return {
            name: {
                row
                for row in connection.execute(select(*(c for c in table.c if c.name != "epoch")))
                if row[0] != schema.NO_SCOPE
            }
            for name, table in schema.metadata.tables.items()
        }


@pytest.fixture
def source(tmp_path):
    with Memory(tmp_path / "source.db", scope="a", encoder=None) as memory:
        for scope in "abc":
            memory.scoped(scope).add(f"The boat of {scope} is Petrel", id="boat")
        yield memory


def test_every_row_goes_to_postgresql_and_back(path, postgres_url, tmp_path):
    live(path)
    with Memory(path, scope="halcyon", encoder=HashEncoder()) as source:
        source.settle()
        source.scoped("日本").add_many({"text": f"I like tea {n}"} for n in range(600))
        key = source.keys.create("agent")
        before = content(source)
        summary = source.move(postgres_url)
        assert summary
        assert summary.copied == {"halcyon": source.verify().entries, "日本": 600}
        assert content(source) == before
    with Memory(postgres_url, scope="halcyon", encoder=(encoder := HashEncoder())) as moved:
        assert content(moved) == before
        assert ids(moved.search("green bike", k=1)) == ["bike"]
        assert "My bike is green" not in encoder.seen
        assert Credentials(moved).by_secret(key.secret).id == key.id
        assert moved.move(tmp_path / "back.db")
    with Memory(tmp_path / "back.db") as back:
        assert content(back) == before


def test_an_interrupted_move_leaves_whole_scopes_and_goes_on(source, store, monkeypatch):
    def interrupt(tx, **_):
        if tx.scope == "b":
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("bethink.storage.db.transaction.Transaction.start_epoch", interrupt)
        with pytest.raises(KeyboardInterrupt):
            source.move(store)
    assert sql(store, "SELECT DISTINCT scope FROM bethink_entries") == [("a",)]
    summary = source.move(store)
    assert (summary.kept, list(summary.copied), bool(summary)) == (["a"], ["b", "c"], True)


def test_a_second_move_brings_what_is_new_and_overwrites_no_other_history(source, memory, store):
    key, revoked_there = source.keys.create("one"), source.keys.create("other")
    source.settle()
    source.move(store)
    assert ids(memory.scoped("a").search("Petrel")) == ["boat"]
    source.forget("boat")
    source.keys.revoke(key.id)
    memory.keys.revoke(revoked_there.id)
    source.scoped("b").add("said here")
    for scope in "bc":
        memory.scoped(scope).add("said there", id="there")
    summary = source.move(store)
    assert (list(summary.copied), list(summary.refused), summary.kept) == (["a"], ["b"], ["c"])
    assert not summary
    assert memory.scoped("a").search("Petrel") == []
    assert [memory.scoped(scope).get("there").text for scope in "bc"] == ["said there"] * 2
    assert all(each.revoked_at for each in memory.keys.all())


def test_what_was_forgotten_since_an_earlier_move_leaves_the_targets_files(source, path):
    source.add("My clinic is Zyxmoor", id="clinic")
    source.move(path)
    source.forget("clinic")
    source.move(path)
    assert b"Zyxmoor" not in bytes_beside(path)


def test_an_erased_scope_leaves_the_target_and_one_from_elsewhere_stays(source, memory, store):
    memory.scoped("theirs").add("said there")
    source.move(store)
    assert memory.scoped("a").search("Petrel")
    source.erase()
    summary = source.move(store)
    assert (summary.erased, summary.copied, bool(summary)) == (["a"], {}, True)
    assert memory.scopes().items == ["b", "c", "theirs"]
    assert memory.scoped("a").search("Petrel") == []
    memory.scoped("a").add("a new history")
    summary = source.move(store)
    assert (summary.erased, bool(summary)) == ([], True)
    assert memory.scoped("a").status().messages == 1
    assert source.audit(all_scopes=True)


@pytest.mark.parametrize("change", ["forget", "erase", "erase and refill", "erase and restore"])
def test_what_the_source_destroyed_leaves_every_target_even_one_that_was_read(
    source, tmp_path, change
):
    source.export(tmp_path / "before.jsonl")
    source.scoped("zyxmoor").add("tea")
    source.add("I live in Zyxmoor.", id="home")
    targets = [tmp_path / name / "memory.db" for name in ("one", "other")]
    for target in targets:
        source.move(target)
        source.add(f"Moved to {target.parent.name}")
        with Memory(target, scope="a", encoder=None) as moved:
            assert moved.belief("user", "lives_in").value == "Zyxmoor"
    source.scoped("zyxmoor").erase()
    if change == "forget":
        source.forget("home")
    else:
        source.erase()
    if change == "erase and refill":
        source.add("I live in Leith.")
    if change == "erase and restore":
        source.import_files(tmp_path / "before.jsonl")
    for target in targets:
        assert source.move(target)
        assert b"zyxmoor" not in bytes_beside(target).lower()
        with Memory(target, scope="a", encoder=None) as moved:
            assert content(moved) == content(source)


@pytest.mark.parametrize("is_refilled", [False, True])
def test_an_erased_scope_that_the_target_has_written_to_is_left_and_reported(
    source, path, is_refilled
):
    source.move(path)
    source.erase()
    if is_refilled:
        source.add("a new history")
    with Memory(path, scope="a", encoder=None) as target:
        target.add("said there")
        summary = source.move(path)
        assert "erased in the source" in summary.refused["a"]
        assert (target.status().messages, summary.erased, bool(summary)) == (2, [], False)


def test_another_store_in_the_sources_place_erases_nothing(tmp_path, path):
    for scope in "ab":
        with Memory(tmp_path / "source.db", scope=scope, encoder=None) as source:
            source.add("tea")
            assert source.move(path).erased == []
        for file in tmp_path.glob("source.db*"):
            file.unlink()
    with Memory(path) as target:
        assert target.scopes().items == ["a", "b"]


def test_a_scope_whose_ledger_the_source_has_lost_is_not_taken_for_erased(source, path):
    source.move(path)
    for table in ("entries", "scopes"):
        sql(source.status().store, f"DELETE FROM bethink_{table} WHERE scope = 'a'")
    assert source.move(path).erased == []
    with Memory(path, scope="a") as target:
        assert target.get("boat").text == "The boat of a is Petrel"


def test_a_key_that_was_revoked_and_went_with_its_scope_is_not_left_in_force(source, path):
    key = source.keys.create("agent")
    source.move(path)
    source.keys.revoke(key.id)
    source.erase()
    with Memory(path) as target:
        theirs = target.keys.create("theirs")
        source.move(path)
        assert [(each.id, each.revoked_at) for each in target.keys.all()] == [(theirs.id, None)]


def test_a_source_that_cannot_be_written_to_is_still_moved(source, path, caplog):
    trigger = "CREATE TRIGGER refuse BEFORE INSERT ON bethink_tombstones"
    sql(source.status().store, f"{trigger} BEGIN SELECT RAISE(ABORT, 'read-only'); END")
    assert list(source.move(path).copied) == ["a", "b", "c"]
    assert caplog.text.count("not recorded in the source") == 1


def test_a_damaged_scope_stays_behind_and_the_others_go(source, memory, store):
    sql(source.status().store, "UPDATE bethink_entries SET payload = :p WHERE scope = 'b'", p=b"{}")
    assert "Entry 1 was altered" in source.move(store).refused["b"]
    assert memory.scopes().items == ["a", "c"]


def test_writes_to_the_source_during_a_move_are_reported(source, path):
    def write(stage, done, total):
        if done == total:
            source.add("late")
            source.scoped("b").erase()
            source.scoped("new").add("late")

    with Memory(source.status().store, progress=write) as watched:
        summary = watched.move(path)
    assert (summary.changed, bool(summary)) == (["a", "b", "new"], False)


def test_a_store_is_not_moved_onto_itself_or_into_memory(source):
    for target in (source.status().store, ":memory:", None):
        with pytest.raises(InputError):
            source.move(target)


def test_the_command_says_how_it_went_without_the_password(source, postgres_url, tmp_path):
    def move(*options, store=None):
        target = postgres_url.replace("bethink@", "bethink:quince@")
        arguments = ["move", target, "--store", store or source.status().store, *options]
        result = CliRunner().invoke(app, arguments)
        assert "quince" not in result.output
        return result

    assert "There is no store" in move(store=str(tmp_path / "absent.db")).stderr
    assert "Copied and verified 3 entries of 3 scopes" in move().stdout
    assert json.loads(move("--json").stdout)["kept"] == ["a", "b", "c"]
    source.erase()
    assert "Erased in the target, as in the source: 1 scope" in move().stdout
    with Memory(postgres_url, scope="a") as target:
        target.add("one history", role="system")
    source.add("another history")
    result = move()
    assert (result.exit_code, "'a' was not moved" in result.stdout) == (1, True)
