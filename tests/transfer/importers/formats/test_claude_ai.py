import json
import zipfile

from chat_exports import mutated, reads_or_refuses
from hypothesis import given

ROOT = "00000000-0000-4000-8000-000000000000"


def message(uuid, parent, sender, minute, *blocks, **more):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    at = f"2025-03-04T09:{minute:02}:00.000000Z"
    fields = {"uuid": uuid, "parent_message_uuid": parent, "sender": sender, "created_at": at}
    return fields | {"content": content, "text": "musing, and more"} | more


def conversation(*more):
    thought, call = {"type": "thinking", "thinking": "musing"}, {"type": "tool_use", "text": "x"}
    pasted = [{"file_name": "cv.pdf", "extracted_content": "I am a pilot"}]
    messages = [
        message("a", ROOT, "human", 0, "Check this", attachments=pasted),
        message("b", "a", "assistant", 1, "A first try"),
        message("c", "a", "assistant", 2, thought, "Looks fine.", call, "Send it."),
        message("d", "c", "assistant", 3, thought),
        *more,
    ]
    return {"uuid": "c1", "name": "CV", "chat_messages": messages}


def test_the_kept_branch_is_imported_without_reasoning_or_attached_text(memory, write):
    summary = memory.import_files(write([conversation(), {"uuid": "c2", "chat_messages": []}]))
    assert [(m.id, m.role, m.at.minute, m.text) for m in memory.messages()] == [
        ("c1/a", "user", 0, "[file: cv.pdf]\nCheck this"),
        ("c1/c", "assistant", 2, "Looks fine.\n\nSend it."),
    ]
    assert (memory.get(1).session, memory.get(1).metadata) == ("c1", {"title": "CV"})
    assert summary.left_out["messages on abandoned branches"] == 1


def test_an_older_export_has_only_text_and_no_links(memory, write):
    stub = "```\nThis block is not supported on your current device yet.\n```\nHello"
    said = [{"uuid": "a", "sender": "human", "text": "Hi"}, {"sender": "assistant", "text": stub}]
    memory.import_files(write([{"uuid": "c", "created_at": "2024-01-02", "chat_messages": said}]))
    assert [(m.text, m.at.year) for m in memory.messages()] == [("Hi", 2024), ("Hello", 2024)]


def test_a_newer_zip_adds_only_what_is_new(memory, write, tmp_path):
    memory.import_files(write([conversation()]))
    newer = conversation(message("e", "d", "human", 4, "Sent"))
    with zipfile.ZipFile(tmp_path / "data.dms", "w") as archive:
        archive.writestr("conversations.json", json.dumps([newer]))
        archive.writestr("users.json", json.dumps([{"uuid": "u", "full_name": "Wren"}]))
    summary = memory.import_files(tmp_path / "data.dms")
    assert (summary.added, summary.known, summary.formats) == (1, 2, {"Claude.ai": 3})


@given(mutated([conversation()]))
def test_any_record_gives_messages_or_our_own_error(memory, write, export):
    reads_or_refuses(memory, write(export))


def test_messages_may_have_the_shape_of_the_api(memory, write):
    said = [{"role": "user", "content": "Hi"}, {"sender": "assistant", "content": ["Hello"]}]
    memory.import_files(write({"conversations": [{"uuid": "c", "chat_messages": said}]}))
    assert [(m.role, m.text) for m in memory.messages()] == [("user", "Hi"), ("assistant", "Hello")]
