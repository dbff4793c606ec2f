import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer
from staging import run, sql

from bethink import Memory, __version__
from bethink.cli import app, output


def test_each_verb_prints_json_on_request(bethink, tmp_path):
    def data(line):
        return json.loads(bethink(f"{line} --scope s --json").stdout)

    (tmp_path / "chat.jsonl").write_text('{"text": "Rent is due"}\n')
    added = data("add 'My bike is green' --speaker Marek --at 2025-04-15 --metadata '{\"n\": 1}'")
    assert data(f"import {tmp_path}/chat.jsonl")["added"] == 1
    assert data("recall bike --budget 100")["message_ids"] == [added["id"]]
    assert (
        data("search bike --speaker marek --metadata '{\"n\": 1}'")[0]["text"] == "My bike is green"
    )
    assert data("show [1]") == added
    assert data("show --limit 1") == {"items": [added], "cursor": "1"}
    assert data("rebuild")["messages"] == data("status")["messages"] == 2
    assert data("forget 1")["messages"] == 1
    assert data("verify")["ok"]
    assert data("erase --yes")["messages"] == 1


def test_stored_text_is_neither_markup_nor_terminal_codes(bethink):
    bethink("add -", input="[bold]bike[/bold] \x1b[2J")
    for line in ("show 1", "show", "search bike", "recall bike"):
        assert "[bold]bike[/bold]" in bethink(line).stdout
        assert "\x1b" not in bethink(line).stdout


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("show nothing", "not found"),
        ("forget 7", "no store at"),
        ("add ''", "empty"),
        ("add x --at someday", "cannot be read as a time"),
        ("add x --metadata oops", "not JSON"),
        ("add x --timezone Mars/Olympus", "no time zone"),
        ("recall x --budget -5", "budget must be"),
        ("import nowhere.jsonl", "does not exist"),
        ("status --store /", "is a folder"),
        ("import ~nobody-here/chat.jsonl", "does not exist"),
        ("verify", "no store at"),
        ("erase", "--yes"),
    ],
)
def test_an_error_goes_to_stderr_with_its_cause(bethink, line, cause):
    result = bethink(line)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("error: ")
    assert cause in result.stderr


def test_verify_fails_on_an_altered_ledger(bethink, path):
    bethink("add hello")
    sql(path, "UPDATE bethink_entries SET recorded_at = 0")
    result = bethink("verify")
    assert (result.exit_code, "Entry 1 was altered" in result.stderr) == (1, True)


def test_an_empty_scope_points_to_the_others(bethink):
    bethink("add hello --scope work")
    assert "--scope: work" in bethink("recall hello").stderr


def test_the_version_is_printed(bethink):
    assert bethink("--version").stdout == f"bethink {__version__}\n"


def test_the_default_store_is_in_the_users_data_folder_wherever_one_stands(home, tmp_path, minilm):
    (tmp_path / "elsewhere").mkdir()
    run("add", "My bike is green", "--speaker", "Marek", cwd=tmp_path)
    assert "Marek: My bike is green" in run("recall", "bicycle", cwd=tmp_path / "elsewhere").stdout
    assert Path(json.loads(run("status", "--json").stdout)["store"]).is_relative_to(home)
    chosen = json.loads(run("status", "--json", "--store", "own.db", cwd=tmp_path).stdout)
    assert (chosen["store"], chosen["messages"]) == (str(tmp_path / "own.db"), 0)


def test_an_import_shows_progress_and_resumes_after_ctrl_c(path, tmp_path, minilm):
    file = tmp_path / "long.jsonl"
    lines = (
        {"text": f"Entry {n} of a long diary about the allotment and its shed."}
        for n in range(1500)
    )
    file.write_text("\n".join(map(json.dumps, lines)))
    with subprocess.Popen(
        [sys.executable, "-m", "bethink", "import", file, "--store", path],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a runner may ignore it
    ) as process:
        assert ": " in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == 130
    assert "run the same command" in errors
    assert "Traceback" not in errors
    assert run("import", file, "--store", path).returncode == 0
    with Memory(path) as memory:
        assert (memory.status().messages, memory.status().pending) == (1500, 0)


def test_the_demo_finds_each_answer_and_leaves_no_store(home, minilm):
    contexts = json.loads(run("demo", "--json").stdout).values()
    answers = ["Fernhollow Energy (9", "chicken", "8443", "Lake Orrin", "epoxy"]
    assert [
        a for a, context in zip(answers, contexts, strict=True) if a in context["text"]
    ] == answers
    assert not home.exists()


def test_progress_is_shown_for_many_messages_and_not_for_one(capsys, monkeypatch):
    monkeypatch.setattr(output, "_QUIET_START", 0)
    with output.Bars() as shown:
        shown.update("Embedding", 0, 1)
        shown.update("Embedding", 0, 500)
    assert capsys.readouterr().err == "Embedding: 0 of 500\n"


def test_the_help_lists_every_verb_once_under_a_topic(bethink):
    listed = re.findall(r"^  ([a-z]+)  ", bethink("--help").stdout, re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)
