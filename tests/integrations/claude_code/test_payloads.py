import json

import pytest

from bethink import InputError
from bethink.integrations.claude_code import payloads


def record(kind, *blocks, **more):
    content = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
    return json.dumps({"type": kind, "message": {"role": kind, "content": content}, **more}) + "\n"


EARLIER = record("user", "Hello") + record("assistant", "Hi.") + record("user", "Fix it")


@pytest.fixture
def transcript(tmp_path, monkeypatch):
    monkeypatch.setattr(payloads, "_TRANSCRIPT_RETRY_SECONDS", 0)
    return tmp_path / "session.jsonl"


def test_the_reply_is_the_main_agents_last_words(transcript):
    transcript.write_text(
        record("user", "x" * 5_000_000)
        + record("assistant", {"type": "thinking", "thinking": "Hmm"}, "Fixed.", "好\n")
        + record("assistant", "A subagent's words", isSidechain=True)
        + '{"type": "system"}\n\n{"type": "assi'
    )
    assert payloads.read_last_reply(str(transcript)) == "Fixed.\n好"


@pytest.mark.parametrize(
    "last",
    [
        "",
        record("assistant", {"type": "tool_use", "input": {"content": "BODY"}}),
        record("user", {"type": "tool_result", "content": "BODY"}),
        record("assistant", "API Error: 529", isApiErrorMessage=True),
    ],
)
def test_a_turn_without_words_has_no_reply(transcript, last):
    transcript.write_text(EARLIER + last)
    assert payloads.read_last_reply(str(transcript)) == ""


def test_a_reply_that_is_written_late_is_waited_for(transcript, monkeypatch):
    transcript.write_text(EARLIER)
    whole = EARLIER + record("assistant", "Fixed.")
    monkeypatch.setattr(payloads.time, "sleep", lambda _: transcript.write_text(whole))
    assert payloads.read_last_reply(str(transcript)) == "Fixed."


def test_a_missing_transcript_is_a_failure(transcript):
    with pytest.raises(InputError, match="neither a reply nor a transcript"):
        payloads.read_last_reply(str(transcript))
