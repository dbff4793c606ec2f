"""The built-in extractor's queue: what is extracted, when, and how often."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from staging import rows

from bethink.extraction import english, jobs


def values(memory):
    return {each.value for each in memory.beliefs()}


@pytest.fixture
def older_extractor(monkeypatch):
    """Make the extractor miss pets, and return a function that restores it."""
    read = english.Reader.read

    def older(reader, message, earlier):
        found = read(reader, message, earlier)
        return replace(found, claims=[each for each in found.claims if each.attribute != "pets"])

    monkeypatch.setattr(english.Reader, "read", older)
    return lambda: monkeypatch.setattr(english.Reader, "read", read)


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
    memory.add("same here", speaker="Cy")
    assert memory.belief("Cy", "lives_in").value == "Zyxmoor"
    memory.correct(first.id, "I live in Qualmby")
    assert memory.belief("Cy", "lives_in").value == "Qualmby"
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
    memory.add_many({"text": f"I love thing{n}x"} for n in range(40))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda _: len(memory.beliefs()), range(4))) == [40] * 4
    assert memory.verify().entries == 80


def test_a_message_that_breaks_the_extractor_shows_in_status_and_blocks_nothing(
    memory, monkeypatch
):
    read = english.Reader.read

    def fragile(reader, message, earlier):
        return 1 / 0 if "boom" in message.text else read(reader, message, earlier)

    monkeypatch.setattr(english.Reader, "read", fragile)
    memory.add_many([{"text": "boom, I'm a vet"}, {"text": "I live in Leeds"}])
    assert values(memory) == {"Leeds"}
    assert (memory.status().failed, "ZeroDivisionError" in memory.status().error) == (1, True)
    monkeypatch.setattr(english.Reader, "read", read)
    memory.reextract()
    assert (values(memory), memory.status().failed) == ({"Leeds", "vet"}, 0)
