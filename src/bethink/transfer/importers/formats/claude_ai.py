"""Import Claude.ai's data export. It lists every branch, and only the one in use is read."""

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
_HIDDEN_BLOCK_TYPES = re.compile("thinking|tool_")
_HIDDEN_TEXT = re.compile(
    r"```\s*(?:This block is not supported on your current device yet"
    r"|Viewing artifacts created via the Analysis Tool[^`]{0,200})\.?\s*```"
    r"|<antThinking>[^<]*</antThinking>"
)


def recognises(file: File) -> bool:
    """Return whether the file holds conversations that have "chat_messages"."""
    return any(
        "chat_messages" in each for each in files.first_unwrapped_records(file, "conversations")
    )


def read(file: File) -> Iterator[Found]:
    """Yield the messages that the user saw in each conversation."""
    return files.parse_unwrapped_records(file, "conversations", _parse_conversation)


def _parse_conversation(record: Mapping[str, Any]) -> Iterator[Found]:
    listed = field(record, "chat_messages", list) if record.get("chat_messages") else []
    kept = _kept_branch(listed, optional(record, "current_leaf_message_uuid", str))
    if not listed:
        yield LeftOut("conversations without messages")
    for _ in range(len(listed) - len(kept)):
        yield ABANDONED
    session = record.get("uuid") or fingerprint(record.get("name"), record.get("created_at"))
    metadata = {"title": record["name"]} if record.get("name") else {}
    at = record.get("created_at")
    for number, message in enumerate(kept, 1):
        role = optional(message, "role", str) or field(message, "sender", str)
        at = message.get("created_at") or at
        blocks = optional(message, "content", list)
        if any(optional(block, "type", str).startswith("tool_") for block in blocks):
            yield LeftOut("uses of tools, and artifacts")
        text = "\n".join(
            filter(None, [*_attachment_labels(message), _visible_text(message, blocks)])
        )
        fields = {"text": text, "role": role, "session": session, "at": at, "metadata": metadata}
        id = message.get("uuid") or fingerprint(number, at)
        yield Turn(fields, f"message {number}", id=f"{session}/{id}", is_in_order=True)


def _kept_branch(listed: Sequence[_Message], leaf: str) -> list[_Message]:
    """Return the messages from the root to `leaf`, or else to the newest message."""
    by_id = {optional(each, "uuid", str): each for each in listed}
    parents = {id: optional(each, "parent_message_uuid", str) for id, each in by_id.items()}
    roots = {parent for parent in parents.values() if parent not in by_id}
    if "" in by_id or len(roots) != 1 or roots.issuperset(parents.values()):
        # Older exports have no links to parents. Without valid links, nothing shows what was
        # abandoned.
        return list(listed)
    if leaf not in by_id:
        leaf = max(reversed(by_id), key=lambda id: optional(by_id[id], "created_at", str))
    branch: dict[str, _Message] = {}
    while leaf in by_id and leaf not in branch:
        branch[leaf], leaf = by_id[leaf], parents[leaf]
    return list(reversed(branch.values()))


def _visible_text(message: _Message, blocks: Sequence[object]) -> str:
    """Return the message's text without the model's reasoning or its use of tools.

    The blocks are preferred, because the "text" field repeats them with the reasoning mixed in.
    """
    shown = [each for each in blocks if not _HIDDEN_BLOCK_TYPES.search(optional(each, "type", str))]
    parts = [
        (block if isinstance(block, str) else optional(block, "text", str)).strip()
        for block in shown
    ]
    if not any(parts) and len(shown) == len(blocks):
        parts = [optional(message, "text", str) or optional(message, "content", str)]
    return _HIDDEN_TEXT.sub("", "\n\n".join(filter(None, parts))).strip()


def _attachment_labels(message: _Message) -> list[str]:
    """Return a label for each attached file, without its text, which anyone may have written."""
    files = [*optional(message, "attachments", list), *optional(message, "files", list)]
    names = dict.fromkeys(optional(each, "file_name", str) for each in files)
    return [f"[file: {name}]" for name in names if name]
