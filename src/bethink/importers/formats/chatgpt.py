"""ChatGPT's data export. A conversation is a tree, of which the user kept one branch."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bethink.errors import InputError
from bethink.importers.files import File
from bethink.importers.turns import ABANDONED, Found, LeftOut, Turn, field, fingerprint

NAME = "ChatGPT"

_UNSAID = {"thoughts", "reasoning_recap", "model_editable_context", "user_editable_context"}
_BROWSING = re.compile(r"browser|web(\.\w+)?")
_SOURCE_MARK = re.compile(
    "【[^【】†]{0,40}†[^【】]{0,400}】|\ue200(?:file)?cite[^\ue200\ue201]*\ue201"
)
_ENTITY_MARK = re.compile('\ue200entity\ue202\\["[^"]*", ?"([^"]*)"[^\ue200\ue201]*\ue201')
_OTHER_MARK = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]")


def recognises(file: File) -> bool:
    return isinstance(file.first.get("mapping"), Mapping)


def read(file: File) -> Iterator[Found]:
    return file.each(_turns)


def _turns(record: Mapping[str, Any]) -> Iterator[Found]:
    nodes = field(record, "mapping", Mapping)
    branch = _kept_branch(nodes, record.get("current_node"))
    yield from (ABANDONED for id, node in nodes.items() if id not in branch and node.get("message"))
    session = record.get("conversation_id") or record.get("id") or fingerprint(list(branch)[:1])
    metadata = {"title": record["title"]} if record.get("title") else {}
    at = record.get("create_time")
    for id, message in branch.items():
        if message is None:
            continue
        author = field(message, "author", Mapping)
        at = message.get("create_time") or at
        if _is_backstage(message):
            yield LeftOut("hidden prompts, reasoning and browser clicks")
        else:
            text = _text(field(message, "content", Mapping))
            role = author.get("role") if author.get("role") != "critic" else "system"
            fields = {
                "text": _without_marks(text) if role == "assistant" else text,
                "role": role,
                "speaker": author.get("name") if role == "tool" else None,
                "session": session,
                "at": at,
                "metadata": metadata,
            }
            yield Turn(fields, f"message {id}", id=f"{session}/{id}")


def _kept_branch(nodes: Mapping[str, Any], current: object) -> dict[str, Any]:
    """Each node's message, from the root to `current`. Without one, to the newest leaf."""
    if not all(isinstance(node, Mapping) for node in nodes.values()):
        raise InputError("'mapping' holds something other than nodes. Export the file again.")
    parents = {id: str(node.get("parent")) for id, node in nodes.items()}
    if not isinstance(current, str) or current not in nodes:
        inner = set(parents.values())
        leaves = [id for id in reversed(list(nodes)) if id not in inner]
        current = max(leaves, key=lambda id: _created(nodes[id].get("message")), default="")
    branch: dict[str, Any] = {}
    while current in nodes and current not in branch:
        branch[current] = nodes[current].get("message")
        current = parents[current]
    return dict(reversed(branch.items()))


def _created(message: object) -> float:
    at = message.get("create_time") if isinstance(message, Mapping) else None
    return at if isinstance(at, int | float) else 0


def _is_backstage(message: Mapping[str, Any]) -> bool:
    """Hidden prompts, reasoning and the assistant's clicks, which the user never saw."""
    metadata = message.get("metadata")
    return bool(
        (isinstance(metadata, Mapping) and metadata.get("is_visually_hidden_from_conversation"))
        or str(field(message, "content", Mapping).get("content_type")) in _UNSAID
        or _BROWSING.fullmatch(str(message.get("recipient")))
    )


def _text(content: Mapping[str, Any]) -> str:
    parts = content.get("parts")
    if not isinstance(parts, list):
        parts = [content.get("text") or content.get("result")]
    return "\n".join(text for part in parts if (text := _part(part)))


def _part(part: object) -> str:
    if isinstance(part, Mapping):  # a transcribed recording, or a pointer to a file
        image = part.get("content_type") == "image_asset_pointer"
        return "[image]" if image else _part(part.get("text"))
    return part if isinstance(part, str) else ""


def _without_marks(text: str) -> str:
    """ChatGPT's own links to its sources mean nothing outside it."""
    return _OTHER_MARK.sub("", _ENTITY_MARK.sub(r"\1", _SOURCE_MARK.sub("", text)))
