import json
import shlex
import sys

import pytest
from typer.testing import CliRunner

from bethink.cli import app

THEIRS = {"type": "command", "command": "say done"}
SETTINGS = {
    "model": "opus",
    "env": {"GREETING": "grüß dich"},
    "hooks": {"Stop": [{"hooks": [THEIRS]}], "PreToolUse": [], "Other": ["unknown"]},
    "cleanupPeriodDays": 20,
}
TEXT = json.dumps(SETTINGS, indent=4, ensure_ascii=False) + "\n"


def hooks(*arguments):
    return CliRunner().invoke(app, ["hooks", *map(str, arguments)])


def commands(settings, event="Stop"):
    groups = json.loads(settings.read_bytes())["hooks"][event]
    handlers = (each for group in groups for each in group["hooks"])
    return [[each["command"], *each.get("args", [])] for each in handlers]


@pytest.fixture
def settings(home):
    (home / ".claude").mkdir(parents=True)
    return home / ".claude" / "settings.json"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_installing_twice_and_removing_gives_back_the_same_file(settings, newline):
    settings.write_text(TEXT, "utf-8", newline=newline)
    before = settings.read_bytes()
    assert "Installed" in hooks("install").stdout
    installed = settings.read_bytes()
    assert "already" in hooks("install").stdout
    assert settings.read_bytes() == installed
    ours = [sys.executable, "-P", "-m", "bethink.integrations.claude_code"]
    assert commands(settings) == [["say done"], ours, [*ours, "--settle"]]
    assert json.loads(hooks("uninstall", "--json").stdout)["changed"]
    assert settings.read_bytes() == before


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_settings_are_read_however_they_were_saved(settings, encoding):
    settings.write_text(TEXT, encoding)
    hooks("install")
    hooks("uninstall")
    assert settings.read_text("utf-8") == TEXT


@pytest.mark.parametrize("content", [b"", b" \r\n", b"\xef\xbb\xbf", b'{"hooks": null}'])
def test_an_empty_file_holds_no_settings(settings, content):
    settings.write_bytes(content)
    assert hooks("install").exit_code == 0
    hooks("uninstall")
    assert json.loads(settings.read_bytes()) == {}


@pytest.mark.parametrize(
    "content",
    [
        b'{"model": "opus",}',
        b"// mine\n{}",
        b"[]",
        b'{"hooks": {"Stop": {}}}',
        b"\xff\xfe{",
        b'{"a": "\xfc"}',
    ],
)
@pytest.mark.parametrize("command", ["install", "uninstall"])
def test_broken_settings_are_named_and_left_unchanged(settings, content, command):
    settings.write_bytes(content)
    result = hooks(command)
    assert result.exit_code == 1
    assert f"{settings} was not changed" in result.stderr
    assert settings.read_bytes() == content


def test_a_link_and_a_mode_are_kept(settings, tmp_path):
    real = tmp_path / "dotfiles.json"
    real.write_text(TEXT, "utf-8")
    real.chmod(0o640)
    settings.symlink_to(real)
    hooks("install")
    assert (settings.is_symlink(), real.stat().st_mode & 0o777) == (True, 0o640)
    assert len(commands(real)) == 3


def test_a_users_handler_in_our_group_stays(settings):
    hooks("install")
    document = json.loads(settings.read_bytes())
    document["hooks"]["Stop"][0]["hooks"].append(THEIRS)
    settings.write_text(json.dumps(document))
    hooks("uninstall")
    assert json.loads(settings.read_bytes()) == {"hooks": {"Stop": [{"hooks": [THEIRS]}]}}


@pytest.mark.parametrize(("command", "left"), [("install", 3), ("uninstall", 1)])
def test_hooks_that_were_installed_for_a_shell_are_replaced_or_removed(settings, command, left):
    line = shlex.join(["/Ilka's env/python", "-P", "-m", "bethink.integrations.claude_code"])
    old = [{"type": "command", "command": each} for each in (line, f"{line} --settle")]
    settings.write_text(json.dumps({"hooks": {"Stop": [{"hooks": old}, {"hooks": [THEIRS]}]}}))
    hooks(command)
    assert (len(commands(settings)), commands(settings)[-1]) == (left, ["say done"])
    assert "Ilka" not in settings.read_text()


@pytest.mark.parametrize(
    ("version", "is_refused"),
    [("2.1.99 (Claude Code)", True), ("2.1.139 (Claude Code)", False), ("1.0.0", False)],
)
def test_a_claude_code_that_would_drop_the_arguments_is_refused(
    settings, tmp_path, monkeypatch, version, is_refused
):
    (tmp_path / "claude").write_text(f"#!/bin/sh\necho '{version}'\n")
    (tmp_path / "claude").chmod(0o700)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert ("claude update" in hooks("install").stderr) is is_refused
    assert settings.exists() is not is_refused


def test_new_options_replace_the_old_and_paths_become_absolute(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model").mkdir()
    hooks("install")
    hooks("install", "--store", "Ilka's $HOME.db", "--encoder", "model")
    [command] = commands(settings, "UserPromptSubmit")
    assert command[4:] == [f"--store={tmp_path}/Ilka's $HOME.db", f"--encoder={tmp_path}/model"]


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("--store", "postgresql://ilka:hunter2@127.0.0.1/memory", "PGPASSWORD"),
        ("--store", "postgresql://ilka@127.0.0.1/memory?password=hunter2", "PGPASSWORD"),
        ("--store", ":memory:", "a persistent store"),
        ("--encoder", "no such model", "neither a folder nor a hub name"),
    ],
)
def test_what_a_hook_should_not_be_given_is_refused(settings, option, value, message):
    result = hooks("install", option, value)
    assert message in result.stderr
    assert "hunter2" not in result.output
    assert not settings.exists()


def test_local_settings_and_another_folder_of_settings(settings, tmp_path, monkeypatch):
    (tmp_path / "shop/.git").mkdir(parents=True)
    (tmp_path / "shop/.git/HEAD").write_text("ref: refs/heads/main")
    (tmp_path / "shop/src").mkdir()
    monkeypatch.chdir(tmp_path / "shop/src")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "work"))
    assert "no hooks" in hooks("uninstall").stdout
    assert not (tmp_path / "work").exists()
    hooks("install", "--local")
    hooks("install")
    hooks("uninstall", "--local")
    assert (tmp_path / "shop/.claude/settings.local.json").read_text() == "{}\n"
    assert len(commands(tmp_path / "work/settings.json")) == 2
    assert not settings.exists()
