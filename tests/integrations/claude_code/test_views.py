import os
from math import inf

from bethink.integrations.claude_code import views


def test_a_start_is_noted_for_its_session_and_dropped_when_old(home):
    views.begin("../one")
    assert views.began("../one") < views.began("two") == inf
    [mark] = home.rglob("sessions/*")
    os.utime(mark, (1, 1))
    views.begin("two")
    assert views.began("two") < views.began("../one") == inf


def test_a_state_folder_that_cannot_be_written_only_warns(tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "file"))
    views.begin("one")
    assert "could not be noted" in caplog.text
    assert views.began("one") == inf
