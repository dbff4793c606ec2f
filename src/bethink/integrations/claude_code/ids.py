"""The ids of what the hooks record. All but `timed_use` can be worked out from a transcript."""

import hashlib
import json

AGENT = "claude-code"
"""The actor of replies and of tool use."""

WORDING = "wording"


def of_message(role: str, text: str, turn: str) -> str:
    """For a prompt or a reply, by its text as it is handed to `add`.

    `turn` is the prompt's id, or else `numbered_turn`. The text counts too, since a turn may have
    several replies, and a prompt that was typed during it.
    """
    return f"{AGENT}:{role}:{_digest(turn, text)[:24]}"


def of_wording(prompt: str) -> str:
    """A prompt's metadata has this under `WORDING`, so that a filter can leave out its repeats."""
    return _digest(prompt.casefold())[:8]


def numbered_turn(session: str, earlier: int) -> str:
    """Where Claude Code gives no prompt id: by how often the session had these words before."""
    return f"{session}#{earlier}"


def timed_use(session: str, at: str) -> str:
    """Where Claude Code gives no id of a tool's use. A command that is run again is a new use."""
    return _digest(session, at)[:24]


def of_action(tool_use_id: str) -> str:
    return f"{AGENT}:action:{tool_use_id}"


def of_result(tool_use_id: str) -> str:
    return f"{AGENT}:result:{tool_use_id}"


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
