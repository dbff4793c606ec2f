"""A turn's reply, from the session's transcript. Older versions hand a hook only its path."""

import json
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bethink import settings
from bethink.errors import InputError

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
