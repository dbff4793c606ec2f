"""Import the knowledge graph of MCP's reference memory server: entities and their relations."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, LeftOut, Turn, field, fingerprint, optional

NAME = "MCP memory"

# The server's own prompt calls the user "default_user".
_USER_ENTITY = re.compile(r"(default[ _-])?user", re.IGNORECASE)
_USER = "User"
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")


def recognises(file: File) -> bool:
    """Return whether one of the first two records holds an entity or a relation."""
    records = (part for each in file.first_records[:2] for part in _graph_items(each))
    return any(_is_entity(each) or _is_relation(each) for each in records)


def read(file: File) -> Iterator[Found]:
    """Yield a message for each entity, observation and relation, dated by the file's time."""
    return file.each(partial(_parse_record, at=file.source.modified))


def _parse_record(record: Mapping[str, Any], at: object) -> Iterator[Found]:
    for part in _graph_items(record):
        if _is_relation(part):
            relation = _CAMEL_CASE_BOUNDARY.sub(
                " ", _spaced(field(part, "relationType", str))
            ).lower()
            name, other = (_display_name(field(part, end, str)) for end in ("from", "to"))
            texts, metadata = [f"{name} {relation} {other}"], {}
        elif optional(part, "type", str) not in ("", "entity") and not _is_entity(part):
            yield LeftOut("records that are neither entities nor relations")
            continue
        else:
            name, kind = _display_name(field(part, "name", str)), optional(part, "entityType", str)
            texts = [f"{name} ({_spaced(kind)})"] if kind and name != _USER else []
            metadata = {"entity_type": kind}
            for each in optional(part, "observations", list):
                if isinstance(each, str) and each.strip():
                    texts.append(_with_subject(name, each))
                else:
                    yield LeftOut("observations without text")
        for text in texts:
            fields = {"text": text, "session": f"memory/{name:.200}", "at": at}
            fields |= {"metadata": {"entity": name, **metadata}}
            yield Turn(fields, id=f"memory/{fingerprint(text)}")


def _with_subject(name: str, observation: str) -> str:
    is_clear = name == _USER or observation.startswith(f"{name} ")
    return observation if is_clear else f"{name}: {observation}"


def _graph_items(record: Mapping[str, Any]) -> list[Any]:
    """Return the items in a line of the file, or in a whole graph from the `read_graph` tool."""
    if {"entities", "relations"}.isdisjoint(record):
        return [record]
    return [*optional(record, "entities", list), *optional(record, "relations", list)]


def _is_entity(record: object) -> bool:
    is_typed = optional(record, "type", str) == "entity" and optional(record, "observations", list)
    return bool(is_typed or optional(record, "entityType", str))


def _is_relation(record: object) -> bool:
    return isinstance(record, Mapping) and "relationType" in record


def _display_name(name: str) -> str:
    """Return the name with spaces for underscores if it is like John_Smith, not parse_args."""
    if _USER_ENTITY.fullmatch(name):
        return _USER
    return _spaced(name) if name[:1].isupper() and not name.isupper() else name


def _spaced(words: str) -> str:
    return words.replace("_", " ")
