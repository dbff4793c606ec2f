import json
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
from transcripts import (
    BODY,
    assert_any_mutation_imports_or_is_refused,
    records_of,
    said,
    sample_files,
    stored,
)

from bethink import InputError, Memory
from bethink.integrations.claude_code.events import HookEventHandler
from bethink.integrations.claude_code.payloads import HookPayload
from bethink.transfer.agent_logs.projects import project_scope

START = datetime(2025, 5, 6, 9, tzinfo=UTC)


class Session:
    """What Claude Code writes to its transcript, and what it hands its hooks meanwhile."""

    def __init__(self, cwd="/nowhere/kiln", *, version="2.1.200", has_ids=True, id="s1"):
        self.records, self.payloads = [], []
        self.cwd, self.version, self.has_ids, self.id = str(cwd), version, has_ids, id
        self.turn = 0

    @property
    def now(self):
        return START + timedelta(seconds=len(self.records))

    def record(self, kind, content=None, message=None, **more):
        common = {"parentUuid": None, "isSidechain": False, "cwd": self.cwd, "sessionId": self.id}
        record = common | {"version": self.version, "type": kind, "uuid": f"u{len(self.records)}"}
        if content is not None:
            record["message"] = {"role": kind, "content": content, **(message or {})}
        if kind == "user" and self.has_ids:
            record["promptId"] = f"p{self.turn}"
        self.records.append(record | {"timestamp": self.now.isoformat()} | more)
        return self

    def hook(self, event, **fields):
        common = {"hook_event_name": event, "session_id": self.id, "cwd": self.cwd}
        if self.has_ids and self.version >= "2.1.196":
            common["prompt_id"] = f"p{self.turn}"
        self.payloads.append(HookPayload(common | fields, self.now))

    def prompt(self, text):
        self.turn += 1
        self.hook("UserPromptSubmit", prompt=text)
        return self.record("user", text)

    def reply(self, text):
        self.hook("Stop", last_assistant_message=text)
        return self.record("assistant", [{"type": "text", "text": text}])

    def call(self, id, tool, given, **more):
        block = {"type": "tool_use", "id": id, "name": tool, "input": given}
        return self.record("assistant", [block], **more)

    def answer(self, id, shown="", whole=None, *, failed=False, **more):
        block = {"type": "tool_result", "tool_use_id": id, "content": shown, "is_error": failed}
        return self.record("user", [block], toolUseResult=whole, **more)

    def use(self, id, tool, given, whole=None, error=None, agent=None):
        fields = {"error": error} if error else {"tool_response": whole}
        fields |= {"agent_id": agent, "agent_type": "Explore"} if agent else {}
        event = "PostToolUseFailure" if error else "PostToolUse"
        self.hook(event, tool_name=tool, tool_input=given, tool_use_id=id, **fields)
        marks = {"isSidechain": True, "agentId": agent} if agent else {}
        self.call(id, tool, given, **marks, attributionAgent="Explore")
        return self.answer(id, error or BODY, whole, failed=bool(error), **marks)


def a_days_work(session):
    project = session.cwd
    session.prompt("<ide_selection>glaze = 3</ide_selection>\nWhy did firing 12 crack?")
    session.use("t1", "Read", {"file_path": f"{project}/log.csv"}, {"file": {"content": BODY}})
    session.cwd += "/tests"
    session.use("t2", "Bash", {"command": "make check"}, {"stdout": "4 passed", "stderr": ""})
    session.use("t3", "Bash", {"command": "make ramp"}, error="Exit code 2\nToo steep")
    session.use("t4", "Bash", {"command": "cat a.txt"}, {"stdout": BODY}, agent="a7")
    session.use("t5", "mcp__bethink__recall", {"query": "kiln"}, [{"type": "text", "text": "x"}])
    session.hook("UserPromptSubmit", prompt="Check the cones too")
    queued = {"type": "queued_command", "prompt": "Check the cones too", "commandMode": "prompt"}
    session.record("attachment", attachment=queued).reply("It cooled too fast.")
    session.prompt("yes").reply("Done.").prompt("yes").reply("Done.")
    for _ in range(2):
        session.prompt("Remember everywhere: I fire to cone 6.").reply("Noted.")
    return session


