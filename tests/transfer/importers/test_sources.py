import gzip
import io
import zipfile

import pytest

from bethink import InputError
from bethink.transfer.importers import sources

LINE = b'{"text": "hello"}\n'


def zipped(files):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, each in files.items():
            archive.writestr(name, each)
    return content.getvalue()


def test_a_folder_gives_every_format_and_says_what_it_skipped(memory, write, tmp_path):
    files = {
        "a.jsonl.gz": gzip.compress(LINE),
        "deep/b.CSV": b"text\nfrom a table\n",
        "deep/c.md": b"from notes",
        "d.zip": zipped({"x\\e.txt": b"from a zip", "__MACOSX/x/._e.txt": b"\0\5"}),
        "photo.jpg": b"\xff\xd8",
        ".git/log.txt": b"hidden",
        "tsconfig.json": b"// no JSON\n{}",
        "data.txt": bytes(range(256)),
    }
    for name, content in files.items():
        write(content, name=f"in/{name}")
    summary = memory.import_files(tmp_path / "in")
    assert summary.formats == {"JSON messages": 1, "CSV": 1, "notes": 2}
    assert summary.left_out == {"attachments and files of other kinds": 1}
    reasons = {name.rpartition("/")[2]: reason for name, reason in summary.skipped.items()}
    assert "not text" in reasons.pop("data.txt")
    assert "not valid JSON" in reasons.pop("tsconfig.json")
    assert reasons == {}


def test_a_broken_conversation_in_a_folder_is_an_error(memory, write, tmp_path):
    write(LINE, name="in/a.jsonl")
    write(b'[{"text": "one", "speaker": "A', name="in/b.json")
    with pytest.raises(InputError, match=r"b\.json, line 1"):
        memory.import_files(tmp_path / "in")
    assert memory.status().entries == 0


def test_a_zip_may_lie_in_a_zip_and_no_deeper(memory, write):
    twice = zipped({"inner.zip": zipped({"chat.jsonl": LINE})})
    assert memory.import_files(write(twice, name="a.zip")).added == 1
    with pytest.raises(InputError, match="a zip within 2 others"):
        memory.import_files(write(zipped({"middle.zip": twice}), name="a.zip"))


@pytest.mark.parametrize("pack", [gzip.compress, lambda content: zipped({"a.jsonl": content})])
def test_an_archive_that_expands_too_far_is_refused(memory, write, monkeypatch, pack):
    monkeypatch.setattr(sources, "_ALWAYS_ALLOWED_BYTES", 10**6)
    with pytest.raises(InputError, match="over 500 times its size"):
        memory.import_files(write(pack(LINE + b" " * 10**7)))
    assert memory.status().entries == 0


@pytest.mark.parametrize(
    "content",
    [zipped({"[Content_Types].xml": "<x/>", "xl/a.txt": "no note"}), b"%PDF-1.7\n1 0 obj"],
)
def test_a_document_of_another_program_is_named_as_no_conversation(memory, write, content):
    with pytest.raises(InputError, match="holds no conversation: this is not text"):
        memory.import_files(write(content, name="a"))


def test_a_damaged_member_is_named_once(memory, write):
    content = bytearray(zipped({"a.jsonl": LINE * 9}))
    content[content.rindex(b"PK\1\2") + 16] ^= 1  # its checksum
    with pytest.raises(InputError, match=r"^[^ ]*a\.zip/a\.jsonl(, it)? cannot be read"):
        memory.import_files(write(bytes(content), name="a.zip"))
