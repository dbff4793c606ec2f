import threading

import pytest
from staging import NOTHING, HashEncoder, eventually

from bethink import InputError, Memory, ScriptedLLM


def notes(count):
    return [{"text": f"Invoice {number} was sent"} for number in range(count)]


def test_the_named_scopes_are_settled_and_no_thread_is_left(store):
    with Memory(store, encoder=HashEncoder()) as memory:
        north, south = memory.scoped("north"), memory.scoped("south")
        for each in (north, south):
            each.add_many(notes(70))
        with memory.background(["north"]):
            eventually(lambda: not north.status().pending)
            with pytest.raises(InputError, match="already"), memory.background():
                pass
        assert south.status().pending == 140
    assert "bethink" not in [thread.name for thread in threading.enumerate()]


def test_a_read_does_not_wait_for_a_backlog_and_says_so(path):
    released = threading.Event()

    class Held(HashEncoder):
        def encode(self, texts):
            assert released.wait(60)
            return super().encode(texts)

    with Memory(path, encoder=Held()) as memory, memory.background():
        memory.add_many(notes(100))
        context = memory.recall("invoice 99")
        assert "Invoice 99" in context.text
        assert "keywords only" in context.notices[0]
        released.set()
        eventually(lambda: not memory.recall("invoice 99").notices)


def test_a_slow_llm_holds_up_no_other_work(path):
    asked, released = threading.Event(), threading.Event()

    def reply(prompt):
        asked.set()
        assert released.wait(60)
        return NOTHING

    with Memory(path, encoder=None, llm=ScriptedLLM(reply)) as memory:
        memory.add("I live in Leith.")
        with memory.background():
            assert asked.wait(60)
            memory.add("I work at Norvane.")
            eventually(lambda: memory.status().pending == memory.status().awaiting_llm)
            released.set()
            eventually(lambda: memory.status().enriched)


def test_settle_does_a_slice_when_given_a_limit(path):
    with Memory(path, encoder=HashEncoder()) as memory:
        memory.add_many(notes(10))
        assert [memory.settle(limit=n).pending for n in (0, 4, 4, 4)] == [20, 12, 4, 0]
