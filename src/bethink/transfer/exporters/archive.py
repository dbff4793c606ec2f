"""The format of a ledger's export, and the checks that a ledger passes on its way out or in.

An export is JSON Lines: a header, then each scope's record followed by its entries, and an end
record. The hash chain covers each entry, and a scope's record gives the chain's length and head. No
hash in a chain covers the scope's name, so the end record has a checksum of the scopes' records.

An entry's line is readable JSON, from which the stored bytes can be rebuilt exactly.
"""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from bethink.errors import InputError
from bethink.nlp.dates.timestamps import from_microseconds, to_microseconds
from bethink.storage.db.transaction import Head, Transaction
from bethink.storage.ledger import chain, entry_rows, validation
from bethink.storage.ledger.chain import EntryKind
from bethink.storage.ledger.findings import ENGLISH_EXTRACTOR, IDENTITY_EXTRACTOR

FORMAT, VERSION = "bethink-export", 1

_MAX_EXACT_DOUBLE = 2**53

_HEADER = {"record": "header", "format": FORMAT, "version": VERSION}
_HASH = re.compile("[0-9a-f]{64}")
_BREAKS_AND_CONTROLS = re.compile("[\x7f-\x9f\u2028\u2029]")

_FIXED_TARGETS: dict[str, int | None] = {
    EntryKind.MESSAGE: None,
    EntryKind.FORGETTING: None,
    EntryKind.DECLARATION: 0,
}
"""The target that entries of these kinds always have. Other kinds target an earlier message."""
_UNFORGETTABLE_KINDS = (EntryKind.FORGETTING, EntryKind.DECLARATION)
_MAX_MICROSECONDS = 253_402_300_799_000_000  # The end of the year 9999.
_ROWS_PER_QUERY = 64  # Kept small, because one message may have 10 MB.


class InvalidLedgerError(InputError):
    """The rows do not form a valid ledger.

    The remedy depends on where the rows came from, so the caller adds it to the message.
    """


class EntryRow(NamedTuple):
    """A ledger entry as it is stored. A forgotten entry has neither salt nor payload."""

    seq: int
    kind: str
    version: int
    target: int | None
    recorded_at: int
    digest: bytes
    hash: bytes
    salt: bytes | None
    payload: bytes | None

    def content(self) -> Any:
        """Return the decoded payload, or an empty dict if the entry was forgotten."""
        return json.loads((self.payload or b"{}").decode())

    @property
    def is_automatic(self) -> bool:
        """Whether a read appended the entry: the built-in extractor's findings, or an expiry."""
        if self.kind == EntryKind.RETRACTION:
            return "expired" in self.content()
        if self.kind == EntryKind.EXTRACTION:
            return self.content().get("extractor") in (ENGLISH_EXTRACTOR, IDENTITY_EXTRACTOR)
        return False


class ScopeChain(NamedTuple):
    """The entries of one scope.

    The rows are checked as they are read, and must be read before the next scope is requested.
    """

    scope: str
    entries: int
    head: bytes
    rows: Iterator[EntryRow]


def stored_rows(tx: Transaction, *, after: int = 0) -> Iterator[EntryRow]:
    """Yield the scope's rows in order, beginning after the entry numbered `after`."""
    return map(
        EntryRow._make, entry_rows.walk(tx, *EntryRow._fields, after=after, step=_ROWS_PER_QUERY)
    )


def checked_rows(rows: Iterable[EntryRow], count: int, head: bytes) -> Iterator[EntryRow]:
    """Yield the rows, checking that they form one chain of `count` entries that ends in `head`.

    The chain is known to be valid only when the iterator is exhausted.

    Raises:
        InvalidLedgerError: An entry is missing, was altered, or is not one that bethink writes.
    """
    seq, previous, emptied, forgotten = 0, Head().hash, set[int](), set[int]()
    for seq, row in enumerate(rows, 1):
        if problem := "is missing" if row.seq != seq else _find_row_problem(row, previous):
            raise InvalidLedgerError(f"Entry {seq} {problem}.")
        if row.payload is None:
            emptied.add(seq)
        elif row.kind == EntryKind.FORGETTING:
            destroyed = set(row.content()["destroyed"])
            if not_emptied := destroyed - emptied:
                raise InvalidLedgerError(
                    f"Entry {min(not_emptied)} was forgotten, but is not empty."
                )
            forgotten |= destroyed
        previous = row.hash
        yield row
    if seq < count:
        raise InvalidLedgerError(f"Entry {seq + 1} is missing: the end was cut off.")
    if (seq, previous) != (count, head):
        raise InvalidLedgerError(f"Entry {seq} is not the head that the scope recorded.")
    if lost := emptied - forgotten:
        raise InvalidLedgerError(f"Entry {min(lost)} is empty, but was never forgotten.")


