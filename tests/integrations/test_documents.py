import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

from bethink import InputError, Memory, NotFoundError
from bethink.integrations.documents import DocumentContent, DocumentStore

KEY = ("shelf", "note")

COUNTER = """
import sys
from bethink import Memory
from bethink.integrations.documents import DocumentContent, DocumentStore

with Memory(sys.argv[1], encoder=None) as memory:
    documents = DocumentStore(memory, "adapter")
    print("here", flush=True)
    input()
    for _ in range(8):
        documents.write(("shelf", "note"), lambda old: DocumentContent(text=old.text + "x"))
"""


@pytest.fixture
def documents(memory):
    return DocumentStore(memory, "adapter")


sqlite_only = pytest.mark.parametrize("store", ["sqlite"], indirect=True)


def put(documents, text, key=KEY):
    return documents.write(key, lambda _: DocumentContent(text=text))


def unretracted_ids(memory):
    return [each.id for each in memory.messages(limit=999) if each.state != "retracted"]


@pytest.mark.parametrize("text", ["", " \n\t", "shelf/note —\nand more", "\n two\r\nlines \n"])
def test_text_comes_back_exactly(documents, text):
    assert put(documents, text) == documents.get(KEY)
    assert documents.get(KEY).text == text


@sqlite_only
def test_a_document_is_the_assistants_message_under_a_heading(memory, documents):
    written = put(documents, "I live in Leith.")
    context = memory.recall("Leith")
    assert context.message_ids == [written.message_id]
    assert "[1] assistant: shelf/note — I live in Leith.\n" in context.text
    assert memory.beliefs() == []


def test_an_overwritten_version_stays_in_the_ledger_and_is_not_recalled(memory, documents):
    first, second = put(documents, "walnuts"), put(documents, "almonds")
    assert [hit.message_id for hit in memory.search("walnuts almonds")] == [second.message_id]
    assert memory.get(first.message_id).state == "retracted"
    assert first.created_at == first.updated_at == second.created_at < second.updated_at
    assert memory.audit()


def test_destroying_leaves_no_byte_of_any_version_and_frees_the_key(path):
    with Memory(path, encoder=None) as memory:
        documents, key = DocumentStore(memory, "adapter"), ("quillwort",)
        old = [put(documents, text, key) for text in ("Zyxmoor House", "Vantry Lodge")]
        documents.destroy([key, ("never written",)])
        held = b"".join(file.read_bytes() for file in path.parent.iterdir())
        assert [word for word in (b"Zyxmoor", b"Vantry", b"quillwort") if word in held] == []
        assert documents.get(key) is None
        again = put(documents, "Zyxmoor House", key)
        assert (documents.get(key), again.created_at) == (again, again.updated_at)
        with pytest.raises(NotFoundError):
            memory.get(old[0].message_id)
        assert memory.verify()


def test_a_prefix_is_made_of_whole_labels(memory, documents):
    keys = [("a",), ("a", "b"), ("a", "b", "c"), ("ab", "c"), ("a/b", "c")]
    for key in keys:
        put(documents, "text", key)
    put(DocumentStore(memory, "other adapter"), "text", ("a", "z"))
    memory.add("Not a document", actor="adapter", metadata={"place": 7})
    assert [each.key for each in documents.list_under(("a",))] == [("a", "b", "c"), ("a", "b")]
    documents.destroy(under=("a", "b"))
    assert [each.key for each in documents.list_under(())] == [keys[4], keys[3], keys[1], keys[0]]


@sqlite_only
def test_a_correction_outside_the_adapter_is_the_new_text(memory, documents):
    id = put(documents, "tea").message_id
    memory.correct(id, memory.get(id).text.replace("tea", "coffee"))
    assert documents.get(KEY).text == "coffee"
    memory.correct(id, "cocoa\nwithout a heading")
    assert documents.get(KEY).text == "cocoa\nwithout a heading"
    assert put(documents, "tea").text == "tea"


