"""Add the hooks to Claude Code's settings, or remove them, without changing anything else."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote

from bethink import settings
from bethink.errors import InputError, prefix_errors
from bethink.nlp.text.decoding import wrap_as_text
from bethink.storage import atomic
from bethink.transfer.agent_logs.projects import find_repository

_HookSettings = dict[str, list[Any]]
"""The "hooks" setting: a list of groups for each event. A group has a matcher and handlers."""

_MODULE = "bethink.integrations.claude_code"
_RUNS_OUR_MODULE = re.compile(rf"\s-m {re.escape(_MODULE)}(?:\s|$)")
_MIN_CLAUDE_CODE_VERSION = (2, 1, 139)  # An older version ignores a hook's "args".
_HOOK_TIMEOUT_SECONDS = 10  # The hook's own watchdog ends it sooner.
_VERSION_TIMEOUT_SECONDS = 10
_URL_PASSWORD = re.compile(r"://[^:/]*:.*@|password=", re.IGNORECASE | re.DOTALL)


def install_hooks(path: Path, argv: Sequence[str]) -> bool:
    """Set up hooks that run `argv`, replacing any of ours. Return whether the file changed."""
    program, *arguments = argv
    # With "args", Claude Code starts the program directly, without a shell.
    handler = {"type": "command", "command": program, "args": arguments}
    foreground = {**handler, "timeout": _HOOK_TIMEOUT_SECONDS}
    background = {**handler, "async": True}
    settling = {**background, "args": [*arguments, "--settle"]}
    return _update_settings(
        path,
        {
            "SessionStart": [foreground, settling],
            "UserPromptSubmit": [foreground],
            "PostToolUse": [background],
            "PostToolUseFailure": [background],
            # `claude -p` kills background hooks when it finishes, which would lose the reply.
            "Stop": [foreground, settling],
        },
    )


def uninstall_hooks(path: Path) -> bool:
    """Remove our hooks from a settings file. Return whether the file changed."""
    return _update_settings(path, {})


def settings_path(*, local: bool) -> Path:
    """Return the path of the user's Claude Code settings, or with `local`, of the project's."""
    if local:
        repo = find_repository(Path.cwd())
        return (repo.checkout if repo else Path.cwd()) / ".claude" / "settings.local.json"
    return (
        settings.absolute_path(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "settings.json"
    )


def hook_command(*, store: str | None, encoder: str | None) -> list[str]:
    """Return the program and arguments that run a hook.

    A hook may run in any folder, so paths are made absolute, and `-P` stops Python from importing
    that folder's modules.
    """
    argv = [Path(sys.executable).as_posix(), "-P", "-m", _MODULE]
    if store is not None:
        argv.append(f"--store={_resolve_store(store)}")
    if encoder is not None:
        folder = settings.absolute_path(encoder)
        is_folder = encoder != "" and folder.is_dir()
        argv.append(f"--encoder={folder.as_posix() if is_folder else encoder}")
    return argv


def require_recent_claude_code() -> None:
    """Raise `InputError` if Claude Code is so old that the hooks would do nothing.

    If Claude Code or its version cannot be found, it is assumed to be recent enough.
    """
    if (program := shutil.which("claude")) is None:
        return
    try:
        output = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, timeout=_VERSION_TIMEOUT_SECONDS
        )
    except (OSError, subprocess.SubprocessError):
        return
    version = re.match(rb"(\d+)\.(\d+)\.(\d+) \(Claude Code\)", output)
    if version and tuple(map(int, version.groups())) < _MIN_CLAUDE_CODE_VERSION:
        raise InputError(
            f"The hooks need Claude Code {'.'.join(map(str, _MIN_CLAUDE_CODE_VERSION))} or later, "
            f"and {program} is older. Run `claude update`, and try again."
        )


def _resolve_store(store: str) -> str:
    """Return the store as the settings may name it: an absolute path, or a URL with no password."""
    if store in ("", ":memory:"):
        raise InputError("The hooks need a persistent store. Name a file or a postgresql:// URL.")
    if settings.url_scheme(store) is None:
        return settings.absolute_path(store).as_posix()
    if _URL_PASSWORD.search(unquote(store)):
        raise InputError(
            "The store's URL has a password, which must not be saved in Claude Code's settings. "
            "Leave it out, and put it in ~/.pgpass or PGPASSWORD."
        )
    return store


def _update_settings(path: Path, handlers: Mapping[str, list[Any]]) -> bool:
    """Make `handlers` our only hooks in a settings file. Return whether the file changed."""
    with _explaining_errors(path):
        text = _read_settings_text(path)
        document = _parse_settings(text)
        before = document.get("hooks") or {}
        after = _replace_our_handlers(before, handlers)
        if after == before:
            return False
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError("it is read-only. Make it writable, and try again.")
        if after:
            document["hooks"] = after
        else:
            del document["hooks"]
        atomic.write_bytes(path, _serialise_settings(document, like=text))
    return True


def _replace_our_handlers(hooks: _HookSettings, handlers: Mapping[str, list[Any]]) -> _HookSettings:
    """Return the hooks with `handlers` in place of ours.

    Our new group takes the position of the old one. A group or an event that held only our
    handlers is removed, but an event that was already empty stays.
    """
    result = {}
    for event in {**hooks, **handlers}:
        to_insert = [{"hooks": handlers[event]}] if event in handlers else []
        old_groups = hooks.get(event, [])
        groups = []
        for group in old_groups:
            members = group.get("hooks") if isinstance(group, dict) else None
            if not isinstance(members, list) or not any(map(_is_our_handler, members)):
                groups.append(group)
            elif others := [member for member in members if not _is_our_handler(member)]:
                groups.append({**group, "hooks": others})
            else:
                groups += to_insert
                to_insert = []
        groups += to_insert
        if groups or not old_groups:
            result[event] = groups
    return result


def _is_our_handler(handler: object) -> bool:
    """Return whether a handler runs our module, either from "args" or from a shell command."""
    if not isinstance(handler, dict):
        return False
    arguments = handler["args"] if isinstance(handler.get("args"), list) else []
    return bool(_RUNS_OUR_MODULE.search(" ".join(map(str, [handler.get("command"), *arguments]))))


def _read_settings_text(path: Path) -> str:
    """Return a file's text with its line endings unchanged, or "" if the file does not exist."""
    if not path.exists():
        return ""
    decoded = wrap_as_text(io.BytesIO(path.read_bytes()))
    assert isinstance(decoded, io.TextIOWrapper)
    decoded.reconfigure(newline="")
    return decoded.read()


