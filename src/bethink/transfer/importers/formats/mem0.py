"""Import the result of mem0's `get_all`, saved as JSON: a list, alone or under "results"."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY
from bethink.transfer.importers.files import File, JsonScanner, with_place
from bethink.transfer.importers.turns import Found, LeftOut, Turn, field, optional

NAME = "mem0"

_LIST_KEYS = ("results", "memories")
_MEMORY_KEYS = {"id", "hash", "user_id", "agent_id", "run_id", "created_at"}
_METADATA_KEYS = ("agent_id", "app_id", "run_id", "categories", "expiration_date")


def recognises(file: File) -> bool:
    """Return whether the file begins with a memory, or with a page of them."""
    pages = (file.first, file.first.get("results"))
    listed = (e for page in pages for name in _LIST_KEYS for e in optional(page, name, list)[:1])
    return any(map(_is_memory, [file.first, *listed]))


def read(file: File) -> Iterator[Found]:
    """Yield a message for each memory. Each user's memories form a separate history."""
    if _is_memory(file.first):
        yield from file.each(_parse_memory)
        return
    with file.scanner() as scanner:
        for _ in scanner.record_places():  # Pages from mem0's platform may follow one another.
            for key in scanner.members():
                yield from _read_member(key, scanner)


def _is_memory(record: object) -> bool:
    return (
        isinstance(record, Mapping) and "memory" in record and not _MEMORY_KEYS.isdisjoint(record)
    )


def _read_member(key: str, scanner: JsonScanner) -> Iterator[Found]:
    # A page from the platform may wrap a whole result.
    if key in _LIST_KEYS and scanner.peek() == "{":
        for inner in scanner.members():
            yield from _read_list(inner, scanner)
    else:
        yield from _read_list(key, scanner)


def _read_list(key: str, scanner: JsonScanner) -> Iterator[Found]:
    if key in _LIST_KEYS and scanner.peek() != "n":  # null
        for place in scanner.items():
            yield from with_place(_parse_memory(scanner.value()), place)
    elif key == "relations" and scanner.peek() == "[":
        # They repeat what the memories say, and do not say which user they belong to.
        yield from (LeftOut("relations of mem0's graph") for _ in scanner.items())


def _parse_memory(record: Mapping[str, Any]) -> Iterator[Found]:
    text = "" if _is_memory(record) and not record["memory"] else field(record, "memory", str)
    metadata = {name: record[name] for name in _METADATA_KEYS if record.get(name)}
    if MEM0_EXPIRY_KEY in metadata:
        # This marks the expiry date as mem0's, so that it takes effect.
        metadata[MEM0_COLLECTION_KEY] = None
    user, id = record.get("user_id"), record.get("id")
    at = record.get("updated_at") or record.get("created_at")
    fields = {
        "text": text,
        "role": "assistant" if record.get("role") == "assistant" else "user",
        "speaker": record.get("actor_id"),
        "actor": record.get("agent_id"),
        "session": record.get("run_id") or record.get("session_id"),
        # Without an id, the time as written becomes part of the generated one.
        "at": _in_utc(at) if id else at,
        "metadata": optional(record, "metadata", dict) | metadata,
    }
    yield Turn(
        fields,
        history=str(user) if user else None,
        id=str(id) if id else None,
        edited_at=None if at == record.get("created_at") else at,
    )


def _in_utc(at: object) -> object:
    """Convert a time to UTC. mem0 always writes Pacific time, which says nothing about the user."""
    # Any other format is parsed later, like all other times.
    with suppress(ValueError, OverflowError):
        if (moment := datetime.fromisoformat(str(at))).tzinfo:
            return moment.astimezone(UTC)
    return at
