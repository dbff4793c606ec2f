"""An entry as one JSON object, which people can read and which gives back the stored bytes."""

import json
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from bethink.exporting.rows import EntryRow, UnsoundError
from bethink.language.times import from_microseconds, microseconds
from bethink.ledger import chain

_EXACT_IN_A_DOUBLE = 2**53


def of(row: EntryRow) -> dict[str, Any]:
    """The row must have been checked."""
    payload, stored = None, {}
    if row.payload is not None:
        payload = json.loads(row.payload, parse_constant=lambda _: None)
        if chain.encode(payload) != row.payload or not _survives(payload):
            stored = {"stored": row.payload.decode()}
    return {
        "seq": row.seq,
        "kind": row.kind,
        "version": row.version,
        "target": row.target,
        "recorded_at": _moment(row.recorded_at),
        "payload": payload,
        **stored,
        "salt": None if row.salt is None else row.salt.hex(),
        "digest": row.digest.hex(),
        "hash": row.hash.hex(),
    }


def row_of(line: Mapping[str, Any]) -> EntryRow:
    try:
        return _row(**line)
    except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
        raise UnsoundError("This is not an entry as bethink writes one.") from error


def _row(
    *,
    seq: Any,
    kind: Any,
    version: Any,
    target: Any,
    recorded_at: Any,
    payload: Any,
    salt: Any,
    digest: Any,
    hash: Any,
    stored: Any = None,
) -> EntryRow:
    numbers = (seq, version, 0 if target is None else target)
    if not str.isascii(kind) or any(type(each) is not int for each in numbers):
        raise TypeError("a field has the wrong type")
    moment = microseconds(datetime.fromisoformat(recorded_at))
    if _moment(moment) != recorded_at:
        raise ValueError("the time was rewritten")
    if stored is not None and _loosely(stored) != _loosely(json.dumps(payload)):
        raise ValueError("the payload and its stored text differ")
    exact = stored.encode() if stored is not None else chain.encode(payload)
    return EntryRow(
        *(seq, kind, version, target, moment, _bytes(digest), _bytes(hash)),
        salt=None if salt is None else _bytes(salt),
        payload=None if payload is None else exact,
    )


def _survives(value: object) -> bool:
    """Whether jq or JavaScript would write it back alike.

    They hold every number as a double, and so write 1.0 as 1. JavaScript puts numeric keys first.
    """
    if isinstance(value, dict):
        return not any(map(str.isdecimal, value)) and all(map(_survives, value.values()))
    if isinstance(value, list):
        return all(map(_survives, value))
    if isinstance(value, float):
        return not value.is_integer()
    return not isinstance(value, int) or abs(value) <= _EXACT_IN_A_DOUBLE


def _loosely(text: str) -> str:
    """The same for two spellings of one value."""

    def number(spelled: str) -> float:
        return float(spelled) + 0.0  # without the sign of a zero

    value = json.loads(text, parse_int=number, parse_float=number, parse_constant=lambda _: None)
    return json.dumps(value, sort_keys=True)


def _moment(count: int) -> str:
    return from_microseconds(count).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _bytes(text: str) -> bytes:
    found = bytes.fromhex(text)
    if found.hex() != text:
        raise ValueError("the digits were rewritten")
    return found
