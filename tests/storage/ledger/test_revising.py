from staging import HashEncoder, ids, rows, sql

from bethink import Memory, Message


def test_a_correction_replaces_the_text_and_keeps_the_old(memory):
    first = memory.add("Elspeth is nine", id="age", at="2025-03-05")
    assert ids(memory.search("nine")) == ["age"]
    corrected = memory.correct("age", "Elspeth is six")
    assert memory.get("age") == corrected
    assert (corrected.at, corrected.earlier_texts) == (first.at, ("Elspeth is nine",))
    assert memory.search("nine") == []
    assert "[1] user (corrected): Elspeth is six" in memory.recall("Elspeth").text
    assert memory.verify().entries == 4  # each text, and what was found in it


def test_adding_the_original_again_does_not_undo_a_revision(memory):
    originals = [Message("Elspeth is nine", id="a"), Message("Elspeth has a pony", id="b")]
    memory.add_many(originals)
    memory.correct("a", "Elspeth is six")
    memory.retract("b")
    assert [each.state for each in memory.add_many(originals)] == ["corrected", "retracted"]


def test_a_retracted_message_is_kept_but_not_recalled_until_it_is_corrected(memory):
    memory.add("Elspeth has a pony", id="pony")
    memory.retract("pony")
    memory.retract("pony")
    assert memory.recall("pony").text == ""
    assert (memory.get("pony").state, memory.status().entries) == ("retracted", 3)
    memory.correct("pony", "Elspeth wants a pony")
    assert ids(memory.search("pony")) == ["pony"]


def test_rebuild_recreates_every_projection_from_the_entries_alone(store):
    def projections():
        found = rows(store)
        found["bethink_vectors"] = sql(store, "SELECT seq, vectors FROM bethink_vectors")
        return {
            name: sorted(map(repr, each)) for name, each in found.items() if "scopes" not in name
        }

    with Memory(store, encoder=HashEncoder()) as memory:
        memory.add_many(
            Message(f"note {n} " * n, id=f"n{n}", metadata={"n": n}) for n in range(1, 90)
        )
        memory.correct("n3", "a better note")
        memory.retract("n4")
        memory.forget("n5")
        context, before = memory.recall("note 7"), projections()
        for table in ("messages", "keywords", "vectors", "tombstones"):
            sql(store, f"DELETE FROM bethink_{table}")
        memory.rebuild()
        assert projections() == before
        assert memory.recall("note 7") == context
