"""What Claude Code hands a hook. Errors name fields, never values, as they are kept in a file."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from bethink import limits
from bethink.errors import InputError

MOST_BYTES = 50_000_000

_REMEDY = "If Claude Code sent it, update Claude Code and bethink."


@dataclass(frozen=True)
class Payload:
    fields: Mapping[str, Any]
    at: datetime
    """When the hook began. Those that run in the background may finish in any order."""

    @classmethod
    def read(cls, sent: bytes, at: datetime) -> "Payload":
        if len(sent) > MOST_BYTES:
            raise InputError(
                f"The hook's input is over {MOST_BYTES // 10**6} MB, and was not recorded. "
                "Check what runs it."
            )
        text = sent.decode("utf-8-sig", errors="replace")
        if len(text) > limits.MOST_VALUES:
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
