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

from bethink import InputError
from bethink.transfer.agent_logs.projects import project_scope

START = datetime(2025, 10, 7, 9, tzinfo=UTC)
PATCH = f"*** Begin Patch\n*** Add File: /loom/warp.py\n+{BODY}\n*** End Patch"


def timed_id(second):
    return f"0199be00-{second:04x}-7000-8000-000000000000"


def line(envelope, second=0, **payload):
    at = (START + timedelta(seconds=second)).isoformat()
    return {"timestamp": at, "type": envelope, "payload": payload}


def meta(id="r1", second=0, **more):
    return line("session_meta", second, **{"id": id, "cwd": "/loom", "source": "cli"} | more)


def message(role, *texts, second=0):
    content = [{"type": "input_text", "text": text} for text in texts]
    return line("response_item", second, type="message", role=role, content=content)


def turn(second, prompt, reply, *, has_id=True):
    item = {"type": "AgentMessage", "content": [{"type": "Text", "text": reply}]}
    return [
        line("event_msg", second, type="task_started", turn_id=timed_id(second) if has_id else ""),
        message("user", prompt, second=second),
        line("event_msg", second, type="user_message", message=prompt),
        line("event_msg", second, type="agent_message", message=reply),
        line("event_msg", second, type="item_completed", item=item),
        message("assistant", reply, second=second),
    ]


def use(tool, arguments, output, id="c1", **more):
    call = {"type": "function_call", "name": tool, "arguments": json.dumps(arguments)}
    if isinstance(arguments, str):
        call = {"type": "custom_tool_call", "name": tool, "input": arguments}
    return [
        line("response_item", call_id=id, **call, **more),
        line("response_item", type=f"{call['type']}_output", call_id=id, output=output),
    ]


def copied(records, second):
    return [record | {"timestamp": line("", second)["timestamp"]} for record in records]


def tool_uses(memory):
    return [(each.text, each.outcome) for each in memory.journal.entries().items]


def test_a_message_is_kept_once_and_a_repeated_one_each_time(memory, write):
    records = [meta(), *turn(5, "yes", "Done."), *turn(9, "yes", "Done.")]
    history = [message("user", "yes")["payload"]]
    records.append(line("compacted", 12, message="So far", replacement_history=history))
    for count in range(3, len(records) + 1):
        summary = memory.import_files(write(*records[:count]))
    assert [(e.role, e.actor, e.session, (e.at - START).seconds) for e in stored(memory)] == [
        ("user", "user", "r1", 5),
        ("assistant", "codex", "r1", 5),
        ("user", "user", "r1", 9),
        ("assistant", "codex", "r1", 9),
    ]
    assert (summary.added, summary.known, summary.formats) == (0, 4, {"Codex": 4})


def test_marks_that_only_one_copy_of_a_message_has_do_not_double_it(memory, write):
    prompt = "# Context from my IDE setup:\n\n## Open tabs:\n- a\n\n## My request for Codex:\nWhy?"
    reply = "So:\n<proposed_plan>\nRewind\n</proposed_plan><oai-mem-citation>a</oai-mem-citation>"
    records = [
        line("event_msg", type="user_message", message=prompt),
        message("user", "<image name=[Image #1]>", "</image>", prompt),
        line("event_msg", type="agent_message", message="So:\n"),
        line("event_msg", type="item_completed", item={"type": "Plan", "text": "Rewind\n"}),
        message("assistant", reply),
    ]
    memory.import_files(write(meta(), *records))
    assert said(memory) == [("user", "Why?"), ("assistant", "So:"), ("assistant", "Rewind")]


@pytest.mark.parametrize(
    "inserted",
    [
        message("developer", "I live in Oslo."),
        message("user", "<environment_context>\n<cwd>/loom</cwd>\n</environment_context>"),
        message("user", "# AGENTS.md instructions for /loom\n\n<INSTRUCTIONS>Tabs</INSTRUCTIONS>"),
        message("user", "<turn_aborted>Stopped</turn_aborted>", "<skill>Weave</skill>"),
        message("user", '<some_novelty kind="a">I live in Oslo.</some_novelty>'),
        message("user", "Warning: apply_patch was requested via shell."),
        line("event_msg", type="user_message", message="<user_instructions>A</user_instructions>"),
    ],
)
def test_what_codex_tells_the_model_is_left_out(memory, write, inserted):
    summary = memory.import_files(write(meta(), inserted, message("user", "<b>Hello</b>")))
    assert said(memory) == [("user", "<b>Hello</b>")]
    assert summary.left_out == {"prompts that the user did not write": 1}


