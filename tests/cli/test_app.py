import json
import re
from pathlib import Path

import pytest
import typer

from bethink import __version__
from bethink.cli import app, output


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


def test_the_version_is_printed(bethink):
    assert bethink("--version").stdout == f"bethink {__version__}\n"


def test_the_default_store_is_in_the_users_data_folder_from_any_working_folder(
    bethink, home, tmp_path, minilm, monkeypatch
):
    monkeypatch.delenv("BETHINK_STORE")
    monkeypatch.delenv("BETHINK_ENCODER")
    (tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(tmp_path / "elsewhere")
    bethink("add 'My bike is green' --speaker Marek")
    monkeypatch.chdir(tmp_path)
    assert "Marek: My bike is green" in bethink("recall bicycle").stdout
    assert Path(json.loads(bethink("status --json").stdout)["store"]).is_relative_to(home)
    chosen = json.loads(bethink("status --json --store own.db").stdout)
    assert (chosen["store"], chosen["messages"]) == (str(tmp_path / "own.db"), 0)


def test_progress_is_shown_for_many_messages_and_not_for_one(capsys, monkeypatch):
    monkeypatch.setattr(output, "_PROGRESS_DELAY_SECONDS", 0)
    with output.ProgressDisplay() as display:
        display.update("Embedding", 0, 1)
        display.update("Embedding", 0, 500)
    assert capsys.readouterr().err == "Embedding: 0 of 500\n"


def test_the_help_lists_every_command_once_under_a_topic(bethink):
    listed = re.findall(r"^  ([a-z]+)  ", bethink("--help").stdout, re.MULTILINE)
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)


def test_every_command_option_and_argument_has_help():
    commands = [typer.main.get_command(app)]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert command.help, command.name
        assert [each.name for each in command.params if not each.help] == [], command.name


@pytest.mark.parametrize("group", ["procedure", "key", "hooks"])
def test_a_groups_help_cuts_no_summary_short(bethink, group):
    assert "..." not in bethink(f"{group} --help").stdout.partition("Commands:")[2]
