"""Forgetting and erasing destroy the text, and everything that was derived from it."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from staging import HashEncoder, bytes_beside, ids, rows, sql

from bethink import Memory, Message, NotFoundError, Receipt, StoreError
from bethink.memory.keys import Credentials
from bethink.storage.db.database import Database


def test_erase_leaves_the_words_nowhere_and_spares_other_scopes(store, path):
    def traces():
        """Count the word in the rows, and on SQLite also in the files."""
        files = bytes_beside(path) if store == str(path) else b""
        cells = (cell for table in rows(store).values() for row in table for cell in row)
        return (files + repr(list(cells)).encode()).lower().count(b"zyxmoor")

    path.parent.mkdir()
    exported = path.with_name("export.jsonl")
    with (
        Memory(store, encoder=HashEncoder()) as other,
        Memory(store, encoder=HashEncoder()) as second,
    ):
        other.add("My clinic is Harrowgate", id="kept")
        joss = other.scoped("joss-of-zyxmoor")
        joss.add("My clinic is Zyxmoor House", speaker="Zyxmoor", metadata={"at": "Zyxmoor"})
        joss.add("Noted, Zyxmoor House", role="assistant", session="zyxmoor", id="zyxmoor")
        assert len(second.scoped(joss.scope).search("Zyxmoor")) == 2
        assert traces()

        assert joss.erase() == Receipt(messages=2, entries=3, derived=8)

        assert not traces()
        assert second.scoped(joss.scope).recall("Zyxmoor clinic").text == ""
        assert joss.rebuild().messages == 0
        assert joss.recall("Zyxmoor clinic").text == ""
        assert joss.verify()
        other.export(exported, all_scopes=True)
        assert "Harrowgate" in exported.read_text()
        assert "zyxmoor" not in exported.read_text().lower()
        assert not traces()
        assert list(other.scopes()) == ["default"]
        assert ids(other.search("clinic")) == ["kept"]
        assert other.audit(all_scopes=True)


def test_erase_takes_every_row_at_once(memory, store):
    memory.add_many({"text": f"note {n}", "at": f"2025-10-{n % 31 + 1:02}"} for n in range(1234))
    assert memory.erase().messages == 1234
    assert [name for name, found in rows(store).items() if found] == ["bethink_store"]


@pytest.mark.parametrize(
    "destroy",
    [lambda it: it.forget("a"), lambda it: it.forget(session="s"), lambda it: it.erase()],
    ids=["id", "filter", "erase"],
)
def test_a_call_that_ended_before_its_scrub_is_finished_by_repeating_it(path, monkeypatch, destroy):
    def ended(_):
        raise StoreError("The end.")

    with Memory(path, encoder=None) as memory:
        memory.add("My clinic is Zyxmoor", id="a", session="s")
        with monkeypatch.context() as patch:
            patch.setattr(Database, "scrub", ended)
            with pytest.raises(StoreError, match="The end"):
                destroy(memory)
        assert b"Zyxmoor" in bytes_beside(path)
        assert destroy(memory).messages == 0
        assert b"Zyxmoor" not in bytes_beside(path)


def test_scrubs_at_the_same_time_wait_for_each_other(path):
    with Memory(path, encoder=None) as memory, ThreadPoolExecutor(4) as pool:
        receipts = pool.map(lambda _: memory.forget(memory.add("Zyxmoor").id), range(12))
        assert [each.messages for each in receipts] == [1] * 12
        assert b"Zyxmoor" not in bytes_beside(path)


def test_erase_takes_the_name_off_revoked_keys_and_reports_the_others(memory, store):
    joss = memory.scoped("joss_%")
    joss.add("Hello")
    own, shared, alike = (
        memory.keys.create("bot", scopes=scopes)
        for scopes in (["joss_%"], ["joss_%", "team"], ["JOSS_%"])
    )
    memory.keys.revoke(shared.id)
    assert joss.erase().key_ids == (own.id,)
    assert Credentials(memory).by_secret(own.secret).scopes == ["joss_%"]
    memory.keys.revoke(own.id)
    assert joss.erase().key_ids == ()
    assert [(k.id, k.scopes) for k in memory.keys.all()] == [
        (shared.id, ["team"]),
        (alike.id, ["JOSS_%"]),
    ]
    assert "joss" not in repr(rows(store))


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
