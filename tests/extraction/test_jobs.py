"""The built-in extractor's queue: what is extracted, when, and how often."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from staging import eventually, rows, sql

from bethink import Memory
from bethink.extraction import jobs, reader


def values(memory):
    return {each.value for each in memory.beliefs()}


@pytest.fixture
def older_extractor(monkeypatch):
    """Make the extractor miss pets, and return a function that restores it."""
    read = reader.read_marks

    def older(marked, earlier):
        found = read(marked, earlier)
        return replace(found, claims=[each for each in found.claims if each.attribute != "pets"])

    monkeypatch.setattr(reader, "read_marks", older)
    return lambda: monkeypatch.setattr(reader, "read_marks", read)


def test_add_only_queues_and_a_read_that_does_not_wait_says_so(memory):
    memory.add("I live in Leeds")
    hurried = memory.recall("Where do I live?", wait=False)
    assert "The beliefs do not reflect the newest messages yet." in hurried.notices
    assert memory.status().pending == 1
    assert (values(memory), memory.status().pending) == ({"Leeds"}, 0)


def test_reextract_applies_a_newer_extractor_and_rebuild_does_not(memory, older_extractor):
    memory.add("I have a newt. I live in Leeds.", speaker="Ada")
    memory.add("I'm a vet", speaker="Bo")
    memory.observe("Kit", "pets", "eel")
    memory.merge("Ada", "Kit")
    older_extractor()
    memory.rebuild()
    assert values(memory) == {"Leeds", "vet", "eel"}
    assert (memory.reextract(), memory.reextract()) == (1, 0)
    assert {each.value for each in memory.beliefs("Kit")} == {"Leeds", "newt", "eel"}
    assert len(memory.history("Ada", "lives_in")) == 1
    assert memory.verify()


def test_correcting_or_retracting_a_message_does_the_same_to_its_beliefs(memory):
    said = memory.add("I live in Leeds")
    assert values(memory) == {"Leeds"}
    memory.correct(said.id, "I live in Leith")
    assert [each.value for each in memory.history("user", "lives_in")] == ["Leith"]
    memory.retract(said.id)
    assert (values(memory), memory.entities()) == (set(), [])


def test_findings_that_draw_on_another_message_share_its_fate(memory, store):
    first = memory.add("I live in Zyxmoor", speaker="Ada")
    memory.add("me too", speaker="Bo")
    assert memory.belief("Bo", "lives_in").value == "Zyxmoor"
    memory.correct(first.id, "I live in Qualmby")
    assert memory.belief("Bo", "lives_in").value == "Qualmby"
    memory.forget(first.id)
    left = repr(rows(store)).lower()
    assert ("zyxmoor" in left, "qualmby" in left, values(memory)) == (False, False, set())
    assert memory.verify()


def test_the_findings_do_not_depend_on_how_messages_are_batched(memory, monkeypatch):
    monkeypatch.setattr(jobs, "_BATCH_MESSAGES", 15)
    talk = [("assistant", "Where do you work?"), ("user", "Acme"), ("user", "oops, Apex")] * 20
    one_by_one = memory.scoped("slow")
    for number, (role, text) in enumerate(talk):
        for handle in (memory, one_by_one):
            handle.add(text, role=role, at=1_700_000_000 + number)
        if number % 7 == 0:
            one_by_one.settle()
    fast, slow = (
        [(d.kind, d.value, d.at) for d in m.history("user", "employer")]
        for m in (memory, one_by_one)
    )
    assert fast == slow
    assert memory.belief("user", "employer").value == "Apex"


def test_threads_that_all_read_record_each_message_once(memory):
    memory.add_many(
        {"text": "I live in Leeds", "speaker": f"user{n}", "session": str(n)} for n in range(40)
    )
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: len(memory.beliefs()), range(4))) == [40] * 4
    assert memory.verify().entries == 80


def test_a_message_that_breaks_the_extractor_shows_in_status_and_blocks_nothing(
    memory, monkeypatch
):
    read = reader.read_marks

    def fragile(marked, earlier):
        return 1 / 0 if "boom" in marked.message.text else read(marked, earlier)

    monkeypatch.setattr(reader, "read_marks", fragile)
    memory.add_many([{"text": "boom, I'm a vet"}, {"text": "I live in Leeds"}])
    assert values(memory) == {"Leeds"}
    assert (memory.status().failed, "ZeroDivisionError" in memory.status().error) == (1, True)
    monkeypatch.setattr(reader, "read_marks", read)
    memory.reextract()
    assert (values(memory), memory.status().failed) == ({"Leeds", "vet"}, 0)


@pytest.fixture
def upgraded(path, monkeypatch):
    """A store of the last format, in which an earlier extractor found only "cats" and a city."""
    read = reader.read_marks

    def older(marked, earlier):
        found = read(marked, earlier)
        pets = [replace(each, value="cats") for each in found.claims if each.attribute == "pets"]
        cities = [each for each in found.claims if each.attribute == "lives_in"]
        return replace(found, version=3, claims=[*pets, *cities], notes=())

    with monkeypatch.context() as patch, Memory(path, encoder=None) as memory:
        patch.setattr(reader, "read_marks", older)
        memory.add("I have two cats.", speaker="Ada", at="2025-01-01")
        memory.add("I live in Leeds.", speaker="Ada L", at="2025-01-01")
        memory.add_many({"text": f"Page {n} is blank", "at": "2025-01-02"} for n in range(150))
        memory.add("I work at Norvane.", speaker="Ada", at="2025-01-03")
        memory.merge("Ada", "Ada L")
        memory.observe("Ada", "pets", "cats", kind="ending")
    sql(path, "DROP TABLE bethink_notes")
    sql(path, "UPDATE bethink_store SET format = 7")
    with Memory(path, encoder=None) as memory:
        yield memory


def test_an_upgraded_store_is_read_again_bit_by_bit_and_what_users_settled_stands(upgraded):
    waiting = upgraded.status().pending
    assert values(upgraded) == {"Leeds"}
    assert 0 < upgraded.status().pending < waiting
    assert "beliefs" not in " ".join(upgraded.recall("Leeds", wait=False).notices)
    assert upgraded.settle().pending == 0
    assert {each.value for each in upgraded.beliefs("Ada L")} == {"Leeds", "Norvane"}
    assert upgraded.audit()


def test_a_worker_reads_an_upgraded_store_again(upgraded):
    with upgraded.background():
        eventually(lambda: upgraded.status().pending == 0)
    assert values(upgraded) == {"Leeds", "Norvane"}


def test_an_export_with_older_findings_is_read_again_after_its_import(upgraded, tmp_path):
    upgraded.export(tmp_path / "old.jsonl")
    with Memory(":memory:", encoder=None) as memory:
        memory.import_files(tmp_path / "old.jsonl")
        memory.settle()
        assert values(memory) == {"Leeds", "Norvane"}