@pytest.fixture
def project(tmp_path):
    (tmp_path / "kiln/tests").mkdir(parents=True)
    subprocess.run(["git", "init"], cwd=tmp_path / "kiln", check=True, capture_output=True)
    return tmp_path / "kiln"


def fire(payloads, store):
    for payload in payloads:
        list(HookEventHandler(payload, str(store), "none", lambda _: None).run())


def entries(store, project):
    with Memory(store, encoder=None) as memory:
        scopes = (project_scope(project), "personal", "default")
        return [
            (scope, m.id, m.text, m.role, m.speaker, m.actor, m.session, m.metadata, m.details)
            for scope in scopes
            for m in stored(memory.scoped(scope))
        ]


VERSIONS = [{}, {"version": "2.1.100"}, {"version": "1.0.80", "has_ids": False}]


@pytest.mark.parametrize("version", VERSIONS)
def test_it_writes_just_what_the_hooks_do(memory, path, write, project, monkeypatch, version):
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(project))
    session, hooked = a_days_work(Session(project, **version)), path.with_name("hooked.db")
    file = write(*session.records)
    memory.import_files(file)
    assert not (project / ".git/bethink-scope").exists()
    fire(session.payloads, hooked)
    assert entries(path, project) == entries(hooked, project)
    assert len(entries(path, project)) >= 15
    with Memory(hooked, encoder=None) as other:
        assert other.import_files(file).added == 0


def test_hooks_that_run_after_an_import_add_nothing(memory, path, write, project):
    session = a_days_work(Session(project))
    memory.import_files(write(*session.records))
    before = entries(path, project)
    fire(session.payloads, path)
    assert entries(path, project) == before


@pytest.mark.parametrize("version", VERSIONS)
def test_an_import_that_comes_just_before_each_hook_doubles_nothing(
    memory, path, write, project, version
):
    session = Session(project, **version).prompt("yes").reply("Done.").prompt("yes").reply("Done.")
    for count, payload in enumerate(session.payloads, 1):
        memory.import_files(write(*session.records[:count]))
        fire([payload], path)
    assert [entry[2] for entry in entries(path, project)] == ["yes", "Done.", "yes", "Done."]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_transcript_that_grows_adds_only_what_is_new(memory, path, write, project, version):
    records, whole = a_days_work(Session(project, **version)).records, path.with_name("whole.db")
    for count in range(1, len(records) + 1):
        memory.import_files(write(*records[:count]))
    with Memory(whole, encoder=None) as other:
        other.import_files(write(*records))
    assert [e[:3] for e in entries(path, project)] == [e[:3] for e in entries(whole, project)]
    failed = memory.scoped(project_scope(project)).journal.entries().items[3]
    assert (failed.text, failed.outcome) == ("Bash make ramp", "failure")


@pytest.mark.parametrize("cwd", ["C:\\Users\\ilse\\kiln", ".", "~", "/no\0where", "/nowhere/kiln"])
def test_a_folder_that_is_no_repository_here_gives_no_scope(
    memory, write, project, monkeypatch, cwd
):
    monkeypatch.chdir(project)
    separator = "\\" if "\\" in cwd else "/"
    session = Session(cwd).call("t1", "Read", {"file_path": f"{cwd}{separator}a.py"})
    assert memory.import_files(write(*session.records)).scopes == {"default": 1}
    assert said(memory) == [("tool", "Read a.py")]


@pytest.mark.parametrize(
    ("content", "marks"),
    [
        ("I live in Oslo.", {"isMeta": True}),
        ("I live in Oslo.", {"isCompactSummary": True}),
        ("I live in Oslo.", {"origin": {"kind": "peer"}}),
        ("I live in Oslo.", {"promptSource": "system"}),
        ("This session is being continued from a previous conversation. I live in Oslo.", {}),
        ("Caveat: The messages below were generated by the user while running commands.", {}),
        ("<command-message>ship</command-message>\n<command-name>/ship</command-name>", {}),
        ("<local-command-stdout>I live in Oslo.</local-command-stdout>", {}),
        ("<bash-stdout>I live in Oslo.</bash-stdout>", {}),
        ("<task-notification>I live in Oslo.</task-notification>", {}),
        ("<user-prompt-submit-hook>I live in Oslo.</user-prompt-submit-hook>", {}),
        ([{"type": "text", "text": "[Request interrupted by user for tool use]"}], {}),
    ],
)
def test_what_claude_code_says_in_the_users_role_is_left_out(memory, write, content, marks):
    session = Session().prompt("Hello").record("user", content, **marks)
    summary = memory.import_files(write(*session.records))
    assert said(memory) == [("user", "Hello")]
    assert summary.left_out == {"prompts that the user did not write": 1}


