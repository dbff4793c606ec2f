"""Put the hooks into Claude Code's settings, or take them out, and change nothing else."""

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
from bethink.errors import InputError, at_place
from bethink.nlp.text.decoding import text_of
from bethink.storage import atomic
from bethink.transfer.agent_logs.projects import repository

Hooks = dict[str, list[Any]]
"""For each event, its groups. A group has a matcher and a list of handlers."""

_MODULE = "bethink.integrations.claude_code"
_OURS = re.compile(rf"\s-m {re.escape(_MODULE)}(?:\s|$)")
_MIN_VERSION = (2, 1, 139)  # of Claude Code; an older one drops a hook's "args"
_TIMEOUT = 10  # seconds; the hook ends itself sooner
_PASSWORD = re.compile(r"://[^:/]*:.*@|password=", re.IGNORECASE | re.DOTALL)


def settings_file(*, local: bool) -> Path:
    if local:
        found = repository(Path.cwd())
        return (found.checkout if found else Path.cwd()) / ".claude" / "settings.local.json"
    return settings.absolute(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude") / "settings.json"


def command(*, store: str | None, encoder: str | None) -> list[str]:
    """A hook runs in any folder, so paths are absolute. `-P` keeps that folder's modules out."""
    words = [Path(sys.executable).as_posix(), "-P", "-m", _MODULE]
    if store is not None:
        words.append(f"--store={_lasting(store)}")
    if encoder is not None:
        folder = settings.absolute(encoder)
        is_folder = encoder and folder.is_dir()
        words.append(f"--encoder={folder.as_posix() if is_folder else encoder}")
    return words


def require_recent_claude_code() -> None:
    """Refuse a version under which the hooks would do nothing. One that is not found may do."""
    if (program := shutil.which("claude")) is None:
        return
    try:
        printed = subprocess.check_output(
            [program, "--version"], stdin=subprocess.DEVNULL, timeout=_TIMEOUT
        )
    except (OSError, subprocess.SubprocessError):
        return
    found = re.match(rb"(\d+)\.(\d+)\.(\d+) \(Claude Code\)", printed)
    if found and tuple(map(int, found.groups())) < _MIN_VERSION:
        raise InputError(
            f"The hooks need Claude Code {'.'.join(map(str, _MIN_VERSION))} or later, and "
            f"{program} is older. Run `claude update`, and try again."
        )


def install(path: Path, command: Sequence[str]) -> bool:
    """Says whether the file changed. With "args", Claude Code starts a hook without any shell."""
    program, *arguments = command
    handler = {"type": "command", "command": program, "args": arguments}
    hook, background = {**handler, "timeout": _TIMEOUT}, {**handler, "async": True}
    settling = {**background, "args": [*arguments, "--settle"]}
    # A reply is not recorded in the background, since `claude -p` ends such hooks when it is done.
    return _rewrite(
        path,
        {
            "SessionStart": [hook, settling],
            "UserPromptSubmit": [hook],
            "PostToolUse": [background],
            "PostToolUseFailure": [background],
            "Stop": [hook, settling],
        },
    )


def uninstall(path: Path) -> bool:
    """Says whether the file changed."""
    return _rewrite(path, {})


def _lasting(store: str) -> str:
    if store in ("", ":memory:"):
        raise InputError("The hooks need a store that lasts. Name a file or a postgresql:// URL.")
    if settings.url_scheme(store) is None:
        return settings.absolute(store).as_posix()
    if _PASSWORD.search(unquote(store)):
        raise InputError(
            "The store's URL has a password, which must not stand in Claude Code's settings. "
            "Leave it out, and put it in ~/.pgpass or PGPASSWORD."
        )
    return store


def _rewrite(path: Path, handlers: Mapping[str, list[Any]]) -> bool:
    with _explaining(path):
        text = _read(path)
        whole = _parsed(text)
        before = whole.get("hooks") or {}
        after = _with_only(handlers, before)
        if after == before:
            return False
        if path.exists() and not os.access(path, os.W_OK):
            raise InputError("it is read-only. Make it writable, and try again.")
        whole["hooks"] = after
        if not after:
            del whole["hooks"]
        atomic.replace(path, _written_like(text, whole))
    return True


def _with_only(handlers: Mapping[str, list[Any]], hooks: Hooks) -> Hooks:
    """With these as our handlers. What holds nothing once ours are gone goes too."""
    changed = {}
    for event in {**hooks, **handlers}:
        ours = [{"hooks": handlers[event]}] if event in handlers else []
        groups = hooks.get(event, [])
        kept = []
        for group in groups:
            held = group.get("hooks") if isinstance(group, dict) else None
            if not isinstance(held, list) or not any(map(_is_ours, held)):
                kept.append(group)
            elif others := [each for each in held if not _is_ours(each)]:
                kept.append({**group, "hooks": others})
            else:
                kept, ours = kept + ours, []
        if kept or ours or not groups:
            changed[event] = kept + ours
    return changed


def _is_ours(handler: object) -> bool:
    """Whether it runs our module, from a list of arguments or from a line for the shell."""
    if not isinstance(handler, dict):
        return False
    arguments = handler["args"] if isinstance(handler.get("args"), list) else []
    return bool(_OURS.search(" ".join(map(str, [handler.get("command"), *arguments]))))


def _read(path: Path) -> str:
    if not path.exists():
        return ""
    decoded = text_of(io.BytesIO(path.read_bytes()))
    assert isinstance(decoded, io.TextIOWrapper)
    decoded.reconfigure(newline="")
    return decoded.read()


def _parsed(text: str) -> dict[str, Any]:
    def refuse(word: str) -> NoReturn:
        raise ValueError(f"it has {word}")

    try:
        whole = json.loads(text if text.strip() else "{}", parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise InputError(f"it is not JSON ({error}). Mend it, and try again.") from error
    if not isinstance(whole, dict):
        raise InputError("it holds no JSON object. Mend it, and try again.")
    hooks = whole.get("hooks") or {}
    if not isinstance(hooks, dict) or not all(isinstance(each, list) for each in hooks.values()):
        raise InputError('its "hooks" must give a list for each event. Mend it, and try again.')
    return whole


def _written_like(old: str, whole: Mapping[str, Any]) -> bytes:
    """With the old indent and line ends, and always as UTF-8, which is what Claude Code reads."""
    indent = re.search(r'[\r\n]([ \t]+)"', old)
    text = json.dumps(whole, indent=indent[1] if indent else 2, ensure_ascii=False) + "\n"
    return text.replace("\n", "\r\n" if "\r\n" in old else "\n").encode(errors="backslashreplace")


@contextmanager
def _explaining(path: Path) -> Iterator[None]:
    with at_place(f"{path} was left as it is"):
        try:
            yield
        except UnicodeError as error:
            raise InputError("it is not text. Save it as UTF-8, and try again.") from error
        except OSError as error:
            raise InputError(f"{error.strerror}. Check the file and its folder.") from error
