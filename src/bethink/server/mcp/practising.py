"""The tools on procedures. bethink runs no step: the agent does, and reports."""

from operator import itemgetter
from typing import Any

from pydantic import Field

from bethink import Memory, Procedure
from bethink.server.mcp.tool import Call, Tool


class FindProcedures(Tool):
    """Before a task of several steps, look for a saved way to do it. Each comes with its steps and
    with how often it has worked. If you follow one, say how it went with `report_procedure`.
    """

    tool_name = "find_procedures"

    task: str
    """What is to be done."""
    limit: int = Field(3, ge=1, le=20)

    def run(self, call: Call) -> dict[str, Any]:
        found = [
            (rank, memory, procedure)
            for memory in (call.memory, *map(call.memory.scoped, call.also))
            for rank, procedure in enumerate(memory.procedures.find(self.task, k=self.limit))
        ]
        found.sort(key=itemgetter(0))  # each scope's best first, so that none crowds out the rest
        return {"procedures": [_in_full(memory, it) for _, memory, it in found[: self.limit]]}


class SaveProcedure(Tool):
    """Save a way of doing something that worked, for next time. A name that exists gets a new
    version.
    """

    tool_name = "save_procedure"
    writes = True
    is_idempotent = True

    name: str
    """In lower case with hyphens, such as release-package."""
    description: str
    """What it is for, and when to use it."""
    steps: list[str]
    """In a step, {name} stands for a parameter."""
    parameters: dict[str, str] = Field(default_factory=dict)
    """What each means, by its name."""
    preconditions: list[str] = Field(default_factory=list)
    """Such as: branch == "main"."""
    failure_modes: list[str] = Field(default_factory=list)

    def run(self, call: Call) -> dict[str, Any]:
        given = self.model_dump(exclude={"scope"})
        return _in_short(call.memory.procedures.save(**given, actor=call.client))


class ReportProcedure(Tool):
    """Record how a procedure went when you followed it. Its trust rests on these reports."""

    tool_name = "report_procedure"
    writes = True

    name: str
    """Or name@2, for a version other than the current one."""
    outcome: str
    """"success", or a word or two for what happened, such as "timeout"."""
    failed_step: int | None = None
    """Counted from 1."""
    detail: str = ""

    def run(self, call: Call) -> dict[str, Any]:
        procedures = call.memory.procedures
        run = procedures.report(
            self.name,
            self.outcome,
            failed_step=self.failed_step,
            detail=self.detail,
            actor=call.client,
        )
        return {
            "run": run.id,
            "as_expected": run.as_expected,
            **_in_short(procedures.get(self.name)),
        }


def _in_short(procedure: Procedure) -> dict[str, Any]:
    return {name: getattr(procedure, name) for name in ("id", "name", "version", "standing")}


def _in_full(memory: Memory, procedure: Procedure) -> dict[str, Any]:
    return {
        **_in_short(procedure),
        "scope": memory.scope,
        "text": memory.get(procedure.id).text,
        "expected_outcome": procedure.outcome,
        **({"notes": procedure.notes} if procedure.notes else {}),
    }
