"""The file of MCP's reference memory server: entities with observations, and their relations."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, LeftOut, Turn, field, fingerprint, optional

NAME = "MCP memory"

_SELF = re.compile(r"(default[ _-])?user", re.IGNORECASE)  # as the server's own prompt has it
_USER = "User"
_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def recognises(file: File) -> bool:
    records = (part for each in file.opening[:2] for part in _parts(each))
    return any(_is_entity(each) or _is_relation(each) for each in records)


def read(file: File) -> Iterator[Found]:
    return file.each(partial(_turns, at=file.source.modified))


def _turns(record: Mapping[str, Any], at: object) -> Iterator[Found]:
    for part in _parts(record):
        if _is_relation(part):
            relation = _HUMP.sub(" ", _spaced(field(part, "relationType", str))).lower()
            name, other = (_name(field(part, end, str)) for end in ("from", "to"))
            texts, metadata = [f"{name} {relation} {other}"], {}
        elif optional(part, "type", str) not in ("", "entity") and not _is_entity(part):
            yield LeftOut("records that are neither entities nor relations")
            continue
        else:
            name, kind = _name(field(part, "name", str)), optional(part, "entityType", str)
            texts = [f"{name} ({_spaced(kind)})"] if kind and name != _USER else []
            metadata = {"entity_type": kind}
            for each in optional(part, "observations", list):
                if isinstance(each, str) and each.strip():
                    texts.append(_about(name, each))
                else:
                    yield LeftOut("observations without text")
        for text in texts:
            fields = {"text": text, "session": f"memory/{name:.200}", "at": at}
            fields |= {"metadata": {"entity": name, **metadata}}
            yield Turn(fields, id=f"memory/{fingerprint(text)}")


def _about(name: str, observation: str) -> str:
    is_clear = name == _USER or observation.startswith(f"{name} ")
    return observation if is_clear else f"{name}: {observation}"


def _parts(record: Mapping[str, Any]) -> list[Any]:
    """A line of the file, or else the whole graph as the tool `read_graph` gives it."""
    if {"entities", "relations"}.isdisjoint(record):
        return [record]
    return [*optional(record, "entities", list), *optional(record, "relations", list)]


def _is_entity(record: object) -> bool:
    is_typed = optional(record, "type", str) == "entity" and optional(record, "observations", list)
    return bool(is_typed or optional(record, "entityType", str))


def _is_relation(record: object) -> bool:
    return isinstance(record, Mapping) and "relationType" in record


def _name(name: str) -> str:
    """John_Smith is a person, and parse_args a function."""
    if _SELF.fullmatch(name):
        return _USER
    return _spaced(name) if name[:1].isupper() and not name.isupper() else name


def _spaced(words: str) -> str:
    return words.replace("_", " ")
