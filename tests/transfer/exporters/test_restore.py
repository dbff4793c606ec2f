import shutil
import tracemalloc
from pathlib import Path

import pytest
from lives import seen
from staging import HashEncoder, bytes_beside, ids, on_alternate_stores, rows, sql

from bethink import ConflictError, InputError, Memory, ScriptedLLM, StoreError
from bethink.transfer.importers import restore

FIXTURES = Path(__file__).parents[2] / "fixtures"
NOTHING = {"claims": [], "events": []}


@pytest.fixture
def again(source, tmp_path):
    """Return a function that exports the source in its current state."""
    return lambda name="newer.jsonl", **options: source.export(tmp_path / name, **options).path


def test_a_backup_restores_twice_and_a_truncated_one_not_at_all(source, export, memory, store):
    cut = export.with_name("cut.jsonl")
    cut.write_bytes(export.read_bytes()[: export.stat().st_size // 2])
    before = rows(store)
    with pytest.raises(InputError, match=r"cut\.jsonl, line \d+: The export was cut off"):
        memory.import_files(cut)
    assert rows(store) == before

    first, second = memory.import_files(export), memory.import_files(export)
    restored = memory.scoped("halcyon")
    assert (first.scopes, second.added) == ({"halcyon": source.status().messages}, 0)
    assert second.known == first.added + first.known
    assert seen(restored) == seen(source)
    assert [each.value for each in restored.history("Hal", "lives_in")] == ["Leith", "Ghent"]
    asked = {"query": "Where does Halcyon live?", "now": "2026-01-01"}
    assert restored.recall(**asked).text == source.recall(**asked).text
    assert restored.add("My clinic is Zyxmoor House", id="clinic").state == "forgotten"
    assert b"Zyxmoor" not in export.read_bytes()
    assert memory.audit(all_scopes=True)

    restored.export(cut, overwrite=True)
    assert cut.read_bytes() == export.read_bytes()


def test_what_an_llm_had_read_is_not_read_again(source, store, again):
    llm = ScriptedLLM(NOTHING)
    with Memory(source.status().store, scope="halcyon", encoder=None, llm=llm) as paid:
        assert paid.enrich().enriched > 1
    llm.prompts.clear()
    with Memory(store, scope="halcyon", encoder=None, llm=llm) as memory:
        memory.import_files(again())
        assert (memory.status().awaiting_llm, memory.settle().pending, llm.prompts) == (0, 0, [])
        assert memory.belief("Halcyon", "allergic_to").evidence[0].extractor == "llm"


def test_a_newer_export_adds_what_is_new_and_keeps_the_vectors(source, export, store, again):
    encoder = HashEncoder()
    with Memory(store, scope="halcyon", encoder=encoder) as memory:
        memory.import_files(export)
        memory.settle()
        memory.search("bike")
        source.add("I work at Norvane", speaker="Halcyon", at="2025-10-01")
        source.correct("bike", "My bike is blue")
        source.retract("bruges")
        source.declare("lives_in", several=True)
        source.procedures.retire("moor")
        source.settle()
        encoder.seen.clear()
        assert memory.import_files(again()).added == 2
        assert seen(memory) == seen(source)
        assert ids(memory.search("blue", k=1)) == ["bike"]
        assert "I live in Leith" not in encoder.seen
        assert memory.audit()


def test_a_newer_export_forgets_and_an_older_one_revives_nothing(
    source, export, memory, store, again
):
    restored = memory.scoped("halcyon")
    restored.import_files(export)
    assert ids(restored.search("Bruges")) == ["bruges"]
    source.forget(["bruges", source.procedures.get("moor").id])
    for file in (again(), export):
        assert restored.import_files(file).added == 0
        assert seen(restored) == seen(source)
        assert restored.search("Bruges") == []
        assert "Bruges" not in repr(rows(store))
        assert store.startswith("postgresql:") or b"Bruges" not in bytes_beside(store)
        assert restored.audit()


def test_what_was_read_after_a_restore_gives_way_to_a_newer_export(source, memory, again):
    restored = memory.scoped("halcyon")
    source.add("I work at Norvane", speaker="Halcyon", at="2025-10-01")
    unread = again("unread.jsonl")
    restored.import_files(unread)
    assert restored.belief("Halcyon", "employer").value == "Norvane"
    assert restored.import_files(unread).added == 0

    source.add("I play the oboe", speaker="Halcyon", at="2025-10-02")
    assert restored.import_files(again("still-unread.jsonl")).added == 1
    assert restored.audit()
    assert restored.belief("Halcyon", "employer").value == "Norvane"

    source.settle()
    restored.import_files(again())
    assert seen(restored) == seen(source)
    assert restored.audit()


@on_alternate_stores("method", ["add", "forget", "enrich"])
def test_a_scope_with_a_diverged_history_is_left_alone(source, export, store, again, method):
    with Memory(store, scope="halcyon", encoder=None, llm=ScriptedLLM(NOTHING)) as memory:
        memory.import_files(export)
        parting = memory.verify().entries + 1
        arguments = [] if method == "enrich" else ["bike"]
        getattr(memory, method)(*arguments)
        source.add("I play the oboe")
        before = rows(store)
        with pytest.raises(ConflictError, match=rf"from entry {parting} on.*--scope"):
            memory.import_files(again())
        assert rows(store) == before
        assert memory.import_files(export).added == 0


def test_one_scope_that_differs_keeps_all_the_others_out(source, memory, store, again):
    source.scoped("zed").add("One thing")
    memory.scoped("zed").add("Another")
    before = rows(store)
    with pytest.raises(ConflictError, match="'zed' holds a history that differs altogether"):
        memory.import_files(again(all_scopes=True))
    assert rows(store) == before


@on_alternate_stores(
    "damage",
    [
        "UPDATE bethink_entries SET payload = salt WHERE seq = 3",
        "UPDATE bethink_entries SET payload = NULL WHERE seq = 3",
        "DELETE FROM bethink_entries WHERE seq = 3",
        "DELETE FROM bethink_entries WHERE seq >= 3",
    ],
)
def test_a_damaged_scope_is_neither_exported_nor_passed_as_restored(export, memory, store, damage):
    restored = memory.scoped("halcyon")
    restored.import_files(export)
    sql(store, damage)
    with pytest.raises(StoreError, match=r"damaged.*Entry 3"):
        restored.export(export.with_name("damaged.jsonl"))
    assert list(export.parent.glob("*damaged*")) == []
    with pytest.raises(StoreError, match=r"Entry 3 .* is damaged.*erase"):
        restored.import_files(export)
    restored.erase()
    restored.import_files(export)
    assert restored.verify()


def test_scopes_keep_their_names_unless_one_is_chosen(source, export, memory, again):
    source.scoped("team").add("We ship on Fridays")
    whole = again(all_scopes=True)
    assert list(memory.import_files(whole).scopes) == ["halcyon", "team"]
    assert list(memory.scoped("copy").import_files(export).scopes) == ["copy"]
    assert list(memory.scoped("old").import_files(whole).scopes) == ["old/halcyon", "old/team"]
    assert seen(memory.scoped("copy")) == seen(source)
    assert memory.scoped("copy").add("Again", id="clinic").state == "forgotten"


def test_a_dry_run_counts_and_changes_nothing(source, export, memory, store):
    before = rows(store)
    assert memory.import_files(export, dry_run=True).added == source.status().messages
    assert rows(store) == before


@pytest.mark.parametrize("old", sorted(FIXTURES.glob("format-*.db")), ids=lambda path: path.stem)
def test_a_store_of_each_format_can_be_moved(old, memory, tmp_path):
    with Memory(shutil.copy(old, tmp_path), encoder=None) as source:
        done = source.export(tmp_path / "whole.jsonl", all_scopes=True)
        memory.import_files(done.path)
        for scope in source.scopes():
            assert memory.scoped(scope).verify() == source.scoped(scope).verify()
    assert memory.audit(all_scopes=True)


def test_an_export_of_version_1_still_restores(memory):
    memory.import_files(FIXTURES / "export-1.jsonl")
    restored = memory.scoped("halcyon")
    assert restored.verify().head.startswith("735274f3a338bd46")
    assert restored.get("bike").earlier_texts == ("My bike is red",)
    assert restored.belief("Hal", "lives_in", as_of="2026-01-01").value == "Ghent"
    assert restored.procedures.get("land").parts[0].hash == restored.procedures.get("moor").hash
    assert restored.add("Again", id="clinic").state == "forgotten"
    assert memory.audit(all_scopes=True)


def test_memory_stays_flat_as_an_export_grows(tmp_path, monkeypatch):
    monkeypatch.setattr(restore, "_BATCH_ROWS", 64)

    def peaks(count):
        note = {"text": "A note", "role": "assistant", "metadata": {"filler": "x" * 20_000}}
        file = tmp_path / f"{count}.jsonl"
        with Memory(":memory:", encoder=None) as source, Memory(":memory:", encoder=None) as copy:
            source.add_many([note] * count)
            for work in (source.export, copy.import_files):
                tracemalloc.start()
                work(file)
                yield tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
            assert copy.verify() == source.verify()

    list(peaks(1))  # Load the modules that are imported late, which would inflate the first peak.
    for small, large in zip(list(peaks(130)), list(peaks(390)), strict=True):
        assert large < small * 1.3
