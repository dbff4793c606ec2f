"""The commands for an agent's own work: resuming, the journal, and procedures."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from bethink import InputError, JournalEntry, Memory, Procedure
from bethink.cli.app import (
    AlsoOption,
    BudgetOption,
    CursorOption,
    FilterOptions,
    LimitOption,
    NowOption,
)
from bethink.cli.output import (
    CommandResult,
    format_columns,
    format_fields,
    format_message_line,
    paging_notes,
)

_ROLE = "user"  # A change that is made on the command line is recorded as the user's.
_MAX_RUNS_SHOWN = 5

_ProcedureArgument = Annotated[
    str, Argument(help="The procedure's name, or NAME@VERSION for one version, as in deploy@2.")
]
_ReasonOption = Annotated[str, Option(help="A reason to record in the journal.")]


def resume(
    memory: Memory,
    budget: BudgetOption = 1000,
    actor: Annotated[
        str | None, Option(help="Include only this agent's work, plus the user's decisions.")
    ] = None,
    also: AlsoOption = None,
    now: NowOption = None,
) -> CommandResult:
    """Print a context for the start of a new conversation.

    It holds standing instructions, open work, recent decisions, beliefs and trusted procedures.
    """
    context = memory.resume(budget=budget, actor=actor, also=also or (), now=now)
    if context.text:
        return CommandResult(context, context.text)
    if context.truncated:
        return CommandResult(context, "", ["Nothing fits in the budget. Raise --budget."])
    return CommandResult(context, "", ["There is nothing to resume."])


def list_journal(
    memory: Memory,
    filters: FilterOptions,
    when: Annotated[
        str | None, Argument(help="Only entries from a period such as yesterday or 'last week'.")
    ] = None,
    why: Annotated[
        str | None,
        Option(metavar="<id>", help="List what the entry with this id or citation is based on."),
    ] = None,
    except_actor: Annotated[
        str | None, Option(help="Leave out the entries of this agent or person.")
    ] = None,
    now: NowOption = None,
    limit: LimitOption = 50,
    cursor: CursorOption = None,
) -> CommandResult:
    """List an agent's actions, results, decisions and procedure runs."""
    if why is not None:
        grounds = memory.journal.grounds(why)
        notes = [] if grounds else ["That entry is not based on any other."]
        return CommandResult(grounds, "\n".join(map(_format_journal_entry, grounds)), notes)
    page = memory.journal.entries(
        when, now=now, except_actor=except_actor, limit=limit, cursor=cursor, **filters.to_kwargs()
    )
    notes = paging_notes(page) if page else ["No journal entries found."]
    return CommandResult(page, "\n".join(map(_format_journal_entry, page)), notes)


def list_procedures(
    memory: Memory,
    retired: Annotated[bool, Option("--retired", help="Include retired procedures.")] = False,
    limit: LimitOption = 100,
    cursor: CursorOption = None,
) -> CommandResult:
    """List the procedures and how well each has worked."""
    page = memory.procedures.all(retired=retired, limit=limit, cursor=cursor)
    hint = "No procedures found. Add one with `bethink procedure add`."
    notes = paging_notes(page) if page else [hint]
    return CommandResult(page, _format_procedures(page.items), notes)


def show_procedure(memory: Memory, name: _ProcedureArgument) -> CommandResult:
    """Print a procedure in full, with its latest runs."""
    procedure = memory.procedures.get(name)
    runs = memory.procedures.runs(procedure)[-_MAX_RUNS_SHOWN:]
    newest = memory.procedures.versions(procedure.name)[-1]
    details: dict[str, object] = {
        "cited as": f"[{procedure.seq}]",
        "version": f"{procedure.version} of {newest.version}",
        "hash": procedure.hash,
        "standing": procedure.standing,
        "saved": f"{procedure.at:%Y-%m-%d} by {procedure.actor}",
        "expects": procedure.outcome,
    }
    run_lines = "\n".join(
        format_message_line(run.seq, run.at, run.actor, memory.get(run.id).text) for run in runs
    )
    parts = [format_fields(details), memory.get(procedure.id).text, procedure.notes, run_lines]
    return CommandResult(procedure, "\n\n".join(filter(None, parts)))


