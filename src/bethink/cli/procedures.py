"""The verbs under `bethink procedure`."""

from pathlib import Path
from typing import Annotated

import typer

from bethink import InputError, Memory, Procedure
from bethink.cli import output
from bethink.cli.options import Cursor, Limit
from bethink.cli.output import Reply

Name = Annotated[str, typer.Argument(help="A name, or name@2 for a version.")]
Texts = list[str] | None
Reason = Annotated[str, typer.Option(help="Why.")]

_BY_HAND = "user"


def list_all(
    memory: Memory,
    retired: Annotated[bool, typer.Option("--retired", help="List retired ones too.")] = False,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Reply:
    """List the current version of each procedure, with its trust."""
    page = memory.procedures.all(retired=retired, limit=limit, cursor=cursor)
    notes = output.more(page) if page else ["No procedures. Begin with `bethink procedure add`."]
    return Reply(page, _listed(page.items), notes)


def show(memory: Memory, name: Name) -> Reply:
    """Print a version in full, with its last runs."""
    found = memory.procedures.get(name)
    runs = memory.procedures.runs(found)[-5:]
    about: dict[str, object] = {
        "cited as": f"[{found.seq}]",
        "version": f"{found.version} of {memory.procedures.versions(found.name)[-1].version}",
        "hash": found.hash,
        "standing": found.standing,
        "saved": f"{found.at:%Y-%m-%d} by {found.actor}",
        "expects": found.outcome,
    }
    ran = (output.summary(each.seq, each.at, each.actor, memory.get(each.id).text) for each in runs)
    parts = [output.table(about), memory.get(found.id).text, found.notes, "\n".join(ran)]
    return Reply(found, "\n\n".join(filter(None, parts)))


def add(
    memory: Memory,
    what: Annotated[str, typer.Argument(help="A SKILL.md or a folder of skills; or a name.")],
    description: Annotated[str | None, typer.Option(help="What it is for.")] = None,
    step: Annotated[Texts, typer.Option(metavar="<str>", help="One step. Repeat it.")] = None,
    parameter: Annotated[Texts, typer.Option(metavar="<str>", help="A name in braces.")] = None,
    precondition: Annotated[Texts, typer.Option(metavar="<str>", help="As in x == 1.")] = None,
    failure_mode: Annotated[Texts, typer.Option(metavar="<str>", help="How it may fail.")] = None,
    outcome: Annotated[str | None, typer.Option(help="The expected class of outcome.")] = None,
) -> Reply:
    """Save procedures from files in the Agent Skills format, or one from its options."""
    if not any((description, step, parameter, precondition, failure_mode, outcome)):
        saved = memory.procedures.import_skills(what, role=_BY_HAND)
    elif not (description and step):
        raise InputError("Give --description and at least one --step, or only a skill's path.")
    else:
        one = memory.procedures.save(
            what,
            description,
            step,
            parameters=parameter or (),
            preconditions=precondition or (),
            failure_modes=failure_mode or (),
            outcome=outcome or "success",
            role=_BY_HAND,
        )
        saved = [one]
    memory.settle(local=True)
    return Reply(saved, _listed(saved))


def find(
    memory: Memory,
    query: Annotated[str, typer.Argument(help="What is to be done.")],
    k: Annotated[int, typer.Option("--limit", "-k", help="The most to list.")] = 5,
) -> Reply:
    """List the procedures that fit a task, best first."""
    found = memory.procedures.find(query, k=k)
    return Reply(found, _listed(found), [] if found else ["No procedure fits."])


def export(
    memory: Memory,
    name: Name,
    folder: Annotated[Path, typer.Argument(help="Such as .claude/skills.")] = Path(),
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace what differs.")] = False,
) -> Reply:
    """Write a procedure, and each of its parts, as FOLDER/NAME/SKILL.md."""
    paths = list(map(str, memory.procedures.export_skill(name, folder, overwrite=overwrite)))
    return Reply(paths, "\n".join(paths))


def approve(memory: Memory, name: Name, reason: Reason = "") -> Reply:
    """Make a version active, so that it may be trusted, and the one that is offered."""
    found = memory.procedures.approve(name, reason, role=_BY_HAND)
    return Reply(found, _listed([found]))


def retire(memory: Memory, name: Name, reason: Reason = "") -> Reply:
    """Stop offering and replaying a procedure."""
    found = memory.procedures.retire(name, reason, role=_BY_HAND)
    return Reply(found, _listed([found]))


def _listed(found: list[Procedure]) -> str:
    return output.columns(
        (f"{each.name}@{each.version}", each.standing, f"[{each.seq}] {each.description[:200]}")
        for each in found
    )
