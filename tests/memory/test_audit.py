"""Each invariant is broken in a store, behind bethink's back or by a forged entry."""

import pytest
from staging import NOTHING, HashEncoder, claim, claiming, copy_rows, on_alternate_stores, rows, sql

from bethink import Memory, ScriptedLLM
from bethink.knowledge.procedures.definition import hash_content
from bethink.storage.db.database import Database
from bethink.storage.ledger import chain
from bethink.storage.ledger.chain import Entry

LEITH, GHENT, BIKE, CLINIC = 1, 2, 3, 4


@pytest.fixture(scope="module")
def lived(tmp_path_factory):
    path = tmp_path_factory.mktemp("audited") / "memory.db"
    homes = claiming(*(claim(f"I live in {e}", "Ilka", "lives_in", e) for e in ("Leith", "Ghent")))
    with Memory(path, encoder=HashEncoder(), llm=ScriptedLLM(homes)) as memory:
        said = ("I live in Leith.", "I live in Ghent.", "My bike is red.", "My clinic is Zyxmoor.")
        for day, text in enumerate(said, 1):
            memory.add(text, speaker="Ilka", at=f"2025-01-0{day}")
        memory.correct(BIKE, "My bike is green.")
        memory.forget(CLINIC)
        memory.journal.result(memory.journal.act("Deploy", based_on=LEITH), "Done")
        memory.procedures.save("ship", "Ship.", ["Upload"], preconditions=["built"])
        memory.procedures.compose("release", "Release.", ["ship"])
        memory.procedures.replay("release", lambda step: False, facts={"built": True})
        memory.settle()
    return path


@pytest.fixture
def lived_in(lived, store):
    copy_rows(lived, store)
    with Memory(store, encoder=HashEncoder(), llm=ScriptedLLM(NOTHING)) as memory:
        yield memory


def named(memory, **options):
    return {name for name, count in memory.audit(**options).invariants.items() if count}


def forge(store, memory, like, **details):
    """Append, with sound hashes, an entry like an earlier one."""
    database = Database(store)
    with database.write("default") as tx:
        model = memory.messages(kind=like[0]).items[like[1]]
        fields = {name: getattr(model, name) for name in ("text", "speaker", "role", "actor")}
        place = {"id": "forged", "session": "s", "at": model.at.isoformat(), "metadata": {}}
        kind = {"kind": model.kind, "details": {**model.details, **details}}
        chain.append_entries(tx, [Entry("message", fields | place | kind)])
    database.close()
    memory.rebuild()


def test_a_sound_store_passes_and_is_not_changed_even_with_work_pending(store, lived_in):
    lived_in.add("I work at Norvane.")
    before = rows(store)
    audit = lived_in.audit(repair=True)
    assert (audit.ok, len(audit.invariants), audit.operations) == (True, 9, 0)
    assert rows(store) == before


DAMAGE = [
    ("provenance", "DELETE FROM bethink_keywords WHERE seq = 1"),
    ("provenance", "DELETE FROM bethink_vectors WHERE seq = 1"),
    ("provenance", "UPDATE bethink_vectors SET vectors = substr(vectors, 1, 8) WHERE seq = 2"),
    ("provenance", "UPDATE bethink_messages SET actor = 'mallory' WHERE seq = 1"),
    ("provenance", "INSERT INTO bethink_mentions VALUES ('default', 999, 'x', 'X', true)"),
    ("provenance", "DELETE FROM bethink_tombstones"),
    ("ordering", "UPDATE bethink_scopes SET seq = 3"),
    ("ordering", "UPDATE bethink_scopes SET seq = 999"),
    ("content addressing", "UPDATE bethink_claims SET value = 'blue' WHERE value = 'green'"),
    ("content addressing", "UPDATE bethink_procedures SET hash = 'x' WHERE name = 'ship'"),
    ("revision history", "DELETE FROM bethink_claims WHERE value = 'red'"),
    ("revision history", "UPDATE bethink_claims SET known_until = NULL"),
    ("revision history", "DELETE FROM bethink_paces"),
    ("no unrecorded contradiction", "DELETE FROM bethink_claims WHERE value = 'ghent'"),
    (
        "replay integrity",
        "UPDATE bethink_links SET relation = 'success' WHERE relation = 'failure'",
    ),
]


def test_damage_to_what_is_derived_is_named_and_then_restored_exactly(store, lived_in):
    def derived():
        found = rows(store)
        found["bethink_vectors"] = [(seq, bytes(v)) for _, seq, _, v in found["bethink_vectors"]]
        return {
            name: sorted(map(repr, some)) for name, some in found.items() if "scopes" not in name
        }

    sound = derived()
    for invariant, damage in DAMAGE:
        sql(store, damage)
        damaged = rows(store)
        assert invariant in named(lived_in), damage
        assert rows(store) == damaged
        audit = lived_in.audit(repair=True)
        assert audit, damage
        assert invariant in {each.invariant for each in audit.repaired}
        assert 1 <= audit.operations <= 8
        assert derived() == sound, damage


def test_a_lost_job_and_a_lost_head_are_restored(store, lived_in):
    lived_in.add("I work at Norvane.", speaker="Ilka")
    sql(store, "DELETE FROM bethink_jobs")
    sql(store, "DELETE FROM bethink_scopes")
    assert named(lived_in.scoped("elsewhere"), all_scopes=True) == {"ordering", "provenance"}
    assert lived_in.audit(repair=True)
    assert lived_in.belief("Ilka", "employer").value == "Norvane"
    assert lived_in.verify()