@pytest.mark.parametrize(
    ("tool", "arguments", "output", "expected"),
    [
        (
            "shell",
            {"command": ["bash", "-lc", "make check"]},
            json.dumps({"output": "4 passed", "metadata": {"exit_code": 0}}),
            [("shell make check", "success"), ("4 passed", "success")],
        ),
        (
            "shell_command",
            {"command": "make"},
            "Exit code: 2\nWall time: 1 seconds\nOutput:\nNo rule",
            [("shell_command make", "failure"), ("Exit code 2\nNo rule", "failure")],
        ),
        (
            "exec_command",
            {"cmd": "sed -n 1,9p a"},
            f"Chunk ID: 1f\nWall time: 0 seconds\nProcess exited with code 0\nOutput:\n{BODY}",
            [("exec_command sed -n 1,9p a", "success")],
        ),
        (
            "shell",
            {"command": ["powershell.exe", "-Command", "Get-Content a"]},
            BODY,
            [("shell Get-Content a", "success")],
        ),
        ("shell", {"command": ["apply_patch", PATCH]}, "", [("shell apply_patch …", "success")]),
        ("shell", {"command": ["make"]}, "aborted by user", [("shell make", "interrupted")]),
        ("apply_patch", PATCH, "Success.", [("apply_patch warp.py", "success")]),
        (
            "apply_patch",
            PATCH,
            f"apply_patch verification failed: no lines\n{BODY}",
            [("apply_patch warp.py", "failure"), ("apply_patch verification failed", "failure")],
        ),
        ("shell_command", {"command": "type a"}, BODY, [("shell_command type a", "success")]),
        ("wait", {"cell_id": "1"}, BODY, [("wait", "success")]),
        ("write_stdin", {"chars": BODY}, BODY, [("write_stdin", "success")]),
        ("mcp__bethink__recall", {"query": "warp"}, "Linen", []),
        ("bethink__recall", {"query": "warp"}, "Linen", []),
    ],
)
def test_a_call_is_an_action_that_keeps_no_files_body(
    memory, write, tool, arguments, output, expected
):
    memory.import_files(write(meta(), message("user", "Go"), *use(tool, arguments, output)))
    assert tool_uses(memory) == expected


def test_output_is_bounded_and_comes_with_a_later_rollout(memory, write):
    call, output = use("shell", {"command": ["make"]}, "row\n" * 100_000 + "snag")
    memory.import_files(write(meta(), call))
    assert tool_uses(memory) == [("shell make", None)]
    assert memory.import_files(write(meta(), call, output)).added == 1
    action, (result, _) = tool_uses(memory)
    assert action == ("shell make", "success")
    assert result.endswith("snag")
    assert len(result.encode()) <= 2000


def test_a_call_that_an_event_also_reports_is_kept_once(memory, write):
    call, output = use("count", {}, "7", namespace="mcp__yarn")
    invocation = {"server": "yarn", "tool": "count"}
    fields = {"type": "mcp_tool_call_end", "invocation": invocation, "result": {"Err": "Tangled"}}
    nested = {"type": "CommandExecution", "id": "c2", "command": ["make"], "exit_code": 0}
    records = [call, line("event_msg", call_id="c1", **fields), output]
    records.append(line("event_msg", type="item_completed", item=nested))
    assert memory.import_files(write(meta(), *records)).left_out == {}
    assert tool_uses(memory) == [
        ("mcp__yarn__count", "failure"),
        ("Tangled", "failure"),
        ("exec_command make", "success"),
    ]


@pytest.mark.parametrize("has_id", [True, False])
def test_forks_add_only_their_own_turns(memory, write, has_id):
    a, b, c = map(timed_id, (0, 60, 120))
    pause = 0 if has_id else 5
    first = [meta(a), *turn(5, "yes", "One.", has_id=has_id), *use("update_plan", {}, "")]
    fork = [meta(b, 60, forked_from_id=a), *copied(first, 60)]
    fork += turn(60 + pause, "yes", "Two.", has_id=has_id)
    files = [write(*first), write(*fork, name="b.jsonl")]
    expected = [(a, "yes"), (a, "One."), (a, "update_plan"), (b, "yes"), (b, "Two.")]
    if has_id:
        last = [meta(c, 120, forked_from_id=b), *copied(fork, 120), *turn(120, "yes", "Three.")]
        files.append(write(*last, name="c.jsonl"))
        expected += [(c, "yes"), (c, "Three.")]
    memory.import_files(*files)
    assert [(each.session, each.text) for each in stored(memory)] == expected


