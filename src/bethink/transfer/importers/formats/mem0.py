"""What mem0's `get_all` gives, saved as JSON: a list of memories, bare or under "results"."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from bethink.settings import MEM0_COLLECTION_KEY, MEM0_EXPIRY_KEY
from bethink.transfer.importers.files import File, Scanner, placed
from bethink.transfer.importers.turns import Found, LeftOut, Turn, field, optional

NAME = "mem0"

_LISTS = ("results", "memories")
_MARKS = {"id", "hash", "user_id", "agent_id", "run_id", "created_at"}
_KEPT = ("agent_id", "app_id", "run_id", "categories", "expiration_date")


def recognises(file: File) -> bool:
    pages = (file.first, file.first.get("results"))
    listed = (e for page in pages for name in _LISTS for e in optional(page, name, list)[:1])
    return any(map(_is_memory, [file.first, *listed]))


def read(file: File) -> Iterator[Found]:
    if _is_memory(file.first):
        yield from file.each(_turns)
        return
    with file.scanner() as scanner:
        for _ in scanner.places():  # the platform's pages, one after the other
            for key in scanner.members():
                yield from _listed(key, scanner)


def _is_memory(record: object) -> bool:
    return isinstance(record, Mapping) and "memory" in record and not _MARKS.isdisjoint(record)


def _listed(key: str, scanner: Scanner) -> Iterator[Found]:
    if key in _LISTS and scanner.peek() == "{":  # a page of the platform, around a whole result
        for inner in scanner.members():
            yield from _items(inner, scanner)
    else:
        yield from _items(key, scanner)


def _items(key: str, scanner: Scanner) -> Iterator[Found]:
    if key in _LISTS and scanner.peek() != "n":  # null
        for place in scanner.items():
            yield from placed(_turns(scanner.value()), place)
    elif key == "relations" and scanner.peek() == "[":
        # They say again what the memories do, and do not say whose they are.
        yield from (LeftOut("relations of mem0's graph") for _ in scanner.items())


def _turns(record: Mapping[str, Any]) -> Iterator[Found]:
    text = "" if _is_memory(record) and not record["memory"] else field(record, "memory", str)
    kept = {name: record[name] for name in _KEPT if record.get(name)}
    if MEM0_EXPIRY_KEY in kept:
        kept[MEM0_COLLECTION_KEY] = None  # This marks the date as mem0's, so that it takes effect.
    user, id = record.get("user_id"), record.get("id")
    at = record.get("updated_at") or record.get("created_at")
    fields = {
        "text": text,
        "role": "assistant" if record.get("role") == "assistant" else "user",
        "speaker": record.get("actor_id"),
        "actor": record.get("agent_id"),
        "session": record.get("run_id") or record.get("session_id"),
        "at": _in_utc(at) if id else at,  # with no id, the time as written is part of one
        "metadata": optional(record, "metadata", dict) | kept,
    }
    yield Turn(
        fields,
        history=str(user) if user else None,
        id=str(id) if id else None,
        edited_at=None if at == record.get("created_at") else at,
    )


def _in_utc(at: object) -> object:
    """mem0 writes Pacific time wherever it runs, so its offset says nothing of the user's day."""
    with suppress(ValueError, OverflowError):  # any other spelling is read like other times
        if (moment := datetime.fromisoformat(str(at))).tzinfo:
            return moment.astimezone(UTC)
    return at