@pytest.mark.parametrize(
    ("invariant", "statements"),
    [
        ("append-only", ["SET payload = salt WHERE seq = 1"]),
        ("append-only", ["SET payload = NULL WHERE seq = 2"]),
        ("append-only", ["SET recorded_at = 0 WHERE seq = 2"]),
        ("append-only", ["DELETE WHERE seq = (SELECT max(seq) FROM bethink_entries)"]),
        ("ordering", ["DELETE WHERE seq = 2"]),
        ("ordering", [f"SET seq = {a} WHERE seq = {b}" for a, b in ((0, 1), (1, 2), (2, 0))]),
    ],
)
def test_damage_to_the_ledger_is_named_and_a_repair_says_that_it_cannot_restore_it(
    store, lived_in, invariant, statements
):
    for each in statements:
        verb = "DELETE FROM" if each.startswith("DELETE") else "UPDATE"
        sql(store, f"{verb} bethink_entries {each.removeprefix('DELETE')}")
    entries = rows(store)["bethink_entries"]
    audit = lived_in.audit(repair=True)
    assert not audit
    assert invariant in {each.invariant for each in audit.breaches if not each.repairable}
    assert rows(store)["bethink_entries"] == entries


def test_an_altered_entry_does_not_cost_the_others_their_repair_nor_lose_its_own_rows(
    store, lived_in
):
    sql(store, "UPDATE bethink_entries SET payload = salt WHERE seq = 1")
    sql(store, "DELETE FROM bethink_keywords WHERE seq = 2")
    audit = lived_in.audit(repair=True)
    assert ([each.seq for each in audit.breaches], audit.operations) == ([1], 1)


@on_alternate_stores("kind", ["correction", "retraction", "forgetting"])
@pytest.mark.parametrize("damage", ["DELETE FROM {}", "UPDATE {} SET target = 2"])
def test_a_repair_does_not_undo_what_a_lost_entry_did(store, lived_in, kind, damage):
    lived_in.retract(LEITH)
    lived_in.add("Fine.", role="system")
    sql(store, f"{damage.format('bethink_entries')} WHERE kind = '{kind}'")
    before = rows(store)
    assert not any(each.repairable for each in lived_in.audit(repair=True).breaches)
    assert rows(store) == before


def test_the_rows_of_a_lost_message_are_removed_so_that_reads_work(store, lived_in):
    sql(store, f"DELETE FROM bethink_entries WHERE seq = {GHENT}")
    lived_in.audit(repair=True)
    assert "Ghent" not in lived_in.recall("I live in Ghent").text


@pytest.mark.parametrize(
    ("damage", "is_restored"),
    [
        ("scopes SET seq = 'junk'", True),
        ("scopes SET probe = 7", True),
        ("scopes SET probe = NULL", True),
        ("links SET stands = 7", True),
        ("entries SET seq = 'junk' WHERE seq = 1", False),
        ("entries SET seq = 1.5 WHERE seq = 1", False),
        ("entries SET seq = 9999999999999 WHERE seq = 1", False),
        ("entries SET hash = 7 WHERE seq = 1", False),
        ("entries SET kind = 'forgetting' WHERE seq = 1", False),
    ],
)
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_junk_in_a_column_is_a_breach_and_no_crash(store, lived_in, damage, is_restored):
    sql(store, f"UPDATE bethink_{damage}")
    assert not lived_in.audit()
    assert lived_in.audit(repair=True).ok == is_restored
    assert not is_restored or lived_in.status().pending == 0


def version(like, **content):
    def forged(memory):
        whole = {**memory.messages(kind="procedure").items[like].details["content"], **content}
        whole = {name: value for name, value in whole.items() if value is not None}
        return ("procedure", like), {"content": whole, "hash": hash_content(whole), "version": 2}

    return forged


def entry(kind, like, **details):
    return lambda memory: ((kind, like), details)


@pytest.mark.parametrize(
    ("invariant", "forgery"),
    [
        ("ordering", entry("action", 0, links={"grounds": [999]})),
        ("content addressing", entry("procedure", 0, hash="0" * 64, version=2)),
        ("revision history", entry("procedure", 0)),
        ("replay integrity", entry("run", 0, outcome="success")),
        ("replay integrity", entry("run", 0, hash="0" * 64)),
        ("stated preconditions", version(0, preconditions=None)),
        ("stated preconditions", version(0, preconditions=["x =="])),
        ("stated preconditions", entry("run", 0, checks={"built": "unmet"})),
        ("composition tracking", version(1, combine=None)),
        ("composition tracking", version(1, parts=[{"name": "ship", "hash": "0" * 64}])),
        ("composition tracking", entry("run", 1, failed_part=None)),
    ],
)
@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_an_entry_that_bethink_would_never_write_is_named(store, lived_in, invariant, forgery):
    like, details = forgery(lived_in)
    forge(store, lived_in, like, **details)
    assert lived_in.verify()
    assert invariant in named(lived_in, repair=True)


@pytest.mark.parametrize("store", ["sqlite"], indirect=True)
def test_a_claim_whose_quote_was_never_said_has_no_provenance(store, lived_in):
    claim = {"entity": "Ilka", "attribute": "job", "value": "pilot", "quote": "I am a pilot"}
    database = Database(store)
    with database.write("default") as tx:
        chain.append_entries(
            tx, [Entry("extraction", {"extractor": "x", "claims": [claim]}, LEITH)]
        )
    database.close()
    assert named(lived_in, repair=True) == {"provenance"}
