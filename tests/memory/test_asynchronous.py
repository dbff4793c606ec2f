import asyncio
import inspect
import threading

import pytest

from bethink import AsyncMemory, Memory, NotFoundError


def methods(owner):
    return {name for name in dir(owner) if not name.startswith("_")}


def test_every_method_has_a_twin_with_its_signature():
    with Memory(":memory:", encoder=None) as memory:
        twin = AsyncMemory(memory)
        assert methods(memory) - methods(twin) == {"background"}
        for part in ("journal", "procedures", "keys"):
            assert methods(getattr(twin, part)) == methods(getattr(memory, part)) | {"sync"}
        assert inspect.signature(twin.recall) == inspect.signature(memory.recall)


def test_calls_run_together_each_in_its_scope(store):
    async def main():
        async with AsyncMemory(store, encoder=None) as memory:
            scopes = [memory.scoped(name) for name in ("north", "south")]
            await asyncio.gather(*(s.add(f"{s.scope} {n}") for n in range(20) for s in scopes))
            with pytest.raises(NotFoundError):
                await memory.get(1)
            return [await each.messages() for each in scopes]

    north, south = asyncio.run(main())
    assert {each.text for each in north} == {f"north {n}" for n in range(20)}
    assert {each.text for each in south} == {f"south {n}" for n in range(20)}


def test_the_loop_goes_on_while_a_call_waits():
    released = threading.Event()

    class Held:
        def encode(self, texts):
            assert released.wait(30)
            return [[1.0]] * len(texts)

    async def main():
        async with AsyncMemory(":memory:", encoder=Held()) as memory:
            await memory.add("The tide is out")
            recalling = asyncio.create_task(memory.recall("tide"))
            await asyncio.sleep(0)
            released.set()
            return await recalling

    assert asyncio.run(main()).notices == []


def test_an_async_executor_runs_on_the_callers_loop():
    seen = []

    async def execute(step):
        seen.append((step.text, asyncio.get_running_loop()))

    async def main():
        async with AsyncMemory(":memory:", encoder=None) as memory:
            await memory.procedures.save("moor", "Moor the boat", ["Slow down", "Tie up"])
            return await memory.procedures.replay("moor", execute), asyncio.get_running_loop()

    run, loop = asyncio.run(main())
    assert run.as_expected
    assert seen == [("Slow down", loop), ("Tie up", loop)]
