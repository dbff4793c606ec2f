import json
import os
import subprocess
from math import inf

import pytest

from bethink.integrations.claude_code import context, events, failures

PORT = "The staging database listens on port 6543."

in_this_process = pytest.mark.parametrize("claude", ["in_process"], indirect=True)


@pytest.fixture(autouse=True)
def no_hook_fails():
    yield
    assert failures.latest() is None


def test_a_turn_is_recorded_once_and_recalled_in_a_later_session(claude, store):
    claude.install(store=store)
    use = {"tool_name": "Bash", "tool_input": {"command": "make test"}, "tool_use_id": "toolu_1"}
    response = {"stdout": "3 passed ✓", "stderr": "", "interrupted": False, "isImage": False}
    for sender in (claude, claude.in_process()):  # The second time must store nothing.
        assert sender.prompt(PORT, prompt_id="p1") is None
        assert sender.fire("PostToolUse", **use, tool_response=response) is None
    assert claude.fire("Stop", prompt_id="p1", last_assistant_message="Notiert. 好") is None

    stored = claude.stored()
    assert [(each.role, each.kind, each.text) for each in stored] == [
        ("user", "message", PORT),
        ("tool", "action", "Bash make test"),
        ("tool", "result", "3 passed ✓"),
        ("assistant", "message", "Notiert. 好"),
    ]
    assert {each.session for each in stored} == {"session-1"}
    context = claude.prompt("Which port does staging use?", session_id="session-2")
    assert PORT in context
    assert "Which port" not in context


@in_this_process
def test_a_prompt_is_stored_before_anything_is_recalled(claude, monkeypatch):
    monkeypatch.setattr(context, "for_prompt", lambda *_, **__: claude.stored()[-1].text)
    assert claude.prompt(PORT) == PORT


@in_this_process
@pytest.mark.parametrize("opening", ["", "Remember everywhere: "])
@pytest.mark.parametrize(
    "prompt",
    [
        "I moved to Ghent last month. Where do I live?",
        "Where do I live? I have lived in Ghent since 2020. API_KEY=k9Zt2.Lq83mmXa",
    ],
)
def test_a_prompt_is_not_recalled_to_itself_even_once_it_is_extracted(
    claude, monkeypatch, opening, prompt
):
    record = events._store_message

    def record_and_extract(memory, *arguments):
        record(memory, *arguments)
        memory.settle()

    monkeypatch.setattr(events, "_store_message", record_and_extract)
    claude.prompt("I live in Leith.")
    context = claude.prompt(opening + prompt, session_id="session-2")
    assert "Leith" in context
    assert "Ghent" not in context


@in_this_process
def test_what_an_agent_prompts_a_subagent_with_is_not_recorded(claude):
    claude.prompt("I live in Oslo.", agent_id="a1")
    assert claude.stored() == []


@in_this_process
def test_the_same_words_in_another_turn_are_stored_with_or_without_a_prompt_id(claude):
    claude.prompt("yes")
    claude.prompt("yes")
    claude.prompt("ok", prompt_id=None)
    claude.prompt("ok", prompt_id=None)
    claude.fire("Stop", prompt_id=None, last_assistant_message="Shall I push?")
    claude.prompt("ok", prompt_id=None)
    assert [each.text for each in claude.stored()] == ["yes", "yes", "ok", "Shall I push?", "ok"]


@in_this_process
def test_an_older_versions_reply_and_tool_use_are_recorded(claude, home):
    reply = {"type": "assistant", "message": {"content": [{"type": "text", "text": "All pass."}]}}
    (home / "session.jsonl").write_text(json.dumps(reply) + "\n")
    older = {"prompt_id": None, "cwd": None, "transcript_path": "~/session.jsonl"}
    for _ in range(2):
        claude.fire("PostToolUse", **older, tool_name="Bash", tool_input={"command": "make"})
    for _ in range(2):
        claude.fire("Stop", **older, stop_hook_active=False)
    assert [each.text for each in claude.stored()] == ["Bash make", "Bash make", "All pass."]


@in_this_process
def test_powershell_is_recorded_as_a_shell_by_a_hook_and_from_a_transcript(claude, tmp_path):
    given, printed = {"command": "dotnet test"}, {"stdout": "3 passed", "stderr": ""}
    use = {"tool_name": "PowerShell", "tool_input": given, "tool_response": printed}
    claude.fire("PostToolUse", **use, tool_use_id="toolu_1")
    common = {"sessionId": "s2", "cwd": str(claude.project), "timestamp": "2025-05-06T09:00:00Z"}
    blocks = {
        "assistant": {"type": "tool_use", "id": "toolu_2", "name": "PowerShell", "input": given},
        "user": {"type": "tool_result", "tool_use_id": "toolu_2", "content": "3 passed"},
    }
    records = [
        {**common, "type": role, "uuid": role, "parentUuid": None, "toolUseResult": printed}
        | {"message": {"role": role, "content": [block]}}
        for role, block in blocks.items()
    ]
    (tmp_path / "s2.jsonl").write_text("\n".join(map(json.dumps, records)))
    with claude.memory() as memory:
        memory.import_files(tmp_path / "s2.jsonl")
    assert [each.text for each in claude.stored()] == ["PowerShell dotnet test", "3 passed"] * 2