def is_bethink_export(first: object) -> bool:
    """Return whether a file whose first JSON value is `first` is an export.

    An export that has lost its beginning counts too, so that the error can say what is missing.
    """
    if not isinstance(first, dict):
        return False
    is_headless = {"record", "scope"} <= first.keys() and bool(first.keys() & {"head", "digest"})
    return first.get("format") == FORMAT or is_headless


def archive_lines(chains: Iterable[ScopeChain]) -> Iterator[str]:
    """Yield the lines of an export of these scopes, each with its line feed."""
    checksum = _Checksum()
    yield _format_line(_HEADER)
    for each in chains:
        yield _format_line(checksum.scope_record(each.scope, each.entries, each.head))
        for row in each.rows:
            yield _format_line({"record": "entry", "scope": each.scope, **encode_entry(row)})
    yield _format_line(checksum.end_record())


class ArchiveReader:
    """Reads an export from its JSON records, each paired with its place in the file."""

    def __init__(self, records: Iterable[tuple[Any, str]]) -> None:
        self._records = iter(records)
        self.place = "line 1"
        """The place in the file of the last record read, for error messages."""

    def chains(self) -> Iterator[ScopeChain]:
        """Yield each scope of the export.

        The export is known to be valid only when the iterator is exhausted, so nothing that it
        yields may be committed before then.
        """
        _require_header(self._next_record())
        checksum, seen = _Checksum(), set[str]()
        while (record := self._next_record()).get("record") == "scope":
            scope, entries, head = _parse_scope_record(record)
            if scope in seen or not _is_identical(
                record, checksum.scope_record(scope, entries, head)
            ):
                raise InvalidLedgerError("This scope's record was altered or repeated.")
            seen.add(scope)
            source = checked_rows(self._read_rows(scope, entries), entries, head)
            yield ScopeChain(scope, entries, head, source)
            for _ in source:  # Check any rows that the caller did not read.
                pass
        if not _is_identical(record, checksum.end_record()):
            raise InvalidLedgerError("The end record does not match the scopes before it.")
        if more := next(self._records, None):
            self.place = more[1]
            raise InvalidLedgerError("There is more data after the export's end record.")

    def _read_rows(self, scope: str, entries: int) -> Iterator[EntryRow]:
        for seq in range(1, entries + 1):
            line = dict(self._next_record())
            if (line.pop("record", None), line.pop("scope", None)) != ("entry", scope):
                raise InvalidLedgerError(f"Entry {seq} of scope {scope!r} is missing.")
            yield decode_entry(line)

    def _next_record(self) -> Mapping[str, Any]:
        try:
            record = next(self._records, None)
        # Its message says to fix the line, which would break the hashes.
        except InputError as error:
            raise InvalidLedgerError(
                "The export was cut off or damaged after this line."
            ) from error
        if record is None:
            raise InvalidLedgerError("The export was cut off after this line.")
        value, self.place = record
        if not isinstance(value, dict):
            raise InvalidLedgerError("Expected a record of an export, which is a JSON object.")
        return value


def encode_entry(row: EntryRow) -> dict[str, Any]:
    """Return the JSON object for a row that has passed `checked_rows`.

    If the payload's exact bytes might not survive as JSON, they are included under "stored".
    """
    payload, stored = None, {}
    if row.payload is not None:
        payload = json.loads(row.payload, parse_constant=lambda _: None)
        if chain.encode_payload(payload) != row.payload or not _survives_json_tools(payload):
            stored = {"stored": row.payload.decode()}
    return {
        "seq": row.seq,
        "kind": row.kind,
        "version": row.version,
        "target": row.target,
        "recorded_at": _format_time(row.recorded_at),
        "payload": payload,
        **stored,
        "salt": None if row.salt is None else row.salt.hex(),
        "digest": row.digest.hex(),
        "hash": row.hash.hex(),
    }


def decode_entry(line: Mapping[str, Any]) -> EntryRow:
    """Return the row that `encode_entry` made this JSON object from."""
    try:
        return _decode_fields(**line)
    except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InvalidLedgerError("This record is not a valid entry.") from error


class _Checksum:
    """Builds the scopes' records, and the end record that has their counts and checksum."""

    def __init__(self) -> None:
        self._sha256 = hashlib.sha256()
        self._scopes = self._entries = 0

    def scope_record(self, scope: str, entries: int, head: bytes) -> dict[str, object]:
        """Add a scope to the checksum, and return its record."""
        self._sha256.update(f"{head.hex()} {entries} {scope}\n".encode())
        self._scopes += 1
        self._entries += entries
        return {"record": "scope", "scope": scope, "entries": entries, "head": head.hex()}

    def end_record(self) -> dict[str, object]:
        """Return the end record for the scopes added so far."""
        counts = {"scopes": self._scopes, "entries": self._entries}
        return {"record": "end", **counts, "checksum": self._sha256.hexdigest()}


