import json
import signal
import subprocess
import sys

import pytest

from bethink import Memory


@pytest.fixture
def filled(bethink, tmp_path, monkeypatch):
    """Run a command line on a store that has two scopes."""
    monkeypatch.chdir(tmp_path)
    bethink("add 'I live in Tromsø' --speaker Odile --at 2025-01-01")
    bethink("add 'We ship on Fridays' --scope team")
    return bethink


def test_a_store_is_exported_and_restored(filled):
    assert "of 2 scopes to " in filled("export all.jsonl.gz --all-scopes").stdout
    assert filled("import all.jsonl.gz --store new.db").exit_code == 0
    for command in ("verify", "verify --scope team", "show --json", "why Odile lives_in"):
        assert filled(f"{command} --store new.db").stdout == filled(command).stdout


def test_standard_output_holds_the_export_and_nothing_else(filled, tmp_path):
    summary = json.loads(filled("export out.jsonl --json").stdout)
    assert (summary["format"], list(summary["scopes"])) == ("jsonl", ["default"])
    whole = (tmp_path / "out.jsonl").read_bytes()
    assert filled("export").stdout_bytes == filled("export -").stdout_bytes == whole
    assert filled("export --format csv").stdout.startswith("scope,entity,")
    assert "Name a file" in filled("export --json").stderr


def test_a_backup_opens_as_a_store(filled):
    assert "copy.db" in filled("backup copy.db").stdout
    assert filled("verify --store copy.db").stdout == filled("verify").stdout


@pytest.mark.parametrize("command", ["export", "backup"])
def test_a_file_is_replaced_only_when_asked(filled, command):
    assert [filled(f"{command} out {flag}").exit_code for flag in ("", "", "--overwrite")] == [
        0,
        1,
        0,
    ]


@pytest.mark.parametrize("command", ["export", "backup"])
def test_a_missing_store_is_not_created(bethink, path, tmp_path, command):
    result = bethink(f"{command} {tmp_path / 'out'}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "There is no store" in result.stderr
    assert not path.exists()
    assert not (tmp_path / "out").exists()


def test_an_import_shows_progress_and_resumes_after_ctrl_c(
    bethink, path, tmp_path, minilm, monkeypatch
):
    monkeypatch.delenv("BETHINK_ENCODER")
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
    assert bethink(f"import '{file}'").exit_code == 0
    with Memory(path) as memory:
        assert (memory.status().messages, memory.status().pending) == (1500, 0)
