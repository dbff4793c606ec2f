"""The verbs that install and remove Claude Code's hooks."""

import shlex
from typing import Annotated

import typer

from bethink import Memory
from bethink.cli import output
from bethink.cli.app import AsJson, reporting
from bethink.cli.output import Reply
from bethink.integrations.claude_code import failures, installing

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
        command = installing.command(store=store, encoder=encoder)
        installing.require_recent_claude_code()
        # A store or an encoder that cannot be used is better told now, since no hook will.
        with Memory(store, encoder=encoder or "auto") as memory:
            location = memory.status().store
        path = installing.settings_file(local=local)
        changed = installing.install(path, command)
    done = "Installed the hooks" if changed else "The hooks are already"
    text = f"{done} in {path}. New sessions of Claude Code record to {location}."
    line = shlex.join(command)
    told = {"settings": str(path), "changed": changed, "store": location, "command": line}
    output.send(Reply(told, text), as_json=as_json)


@hooks.command()
def uninstall(local: Local = False, as_json: AsJson = False) -> None:
    """Remove the hooks from Claude Code's settings. What they recorded is kept."""
    with reporting():
        path = installing.settings_file(local=local)
        if changed := installing.uninstall(path):
            failures.clear()
    text = f"Removed the hooks from {path}." if changed else f"{path} has no hooks of bethink's."
    output.send(Reply({"settings": str(path), "changed": changed}, text), as_json=as_json)
