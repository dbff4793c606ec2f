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
from bethink.knowledge.procedures.versions import ProcedureRef
from bethink.memory import Memory
from bethink.memory.journal import Journal
from bethink.memory.keys import Keys
from bethink.memory.procedures import Procedures

P = ParamSpec("P")
T = TypeVar("T")


def run_in_thread(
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

    act = run_in_thread(Journal.act)
    result = run_in_thread(Journal.result)
    decide = run_in_thread(Journal.decide)
    entries = run_in_thread(Journal.entries)
    grounds = run_in_thread(Journal.grounds)


@dataclass(frozen=True)
class AsyncKeys:
    """The methods of `Memory.keys`, as coroutines."""

    sync: Keys

    create = run_in_thread(Keys.create)
    all = run_in_thread(Keys.all)
    revoke = run_in_thread(Keys.revoke)


@dataclass(frozen=True)
class AsyncProcedures:
    """The methods of `Memory.procedures`, as coroutines."""

    sync: Procedures

    save = run_in_thread(Procedures.save)
    compose = run_in_thread(Procedures.compose)
    learn = run_in_thread(Procedures.learn)
    approve = run_in_thread(Procedures.approve)
    retire = run_in_thread(Procedures.retire)
    get = run_in_thread(Procedures.get)
    versions = run_in_thread(Procedures.versions)
    all = run_in_thread(Procedures.all)
    find = run_in_thread(Procedures.find)
    check = run_in_thread(Procedures.check)
    report = run_in_thread(Procedures.report)
    runs = run_in_thread(Procedures.runs)
    import_skills = run_in_thread(Procedures.import_skills)
    export_skill = run_in_thread(Procedures.export_skill)

    async def replay(
        self,
        procedure: ProcedureRef,
        executor: Callable[[Step], Any],
        *arguments: Any,
        **options: Any,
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

    close = run_in_thread(Memory.close)
    scopes = run_in_thread(Memory.scopes)
    add = run_in_thread(Memory.add)
    add_many = run_in_thread(Memory.add_many)
    import_files = run_in_thread(Memory.import_files)
    export = run_in_thread(Memory.export)
    backup = run_in_thread(Memory.backup)
    move = run_in_thread(Memory.move)
    get = run_in_thread(Memory.get)
    messages = run_in_thread(Memory.messages)
    search = run_in_thread(Memory.search)
    recall = run_in_thread(Memory.recall)
    correct = run_in_thread(Memory.correct)
    retract = run_in_thread(Memory.retract)
    forget = run_in_thread(Memory.forget)
    erase = run_in_thread(Memory.erase)
    settle = run_in_thread(Memory.settle)
    retry = run_in_thread(Memory.retry)
    status = run_in_thread(Memory.status)
    verify = run_in_thread(Memory.verify)
    rebuild = run_in_thread(Memory.rebuild)
    reembed = run_in_thread(Memory.reembed)
    reextract = run_in_thread(Memory.reextract)
    observe = run_in_thread(Memory.observe)
    belief = run_in_thread(Memory.belief)
    beliefs = run_in_thread(Memory.beliefs)
    history = run_in_thread(Memory.history)
    conflicts = run_in_thread(Memory.conflicts)
    declare = run_in_thread(Memory.declare)
    trust = run_in_thread(Memory.trust)
    events = run_in_thread(Memory.events)
    notes = run_in_thread(Memory.notes)
    entities = run_in_thread(Memory.entities)
    proposals = run_in_thread(Memory.proposals)
    merge = run_in_thread(Memory.merge)
    split = run_in_thread(Memory.split)
    ask = run_in_thread(Memory.ask)
    estimate = run_in_thread(Memory.estimate)
    enrich = run_in_thread(Memory.enrich)
    usage = run_in_thread(Memory.usage)
    rejections = run_in_thread(Memory.rejections)
    resume = run_in_thread(Memory.resume)
    audit = run_in_thread(Memory.audit)
