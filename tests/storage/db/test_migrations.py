"""A store of each released format, on each backend."""

import signal

import pytest
import upgrading
from staging import ids, run, sql

from benchmarks import stores
from bethink import Memory, StoreError
from bethink.memory.keys import Credentials
from bethink.storage.db import migrations

KEY = "bethink_" + "0" * 48


@pytest.fixture
def store(unmade_store):
    return unmade_store


@pytest.fixture
def new_layout(store):
    with stores.fresh(store if store.startswith("postgresql:") else None) as new:
        Memory(new).close()
        return stores.layout(new)


@pytest.mark.parametrize("version", range(migrations.FIRST_FORMAT, migrations.latest_format() + 1))
def test_a_store_of_each_format_opens_whole_after_a_kill_and_from_two_processes(
    store, new_layout, version
):
    stores.load(version, store)
    before = (stores.layout(store), stores.entries(store))
    if version < migrations.latest_format():
        assert upgrading.exit_codes(upgrading.die_before_the_commit, store) == [-signal.SIGKILL]
        assert (stores.layout(store), stores.entries(store)) == before
    assert upgrading.exit_codes(upgrading.find_fridays, store, together=2) == [0, 0]
    assert (stores.layout(store), stores.entries(store)) == (new_layout, before[1])
    with Memory(store) as memory:
        assert memory.verify().entries == 13
        assert memory.audit(all_scopes=True)
        assert memory.get("teaching").at.isoformat() == "2025-04-13T09:00:00+02:00"
        assert memory.get("bike").earlier_texts == ("My bike is red",)
        assert memory.get("pony").state == "retracted"
        assert memory.add("My clinic is Zyxmoor", id="clinic").state == "forgotten"
        assert memory.scoped("team").get("ship").metadata == {"priority": 2}
        assert ids(memory.search("Fridays", k=1, wait=False)) == ["teaching"]
        assert ids(memory.search("What colour is the bicycle?", k=1)) == ["bike"]
        assert memory.recall("bicycle").notices == []
        assert memory.belief("Marek", "bike").value == "green"
        assert memory.belief("Marek", "pets") is None
        home = memory.scoped("home")
        assert [each.value for each in home.history("Hal", "lives_in")] == ["Leith", "Ghent"]
        assert home.belief("Halcyon", "shoe_size", as_of="2045-01-01").probability > 0.5
        assert memory.scoped("read").belief("Perrin", "allergic_to").value == "walnuts"
        assert [each.requests for each in memory.scoped("read").usage()] == [1]
        work = memory.scoped("work")
        assert work.procedures.get("release").hash.startswith("d5fa7732dc4afb35")
        assert work.procedures.get("release").trusted
        assert work.procedures.replay(
            "release", lambda step: None, facts={"built": True}
        ).as_expected
        assert [each.kind for each in work.journal.grounds("cache")] == ["result", "action"]
        assert Credentials(memory).by_secret(KEY).scopes == ["team"]
        assert memory.scoped("told").belief("Odile", "diet")
        assert b'"agent"' in repr(stores.entries(store)).encode()
        assert [each.kind for each in memory.scoped("noted").notes()] == ["todo"] * (version >= 8)
        assert memory.audit(all_scopes=True)


def test_steps_run_in_order_once_and_all_or_none(store, monkeypatch):
    def create(connection):
        connection.exec_driver_sql("CREATE TABLE later (n INTEGER)")

    def fill(connection):
        connection.exec_driver_sql("INSERT INTO later VALUES (1)")

    def interrupt(connection):
        raise KeyboardInterrupt

    Memory(store).close()
    released = list(migrations.STEPS)
    monkeypatch.setattr(migrations, "STEPS", [*released, create, interrupt])
    with pytest.raises(KeyboardInterrupt):
        Memory(store)
    monkeypatch.setattr(migrations, "STEPS", [*released, create, fill])
    Memory(store).close()
    Memory(store).close()
    assert sql(store, "SELECT n FROM later") == [(1,)]


def test_a_newer_format_is_refused_and_never_reads_as_empty(store):
    stores.load(migrations.latest_format(), store)
    sql(store, "UPDATE bethink_store SET format = 999")
    with pytest.raises(StoreError, match=r"format 999.*Upgrade"):
        Memory(store)
    refused = run("recall", "Fridays", "--store", store)
    assert (bool(refused.returncode), refused.stdout) == (True, "")
    assert "Upgrade bethink" in refused.stderr
    assert sql(store, "SELECT format FROM bethink_store") == [(999,)]


def test_a_format_older_than_the_first_release_is_refused_and_left_as_it_is(store):
    stores.load(migrations.FIRST_FORMAT, store)
    sql(store, "UPDATE bethink_store SET format = 5")
    with pytest.raises(StoreError, match=r"format 5.*Restore"):
        Memory(store)
    assert sql(store, "SELECT format FROM bethink_store") == [(5,)]
