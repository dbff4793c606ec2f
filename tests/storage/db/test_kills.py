"""Nothing that a writer acknowledged is lost when it is killed."""

import shutil
import subprocess
import sys
from itertools import islice

import pytest
from staging import rows, sql

from benchmarks.kills import trial
from benchmarks.kills.checks import Account, Breach
from benchmarks.kills.models import opened, text_of
from benchmarks.kills.writer import ADD, FORGET, Deed
from bethink import Memory

ON_POSTGRES = ("import", "worker")
WRITER = """
import sys
from bethink import Memory

with Memory(sys.argv[1], encoder=None) as memory:
    for n in range(0, 1000, 20):
        source = {"speaker": "Kestrel", "at": "2025-07-02"}
        notes = [{"text": f"Note {i}", **source} for i in range(n, n + 20)]
        print(*(each.id for each in memory.add_many(notes)), flush=True)
    input()
"""


def test_a_kill_inside_each_operation_loses_and_doubles_nothing(store):
    """Each backend gets some of the operations. `make kills` runs all of them on both."""
    server = store if store.startswith("postgresql:") else None
    operations = [name for name in trial.OPERATIONS if (name in ON_POSTGRES) == bool(server)]
    tally = trial.run(server, len(operations), 1, operations)
    assert tally.inside == dict.fromkeys(operations, 1)


@pytest.mark.parametrize(
    ("stored", "problem"),
    [("", "Lost"), ("Qa Qa", "Doubled"), ("Qa Qb", "Revived"), ("Qa Qc", "Never written")],
)
def test_the_harness_notices_a_broken_promise(path, stored, problem):
    account = Account(str(path), "kestrel")
    account.acknowledge([Deed(ADD, ("Qa", "Qb")), Deed(FORGET, ("Qb",))])
    with opened(account.store, account.scope) as memory:
        memory.add_many({"text": text_of(word)} for word in stored.split())
    with pytest.raises(Breach, match=problem):
        account.check()


def test_notes_outlive_their_writer_and_a_damaged_index(store, tmp_path, request):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", WRITER, store], **pipes) as writer:
        halfway = list(islice(writer.stdout, 25))
        writer.kill()
        acknowledged = set("".join([*halfway, *writer.stdout]).split())
    assert len(acknowledged) >= 500
    if store.startswith("postgresql:"):
        server, name = request.getfixturevalue("postgres"), sql(store, "SELECT current_database()")
        server.new_database(f"{name[0][0]}_copy TEMPLATE {name[0][0]}")
        copy = server.url(f"{name[0][0]}_copy")
    else:
        copy = shutil.copytree(tmp_path / "store", tmp_path / "copy") / "memory.db"
    original = rows(copy)

    sql(copy, "UPDATE bethink_keywords SET terms = :junk WHERE seq % 2 = 0", junk=b"\xff junk")
    sql(copy, "DELETE FROM bethink_keywords WHERE seq % 7 = 0")
    sql(copy, "DELETE FROM bethink_messages WHERE seq % 5 = 0")
    with Memory(copy, encoder=None) as memory:
        assert memory.verify()
        problems = {each.problem for each in memory.audit().breaches}
        assert "A row of keywords for entry 2 has the wrong terms." in problems
        assert "A row of messages for entry 5 is missing." in problems
        for table in ("keywords", "messages", "jobs"):  # so the ledger is all that is left
            sql(copy, f"DELETE FROM bethink_{table}")
        memory.rebuild()
        assert memory.audit()
        assert acknowledged <= {each.message_id for each in memory.search("note", k=1000)}
    rebuilt = rows(copy)
    for table in ("bethink_messages", "bethink_keywords"):
        assert set(rebuilt[table]) == set(original[table])


def test_the_audit_reports_and_restores_a_dropped_index_of_the_database(store, memory):
    memory.add("I live in Leith")
    for name in ("bethink_messages_id", "bethink_jobs_leased"):
        sql(store, f"DROP INDEX {name}")
    assert [(each.problem, each.repairable) for each in memory.audit().breaches] == [
        ("The database's index bethink_jobs_leased is missing.", True),
        ("The database's index bethink_messages_id is missing.", True),
    ]
    repair = memory.audit(repair=True)
    assert (repair.ok, len(repair.repaired), repair.operations) == (True, 2, 2)
    assert memory.audit()
