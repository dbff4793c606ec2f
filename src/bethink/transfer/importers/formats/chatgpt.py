"""Import ChatGPT's data export. A conversation is a tree, and only the branch in use is read."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bethink.errors import InputError
from bethink.nlp.dates import timestamps
from bethink.transfer.importers import files, turns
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

NAME = "ChatGPT"

_HIDDEN_CONTENT_TYPES = {
    "thoughts",
    "reasoning_recap",
    "model_editable_context",
    "user_editable_context",
}
_BROWSING = re.compile(r"browser|web(\.\w+)?")
_SOURCE_MARK = re.compile(
    "【[^【】†]{0,40}†[^【】]{0,400}】|\ue200(?:file)?cite[^\ue200\ue201]*\ue201"
)
_ENTITY_MARK = re.compile('\ue200entity\ue202\\["[^"]*", ?"([^"]*)"[^\ue200\ue201]*\ue201')
_OTHER_MARK = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]")


def recognises(file: File) -> bool:
    """Return whether the file holds conversations that have a "mapping" of nodes."""
    records = files.first_unwrapped_records(file, "conversations")
    return any(isinstance(each.get("mapping"), Mapping) for each in records)


def read(file: File) -> Iterator[Found]:
    """Yield the messages that the user saw in each conversation."""
    return files.parse_unwrapped_records(file, "conversations", _parse_conversation)


def _parse_conversation(record: Mapping[str, Any]) -> Iterator[Found]:
    if not record.get("mapping"):
        yield LeftOut("conversations without messages")
        return
    nodes = {id: node or {} for id, node in field(record, "mapping", Mapping).items()}
    branch = _kept_branch(nodes, record.get("current_node"))
    yield from (ABANDONED for id, node in nodes.items() if id not in branch and node.get("message"))
    session = record.get("conversation_id") or record.get("id") or fingerprint(list(branch)[:1])
    metadata = {"title": record["title"]} if record.get("title") else {}
    at = record.get("create_time")
    for id, message in branch.items():
        if not message:
            continue
        author = field(message, "author", Mapping)
        at = message.get("create_time") or at
        if _is_hidden(message):
            yield LeftOut("hidden prompts, reasoning and browser clicks")
        else:
            text = "\n".join(
                filter(None, [*_attachment_labels(message), _content_text(message.get("content"))])
            )
            role = author.get("role") if author.get("role") != "critic" else "system"
            fields = {
                "text": _without_marks(text) if role == "assistant" else text,
                "role": role,
                "speaker": author.get("name") if role == "tool" else None,
                "session": session,
                "at": timestamps.from_unix(at) if isinstance(at, int | float) else at,
                "metadata": metadata,
            }
            yield Turn(fields, f"message {id}", id=f"{session}/{id}", is_in_order=True)


def _kept_branch(nodes: Mapping[str, Any], current: object) -> dict[str, Any]:
    """Return each node's message by id, from the root to `current`, or else to the newest leaf.

    Where links are missing there are several trees. None of them was abandoned, so each one
    contributes a branch.
    """
    if not all(isinstance(node, Mapping) for node in nodes.values()):
        raise InputError("'mapping' holds something other than nodes. Export the file again.")
    parents = {str(c): id for id, node in nodes.items() for c in optional(node, "children", list)}
    parents |= {id: str(node["parent"]) for id, node in nodes.items() if node.get("parent")}
    ages = {
        id: (_create_time(node.get("message")), n) for n, (id, node) in enumerate(nodes.items())
    }
    leaves = sorted(nodes.keys() - parents.values(), key=ages.__getitem__, reverse=True)
    seen, branches = set[str](), []
    for tip in [current, *leaves] if isinstance(current, str) and current in nodes else leaves:
        path: dict[str, None] = {}
        id: str | None = tip
        while id is not None and id not in seen and id not in path:
            path[id], id = None, parents.get(id)
        if id not in seen:
            branches.append([each for each in reversed(path) if each in nodes])
        seen.update(path)
    branches.sort(key=lambda branch: max(map(ages.__getitem__, branch)))
    return {id: nodes[id].get("message") for branch in branches for id in branch}


def _create_time(message: object) -> float:
    at = message.get("create_time") if isinstance(message, Mapping) else None
    return at if isinstance(at, int | float) else 0


def _is_hidden(message: Mapping[str, Any]) -> bool:
    """Return whether the user never saw the message: a hidden prompt, reasoning or browsing."""
    metadata = message.get("metadata")
    return bool(
        (isinstance(metadata, Mapping) and metadata.get("is_visually_hidden_from_conversation"))
        or optional(message.get("content"), "content_type", str) in _HIDDEN_CONTENT_TYPES
        or _BROWSING.fullmatch(str(message.get("recipient")))
    )


def _attachment_labels(message: Mapping[str, Any]) -> Iterator[str]:
    """Yield a label for each attached file, except images, which are among the message's parts."""
    for file in optional(message.get("metadata"), "attachments", list):
        kind = optional(file, "mime_type", str) or optional(file, "mimeType", str)
        if not kind.startswith("image/") and not optional(file, "width", int):
            yield turns.format_attachment("file", optional(file, "name", str))


def _content_text(content: object) -> str:
    if not isinstance(content, Mapping):
        return _part_text(content)
    parts = content.get("parts")
    if not isinstance(parts, list):
        parts = [content.get("text") or content.get("result")]
    return "\n".join(text for part in parts if (text := _part_text(part)))


def _part_text(part: object) -> str:
    if isinstance(part, Mapping):  # This is a transcribed recording, or a pointer to a file.
        image = part.get("content_type") == "image_asset_pointer"
        return "[image]" if image else _part_text(part.get("text"))
    return part if isinstance(part, str) else ""


def _without_marks(text: str) -> str:
    """Remove ChatGPT's markup for citations and entities, which means nothing outside it."""
    return _OTHER_MARK.sub("", _ENTITY_MARK.sub(r"\1", _SOURCE_MARK.sub("", text)))