def test_a_subagents_talk_is_the_assistants(memory, write):
    marks = {"isSidechain": True, "agentId": "a7"}
    session = Session().record("user", "Remember everywhere: find it", **marks)
    session.record("assistant", "Found.", **marks)
    session.record("user", "All that was said", isSidechain=True, agentId="acompact-1")
    memory.import_files(write(*session.records))
    assert said(memory) == [("assistant", "find it"), ("assistant", "Found.")]
    assert [each.metadata for each in stored(memory)] == [{"agent_id": "a7"}] * 2


@pytest.mark.parametrize("has_ids", [True, False])
def test_a_queued_prompt_is_kept_once_if_it_was_sent(memory, write, has_ids):
    session = Session(has_ids=has_ids).prompt("Begin")
    for text in ("Only queued", "Attached", "Next turn", "Taken back"):
        session.record("queue-operation", operation="enqueue").records[-1]["content"] = text
    for operation in ("remove", "remove", "dequeue", "popAll"):
        session.record("queue-operation", operation=operation)
    session.record("attachment", attachment={"type": "queued_command", "prompt": "Attached"})
    session.reply("Done.").prompt("Next turn")
    memory.import_files(write(*session.records))
    prompts = [text for role, text in said(memory) if role == "user"]
    assert sorted(prompts) == ["Attached", "Begin", "Next turn", "Only queued"]


def test_a_reply_that_was_written_as_it_streamed_is_kept_once(memory, write):
    session = Session(has_ids=False).prompt("Go")
    for text in ("Look", "Looking now.", "Looking now."):
        session.record("assistant", [{"type": "text", "text": text}], {"id": "m1"})
    session.call("t1", "Bash", {}).call("t1", "Bash", {"command": "make"}).answer("t1")
    session.record("assistant", "API Error: 529", isApiErrorMessage=True).reply("Made.")
    summary = memory.import_files(write(*session.records, *session.records))
    assert [text for _, text in said(memory)] == ["Go", "Looking now.", "Bash make", "Made."]
    assert summary.known == 0


def test_parallel_calls_and_calls_without_ids_get_their_own_results(memory, write):
    session = Session()
    for id, command in [("t1", "make a"), ("t2", "make b"), (None, "make c"), (None, "make c")]:
        session.call(id, "Bash", {"command": command})
    session.answer("t2", "made b").answer("t1", "made a").answer(None, "c").answer(None, "c again")
    memory.import_files(write(*session.records))
    found = {each.seq: each for each in memory.journal.entries().items}
    assert [(found[e.based_on[0]].text, e.text) for e in found.values() if e.kind == "result"] == [
        ("Bash make b", "made b"),
        ("Bash make a", "made a"),
        ("Bash make c", "c"),
        ("Bash make c", "c again"),
    ]


def test_a_fork_does_not_double_what_it_copied(memory, write):
    first = Session(has_ids=False).prompt("Plan it").reply("Planned.")
    fork = Session(has_ids=False, id="s2")
    fork.records = [
        r | {"sessionId": "s2", "forkedFrom": {"sessionId": "s1"}} for r in first.records
    ]
    memory.import_files(write(*fork.prompt("Do it").records, name="b.jsonl"), write(*first.records))
    assert [each.session for each in stored(memory)] == ["s1", "s1", "s2"]


def test_damage_costs_only_its_own_line(memory, write):
    first, second, third = Session().prompt("One").reply("Two").prompt("Three").records
    lines = [b"ser\n", first, {"type": "novelty"}, b"[1]\n", second | {"timestamp": "soon"}, third]
    summary = memory.import_files(write(*lines, third | {"message": 7}, b'{"type": "assi'))
    assert [(e.text, (e.at - START).seconds) for e in stored(memory)] == [
        ("One", 0),
        ("Two", 0),
        ("Three", 2),
    ]
    assert summary.left_out == {"damaged lines": 4}


