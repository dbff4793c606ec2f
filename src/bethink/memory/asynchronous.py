"""`AsyncMemory`, which runs each method of `Memory` in a thread."""

import asyncio
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from bethink.knowledge.procedures.definition import Step
from bethink.knowledge.procedures.records import Run
from bethink.knowledge.procedures.versions import Named
from bethink.memory import Memory
from bethink.memory.journal import Journal
from bethink.memory.keys import Keys
from bethink.memory.procedures import Procedures

P = ParamSpec("P")
T = TypeVar("T")


def offloaded(
    method: Callable[Concatenate[Any, P], T],
) -> Callable[Concatenate[Any, P], Coroutine[Any, Any, T]]:
    """Return an async version of a method, for a class that keeps the real object in `sync`."""

    @wraps(method)
    async def call_in_thread(self: Any, /, *arguments: P.args, **options: P.kwargs) -> T:
        bound: Callable[P, T] = getattr(self.sync, method.__name__)
        return await asyncio.to_thread(bound, *arguments, **options)

    return call_in_thread


@dataclass(frozen=True)
class AsyncJournal:
    """The methods of `Memory.journal`, as coroutines."""

    sync: Journal

    act = offloaded(Journal.act)
    result = offloaded(Journal.result)
    decide = offloaded(Journal.decide)
    entries = offloaded(Journal.entries)
    grounds = offloaded(Journal.grounds)


@dataclass(frozen=True)
class AsyncKeys:
    """The methods of `Memory.keys`, as coroutines."""

    sync: Keys

    create = offloaded(Keys.create)
    all = offloaded(Keys.all)
    revoke = offloaded(Keys.revoke)


@dataclass(frozen=True)
class AsyncProcedures:
    """The methods of `Memory.procedures`, as coroutines."""

    sync: Procedures

    save = offloaded(Procedures.save)
    compose = offloaded(Procedures.compose)
    learn = offloaded(Procedures.learn)
    approve = offloaded(Procedures.approve)
    retire = offloaded(Procedures.retire)
    get = offloaded(Procedures.get)
    versions = offloaded(Procedures.versions)
    all = offloaded(Procedures.all)
    find = offloaded(Procedures.find)
    check = offloaded(Procedures.check)
    report = offloaded(Procedures.report)
    runs = offloaded(Procedures.runs)
    import_skills = offloaded(Procedures.import_skills)
    export_skill = offloaded(Procedures.export_skill)

    async def replay(
        self, procedure: Named, executor: Callable[[Step], Any], *arguments: Any, **options: Any
    ) -> Run:
        """Pass each step of a procedure to your executor, and record and return the run.

        The executor may be async, and then runs on the caller's event loop. The other arguments
        are those of `Memory.procedures.replay`.
        """
        loop = asyncio.get_running_loop()

        async def wait_for(pending: Awaitable[Any]) -> Any:
            return await pending

        def execute(step: Step) -> Any:
            outcome = executor(step)
            if inspect.isawaitable(outcome):
                return asyncio.run_coroutine_threadsafe(wait_for(outcome), loop).result()
            return outcome

        return await asyncio.to_thread(self.sync.replay, procedure, execute, *arguments, **options)


class AsyncMemory:
    """A `Memory` for asyncio. Every method except `background` is a coroutine.

    It takes the arguments of `Memory`, or an open `Memory`, which it exposes as `sync`. Calls run
    in threads, so a cancelled call still finishes.
    """

    def __init__(
        self, store: Memory | str | os.PathLike[str] | None = None, **options: Any
    ) -> None:
        if isinstance(store, Memory) and options:
            raise TypeError(
                "Options cannot be applied to an open Memory. Pass them when you open it."
            )
        self.sync = store if isinstance(store, Memory) else Memory(store, **options)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def __repr__(self) -> str:
        return f"Async{self.sync!r}"

    @property
    def scope(self) -> str:
        """The name of the scope that this memory reads and writes."""
        return self.sync.scope

    def scoped(self, name: str) -> Self:
        """Return an `AsyncMemory` for another scope, which shares this one's connections."""
        return type(self)(self.sync.scoped(name))

    @property
    def journal(self) -> AsyncJournal:
        """The agent's record of its own actions, results and decisions."""
        return AsyncJournal(self.sync.journal)

    @property
    def keys(self) -> AsyncKeys:
        """The keys that let clients use the store through a server."""
        return AsyncKeys(self.sync.keys)

    @property
    def procedures(self) -> AsyncProcedures:
        """The scope's reusable procedures, with their versions and runs."""
        return AsyncProcedures(self.sync.procedures)

    close = offloaded(Memory.close)
    scopes = offloaded(Memory.scopes)
    add = offloaded(Memory.add)
    add_many = offloaded(Memory.add_many)
    import_files = offloaded(Memory.import_files)
    export = offloaded(Memory.export)
    backup = offloaded(Memory.backup)
    move = offloaded(Memory.move)
    get = offloaded(Memory.get)
    messages = offloaded(Memory.messages)
    search = offloaded(Memory.search)
    recall = offloaded(Memory.recall)
    correct = offloaded(Memory.correct)
    retract = offloaded(Memory.retract)
    forget = offloaded(Memory.forget)
    erase = offloaded(Memory.erase)
    settle = offloaded(Memory.settle)
    retry = offloaded(Memory.retry)
    status = offloaded(Memory.status)
    verify = offloaded(Memory.verify)
    rebuild = offloaded(Memory.rebuild)
    reembed = offloaded(Memory.reembed)
    reextract = offloaded(Memory.reextract)
    observe = offloaded(Memory.observe)
    belief = offloaded(Memory.belief)
    beliefs = offloaded(Memory.beliefs)
    history = offloaded(Memory.history)
    conflicts = offloaded(Memory.conflicts)
    declare = offloaded(Memory.declare)
    trust = offloaded(Memory.trust)
    events = offloaded(Memory.events)
    entities = offloaded(Memory.entities)
    proposals = offloaded(Memory.proposals)
    merge = offloaded(Memory.merge)
    split = offloaded(Memory.split)
    ask = offloaded(Memory.ask)
    estimate = offloaded(Memory.estimate)
    enrich = offloaded(Memory.enrich)
    usage = offloaded(Memory.usage)
    rejections = offloaded(Memory.rejections)
    resume = offloaded(Memory.resume)
    audit = offloaded(Memory.audit)