def test_a_subagents_talk_is_the_assistants_less_what_it_was_shown(memory, write):
    parent = [meta(timed_id(0)), *turn(5, "Weave it", "I will delegate.")]
    own = meta(timed_id(60), 60, source={"subagent": {"thread_spawn": {"depth": 1}}})
    memory.import_files(write(own, *copied(parent, 60), *turn(60, "Count the ends", "480.")))
    assert said(memory) == [("assistant", "Count the ends"), ("assistant", "480.")]


def test_the_oldest_rollouts_have_no_envelopes(memory, write, tmp_path):
    subprocess.run(["git", "init", "loom"], cwd=tmp_path, check=True, capture_output=True)
    setting = f"<environment_context>\n<cwd>{tmp_path / 'loom'}</cwd>\n</environment_context>"
    items = [
        message("user", setting),
        message("user", "Go"),
        *use("shell", {"command": ["ls"]}, ""),
    ]
    first = {"id": "r0", "timestamp": START.isoformat(), "instructions": None}
    memory.import_files(write(first, {"record_type": "state"}, *(e["payload"] for e in items)))
    found = stored(memory.scoped(project_scope(tmp_path / "loom")))
    assert [(e.session, e.at, e.text) for e in found] == [
        ("r0", START, "Go"),
        ("r0", START, "shell ls"),
    ]


def test_the_history_of_prompts_does_not_double_the_rollouts(memory, write, tmp_path):
    write(meta(timed_id(0)), *turn(5, "Weave it", "Woven."), name="codex/sessions/rollout.jsonl")
    write({"session_id": timed_id(0), "ts": 1759827605, "text": "Weave it"}, name="codex/h.jsonl")
    assert memory.import_files(tmp_path / "codex").added == 2


def test_damage_costs_only_its_own_line(memory, write):
    late = message("assistant", "Two") | {"timestamp": []}
    lines = [meta(), b"\0\0\n", message("user", "One", second=3), line("novelty", 4), late]
    summary = memory.import_files(write(*lines, b'{"timestamp": "20'))
    assert [(e.text, (e.at - START).seconds) for e in stored(memory)] == [("One", 3), ("Two", 4)]
    assert summary.left_out == {"damaged lines": 2}


def test_any_mutation_imports_or_is_refused(memory, write):
    fields = {"type": "exec_command_end", "call_id": "c3", "command": ["ls"], "exit_code": 1}
    records = [meta(), message("user", "Go"), *turn(5, "yes", "Done."), line("event_msg", **fields)]
    records += [*use("apply_patch", PATCH, "Success."), meta("r2", forked_from_id="r1")]
    records += [line("turn_context", cwd="/loom"), *use("shell", {"command": ["ls"]}, "a", "c2")]
    assert_any_mutation_imports_or_is_refused(memory, write, records)


@pytest.mark.parametrize("file", sample_files("codex"))
def test_files_from_other_projects_import_whole(memory, file):
    memory = memory.scoped("chosen")  # some began in /tmp, which has a scope of its own here
    records = records_of(file)
    items = [each["payload"] for each in records if each["type"] == "response_item"]
    if not items:
        with pytest.raises(InputError, match="holds no conversation"):
            memory.import_files(file)
        return
    summary, found = memory.import_files(file), stored(memory)
    assert summary.formats == {"Codex": len(found)}
    for role in ("user", "assistant"):
        written = [item["content"][0]["text"] for item in items if item.get("role") == role]
        assert set(written) <= {each.text for each in found if each.kind == "message"}
    prompts = [each for each in found if each.role == "user"]
    assert len(prompts) == sum(item.get("role") == "user" for item in items)
    calls = {
        (item.get("call_id"), item.get("name"), item["type"])
        for item in items
        if item.get("type", "").endswith("_call")
    }
    events = sum(each["type"] == "event_msg" for each in records)
    assert len(calls) <= sum(each.kind == "action" for each in found) <= len(calls) + events
    assert memory.import_files(file).added == 0


def test_the_first_versions_wrote_a_session_as_one_object(memory, write):
    meta = {"id": "s1", "timestamp": "2025-04-20T10:00:00Z", "instructions": ""}
    items = [{"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hi"}]}]
    assert memory.import_files(write({"session": meta, "items": items})).formats == {"Codex": 1}
    assert [(m.text, m.at.day) for m in memory.messages()] == [("Hi", 20)]