@pytest.mark.parametrize("method", ["retract", "forget"])
def test_removal_outside_the_adapter_revives_no_earlier_version(memory, documents, method):
    put(documents, "first")
    getattr(memory, method)(put(documents, "second").message_id)
    assert (documents.get(KEY), documents.list_under(())) == (None, [])
    third = put(documents, "second")
    assert (documents.get(KEY), unretracted_ids(memory)) == (third, [third.message_id])


def test_a_reply_in_a_documents_session_is_not_a_version_of_it(memory, documents):
    written = put(documents, "tea")
    reply = memory.add("Noted", session=memory.get(written.message_id).session)
    assert documents.get(KEY) == written
    documents.destroy([KEY])
    assert unretracted_ids(memory) == [reply.id]


def test_keys_that_look_like_secrets_stay_apart_and_are_not_stored(memory, documents):
    keys = [("sk-" + letter * 30,) for letter in "AB"]
    for key in keys:
        put(documents, key[0][-1], key)
    assert [documents.get(key).text for key in keys] == ["A", "B"]
    assert "sk-" not in repr(memory.messages().items)


@sqlite_only
def test_an_overlong_key_or_text_changes_nothing(documents):
    written = put(documents, "kept")
    with pytest.raises(InputError, match="too long a name"):
        put(documents, "text", ("k" * 1001,))
    with pytest.raises(InputError, match="10 MB"):
        put(documents, "x" * 10_000_001)
    assert documents.list_under(()) == [written]


def test_a_long_history_is_skipped_and_not_read(monkeypatch):
    with Memory(":memory:", encoder=None) as memory:
        documents = DocumentStore(memory, "adapter")
        versions = [put(documents, str(n)) for n in range(100)]
        memory.forget([versions[n].message_id for n in (3, 16, 17)])
        listed, messages = [], memory.messages

        def counting(**arguments):
            listed.extend(page := messages(**arguments))
            return page

        monkeypatch.setattr(memory, "messages", counting)
        assert documents.get(KEY) == versions[-1]
        assert len(listed) < 40


def test_the_next_write_retracts_what_an_interrupted_one_left(memory, documents, monkeypatch):
    for n in range(20):
        put(documents, str(n))

    def interrupted(id):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(memory, "retract", interrupted)
        with pytest.raises(KeyboardInterrupt):
            put(documents, "cut short")
    assert documents.get(KEY).text == "cut short"
    last = put(documents, "whole")
    assert unretracted_ids(memory) == [last.message_id]


def test_threads_that_all_find_a_key_free_end_with_one_value(memory, documents):
    together = Barrier(4)

    def write(n):
        def change(old):
            together.wait()
            return DocumentContent(text=str(n))

        documents.write(KEY, change)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    assert unretracted_ids(memory) == [documents.get(KEY).message_id]


def test_threads_that_write_and_destroy_one_key_leave_at_most_one_value(memory, documents):
    with ThreadPoolExecutor(4) as pool:
        work = pool.map(
            lambda n: put(documents, str(n)) if n % 4 else documents.destroy([KEY]), range(24)
        )
        list(work)
    assert unretracted_ids(memory) == [each.message_id for each in documents.list_under(())]


def test_processes_that_edit_one_document_lose_no_edit(store, memory, documents):
    put(documents, "")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    writers = [subprocess.Popen([sys.executable, "-c", COUNTER, store], **pipes) for _ in "ab"]
    try:
        assert [writer.stdout.readline() for writer in writers] == ["here\n"] * 2
        for writer in writers:
            print(file=writer.stdin, flush=True)
        assert [(writer.communicate(), writer.returncode)[1] for writer in writers] == [0, 0]
    finally:
        for writer in writers:
            writer.kill()
    assert documents.get(KEY).text == "x" * 16
    assert unretracted_ids(memory) == [documents.get(KEY).message_id]
