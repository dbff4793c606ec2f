import json

import pytest


@pytest.fixture
def told(bethink, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bethink("add 'I live in Tromsø' --speaker Odile --at 2025-01-01")
    bethink("add 'We ship on Fridays' --scope team")
    return bethink


def test_a_store_is_exported_and_restored(told):
    assert "of 2 scopes to " in told("export all.jsonl.gz --all-scopes").stdout
    assert told("import all.jsonl.gz --store new.db").exit_code == 0
    for verb in ("verify", "verify --scope team", "show --json", "why Odile lives_in"):
        assert told(f"{verb} --store new.db").stdout == told(verb).stdout


def test_standard_output_holds_the_export_and_nothing_else(told, tmp_path):
    done = json.loads(told("export out.jsonl --json").stdout)
    assert (done["format"], list(done["scopes"])) == ("jsonl", ["default"])
    whole = (tmp_path / "out.jsonl").read_bytes()
    assert told("export").stdout_bytes == told("export -").stdout_bytes == whole
    assert told("export --format csv").stdout.startswith("scope,entity,")
    assert "Name a file" in told("export --json").stderr


def test_a_backup_opens_as_a_store(told):
    assert "copy.db" in told("backup copy.db").stdout
    assert told("verify --store copy.db").stdout == told("verify").stdout


@pytest.mark.parametrize("verb", ["export", "backup"])
def test_a_file_is_replaced_only_when_asked(told, verb):
    assert [told(f"{verb} out {more}").exit_code for more in ("", "", "--overwrite")] == [0, 1, 0]


@pytest.mark.parametrize("verb", ["export", "backup"])
def test_a_missing_store_is_not_created(bethink, path, tmp_path, verb):
    result = bethink(f"{verb} {tmp_path / 'out'}")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "There is no store" in result.stderr
    assert not path.exists()
    assert not (tmp_path / "out").exists()
