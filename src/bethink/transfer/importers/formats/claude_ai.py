"""Claude.ai's data export. It lists the messages of every branch of a conversation."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from bethink.transfer.importers import files
from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import (
    ABANDONED,
    Found,
    LeftOut,
    Turn,
    field,
    fingerprint,
    optional,
)

NAME = "Claude.ai"

_Message = Mapping[str, Any]
_UNSAID = re.compile("thinking|tool_")
_BACKSTAGE = re.compile(
    r"```\s*(?:This block is not supported on your current device yet"
    r"|Viewing artifacts created via the Analysis Tool[^`]{0,200})\.?\s*```"
    r"|<antThinking>[^<]*</antThinking>"
)


def recognises(file: File) -> bool:
    return any("chat_messages" in each for each in files.opening(file, "conversations"))


def read(file: File) -> Iterator[Found]:
    return files.each(file, "conversations", _turns)


def _turns(record: Mapping[str, Any]) -> Iterator[Found]:
    listed = field(record, "chat_messages", list) if record.get("chat_messages") else []
    kept = _kept_branch(listed, optional(record, "current_leaf_message_uuid", str))
    yield from [] if listed else [LeftOut("conversations without messages")]
    yield from [ABANDONED] * (len(listed) - len(kept))
    session = record.get("uuid") or fingerprint(record.get("name"), record.get("created_at"))
    metadata = {"title": record["name"]} if record.get("name") else {}
    at = record.get("created_at")
    for number, message in enumerate(kept, 1):
        role = optional(message, "role", str) or field(message, "sender", str)
        at = message.get("created_at") or at
        blocks = optional(message, "content", list)
        if any(optional(block, "type", str).startswith("tool_") for block in blocks):
            yield LeftOut("uses of tools, and artifacts")
        text = "\n".join(filter(None, [*_attached(message), _said(message, blocks)]))
        fields = {"text": text, "role": role, "session": session, "at": at, "metadata": metadata}
        id = message.get("uuid") or fingerprint(number, at)
        yield Turn(fields, f"message {number}", id=f"{session}/{id}", is_in_order=True)


def _kept_branch(listed: Sequence[_Message], leaf: str) -> list[_Message]:
    """From the root to the leaf, or else to the newest message. Older exports name no parents."""
    by_id = {optional(each, "uuid", str): each for each in listed}
    parents = {id: optional(each, "parent_message_uuid", str) for id, each in by_id.items()}
    roots = {parent for parent in parents.values() if parent not in by_id}
    if "" in by_id or len(roots) != 1 or roots.issuperset(parents.values()):
        return list(listed)  # no links, or broken ones: what was abandoned cannot be told
    if leaf not in by_id:
        leaf = max(reversed(by_id), key=lambda id: optional(by_id[id], "created_at", str))
    branch: dict[str, _Message] = {}
    while leaf in by_id and leaf not in branch:
        branch[leaf], leaf = by_id[leaf], parents[leaf]
    return list(reversed(branch.values()))


def _said(message: _Message, blocks: Sequence[object]) -> str:
    """Where there are blocks, `text` repeats them with the model's reasoning mixed in."""
    shown = [each for each in blocks if not _UNSAID.search(optional(each, "type", str))]
    parts = [(e if isinstance(e, str) else optional(e, "text", str)).strip() for e in shown]
    if not any(parts) and len(shown) == len(blocks):
        parts = [optional(message, "text", str) or optional(message, "content", str)]
    return _BACKSTAGE.sub("", "\n\n".join(filter(None, parts))).strip()


def _attached(message: _Message) -> list[str]:
    """By name alone: a file's text may be anyone's."""
    files = [*optional(message, "attachments", list), *optional(message, "files", list)]
    names = dict.fromkeys(optional(each, "file_name", str) for each in files)
    return [f"[file: {name}]" for name in names if name]
