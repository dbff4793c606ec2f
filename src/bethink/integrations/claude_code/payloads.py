"""Read what Claude Code passes to a hook: a JSON payload, and the transcript that it names.

Error messages are saved in a file, so they name fields but never quote their values. The hook
imports this module before its watchdog starts, so its imports must stay light.
"""

import json
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Self

from bethink import limits, settings
from bethink.errors import InputError

MAX_PAYLOAD_BYTES = 50_000_000

_REMEDY = "If Claude Code sent it, update Claude Code and bethink."

_TRANSCRIPT_TAIL_BYTES = 1 << 22  # A whole transcript may have hundreds of megabytes.
# Claude Code may start the hook before it has written the reply to the transcript.
_MAX_TRANSCRIPT_READS = 10
_TRANSCRIPT_RETRY_SECONDS = 0.1


@dataclass(frozen=True)
class HookPayload:
    """The JSON object that a hook receives on standard input."""

    fields: Mapping[str, Any]
    at: datetime
    """When the hook started. This orders messages, as background hooks may finish in any order."""

    @classmethod
    def parse(cls, data: bytes, at: datetime) -> Self:
        """Parse a hook's input. Raise `InputError` if it is too large, or is not a JSON object."""
        if len(data) > MAX_PAYLOAD_BYTES:
            raise InputError(
                f"The hook's input is over {MAX_PAYLOAD_BYTES // 10**6} MB, and was not recorded. "
                "Check the program that runs the hook."
            )
        text = data.decode("utf-8-sig", errors="replace")
        if len(text) > limits.MAX_VALUES:  # A shorter text cannot hold too many values.
            limits.check_json("The hook's input", text)
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"The hook's input is not JSON. {_REMEDY}") from error
        if not isinstance(fields, dict):
            raise InputError(f"The hook's input is not a JSON object. {_REMEDY}")
        return cls(fields, at)

    def require_text(self, name: str) -> str:
        """Return a field's text. Raise `InputError` if it is missing, or is not a string."""
        if not isinstance(value := self.fields.get(name), str):
            raise InputError(f"The hook's input has no text in {name!r}. {_REMEDY}")
        return value

    def get_text(self, name: str) -> str:
        """Return a field's text, or an empty string if it is missing or null."""
        return "" if self.fields.get(name) is None else self.require_text(name)

    @property
    def event(self) -> str:
        """The event's name, such as "UserPromptSubmit"."""
        return self.require_text("hook_event_name")

    @property
    def session(self) -> str:
        """The id of Claude Code's session."""
        return self.require_text("session_id")

    @property
    def project(self) -> str:
        """The folder in which the session started. It stays the same if the agent moves."""
        return os.environ.get("CLAUDE_PROJECT_DIR") or self.folder

    @property
    def folder(self) -> str:
        """The agent's current folder. Older versions do not send it, but run the hook there."""
        return self.get_text("cwd") or str(Path.cwd())


def read_last_reply(transcript: str) -> str:
    """Return the reply that ended the latest turn of a transcript.

    Older versions of Claude Code pass a hook the transcript's path instead of the reply. If the
    turn ended without text, the result is empty, and never an earlier turn's reply.
    """
    path = settings.absolute_path(transcript)
    for _ in range(_MAX_TRANSCRIPT_READS):
        if path.is_file() and (reply := _reply_text(_read_last_message(path))):
            return reply
        time.sleep(_TRANSCRIPT_RETRY_SECONDS)
    if not path.is_file():
        raise InputError("The hook was given neither a reply nor a transcript. Update Claude Code.")
    return ""


def _read_last_message(path: Path) -> dict[str, Any]:
    """Return the transcript's last record from the user or the main agent, or an empty dict."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TRANSCRIPT_TAIL_BYTES))
        lines = file.read().splitlines()
    for line in reversed(lines):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):  # The seek cut this line, or it is half written.
            continue
        if (
            isinstance(record, dict)
            and record.get("type") in ("user", "assistant")
            and not record.get("isSidechain")
        ):
            return record
    return {}


def _reply_text(record: dict[str, Any]) -> str:
    """Return the text of an assistant's record, or an empty string for any other record."""
    if record.get("type") != "assistant" or record.get("isApiErrorMessage"):
        return ""
    content = record["message"]["content"]
    if isinstance(content, str):
        return content.strip()
    return "\n".join(block["text"] for block in content if block["type"] == "text").strip()
