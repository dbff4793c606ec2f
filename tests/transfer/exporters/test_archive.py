import gzip
import hashlib
import io
import json
import shutil
import subprocess
import threading
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from lives import records_in, save, seen
from staging import rows

from bethink import BethinkError, InputError, Memory
from bethink.storage.ledger import chain
from bethink.transfer.exporters import archive
from bethink.transfer.exporters.archive import EntryRow, InvalidLedgerError, checked_rows

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=4,
)


@pytest.fixture
def records(source, tmp_path):
    source.scoped("team").add("We ship on Fridays")
    source.export(tmp_path / "whole.jsonl", all_scopes=True)
    return records_in(tmp_path / "whole.jsonl")


@pytest.fixture
def empty():
    with Memory(":memory:", encoder=None) as opened:
        yield opened


def read(records):
    reader = archive.ArchiveReader((each, "here") for each in records)
    return [(each.scope, list(each.rows)) for each in reader.chains()]


def places(value, path=()):
    """Yield the path to every nested value."""
    inner = value if isinstance(value, dict) else {}
    for key, each in enumerate(value) if isinstance(value, list) else inner.items():
        yield (*path, key)
        yield from places(each, (*path, key))


def changed(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = changed(value[path[0]], path[1:], new) if path[1:] else new
    return copy


def chained(scope, entries):
    found, previous = [], bytes(32)
    for seq, (kind, target, payload) in enumerate(entries, 1):
        stored = None if payload is None else json.dumps(payload).encode()
        digest = chain.payload_digest(b"salt", stored or b"")
        row = EntryRow(seq, kind, 1, target, seq, digest, b"", stored and b"salt", stored)
        previous = chain.entry_hash(previous, row._asdict())
        found.append(row._replace(hash=previous))
    return archive.ScopeChain(scope, len(found), previous, iter(found))


def forged(entries, path):
    """Write an export with correct hashes: a valid scope, and then one with these entries."""
    text = archive.archive_lines([chained("a", [("message", None, SAID)]), chained("b", entries)])
    path.write_bytes("".join(text).encode())
    return path


SAID = {"text": "Hello", "id": "a", "speaker": "Ada", "role": "user", "actor": "Ada"}
SAID |= {"session": "s", "at": "2025-01-01T00:00:00+00:00", "metadata": {}}


def test_the_format_is_as_documented(records):
    header, *body, end = records
    assert header == {"record": "header", "format": "bethink-export", "version": 1}
    sealed = ""
    for each in body:
        if each["record"] == "scope":
            sealed += f"{each['head']} {each['entries']} {each['scope']}\n"
        elif each["payload"] is not None:
            compact = json.dumps(each["payload"], ensure_ascii=False, separators=(",", ":"))
            salted = bytes.fromhex(each["salt"]) + each.get("stored", compact).encode()
            assert hashlib.sha256(salted).hexdigest() == each["digest"]
    assert end["checksum"] == hashlib.sha256(sealed.encode()).hexdigest()
    assert body[1]["payload"]["text"] == "Walnuts and me: hives"


def test_every_cut_and_every_lost_repeated_or_moved_line_is_found(records):
    for n in range(len(records)):
        before, this, after = records[:n], records[n : n + 1], records[n + 1 :]
        moved = [before + after[:1] + this + after[1:]] if after else []
        for damaged in (before, before + after, before + this + this + after, *moved):
            with pytest.raises(InvalidLedgerError):
                read(damaged)


def test_a_lost_scope_is_found(records):
    with pytest.raises(InvalidLedgerError, match="end record does not match"):
        read([each for each in records if each.get("scope") != "team"])


def test_a_renamed_scope_is_found(records):
    with pytest.raises(InvalidLedgerError, match="end record does not match"):
        read(
            [each | {"scope": "crew"} if each.get("scope") == "team" else each for each in records]
        )


def test_an_emptied_entry_and_a_revived_one_are_found(source, records, tmp_path):
    source.forget("nuts")
    source.export(tmp_path / "later.jsonl", all_scopes=True)
    later = records_in(tmp_path / "later.jsonl")
    with pytest.raises(InvalidLedgerError, match="Entry 1 is empty, but was never forgotten"):
        read(changed(records, (2,), later[2]))
    with pytest.raises(InvalidLedgerError, match="Entry 1 was forgotten, but is not empty"):
        read(changed(later, (2,), records[2]))


def test_a_change_to_any_value_is_found(records):
    for path in places(records):
        old = records
        for key in path:
            old = old[key]
        is_text = isinstance(old, str)
        new = old + "0" if is_text else old * 2 + 1 if isinstance(old, int | float) else 0
        with pytest.raises(InputError):
            read(changed(records, path, new))
    for n in range(len(records)):
        with pytest.raises(InvalidLedgerError):
            read(changed(records, (n, "extra"), 1))


def test_a_lost_header_is_reported(records, empty, tmp_path):
    with pytest.raises(InputError, match=r"line 1: The export's header is missing.*Export it"):
        empty.import_files(save(records[1:], tmp_path / "tail.jsonl"))


def test_a_newer_version_is_refused(records, empty, tmp_path):
    with pytest.raises(InputError, match=r"version 2.*Upgrade bethink\.$"):
        empty.import_files(save(changed(records, (0, "version"), 2), tmp_path / "new.jsonl"))


def by_jq(*arguments):
    def resave(text):
        if not shutil.which("jq"):
            pytest.skip("jq was not found")
        return subprocess.check_output(["jq", *arguments, "."], input=text.encode())

    return resave


def by_doubles(text):
    def number(spelled):
        return int(float(spelled)) if float(spelled).is_integer() else float(spelled)

    values = (json.loads(line, parse_int=number, parse_float=number) for line in text.splitlines())
    return "\n".join(map(json.dumps, values)).encode()


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
        lambda text: text.rstrip().encode(),
        lambda text: gzip.compress(text.encode()),
        by_doubles,
        by_jq("-c"),
        by_jq(),
        by_jq("--slurp"),
    ],
)
def test_an_export_that_was_saved_again_restores(source, export, empty, resave):
    export.write_bytes(resave(export.read_text(encoding="utf-8")))
    empty.import_files(export)
    assert empty.scoped("halcyon").verify() == source.verify()


