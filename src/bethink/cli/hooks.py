"""The commands that install and remove Claude Code's hooks."""

import shlex
from typing import Annotated

from typer import Option

from bethink import Memory
from bethink.cli.app import ENCODER_HELP, JsonOption, report_to_stderr
from bethink.cli.output import CommandResult, print_result
from bethink.integrations.claude_code import failures, install

_LocalOption = Annotated[
    bool,
    Option(
        "--local",
        help="Change this project's .claude/settings.local.json instead of your user settings.",
    ),
]


def install_claude_code_hooks(
    local: _LocalOption = False,
    store: Annotated[
        str | None,
        Option(
            help="The SQLite file, or postgresql:// URL without a password, that the hooks use. "
            "Defaults to BETHINK_STORE, or else a file in your user data folder."
        ),
    ] = None,
    encoder: Annotated[str | None, Option(help=ENCODER_HELP)] = None,
    as_json: JsonOption = False,
) -> None:
    """Add bethink's hooks to Claude Code's settings.

    The hooks record your sessions, in one scope for each project, and add relevant memories to
    your prompts. They never call an LLM. Your other settings are left unchanged.
    """
    with report_to_stderr():
        command = install.hook_command(store=store, encoder=encoder)
        install.require_recent_claude_code()
        # Hooks fail silently, so report a store or an encoder that cannot be used now.
        with Memory(store, encoder=encoder or "auto") as memory:
            location = memory.status().store
        path = install.settings_path(local=local)
        changed = install.install_hooks(path, command)
    opening = "Installed the hooks" if changed else "The hooks are already"
    text = f"{opening} in {path}. New sessions of Claude Code record to {location}."
    data = {
        "settings": str(path),
        "changed": changed,
        "store": location,
        "command": shlex.join(command),
    }
    print_result(CommandResult(data, text), as_json=as_json)


def uninstall_claude_code_hooks(local: _LocalOption = False, as_json: JsonOption = False) -> None:
    """Remove bethink's hooks from Claude Code's settings.

    What the hooks recorded stays in the store.
    """
    with report_to_stderr():
        path = install.settings_path(local=local)
        changed = install.uninstall_hooks(path)
        if changed:
            failures.clear()
    text = f"Removed the hooks from {path}." if changed else f"{path} has no hooks from bethink."
    print_result(CommandResult({"settings": str(path), "changed": changed}, text), as_json=as_json)
