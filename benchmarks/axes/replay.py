"""Replay random procedures on real files: as saved, altered, and with a precondition broken."""

import json
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from random import Random

from bethink import Memory, Procedure, ReplayError, Step
from bethink.knowledge.procedures.definition import hash_content
from bethink.storage.ledger import chain

_PROCEDURES = 100
_REPEATS = 3
_FILES = ("a.txt", "b.txt", "c.txt")
_FACTS = {"free_gb": 20, "branch": "main"}
_NEEDS = ("free_gb >= 5", "branch == main", "API.port == 8443")


def measure(folder: Path, random: Random) -> Iterator[str]:
    trials, held = Counter[str](), Counter[str]()
    classes = Counter[str]()
    with Memory(folder / "replay.db", encoder=None) as store:
        for number in range(_PROCEDURES):
            memory = store.scoped(str(number))
            memory.observe("API", "port", 8443)
            procedure, inner = _random_procedure(memory, random)
            first, *again = (_replay(memory, procedure) for _ in range(1 + _REPEATS))
            classes[str(first)] += 1
            outcomes = [("same inputs, same class", first and each == first) for each in again]
            outcomes += _alterations(memory, folder / "replay.db", procedure, inner, random)
            outcomes += _broken_preconditions(memory, procedure)
            trials.update(name for name, _ in outcomes)
            held.update(name for name, holds in outcomes if holds)
    yield f"first outcomes: {dict(classes.most_common())}"
    yield from (f"{name}: {held[name]} of {count}" for name, count in trials.items())


def _random_procedure(memory: Memory, random: Random) -> tuple[Procedure, Procedure]:
    """And the one, itself or a part, that has steps and every precondition."""

    def saved(name: str, needs: tuple[str, ...]) -> Procedure:
        tools = random.choices(
            ("write", "copy", "remove", "check"), (6, 2, 1, 1), k=random.randint(1, 5)
        )
        files = ([f"{{folder}}/{each}" for each in random.sample(_FILES, 2)] for _ in tools)
        steps = [Step(t, t, {"path": a, "to": b}) for t, (a, b) in zip(tools, files, strict=True)]
        return memory.procedures.save(name, name, steps, parameters=["folder"], preconditions=needs)

    inner = saved("inner", _NEEDS)
    if random.random() < 0.5:
        return inner, inner
    parts = random.sample([inner, saved("other", ())], 2)
    return memory.procedures.compose("outer", "Both in turn", parts), inner


def _replay(memory: Memory, procedure: Procedure | str, **facts: object) -> str | None:
    """The class of outcome, or None if it was refused before any step."""
    steps: list[Step] = []

    def execute(step: Step) -> str | None:
        steps.append(step)
        path, to = Path(step.arguments["path"]), Path(step.arguments["to"])
        if step.tool == "check":
            return None if path.exists() else "missing"
        if step.tool == "remove":
            path.unlink()
        else:
            to.write_text(path.read_text() if step.tool == "copy" else "new")
        return None

    with tempfile.TemporaryDirectory() as folder:
        try:
            run = memory.procedures.replay(
                procedure, execute, {"folder": folder}, facts=_FACTS | facts
            )
        except ReplayError:
            return "refused too late" if steps else None
    return run.outcome


def _alterations(
    memory: Memory, path: Path, procedure: Procedure, inner: Procedure, random: Random
) -> Iterator[tuple[str, bool]]:
    steps = list(inner.steps)
    at, extra = (
        random.randrange(len(steps)),
        Step("remove", "remove", {"path": "{folder}/d", "to": "-"}),
    )
    altered = random.choice([[*steps, extra], [*steps[:at], extra, *steps[at + 1 :]], steps * 2])
    yield (
        "a copy with altered steps, refused",
        _replay(memory, replace(inner, steps=altered)) is None,
    )
    for name, covers in (
        ("altered in the store", 0),
        ("with its address too", 1),
        ("and its digest", 2),
    ):
        undo = _tamper(path, memory.scope, inner.seq, altered, covers)
        is_named = memory.audit().invariants["replay integrity"] > 0
        yield (
            f"steps {name}, refused and audited",
            is_named and _replay(memory, procedure.name) is None,
        )
        undo()


def _tamper(path: Path, scope: str, seq: int, steps: list[Step], covers: int) -> Callable[[], None]:
    def write(payload: bytes, digest: bytes) -> None:
        with closing(sqlite3.connect(path)) as database, database:
            statement = (
                "UPDATE bethink_entries SET payload = ?, digest = ? WHERE scope = ? AND seq = ?"
            )
            database.execute(statement, [payload, digest, scope, seq])

    with closing(sqlite3.connect(path)) as database:
        statement = "SELECT payload, salt, digest FROM bethink_entries WHERE scope = ? AND seq = ?"
        [(payload, salt, digest)] = database.execute(statement, [scope, seq])
    entry = json.loads(payload)
    details = entry["details"]
    details["content"]["steps"] = list(map(vars, steps))
    details["hash"] = hash_content(details["content"]) if covers else details["hash"]
    forged = json.dumps(entry).encode()
    write(forged, chain.payload_digest(salt, forged) if covers > 1 else digest)
    return partial(write, payload, digest)


def _broken_preconditions(memory: Memory, procedure: Procedure) -> Iterator[tuple[str, bool]]:
    for facts in ({"free_gb": 1}, {"branch": "draft"}, {"branch": None}):
        yield "a fact broken or unknown, refused", _replay(memory, procedure, **facts) is None
    memory.add("We moved the API to port 9000.")
    yield "a belief changed in words, refused", _replay(memory, procedure) is None