@given(VALUES)
def test_any_payload_comes_back_byte_for_byte(value):
    payload = chain.encode_payload({"value": value})
    row = EntryRow(1, "message", 1, None, 1_700_000_000_000_001, b"d", b"h", b"s", payload)
    line = json.dumps(archive.encode_entry(row), allow_nan=False)
    assert (
        archive.decode_entry(json.loads(line))
        == archive.decode_entry(json.loads(by_doubles(line)))
        == row
    )


@given(data=st.data())
def test_any_value_in_any_place_gives_the_same_rows_or_our_error(records, data):
    path = data.draw(st.sampled_from(list(places(records))))
    try:
        found = read(changed(records, path, data.draw(VALUES)))
    except InputError:
        return
    assert found == read(records)


@given(at=st.floats(0, 1), lost=st.integers(0, 40), noise=st.binary(max_size=12))
def test_any_bytes_give_the_same_ledger_or_our_error(source, export, empty, at, lost, noise):
    whole, damaged = export.read_bytes(), export.with_name("damaged.jsonl")
    start = int(at * len(whole))
    damaged.write_bytes(whole[:start] + noise + whole[start + lost :])
    try:
        empty.import_files(damaged)
    except InputError:
        assert empty.scopes().items == []
    else:
        assert empty.scoped("halcyon").verify() == source.verify()
        empty.scoped("halcyon").erase()


