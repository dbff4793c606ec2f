import random

import pytest
from staging import HashEncoder, bytes_beside, ids, rows, sql

from bethink import Memory, Message, NotFoundError, Receipt


def test_erase_leaves_no_trace_in_any_file_and_spares_other_scopes(path):
    with (
        Memory(path, encoder=HashEncoder()) as other,
        Memory(path, encoder=HashEncoder()) as second,
    ):
        other.add("My clinic is Harrowgate", id="kept")
        joss = other.scoped("joss-of-zyxmoor")
        joss.add("My clinic is Zyxmoor House", speaker="Zyxmoor", metadata={"at": "Zyxmoor"})
        joss.add("Noted, Zyxmoor House", role="assistant", session="zyxmoor", id="zyxmoor")
        assert len(second.scoped(joss.scope).search("Zyxmoor")) == 2
        assert b"Zyxmoor" in bytes_beside(path)

        assert joss.erase() == Receipt(messages=2, entries=3, derived=8)

        assert b"zyxmoor" not in bytes_beside(path).lower()
        assert second.scoped(joss.scope).search("Zyxmoor") == []
        assert joss.rebuild().messages == 0
        assert joss.verify()
        assert list(other.scopes()) == ["default"]
        assert ids(other.search("clinic")) == ["kept"]


def test_erase_takes_every_row_at_once(memory, store):
    memory.add_many({"text": f"note {n}"} for n in range(1234))
    assert memory.erase().messages == 1234
    assert [name for name, found in rows(store).items() if found] == ["bethink_store"]


def test_forget_destroys_a_message_with_its_corrections_and_the_chain_still_holds(memory, store):
    memory.add("My clinic is Zyxmoor", id="zyxmoor", speaker="Zyxmoor", metadata={"a": "Zyxmoor"})
    memory.correct("zyxmoor", "My clinic is Zyxmoor House")
    memory.add("The clinic opens at nine", id="kept")
    head = memory.verify().head
    assert len(memory.search("clinic")) == 2

    receipt = memory.forget("zyxmoor")

    assert (receipt.messages, receipt.entries) == (1, 4)  # two texts, and the findings of each
    assert "zyxmoor" not in repr(rows(store)).lower()
    assert sql(store, "SELECT salt FROM bethink_entries WHERE seq < 3") == [(None,), (None,)]
    assert memory.verify(head)
    assert ids(memory.search("clinic")) == ["kept"]
    with pytest.raises(NotFoundError, match="forgotten"):
        memory.get("zyxmoor")


def test_forgotten_words_are_in_no_file_however_their_rows_have_moved(path):
    rng = random.Random(1)
    with Memory(path, encoder=None) as memory:
        for _ in range(30):  # scopes that interleave make pages split and merge
            for scope in rng.sample(range(10), 10):
                word = "zyxmoor" if scope == 4 else "harrow"
                texts = (f"{word} " * rng.randint(1, 60) for _ in range(5))
                memory.scoped(str(scope)).add_many(Message(text, speaker=word) for text in texts)
        doomed = memory.scoped("4")
        assert doomed.forget([each.id for each in doomed.messages(limit=999)]).messages == 150
        assert b"zyxmoor" not in bytes_beside(path)


def test_a_forgotten_id_is_not_revived_until_the_scope_is_erased(memory):
    memory.add("Zyxmoor", id="clinic")
    memory.forget("clinic")
    memory.rebuild()
    again = memory.add("Zyxmoor", id="clinic")
    assert (again.state, again.text, memory.status().messages) == ("forgotten", "", 0)
    memory.erase()
    assert memory.add("Zyxmoor", id="clinic").state == "current"


def test_forgetting_a_numeric_id_twice_spares_the_message_of_that_number(memory):
    memory.add_many([Message("one", id="2"), Message("two", id="b")])
    assert [memory.forget("2").messages, memory.forget("2").messages] == [1, 0]
    assert memory.get(2).text == "two"


def test_one_unknown_id_stops_the_whole_forgetting(memory):
    memory.add("one", id="a")
    with pytest.raises(NotFoundError):
        memory.forget(["a", "typo"])
    assert memory.status().messages == 1
