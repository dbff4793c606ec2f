import json
import os
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest
from staging import eventually
from typer.testing import CliRunner

from bethink.cli import app
from bethink.integrations.claude_code import failures

PORT = "The staging database listens on port 6543."


def status(claude, *options):
    return CliRunner().invoke(app, ["status", "--store", claude.store, *options])


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"\xff private {",
        b'["private"]',
        b'{"hook_event_name": "UserPromptSubmit", "prompt": 7}',
    ],
)
def test_invalid_input_shows_in_the_status_of_any_scope(claude, sent):
    assert claude.run("UserPromptSubmit", sent) is None
    fields = json.loads(status(claude, "--json", "--scope", "other").stdout)
    assert fields["degraded"]
    assert "The hook's input" in fields["hook_failure"]["cause"]
    assert "private" not in str(fields["hook_failure"])


def test_a_store_that_does_not_open_hides_no_failure(claude, path, home):
    path.parent.mkdir()
    path.write_text("This is no database. " * 20)
    assert claude.prompt(PORT) is None
    text, fields = status(claude), json.loads(status(claude, "--json").stdout)
    assert text.exit_code == 1
    assert "hook_failure  UserPromptSubmit" in text.stdout
    assert "not a database" in fields["hook_failure"]["cause"]
    [saved] = home.rglob("hook-failure.json")
    assert saved.stat().st_mode & 0o777 == 0o600
    assert "staging" not in saved.read_text()


def test_a_hook_ends_whatever_hangs_and_returns_what_it_had_recalled(claude, path):
    """The three hooks run at the same time, because each takes the watchdog's whole timeout."""
    with claude.memory() as memory:
        memory.add(PORT)
    command, pipes = claude.command("Stop"), {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    reply = json.dumps(claude.payload("Stop", last_assistant_message="Done.")).encode()
    with (
        socket.create_server(("127.0.0.1", 0)) as silent,
        closing(sqlite3.connect(path, isolation_level=None)) as writer,
        subprocess.Popen(command, **pipes) as never_fed,
        ThreadPoolExecutor() as pool,
    ):
        writer.execute("BEGIN IMMEDIATE")
        url = f"postgresql://ilka@127.0.0.1:{silent.getsockname()[1]}/memory"
        unanswered = pool.submit(
            subprocess.run, [*command, f"--store={url}"], input=reply, timeout=40
        )
        assert PORT in claude.prompt("Which port does staging use?")
        assert (never_fed.wait(40), never_fed.stdout.read()) == (0, b"")
        assert unanswered.result().returncode == 0
        assert " time" in failures.latest().cause
    eventually(lambda: len(claude.stored()) == 2)


def test_a_tool_call_and_a_prompt_outwait_a_lock_and_keep_their_times(claude, path):
    claude.stored()
    use = {"tool_name": "Bash", "tool_input": {"command": "make"}, "tool_use_id": "toolu_1"}
    sent = json.dumps(claude.payload("PostToolUse", **use)).encode()
    with (
        closing(sqlite3.connect(path, isolation_level=None)) as writer,
        subprocess.Popen(claude.command("PostToolUse"), stdin=subprocess.PIPE) as hook,
    ):
        writer.execute("BEGIN IMMEDIATE")
        hook.stdin.write(sent)
        hook.stdin.close()
        claude.prompt("yes")
        answered = datetime.now(UTC)
        writer.execute("ROLLBACK")
    eventually(lambda: {each.text for each in claude.stored()} == {"Bash make", "yes"})
    assert all(each.at < answered for each in claude.stored())


def test_an_import_that_fails_is_reported_with_its_remedy(claude, tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise ImportError('numpy is broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert claude.prompt(PORT) is None
    assert "Install bethink again" in failures.latest().cause
    assert "numpy is broken" in failures.latest().cause


def test_a_damaged_model_is_reported_and_keywords_still_work(claude, tmp_path):
    (tmp_path / "model").mkdir()
    for name in ("model.onnx", "tokenizer.json"):
        (tmp_path / "model" / name).write_text("damaged")
    claude.install(encoder=str(tmp_path / "model"))
    with claude.memory() as memory:
        memory.add(PORT)
    assert PORT in claude.prompt("Which port does staging use?")
    assert "is damaged" in status(claude).stdout
    assert len(claude.stored()) == 2


def test_a_hook_with_nowhere_to_report_still_exits_with_0(claude, monkeypatch):
    (claude.project / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(claude.project / "file"))
    done = subprocess.run(claude.command("Stop"), input=b"{", capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"")


def test_a_failure_is_shown_until_its_hook_has_worked_for_a_day(claude, home):
    def age(name):
        [file] = home.rglob(name)
        os.utime(file, (time.time() - 3 * 86_400,) * 2)

    failures.record("Stop", "The disk was full.")
    age("hook-failure.json")
    failures.record_success("SessionStart")
    assert json.loads(status(claude, "--json").stdout)["degraded"]
    claude.fire("Stop", last_assistant_message="")
    failures.record_success("Stop")
    assert "The disk was full. It has worked since" in status(claude).stdout
    assert not json.loads(status(claude, "--json").stdout)["degraded"]
    age("hook-recovery")
    failures.record_success("Stop")
    assert "hook_failure" not in status(claude).stdout


def test_an_unexpected_error_is_described_by_its_location_and_not_its_message():
    with pytest.raises(ValueError, match="private") as raised:
        int("private")
    cause = failures.describe_error(raised.value)
    assert cause.startswith("ValueError in test_failures.py")
    assert "private" not in cause