def add_procedure(
    memory: Memory,
    what: Annotated[
        str,
        Argument(help="The path of a SKILL.md or a folder of skills, or a new procedure's name."),
    ],
    description: Annotated[str | None, Option(help="What the procedure is for.")] = None,
    step: Annotated[
        list[str] | None, Option(metavar="<str>", help="One step. Repeat it for each, in order.")
    ] = None,
    parameter: Annotated[
        list[str] | None,
        Option(metavar="<str>", help="A name that the steps use as {name}. Can be repeated."),
    ] = None,
    precondition: Annotated[
        list[str] | None,
        Option(
            metavar="<str>",
            help="A condition for running it, as in 'branch == main'. Can be repeated.",
        ),
    ] = None,
    failure_mode: Annotated[
        list[str] | None,
        Option(metavar="<str>", help="A known way in which it can fail. Can be repeated."),
    ] = None,
    outcome: Annotated[
        str | None, Option(help="The outcome of a run that works. Defaults to 'success'.")
    ] = None,
) -> CommandResult:
    """Save a procedure, or import Agent Skills files.

    To import skills, pass only their path. To write a procedure yourself, pass a name,
    --description and at least one --step.
    """
    if not any((description, step, parameter, precondition, failure_mode, outcome)):
        saved = memory.procedures.import_skills(what, role=_ROLE)
    elif not (description and step):
        raise InputError(
            "A new procedure needs --description and at least one --step. "
            "To import a skill, pass only its path."
        )
    else:
        procedure = memory.procedures.save(
            what,
            description,
            step,
            parameters=parameter or (),
            preconditions=precondition or (),
            failure_modes=failure_mode or (),
            outcome=outcome or "success",
            role=_ROLE,
        )
        saved = [procedure]
    memory.settle(local=True)
    return CommandResult(saved, _format_procedures(saved))


def find_procedures(
    memory: Memory,
    query: Annotated[str, Argument(help="The task, in your own words.")],
    k: Annotated[
        int, Option("--limit", "-k", help="The maximum number of procedures to list.")
    ] = 5,
) -> CommandResult:
    """List the procedures that match a task, best first."""
    procedures = memory.procedures.find(query, k=k)
    notes = [] if procedures else ["No procedure matches the task."]
    return CommandResult(procedures, _format_procedures(procedures), notes)


def export_procedure(
    memory: Memory,
    name: _ProcedureArgument,
    folder: Annotated[
        Path, Argument(help="The folder to write to, such as .claude/skills.")
    ] = Path(),
    overwrite: Annotated[
        bool, Option("--overwrite", help="Replace existing files whose content differs.")
    ] = False,
) -> CommandResult:
    """Write a procedure as an Agent Skills file.

    The file is FOLDER/NAME/SKILL.md. If the procedure is composed of others, they are written too.
    """
    paths = list(map(str, memory.procedures.export_skill(name, folder, overwrite=overwrite)))
    return CommandResult(paths, "\n".join(paths))


def approve_procedure(
    memory: Memory, name: _ProcedureArgument, reason: _ReasonOption = ""
) -> CommandResult:
    """Make a version active and current.

    Recall offers only the current version, and only an active version can become trusted. Use this
    to accept a draft, to bring back a retired procedure, or to roll back to an earlier version.
    """
    procedure = memory.procedures.approve(name, reason, role=_ROLE)
    return CommandResult(procedure, _format_procedures([procedure]))


def retire_procedure(
    memory: Memory, name: _ProcedureArgument, reason: _ReasonOption = ""
) -> CommandResult:
    """Stop a procedure from being offered or replayed.

    A name without a version retires all the versions.
    """
    procedure = memory.procedures.retire(name, reason, role=_ROLE)
    return CommandResult(procedure, _format_procedures([procedure]))


def _format_journal_entry(entry: JournalEntry) -> str:
    labels = [entry.kind]
    if entry.outcome:
        labels.append(entry.outcome)
    elif entry.kind == "action":
        labels.append("open")
    if entry.state != "current":
        labels.append(entry.state)
    author = f"{entry.actor} ({', '.join(labels)})"
    line = format_message_line(entry.seq, entry.at, author, entry.text, max_chars=300)
    if entry.based_on:
        line += " <- " + "".join(f"[{seq}]" for seq in entry.based_on)
    return line


def _format_procedures(procedures: list[Procedure]) -> str:
    return format_columns(
        (f"{each.name}@{each.version}", each.standing, f"[{each.seq}] {each.description[:200]}")
        for each in procedures
    )