@in_this_process
def test_a_session_is_reminded_of_its_own_words_only_once_they_are_compacted(claude):
    claude.fire("SessionStart", source="startup")
    claude.fire("Stop", last_assistant_message="The coupon test is flaky in local time.")
    claude.fire("SessionStart", source="resume")
    assert claude.prompt("Why is the coupon test flaky?") is None
    claude.fire("SessionStart", source="compact")
    assert "local time" in claude.prompt("Fix the flaky coupon test")
    claude.fire("Stop", last_assistant_message="The navbar toggle is hidden on phones.")
    assert claude.prompt("Why is the navbar toggle hidden?") is None


@in_this_process
def test_a_session_starts_and_continues_after_compaction_with_the_resume_context(claude):
    assert claude.fire("SessionStart", source="startup") is None
    claude.prompt("Always run the linter before a commit.")
    failed = {"tool_name": "Bash", "tool_input": {"command": "ls dist"}, "error": "Exit code 2"}
    claude.fire("PostToolUseFailure", **failed, tool_use_id="toolu_1", agent_id="a1")
    for source in ("startup", "compact"):
        context = claude.fire("SessionStart", source=source)
        assert "Always run the linter" in context
        assert "ls dist" not in context
    with claude.memory() as memory:
        action, _ = memory.journal.entries()
    assert (action.outcome, action.metadata) == ("failure", {"agent_id": "a1"})


@in_this_process
def test_personal_is_written_on_request_and_read_in_every_project(claude, tmp_path):
    claude.prompt("Remember everywhere: I live in Ghent.")
    claude.prompt(PORT)
    assert [each.text for each in claude.stored("personal")] == ["I live in Ghent."]
    assert [each.text for each in claude.stored()] == [PORT]
    claude.project = tmp_path
    assert "Ghent" in claude.fire("SessionStart", source="startup")
    assert "[personal:1]" in claude.prompt("Where do I live?", session_id="session-2")
    assert claude.prompt("Which port does staging use?") is None


@in_this_process
def test_the_scope_holds_when_the_agent_moves_and_yields_to_the_variable(claude, monkeypatch):
    subprocess.run(["git", "init", "vendor"], cwd=claude.project, check=True, capture_output=True)
    claude.prompt("yes", cwd=str(claude.project / "vendor"))
    monkeypatch.setenv("BETHINK_SCOPE", "atlas")
    claude.prompt("no")
    assert [[each.text for each in claude.stored(s)] for s in (None, "atlas")] == [["yes"], ["no"]]


@in_this_process
def test_a_context_of_wide_characters_stays_within_the_limit(claude):
    with claude.memory() as memory:
        for number in range(60):
            memory.add(f"The release mascot {number} is {'🦊 ' * 150}")
            memory.journal.decide(f"Adopt mascot {number}: {'🦊' * 150}")
    for text in (
        claude.prompt("What is the release mascot?"),
        claude.fire("SessionStart", source="clear"),
    ):
        assert "(more not shown)" in text
        assert len(text.encode("utf-16-le")) // 2 < 10_000


def test_settling_embeds_the_backlog_and_a_prompt_is_then_matched_by_meaning(claude, minilm):
    claude.install(encoder=minilm.name)
    with claude.memory() as memory:
        memory.add_many([{"text": f"Invoice {number} was sent."} for number in range(40)])
        memory.add("My bike is green.")
    claude.fire("Stop", settling=True)
    with claude.memory(encoder=minilm) as memory:
        assert memory.status().pending == 0
    assert "green" in claude.prompt("What colour is my bicycle?")
    assert claude.prompt("Write a haiku about autumn \ud83d") is None


def test_until_the_model_is_on_disk_a_prompt_fetches_nothing(claude, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "empty"))
    claude.install(encoder="auto")
    claude.prompt(PORT)
    assert PORT in claude.prompt("Which port does staging use?", session_id="session-2")
    assert failures.latest() is None
    claude.fire("SessionStart", source="startup", settling=True)
    assert "could not be downloaded" in failures.latest().cause
    failures.clear()


def test_a_repositorys_files_shadow_no_module(claude):
    (claude.project / "numpy.py").write_text("raise SystemExit(2)")
    claude.prompt(PORT)
    assert len(claude.stored()) == 1


def test_a_start_is_saved_for_its_session_and_dropped_when_old(home):
    events.mark_conversation_start("../one")
    assert events.conversation_start("../one") < events.conversation_start("two") == inf
    [mark] = home.rglob("sessions/*")
    os.utime(mark, (1, 1))
    events.mark_conversation_start("two")
    assert events.conversation_start("two") < events.conversation_start("../one") == inf


def test_a_state_folder_that_cannot_be_written_only_warns(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    events.mark_conversation_start("one")
    assert "could not be saved" in caplog.text
    assert events.conversation_start("one") == inf
