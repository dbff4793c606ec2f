import json
import zipfile

import pytest
from chat_exports import EXPORTS, mutated, needs_exports, reads_or_refuses
from hypothesis import given

from bethink import InputError


def node(parent, role, content, at=None, **extra):
    content = {"content_type": "text", "parts": [content]} if isinstance(content, str) else content
    message = {"author": {"role": role}, "create_time": at, "content": content, **extra}
    return {"parent": parent, "message": message}


def conversation(id="c1", **changes):
    spoken = [
        {"content_type": "image_asset_pointer"},
        {"content_type": "audio_transcription", "text": "And here?"},
    ]
    mapping = {
        "root": {"parent": None, "message": None},
        "hidden": node(
            "root", "system", "x", metadata={"is_visually_hidden_from_conversation": True}
        ),
        "ask": node("hidden", "user", "When is high tide?"),
        "think": node("ask", "assistant", {"content_type": "thoughts", "thoughts": []}, 2000),
        "click": node(
            "think", "assistant", {"content_type": "code", "text": "open(1)"}, recipient="web.run"
        ),
        "page": node("click", "tool", {"content_type": "tether_quote", "text": "Tides: 06:12"}),
        "kept": node("page", "assistant", "At 06:12【3†source】.\ue200cite\ue202turn0\ue201", 3000),
        "more": node("kept", "user", {"content_type": "multimodal_text", "parts": spoken}, 4000),
        "dropped": node("ask", "assistant", "At noon.", 5000),
    }
    return {
        "id": id,
        "title": "Tides",
        "create_time": 1000,
        "mapping": mapping,
        "current_node": "more",
    } | changes


def test_the_kept_branch_is_imported_as_the_user_saw_it(memory, write):
    memory.import_files(write([conversation()]))
    assert [(m.id, m.role, m.at.timestamp(), m.text) for m in memory.messages()] == [
        ("c1/ask", "user", 1000, "When is high tide?"),
        ("c1/page", "tool", 2000, "Tides: 06:12"),
        ("c1/kept", "assistant", 3000, "At 06:12."),
        ("c1/more", "user", 4000, "[image]\nAnd here?"),
    ]
    assert memory.get("c1/ask").metadata == {"title": "Tides"}


def test_without_a_current_node_the_newest_branch_is_kept(memory, write):
    memory.import_files(write([conversation(current_node=None)]))
    assert [each.text for each in memory.messages()] == ["When is high tide?", "At noon."]


def test_a_tree_that_loops_still_ends(memory, write):
    mapping = {"a": node("b", "user", "one"), "b": node("a", "assistant", "two")}
    assert memory.import_files(write([conversation(mapping=mapping, current_node="b")])).added == 2


def test_a_zip_gives_all_its_parts_and_none_of_its_attachments(memory, tmp_path):
    export = tmp_path / "export.zip"
    with zipfile.ZipFile(export, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x/conversations-000.json", json.dumps([conversation()]))
        archive.writestr("x/conversations-001.json", json.dumps([conversation("c2")]))
        archive.writestr("__MACOSX/x/._conversations-000.json", b"\0\5")
        archive.writestr("x/file-abc.json", "{an attachment")
        archive.writestr("x/chat.html", "<html>")
    assert memory.import_files(export).added == 8
    with zipfile.ZipFile(export) as archive:
        archive.extractall(tmp_path / "unpacked")
    assert memory.import_files(tmp_path / "unpacked" / "x").known == 8
    export.write_bytes(export.read_bytes()[:-40])
    with pytest.raises(InputError, match=r"export\.zip cannot be read"):
        memory.import_files(export)


def test_a_cut_off_export_changes_nothing(memory, write):
    whole = json.dumps([conversation(), conversation("c2")], indent=1).encode()
    for end in (-200, -1):
        with pytest.raises(InputError, match=r"line \d+"):
            memory.import_files(write(whole[:end]))
    assert memory.status().entries == 0


def test_a_folder_reports_what_it_skipped(memory, write, tmp_path):
    write([conversation()], name="in/deep/export.json")
    settings = write({"theme": "dark"}, name="in/settings.json")
    assert "no known format" in memory.import_files(tmp_path / "in").skipped[str(settings)]
    for path, cause in [
        (settings, "known format"),
        (write(b""), "no messages"),
        ("nowhere", "not exist"),
    ]:
        with pytest.raises(InputError, match=cause):
            memory.import_files(path)


@given(mutated([conversation()]))
def test_any_record_gives_messages_or_our_own_error(memory, write, export):
    reads_or_refuses(memory, write(export))


@needs_exports
def test_real_exports_import(memory):
    assert memory.import_files(EXPORTS / "chatgpt").scopes == {"default": 21}
    assert memory.search("story village") == []  # an abandoned branch
    assert "8.2 L/100km" in memory.recall("fuel consumption of a 2014 Transporter").text


@pytest.mark.parametrize("links", [{}, {"children": ["b"]}], ids=["none", "downwards"])
def test_missing_links_lose_no_message(memory, write, links):
    mapping = {"b": node(None, "assistant", "two", 2000), "a": node(None, "user", "one", 1000)}
    mapping["a"] |= links
    memory.import_files(write([conversation(mapping=mapping, current_node="b")]))
    assert [each.text for each in memory.messages()] == ["one", "two"]


def test_empty_conversations_and_messages_do_not_stop_the_rest(memory, write):
    files = {"attachments": [{"name": "cv.pdf"}, {"name": "a.png", "mime_type": "image/png"}]}
    mapping = {"r": node(None, "system", None), "a": node("r", "user", "Hi", metadata=files)}
    listed = [conversation("c0", mapping=None), conversation(mapping=mapping)]
    summary = memory.import_files(write({"conversations": listed}))
    assert [each.text for each in memory.messages()] == ["[file: cv.pdf]\nHi"]
    assert summary.left_out["conversations without messages"] == 1


def _exchange(format, asked, answered):
    said = [("user", "Which wax for pine?", asked), ("assistant", "Beeswax suits pine.", answered)]
    if format == "ChatGPT":
        ask, answer = said
        return {"id": "c", "mapping": {"a": node(None, *ask), "b": node("a", *answer)}}
    key = "chat_messages" if format == "Claude.ai" else "messages"
    return {key: [{"role": role, "text": text, "created_at": at} for role, text, at in said]}


@pytest.mark.parametrize("format", ["ChatGPT", "Claude.ai", "JSON messages"])
def test_a_reply_that_is_stamped_before_its_prompt_still_follows_it(memory, write, format):
    summary = memory.import_files(write(_exchange(format, 1740000000.5, 1739999998.25)))
    prompt, reply = memory.messages()
    assert (summary.formats, reply.at) == ({format: 2}, prompt.at)
    text = memory.recall("wax for pine").text
    assert text.index("Which wax") < text.index("Beeswax")


def test_a_conversation_that_is_listed_newest_first_keeps_its_times(memory, write):
    listed = _exchange("JSON messages", 1740000000, 1740000005)["messages"][::-1]
    memory.import_files(write({"messages": listed}))
    assert [each.at.timestamp() for each in memory.messages()] == [1740000005, 1740000000]
