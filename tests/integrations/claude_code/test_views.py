import os
from math import inf

from bethink.integrations.claude_code import events


def test_a_start_is_noted_for_its_session_and_dropped_when_old(home):
    events.begin("../one")
    assert events.began("../one") < events.began("two") == inf
    [mark] = home.rglob("sessions/*")
    os.utime(mark, (1, 1))
    events.begin("two")
    assert events.began("two") < events.began("../one") == inf


def test_a_state_folder_that_cannot_be_written_only_warns(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    events.begin("one")
    assert "could not be noted" in caplog.text
    assert events.began("one") == inf