def _find_row_problem(row: EntryRow, previous: bytes) -> str | None:
    if not isinstance(row.digest, bytes) or chain.entry_hash(previous, row._asdict()) != row.hash:
        return "was altered: its hash does not match"
    is_empty = (row.salt, row.payload) == (None, None)
    if not (is_empty or chain.is_intact(row)):
        return "was altered: its content does not match its digest"
    if row.kind not in tuple(EntryKind) or row.version != chain.PAYLOAD_VERSION:
        return "has a kind or version that only a later release of bethink could have written"
    if problem := _find_header_problem(row) or _find_content_problem(row):
        return f"is not a valid {row.kind}: {problem}"
    return None


def _find_header_problem(row: EntryRow) -> str | None:
    if not (isinstance(row.recorded_at, int) and 0 <= row.recorded_at <= _MAX_MICROSECONDS):
        return "the field 'recorded_at' has an invalid value"
    if row.kind in _FIXED_TARGETS:
        has_valid_target = row.target == _FIXED_TARGETS[row.kind]
    else:
        has_valid_target = isinstance(row.target, int) and 0 < row.target < row.seq
    return None if has_valid_target else "the field 'target' has an invalid value"


def _find_content_problem(row: EntryRow) -> str | None:
    # Imported late because it loads pydantic, which backups and other imports do not need.
    from bethink.transfer.exporters.payloads import find_payload_problem

    if row.payload is None:
        return "its payload is missing" if row.kind in _UNFORGETTABLE_KINDS else None
    try:
        content = row.content()
        chain.encode_payload(
            content
        )  # Half of a surrogate pair can be read, but not written again.
        return find_payload_problem(row.kind, content)
    except (ValueError, RecursionError):
        return "its payload is not JSON that bethink can store"


def _require_header(record: Mapping[str, Any]) -> None:
    version = record.get("version")
    if record.get("format") == FORMAT and type(version) is int and version > VERSION:
        raise InputError(
            f"This export has version {version}, but this release reads only up to {VERSION}. "
            "Upgrade bethink."
        )
    if not _is_identical(record, _HEADER):
        raise InvalidLedgerError("The export's header is missing or altered.")


def _parse_scope_record(record: Mapping[str, Any]) -> tuple[str, int, bytes]:
    """Return the scope's name, its number of entries and its head."""
    entries, head = record.get("entries"), record.get("head")
    is_head = isinstance(head, str) and _HASH.fullmatch(head)
    if not is_head or type(entries) is not int or not 0 < entries < 2**63:
        raise InvalidLedgerError("This scope's record was altered.")
    try:
        return validation.check_scope(record.get("scope")), entries, bytes.fromhex(str(head))
    except InputError as error:
        raise InvalidLedgerError("This scope's name was altered.") from error


def _is_identical(found: Mapping[str, Any], expected: Mapping[str, Any]) -> bool:
    """Compare two records by value and by type, since Python treats True and 1 as equal."""
    return found == expected and all(type(found[name]) is type(expected[name]) for name in expected)


def _format_line(record: Mapping[str, object]) -> str:
    """Return a record as a line of JSON.

    Characters that some readers take for a line break, or a terminal for a command, are escaped.
    """
    text = json.dumps(record, ensure_ascii=False, separators=(",", ":"))
    return _BREAKS_AND_CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def _decode_fields(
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
    moment = to_microseconds(datetime.fromisoformat(recorded_at))
    if _format_time(moment) != recorded_at:
        raise ValueError("the time was rewritten")
    if stored is not None and _normalise_json(stored) != _normalise_json(json.dumps(payload)):
        raise ValueError("the payload and its stored text differ")
    exact = stored.encode() if stored is not None else chain.encode_payload(payload)
    return EntryRow(
        seq=seq,
        kind=kind,
        version=version,
        target=target,
        recorded_at=moment,
        digest=_parse_hex(digest),
        hash=_parse_hex(hash),
        salt=None if salt is None else _parse_hex(salt),
        payload=None if payload is None else exact,
    )


def _survives_json_tools(value: object) -> bool:
    """Return whether jq and JavaScript would write the value back unchanged.

    They hold every number as a double, and so write 1.0 as 1. JavaScript puts numeric keys first.
    """
    if isinstance(value, dict):
        return not any(map(str.isdecimal, value)) and all(map(_survives_json_tools, value.values()))
    if isinstance(value, list):
        return all(map(_survives_json_tools, value))
    if isinstance(value, float):
        return not value.is_integer()
    return not isinstance(value, int) or abs(value) <= _MAX_EXACT_DOUBLE


def _normalise_json(text: str) -> str:
    """Return JSON text in a form that is the same for every spelling of its value."""

    def number(literal: str) -> float:
        return float(literal) + 0.0  # Adding zero turns -0.0 into 0.0.

    value = json.loads(text, parse_int=number, parse_float=number, parse_constant=lambda _: None)
    return json.dumps(value, sort_keys=True)


def _format_time(count: int) -> str:
    return from_microseconds(count).strftime("%Y-%m-%dT%H:%M:%S.%fZ")


def _parse_hex(text: str) -> bytes:
    found = bytes.fromhex(text)
    if found.hex() != text:
        raise ValueError("the digits were rewritten")
    return found
