"""The verbs that show an agent its own past."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from bethink import InputError, JournalEntry, Memory, Procedure
from bethink.cli import output
from bethink.cli.app import Also, AsJson, Cursor, FilterOptions, Limit, Now, reporting
from bethink.cli.output import Reply
from bethink.integrations.claude_code import failures
from bethink.integrations.claude_code import install as claude_code_install

# MERGED cli/journal: The verbs that show an agent its own past.


def journal(
    memory: Memory,
    options: FilterOptions,
    when: Annotated[str | None, typer.Argument(help="Days in words, such as yesterday.")] = None,
    why: Annotated[str | None, typer.Option(help="Show what this entry rests on.")] = None,
    except_actor: Annotated[str | None, typer.Option(help="Only what others did.")] = None,
    now: Now = None,
    limit: Limit = 50,
    cursor: Cursor = None,
) -> Reply:
    """List actions, results, decisions and runs; or follow one back to its grounds."""
    if why is not None:
        grounds = memory.journal.grounds(why)
        return Reply(
            grounds, "\n".join(map(_line, grounds)), [] if grounds else ["It rests on nothing."]
        )
    page = memory.journal.entries(
        when, now=now, except_actor=except_actor, limit=limit, cursor=cursor, **options.keywords()
    )
    notes = output.more(page) if page else ["The journal has nothing of that."]
    return Reply(page, "\n".join(map(_line, page)), notes)


def resume(
    memory: Memory,
    budget: Annotated[int, typer.Option(help="The most tokens that the context may have.")] = 1000,
    actor: Annotated[str | None, typer.Option(help="Only this one's work and decisions.")] = None,
    also: Also = None,
    now: Now = None,
) -> Reply:
    """Print what a new conversation needs first."""
    context = memory.resume(budget=budget, actor=actor, also=also or (), now=now)
    note = "Nothing fits. Raise --budget." if context.truncated else "There is nothing to resume."
    return Reply(context, context.text, [] if context.text else [note])


def _line(entry: JournalEntry) -> str:
    notes = [entry.kind, entry.outcome or ("open" if entry.kind == "action" else None)]
    notes += [entry.state] * (entry.state != "current")
    who = f"{entry.actor} ({', '.join(filter(None, notes))})"
    rests = f" <- {''.join(f'[{seq}]' for seq in entry.based_on)}" if entry.based_on else ""
    return output.summary(entry.seq, entry.at, who, entry.text, most=300) + rests


# MERGED cli/procedures: The verbs under `bethink procedure`.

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


# MERGED cli/hooks: The verbs that install and remove Claude Code's hooks.

hooks = typer.Typer(help="Give Claude Code a memory, or take it away.", no_args_is_help=True)

Local = Annotated[
    bool, typer.Option("--local", help="For this project only, in .claude/settings.local.json.")
]


@hooks.command()
def install(
    local: Local = False,
    store: Annotated[
        str | None, typer.Option(help="A SQLite file, or a postgresql:// URL with no password.")
    ] = None,
    encoder: Annotated[
        str | None, typer.Option(help="A hub name, a folder, or none for keywords only.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Add the hooks to Claude Code's settings."""
    with reporting():
        command = claude_code_install.command(store=store, encoder=encoder)
        claude_code_install.require_recent_claude_code()
        # A store or an encoder that cannot be used is better told now, since no hook will.
        with Memory(store, encoder=encoder or "auto") as memory:
            location = memory.status().store
        path = claude_code_install.settings_file(local=local)
        changed = claude_code_install.install(path, command)
    done = "Installed the hooks" if changed else "The hooks are already"
    text = f"{done} in {path}. New sessions of Claude Code record to {location}."
    line = shlex.join(command)
    told = {"settings": str(path), "changed": changed, "store": location, "command": line}
    output.send(Reply(told, text), as_json=as_json)


@hooks.command()
def uninstall(local: Local = False, as_json: AsJson = False) -> None:
    """Remove the hooks from Claude Code's settings. What they recorded is kept."""
    with reporting():
        path = claude_code_install.settings_file(local=local)
        if changed := claude_code_install.uninstall(path):
            failures.clear()
    text = f"Removed the hooks from {path}." if changed else f"{path} has no hooks of bethink's."
    output.send(Reply({"settings": str(path), "changed": changed}, text), as_json=as_json)
