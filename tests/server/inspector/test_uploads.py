import io
import tempfile
import zipfile

import pytest
from pages import MARKUP, Page

from bethink.server.inspector import app

LINE = b'{"text": "I live in Ghent.", "speaker": "Ilka", "at": "2025-01-01"}\n'


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    """Check that an upload leaves no temporary files, whether or not it succeeds."""
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield
    assert list(folder.glob("bethink-*")) == []


def upload(client, *files, **options):
    return Page(client.post("/import", files=[("files", each) for each in files], data=options))


def test_files_and_zips_are_imported_once(memory, serve):
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("notes/boat.md", "The keel is deep.")
    client, files = serve(memory), [("chat.jsonl", LINE), ("notes.zip", packed.getvalue())]
    assert "Added 2 messages; 0 already known" in upload(client, *files).text
    assert "Added 0 messages; 2 already known" in upload(client, *files).text
    assert memory.belief("Ilka", "lives_in").value == "Ghent"


def test_slacks_list_of_people_names_the_senders_of_a_day(local, serve):
    day = b'[{"type": "message", "user": "U1", "text": "Hi", "ts": "1711184400.000100"}]'
    people = b'[{"id": "U1", "real_name": "Ines Vaz"}]'
    page = upload(serve(local), ("2024-03-23.json", day), ("users.json", people))
    assert (local.get(1).speaker, "Skipped" in page.text) == ("Ines Vaz", False)


def test_a_broken_file_changes_nothing_and_is_called_by_its_own_name(local, serve, tmp_path):
    page = upload(serve(local), ("good.jsonl", LINE), ("<x-y>.jsonl", LINE + b"{broken"))
    assert "<x-y>.jsonl, line 2" in page.text
    assert str(tmp_path) not in page.text
    assert (page.all("x-y"), local.status().messages) == ([], 0)


def test_a_files_name_cannot_place_it(local, serve, tmp_path):
    assert "Added 1 message" in upload(serve(local), ("../../../../out.jsonl", LINE)).text
    assert list(tmp_path.rglob("out.jsonl")) == []


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("..", {}, "Rename it"),
        ("x" * 300, {}, "Rename it"),
        ("a.jsonl", {"encoding": MARKUP}, "x-y"),
        ("a.jsonl", {"date_order": "odd"}, "dmy"),
    ],
    ids=["dots", "long", "encoding", "order"],
)
def test_a_bad_upload_is_refused_with_the_reason(local, serve, name, options, expected):
    page = upload(serve(local), (name, LINE), **options)
    assert expected in page.text
    assert (len(page.all("p", role="alert")), local.status().messages) == (1, 0)


def test_an_upload_needs_a_file_and_a_length_within_the_limit(local, serve, monkeypatch):
    client = serve(local)
    assert "No file was sent" in Page(client.post("/import", data={"user": "Ilka"})).text
    assert client.post("/import", content=iter([b"no length"])).status_code == 413
    monkeypatch.setattr(app, "MAX_UPLOAD_BYTES", 100)
    assert upload(client, ("a.jsonl", LINE * 2)).status == 413
