from datetime import UTC, datetime, timedelta

import pytest
from staging import bytes_beside, rows, sql
from typer.testing import CliRunner

from bethink import InputError, Message, Receipt, StoreError
from bethink.cli import app
from bethink.memory import erasure
from bethink.storage.db.database import Database


def aged(days, **more):
    return Message(f"Zyxmoor {days}", id=f"d{days}", at=datetime.now(UTC) - timedelta(days), **more)


def kept(memory):
    return [each.id for each in memory.messages()]


@pytest.fixture
def scrubs(monkeypatch):
    done, scrub = [], Database.scrub
    monkeypatch.setattr(Database, "scrub", lambda database: done.append(scrub(database)))
    return done


def test_filters_all_hold_and_a_dry_run_gives_the_receipt_beforehand(
    memory, store, monkeypatch, scrubs
):
    monkeypatch.setattr(erasure, "BATCH_SIZE", 2)
    memory.add_many([aged(400), aged(200, session="s"), aged(91, role="tool"), aged(89), aged(1)])
    action = memory.journal.act("List the files", at="2001-01-01")
    memory.add_many([aged(500), aged(600)])
    memory.journal.result(action, "done", at="2001-01-01")  # in a later lot than its action
    memory.retract("d400")
    memory.settle()
    head, before = memory.verify().head, rows(store)

    assert memory.forget(older_than="90d", role="tool", kind="message", dry_run=True).messages == 1
    assert memory.forget(older_than="1y", session="s", dry_run=True).messages == 0
    planned = memory.forget(older_than="90d", dry_run=True)
    assert (rows(store), scrubs) == (before, [])

    assert memory.forget(older_than=timedelta(days=90)) == planned
    assert (planned.messages, kept(memory), len(scrubs)) == (7, ["d89", "d1"], 1)
    assert memory.verify(head)
    assert memory.audit()
    assert memory.add_many([aged(400)])[0].state == "forgotten"
    assert memory.forget(older_than=timedelta.max) == Receipt(0, 0, 0)


def test_what_is_missing_or_empty_never_means_everything(local):
    local.add_many([aged(400)])
    for given in (
        {},
        {"all_scopes": True},
        {"older_than": None, "session": None, "role": None},
        *({"session": empty} for empty in ("", [], ())),
        {"metadata": {}},
        {"metadata": {"user": None}},
        {"older_than": "90d", "metadata": {}},
        *({"older_than": age} for age in ("", "d", "0d", "90", 90, "3m", "-1d", timedelta())),
        {"older_than": "90d", "all_scopes": "false"},
        {"sesion": "s"},
        {"id": [], "older_than": "90d"},
        {"id": "d400", "all_scopes": True},
    ):
        with pytest.raises(InputError):
            local.forget(**given)
    assert local.forget([]) == Receipt(0, 0, 0)
    assert kept(local) == ["d400"]


def test_a_damaged_scope_stops_no_other_and_is_named_after_one_scrub(memory, store, scrubs):
    for name in "abc":
        memory.scoped(name).add_many([aged(400, metadata={"n": 1}), aged(1)])
    sql(store, "UPDATE bethink_messages SET metadata = '{' WHERE scope = 'b' AND seq = 1")
    with pytest.raises(StoreError, match=r"failed in 1 .*\(messages: 2\).* 'b': "):
        memory.forget(older_than="90d", metadata={"n": 1}, all_scopes=True)
    assert [kept(memory.scoped(name)) for name in "abc"] == [["d1"], ["d400", "d1"], ["d1"]]
    assert len(scrubs) == 1


def test_a_scope_that_is_filled_anew_between_two_steps_keeps_its_new_messages(local, monkeypatch):
    local.add_many([aged(400)])
    transaction = erasure.Sweep._transaction

    def late(sweep):
        local.erase()
        local.add_many([aged(1)])
        return transaction(sweep)

    monkeypatch.setattr(erasure.Sweep, "_transaction", late)
    assert local.forget(older_than="90d").messages == 0
    assert kept(local) == ["d1"]


def test_the_command_suits_cron(local, path):
    def nightly(*more, store=path):
        arguments = ["forget", "--all-scopes", "--store", str(store), "--encoder", "none", *more]
        result = CliRunner().invoke(app, arguments)
        return result.exit_code, result.output.partition(" (")[0]

    for name in "ab":
        local.scoped(name).add_many([aged(400), Message("Harrowgate")])
    assert nightly()[0] == 1
    assert nightly("--older-than", "90d", store=path.with_name("typo.db"))[0] == 1
    assert nightly("--older-than", "90d", "--dry-run") == (0, "Would forget 2 messages")
    assert nightly("--older-than", "90d") == (0, "Forgot 2 messages")
    assert nightly("--older-than", "90d") == (0, "")
    assert b"Zyxmoor" not in bytes_beside(path)
    assert b"Harrowgate" in bytes_beside(path)
