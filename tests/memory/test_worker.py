import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from staging import NOTHING, HashEncoder, eventually, shown, sql

from bethink import InputError, Memory, ScriptedLLM
from bethink.memory.internal import count_backlog_jobs, do_local_work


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


def test_an_adapter_can_do_part_of_the_local_work(path):
    with Memory(path, encoder=HashEncoder()) as memory:
        memory.add_many(notes(10))
        assert [do_local_work(memory, n).pending for n in (0, 4, 4, 4)] == [20, 12, 4, 0]


def test_a_large_import_holds_up_no_other_scope(store):
    encoder = HashEncoder()
    with Memory(store, scope="a", encoder=encoder) as memory:
        memory.add_many(notes(300))
        memory.scoped("z").add("The last in line")
        with memory.background():
            eventually(lambda: "The last in line" in encoder.seen)
    assert encoder.seen.index("The last in line") < 70


def test_several_workers_do_each_job_once(store):
    read, encoders = [], [HashEncoder() for _ in range(3)]

    def reply(prompt):
        read.extend(shown(prompt))
        return NOTHING

    llm = ScriptedLLM(reply)
    with ExitStack() as stack:
        workers = [stack.enter_context(Memory(store, encoder=e, llm=llm)) for e in encoders]
        for scope, count in {"a": 140, "b": 3, "c": 3}.items():
            workers[0].scoped(scope).add_many({"text": f"{scope} {n}"} for n in range(count))
        for each in workers:
            stack.enter_context(each.background())
        eventually(
            lambda: sum(b.done for each in workers for b in count_backlog_jobs(each)) == 3 * 146
        )
        assert workers[0].audit(all_scopes=True)
    embedded = [text for each in encoders for text in each.seen if len(text) < 9]
    assert sorted(embedded) == sorted(read) == sorted(set(read))
    assert len(read) == 146


def test_the_llm_is_not_paid_twice_by_processes_that_settle_at_once(store):
    llm, both_there = ScriptedLLM(NOTHING), threading.Barrier(2, timeout=60)

    def settle(_):
        with Memory(store, encoder=None, llm=llm) as memory:
            memory.add("I live in Leith.", id="home")
            both_there.wait()
            return memory.settle().pending, [each.requests for each in memory.usage()]

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(settle, range(2))) == [(0, [1])] * 2


def test_a_scope_whose_work_breaks_holds_up_no_other(memory, store):
    north, south = memory.scoped("north"), memory.scoped("south")
    for each in (north, south):
        each.add("I live in Leith.")
    sql(store, "UPDATE bethink_entries SET payload = :junk WHERE scope = 'north'", junk=b"{")
    with memory.background():
        eventually(lambda: not south.status().pending)
    assert north.status().pending == 1