def _parse_settings(text: str) -> dict[str, Any]:
    def reject_constant(name: str) -> NoReturn:  # Python accepts NaN and Infinity; JSON does not.
        raise ValueError(f"it has {name}")

    try:
        document = json.loads(text if text.strip() else "{}", parse_constant=reject_constant)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not valid JSON ({error}). Fix it, and try again.") from error
    if not isinstance(document, dict):
        raise InputError("it is not a JSON object. Fix it, and try again.")
    hooks = document.get("hooks") or {}
    if not isinstance(hooks, dict) or not all(isinstance(each, list) for each in hooks.values()):
        raise InputError('its "hooks" must have a list for each event. Fix it, and try again.')
    return document


def _serialise_settings(document: Mapping[str, Any], *, like: str) -> bytes:
    """Return JSON with the indent and line endings of `like`, in UTF-8 as Claude Code expects."""
    indent = re.search(r'[\r\n]([ \t]+)"', like)
    text = json.dumps(document, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    return text.replace("\n", "\r\n" if "\r\n" in like else "\n").encode(errors="backslashreplace")


@contextmanager
def _explaining_errors(path: Path) -> Iterator[None]:
    """Turn any problem with the file into an `InputError` that says it was not changed."""
    with prefix_errors(f"{path} was not changed"):
        try:
            yield
        except UnicodeError as error:
            raise InputError("it cannot be decoded. Save it as UTF-8, and try again.") from error
        except OSError as error:
            raise InputError(f"{error.strerror}. Check the file and its folder.") from error
