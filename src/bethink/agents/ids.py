"""The ids of what is recorded. All but `timed_use` can be worked out from a transcript."""

import hashlib
import json

CLAUDE_CODE, CODEX = "claude-code", "codex"
"""Each `agent`, which is the actor of its replies and of its tool use."""

WORDING = "wording"


def of_message(agent: str, role: str, text: str, turn: str) -> str:
    """For a prompt or a reply, by its text as it is handed to `add`.

    `turn` is the prompt's id, or else `numbered_turn`. The text counts too, since a turn may have
    several replies, and a prompt that was typed during it.
    """
    return f"{agent}:{role}:{_digest(turn, text)[:24]}"


def of_wording(prompt: str) -> str:
    """A prompt's metadata has this under `WORDING`, so that a filter can leave out its repeats."""
    return _digest(prompt.casefold())[:8]


def numbered_turn(session: str, earlier: int) -> str:
    """Where Claude Code gives no prompt id: by how often the session had these words before."""
    return f"{session}#{earlier}"


def timed_use(session: str, at: str) -> str:
    """Where Claude Code gives no id of a tool's use. A command that is run again is a new use."""
    return _digest(session, at)[:24]


def of_action(agent: str, tool_use_id: str) -> str:
    return f"{agent}:action:{tool_use_id}"


def of_result(agent: str, tool_use_id: str) -> str:
    return f"{agent}:result:{tool_use_id}"


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
