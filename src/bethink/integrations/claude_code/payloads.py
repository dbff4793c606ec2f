"""What Claude Code hands a hook. Errors name fields, never values, as they are kept in a file."""

import json
import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from bethink import limits, settings
from bethink.errors import InputError

# MERGED integrations/claude_code/payloads: What Claude Code hands a hook. Errors name fields, never values, as they are kept in a file.

MAX_BYTES = 50_000_000

_REMEDY = "If Claude Code sent it, update Claude Code and bethink."


@dataclass(frozen=True)
class Payload:
    fields: Mapping[str, Any]
    at: datetime
    """When the hook began. Those that run in the background may finish in any order."""

    @classmethod
    def read(cls, sent: bytes, at: datetime) -> "Payload":
        if len(sent) > MAX_BYTES:
            raise InputError(
                f"The hook's input is over {MAX_BYTES // 10**6} MB, and was not recorded. "
                "Check what runs it."
            )
        text = sent.decode("utf-8-sig", errors="replace")
        if len(text) > limits.MAX_VALUES:
            limits.check_json("The hook's input", text)
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"The hook's input is not JSON. {_REMEDY}") from error
        if not isinstance(fields, dict):
            raise InputError(f"The hook's input is not a JSON object. {_REMEDY}")
        return cls(fields, at)

    def required(self, name: str) -> str:
        if not isinstance(value := self.fields.get(name), str):
            raise InputError(f"The hook's input has no text in {name!r}. {_REMEDY}")
        return value

    def optional(self, name: str) -> str:
        return "" if self.fields.get(name) is None else self.required(name)

    @property
    def event(self) -> str:
        return self.required("hook_event_name")

    @property
    def session(self) -> str:
        return self.required("session_id")

    @property
    def project(self) -> str:
        """Where the session began. `cwd` follows the agent wherever it goes."""
        return os.environ.get("CLAUDE_PROJECT_DIR") or self.folder

    @property
    def folder(self) -> str:
        """Where the agent is now. Older versions do not say, but run the hook there."""
        return self.optional("cwd") or str(Path.cwd())


# MERGED integrations/claude_code/transcripts: A turn's reply, from the session's transcript. Older versions hand a hook only its path.

_END = 1 << 22  # bytes; a transcript may have hundreds of megabytes
_LOOKS, _PAUSE = 10, 0.1  # seconds; Claude Code may start the hook before it has written the reply


def last_reply(transcript: str) -> str:
    """Empty if the turn ended without words. An earlier turn's reply is never given instead."""
    path = settings.absolute(transcript)
    for _ in range(_LOOKS):
        if path.is_file() and (reply := _reply_in(next(_said(path), {}))):
            return reply
        time.sleep(_PAUSE)
    if not path.is_file():
        raise InputError("The hook was given neither a reply nor a transcript. Update Claude Code.")
    return ""


def _said(path: Path) -> Iterator[dict[str, Any]]:
    """The records of the user and the main agent, the last first."""
    with path.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _END))
        lines = file.read().splitlines()
    for line in reversed(lines):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError):  # cut by the seek, or half written
            continue
        is_said = isinstance(record, dict) and record.get("type") in ("user", "assistant")
        if is_said and not record.get("isSidechain"):
            yield record


def _reply_in(record: dict[str, Any]) -> str:
    if record.get("type") != "assistant" or record.get("isApiErrorMessage"):
        return ""
    content = record["message"]["content"]
    if isinstance(content, str):
        return content.strip()
    return "\n".join(block["text"] for block in content if block["type"] == "text").strip()