@pytest.mark.parametrize(
    "entries",
    [
        [("message", None, [])],
        [("message", None, {"text": "Only this"})],
        [("message", None, SAID | {"role": "king"})],
        [("message", None, SAID | {"at": "2025-01-01"})],
        [("message", None, SAID | {"at": "0001-01-01T00:00:00+09:00"})],
        [("message", None, SAID | {"details": {"links": 1}})],
        [("message", None, SAID | {"kind": "procedure", "details": {}})],
        [("message", None, SAID), ("message", None, SAID)],
        [("message", None, SAID), ("correction", 2, {"text": "Of itself"})],
        [("message", None, SAID), ("retraction", 1, {}), ("retraction", 2, {})],
        [("message", None, SAID), ("extraction", 1, {"extractor": "llm", "claims": [{}]})],
        [("declaration", 0, {"source": "user", "trust": "much"})],
        [("declaration", 0, None), ("forgetting", None, {"destroyed": [1], "tombstones": {}})],
        [("forgetting", None, {"destroyed": [], "tombstones": {"a": 1}})] * 2,
        [("forgetting", None, {"destroyed": 1})],
        [("prophecy", None, {})],
    ],
)
def test_nonsense_with_correct_hashes_changes_nothing(memory, store, tmp_path, entries):
    before = rows(store)
    for dry_run in (True, False):
        with pytest.raises(InputError, match=r"forged\.jsonl, line"):
            memory.import_files(forged(entries, tmp_path / "forged.jsonl"), dry_run=dry_run)
    assert rows(store) == before


def test_an_invalid_payload_is_reported_with_its_line_entry_and_field(empty, tmp_path):
    entries = [("message", None, SAID), ("correction", 1, {"text": 5})]
    problem = "line 6: Entry 2 is not a valid correction: the field 'text' has an invalid value"
    with pytest.raises(InputError, match=problem):
        empty.import_files(forged(entries, tmp_path / "forged.jsonl"))


def test_half_a_surrogate_pair_is_refused():
    forgery = chained("a", [("message", None, SAID | {"text": "\ud800"})])
    with pytest.raises(InvalidLedgerError, match="Entry 1 is not a valid message"):
        list(checked_rows(forgery.rows, forgery.entries, forgery.head))


@given(data=st.data())
def test_any_payload_with_correct_hashes_can_be_read_or_is_refused(export, empty, data):
    entries = [[e["kind"], e["target"], e["payload"]] for e in records_in(export)[2:-1]]
    path = data.draw(st.sampled_from([each for each in places(entries) if len(each) > 2]))
    file = forged(changed(entries, path, data.draw(VALUES)), export.with_name("forged.jsonl"))
    try:
        empty.import_files(file)
    except BethinkError:
        assert empty.scopes().items == []
    else:
        assert seen(empty.scoped("b"))["verification"]
        empty.scoped("b").recall("Where does Halcyon live?")
        for scope in "ab":
            empty.scoped(scope).erase()


def test_a_scope_is_exported_as_one_snapshot(memory, empty, tmp_path):
    memory.add_many({"text": f"Note {n}", "id": f"n{n}"} for n in range(200))
    before = memory.verify()

    def meddle():
        memory.correct("n199", "Changed")
        memory.add("One more")

    class Slow(io.BytesIO):
        def write(self, line):
            if b'"seq":2,' in line:
                writer = threading.Thread(target=meddle)
                writer.start()
                writer.join()
            return super().write(line)

    memory.export(stream := Slow())
    (tmp_path / "slow.jsonl").write_bytes(stream.getvalue())
    empty.import_files(tmp_path / "slow.jsonl")
    assert empty.verify() == before != memory.verify()


def test_the_deepest_metadata_that_can_be_added_can_be_restored(empty, tmp_path):
    nested = 1
    with suppress(InputError):
        while True:
            for _ in range(10):
                nested = {"in": nested}
            empty.add("Deep", metadata=nested)
    empty.scoped("copy").import_files(empty.export(tmp_path / "deep.jsonl").path)
    assert empty.scoped("copy").verify() == empty.verify()
