"""The export's format: a header, each scope followed by its entries, and an end that seals them.

The chain covers each entry, and a scope's record gives its length and its head. The checksum at the
end covers the scopes' records, since no hash of a chain covers a name.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from bethink.errors import InputError
from bethink.nlp.dates.timestamps import from_microseconds, microseconds
from bethink.storage.ledger import chain, validation
from bethink.transfer.exporters import rows
from bethink.transfer.exporters.rows import EntryRow, UnsoundError

# MERGED exporting/lines: An entry as one JSON object, which people can read and which gives back the stored bytes.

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


# MERGED exporting/archive: The export's format: a header, each scope followed by its entries, and an end that seals them.
#
# The chain covers each entry, and a scope's record gives its length and its head. The checksum at the
# end covers the scopes' records, since no hash of a chain covers a name.

FORMAT, VERSION = "bethink-export", 1

_HEADER = {"record": "header", "format": FORMAT, "version": VERSION}
_HEAD = re.compile("[0-9a-f]{64}")
_BREAKS_AND_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")


class Chain(NamedTuple):
    """One scope. Its rows are checked as they are read, and must be read before the next scope."""

    scope: str
    entries: int
    head: bytes
    rows: Iterator[EntryRow]


def recognises(first: object) -> bool:
    """Also an export that has lost its beginning, so that the error can say so."""
    if not isinstance(first, dict):
        return False
    is_later = {"record", "scope"} <= first.keys() and bool(first.keys() & {"head", "digest"})
    return first.get("format") == FORMAT or is_later


def written(chains: Iterable[Chain]) -> Iterator[str]:
    seal = _Seal()
    yield _line(_HEADER)
    for each in chains:
        yield _line(seal.opening(each.scope, each.entries, each.head))
        for row in each.rows:
            yield _line({"record": "entry", "scope": each.scope, **of(row)})
    yield _line(seal.end())


class Reader:
    """Nothing that it gives may be kept unless `chains` runs to its end."""

    def __init__(self, records: Iterable[tuple[Any, str]]) -> None:
        self._records = iter(records)
        self.place = "line 1"
        """Where the last record was."""

    def chains(self) -> Iterator[Chain]:
        _require_header(self._next())
        seal, seen = _Seal(), set[str]()
        while (record := self._next()).get("record") == "scope":
            scope, entries, head = _opening(record)
            if scope in seen or not _same(record, seal.opening(scope, entries, head)):
                raise UnsoundError("This scope's record was altered or repeated.")
            seen.add(scope)
            source = rows.checked(self._rows(scope, entries), entries, head)
            yield Chain(scope, entries, head, source)
            for _ in source:
                pass
        if not _same(record, seal.end()):
            raise UnsoundError("This is not the end that the scopes before it lead to.")
        if more := next(self._records, None):
            self.place = more[1]
            raise UnsoundError("More follows the export's end.")

    def _rows(self, scope: str, entries: int) -> Iterator[EntryRow]:
        for seq in range(1, entries + 1):
            line = dict(self._next())
            if (line.pop("record", None), line.pop("scope", None)) != ("entry", scope):
                raise UnsoundError(f"Entry {seq} of scope {scope!r} is missing.")
            yield row_of(line)

    def _next(self) -> Mapping[str, Any]:
        try:
            record = next(self._records, None)
        except InputError as error:  # its remedy is to mend the line, which no hash would allow
            raise UnsoundError("The export was cut off or damaged after this.") from error
        if record is None:
            raise UnsoundError("The export was cut off after this.")
        value, self.place = record
        if not isinstance(value, dict):
            raise UnsoundError("This is no record of an export.")
        return value


class _Seal:
    def __init__(self) -> None:
        self._checksum = hashlib.sha256()
        self._scopes = self._entries = 0

    def opening(self, scope: str, entries: int, head: bytes) -> dict[str, object]:
        self._checksum.update(f"{head.hex()} {entries} {scope}\n".encode())
        self._scopes += 1
        self._entries += entries
        return {"record": "scope", "scope": scope, "entries": entries, "head": head.hex()}

    def end(self) -> dict[str, object]:
        counts = {"scopes": self._scopes, "entries": self._entries}
        return {"record": "end", **counts, "checksum": self._checksum.hexdigest()}


def _require_header(record: Mapping[str, Any]) -> None:
    version = record.get("version")
    if record.get("format") == FORMAT and type(version) is int and version > VERSION:
        raise InputError(
            f"This export has version {version}, and this bethink reads up to {VERSION}. "
            "Upgrade bethink."
        )
    if not _same(record, _HEADER):
        raise UnsoundError("The export's header is missing or altered.")


def _opening(record: Mapping[str, Any]) -> tuple[str, int, bytes]:
    entries, head = record.get("entries"), record.get("head")
    is_head = isinstance(head, str) and _HEAD.fullmatch(head)
    if not is_head or type(entries) is not int or not 0 < entries < 2**63:
        raise UnsoundError("This scope's record was altered.")
    try:
        return validation.scope(record.get("scope")), entries, bytes.fromhex(str(head))
    except InputError as error:
        raise UnsoundError("This scope's name was altered.") from error


def _same(found: Mapping[str, Any], due: Mapping[str, Any]) -> bool:
    """To Python, true is 1."""
    return found == due and all(type(found[name]) is type(due[name]) for name in due)


def _line(record: Mapping[str, object]) -> str:
    """Without what some readers take for the end of a line, or a terminal for a command."""
    text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    return _BREAKS_AND_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"
