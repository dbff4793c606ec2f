"""A mem0 memory is retracted once its expiration date has passed."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from bethink import Memory
from bethink.integrations import mem0
from bethink.memory.inspection import Inspection
from bethink.storage.ledger import expiry

USER = {"user_id": "default"}
PAST = "2020-01-31"
UUID = "0b8f7c1e-5d2a-4c3b-8e9f-0a1b2c3d4e5f"
QUERY = "Where do I live? Ghent?"


@pytest.fixture
def local():
    with Memory(":memory:", encoder=None) as opened:
        yield opened


def add_expiring(memory, day=PAST):
    m = mem0.Memory(store=memory)
    m.add("I live in Leith.", **USER, timestamp="2019-01-01")
    [added] = m.add("I moved to Ghent yesterday.", **USER, expiration_date=day)["results"]
    return m, added["id"]


def texts(found):
    return [each["memory"] for each in found["results"]]


def in_background(memory):
    with memory.background():
        return memory.recall(QUERY).text


READS = {
    "recall": lambda memory: memory.recall(QUERY).text,
    "without waiting": lambda memory: memory.recall(QUERY, wait=False).text,
    "from another scope": lambda memory: memory.scoped("b").recall(QUERY, also="default").text,
    "beside a worker": in_background,
    "search": lambda memory: memory.search(QUERY),
    "beliefs": lambda memory: memory.beliefs(min_probability=0),
    "events": lambda memory: memory.events(),
    "inspector": lambda memory: Inspection(memory).overview(datetime.now(UTC), None, None),
    "mem0": lambda memory: mem0.Memory(store=memory).search(QUERY, **USER),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_memory_lasts_to_the_end_of_its_day_and_then_leaves_every_read(path, read, monkeypatch):
    now = datetime.now(UTC)

    class Clock(datetime):
        @classmethod
        def now(cls, zone):
            return now

    monkeypatch.setattr(expiry, "datetime", Clock)
    with Memory(path, encoder=None) as memory:
        add_expiring(memory, now.date())
        memory.settle()
        assert "Ghent" in str(read(memory))
        now += timedelta(days=1)
        assert "Ghent" not in str(read(memory))


def test_an_expired_memory_is_kept_and_is_shown_when_asked_for(memory):
    m, id = add_expiring(memory)
    assert memory.belief("user", "lives_in").value == "Leith"
    assert texts(m.get_all(**USER)) == ["I live in Leith."]
    assert m.get(id)["expiration_date"] == PAST
    assert [each["event"] for each in m.history(id)] == ["ADD"]
    m.update(id, "I moved to Ghent today.")
    assert memory.search("Ghent") == []
    assert texts(m.search("Ghent", **USER, show_expired=True))[0] == "I moved to Ghent today."
    assert len(texts(m.get_all(**USER, show_expired=True))) == 2
    m.delete(id)
    assert m.get(id) is None
    assert texts(m.search("Ghent", **USER, show_expired=True)) == []
    assert memory.audit()


def test_an_expired_memory_is_found_by_its_meaning_when_asked_for(minilm):
    with Memory(":memory:", encoder=minilm) as memory:
        m = mem0.Memory(store=memory)
        m.add("I play tennis on weekends", **USER)
        m.add("I love pizza and pasta", **USER, expiration_date=PAST)
        found = m.search("favourite food", **USER, show_expired=True, top_k=1)
    assert texts(found) == ["I love pizza and pasta"]


def test_an_imported_memory_expires_and_is_not_revived_by_importing_it_again(local, tmp_path):
    file = tmp_path / "mem0.json"
    file.write_text(json.dumps([{"id": UUID, "memory": "Trial plan", "expiration_date": PAST}]))
    for _ in range(2):
        local.import_files(file)
        assert local.search("trial") == []
    assert (local.get(UUID).state, local.get(UUID).expired) == ("retracted", True)


def test_another_programs_date_or_an_unreadable_one_hides_nothing(local):
    local.add("My passport", id=UUID, metadata={"expiration_date": PAST})
    local.add("My passport photo", metadata={"expiration_date": "soon", "mem0_collection": None})
    assert len(local.search("passport")) == 2


def test_an_expiry_is_exported_and_gives_way_to_the_rest_of_an_export(local, tmp_path):
    m, id = add_expiring(local)
    copy = local.scoped("copy")
    for name in ("early.jsonl", "late.jsonl"):
        copy.import_files(local.export(tmp_path / name).path)
        assert copy.search("Ghent") == local.search("Ghent") == []
        m.add("I like tea", **USER)
    assert copy.get(id).expired
    assert copy.audit()