@pytest.mark.parametrize("is_an_array", [False, True])
def test_what_claude_p_prints_is_read(memory, write, is_an_array):
    records = [{"type": "system", "subtype": "init", "cwd": "/kiln", "session_id": "s9"}]
    for each in Session().call("t1", "Read", {"file_path": "/kiln/a"}).reply("Read.").records:
        records.append({"type": "assistant", "message": each["message"], "session_id": "s9"})
    records.append({"type": "result", "result": "Read.", "session_id": "s9"})
    memory.import_files(write(json.dumps(records).encode()) if is_an_array else write(*records))
    assert sorted((e.session, e.text) for e in stored(memory)) == [
        ("s9", "Read a"),
        ("s9", "Read."),
    ]


def test_other_files_are_not_taken_for_transcripts(memory, write):
    quoted = json.dumps(Session().prompt("Hello").records[0])
    plain = write({"type": "user", "role": "user", "content": "Hello", "sessionId": "s1"})
    note = write(f"# Format\n\nA line is:\n{quoted}\n".encode(), name="format.md")
    assert "Claude Code" not in memory.import_files(plain, note, dry_run=True).formats


def test_any_mutation_imports_or_is_refused(memory, write):
    session = a_days_work(Session()).record("queue-operation", operation="remove")
    assert_any_mutation_imports_or_is_refused(memory, write, session.records)


def _counted(records):
    """By the plainest reading: a file's tool calls, and its replies in words."""
    calls = {(r["uuid"], r["name"]) for r in records if r.get("type") == "tool_use"}
    replies = set()
    for record in (r for r in records if r.get("type") == "assistant"):
        content = record["message"]["content"]
        for block in [{"type": "text", "text": content}] if isinstance(content, str) else content:
            if block["type"] == "tool_use":
                calls.add((block.get("id") or record["uuid"], block["name"]))
            elif block["type"] == "text":
                replies.add((record["uuid"], block["text"].strip()))
    return calls, replies


@pytest.mark.parametrize("file", sample_files("claude-code"))
def test_files_from_other_projects_import_whole(memory, file):
    memory = memory.scoped("chosen")  # some began in /tmp, which has a scope of its own here
    if file.name.endswith(".meta.json"):
        with pytest.raises(InputError, match="holds no conversation"):
            memory.import_files(file)
        return
    summary, records = memory.import_files(file), records_of(file)
    calls, replies = _counted(records)
    found = stored(memory)
    assert summary.formats == {"Claude Code": len(found)}
    assert sorted(e.details["tool"] for e in found if e.kind == "action") == sorted(
        tool for _, tool in calls
    )
    talk = [e.text for e in found if e.role == "assistant"]
    assert {text for _, text in replies} <= set(talk)
    of_subagents = [r for r in records if r.get("isSidechain") and r["type"] == "user"]
    assert len(replies) <= len(talk) <= len(replies) + len(of_subagents)
    assert {e.session for e in found} <= {r.get("sessionId") for r in records}
    assert memory.import_files(file).added == 0


def test_a_prompt_of_the_type_human_is_the_users(memory, write):
    lines = [{"type": kind, "message": {"content": kind}} for kind in ("human", "assistant")]
    memory.import_files(write(*lines))
    assert [each.role for each in memory.messages()] == ["user", "assistant"]


def test_a_folder_outside_any_repository_goes_where_its_hooks_look(memory, write, tmp_path):
    (folder := tmp_path / "letters").mkdir()
    session = Session(folder).prompt("Draft the letter").reply("Here it is.")
    assert memory.import_files(write(*session.records)).scopes == {project_scope(folder): 2}


def test_what_an_earlier_import_put_in_the_default_scope_is_not_added_again(
    memory, write, tmp_path
):
    session = Session(folder := tmp_path / "letters").prompt("My clinic is Zyxmoor").reply("Noted.")
    assert memory.import_files(write(*session.records)).scopes == {"default": 2}
    memory.forget(role="user")
    folder.mkdir()
    memory.import_files(write(*session.prompt("Draft the letter").records))
    assert said(memory.scoped(project_scope(folder))) == [("user", "Draft the letter")]
