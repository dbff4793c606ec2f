"""The fields of what is recorded, less its session and its time."""

import hashlib
import json
import re
from typing import Any, NamedTuple

# MERGED agents/ids: The ids of what is recorded. All but `timed_use` can be worked out from a transcript.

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


# MERGED agents/entries: The fields of what is recorded, less its session and its time.


def message(agent: str, role: str, text: str, turn: str) -> dict[str, Any]:
    return {
        "text": text,
        "id": of_message(agent, role, text, turn),
        "role": role,
        "actor": None if role == "user" else agent,
        "metadata": {WORDING: of_wording(text)} if role == "user" else None,
    }


def deed(agent: str, subagent: dict[str, str]) -> dict[str, Any]:
    """It has the role `tool`, or every search that found nothing would stay as open work."""
    return {"role": "tool", "actor": agent, "metadata": subagent}


def subagent(id: str, kind: str) -> dict[str, str]:
    """The metadata of what a subagent did. The main agent has neither."""
    return {name: value for name, value in (("agent_id", id), ("agent_type", kind)) if value}


# MERGED agents/prompts: The user's own words in a prompt. Claude Code also submits prompts itself, and adds to some.

_OF_A_PERSON = ("", "user", "sdk")
# Older versions give no `source`, and such a prompt is then known by how it opens.
_RELAYED = re.compile(
    r"<(?:[\w-]+-(?:notification|message|event)|channel|(?:local-command|bash)-\w+)[\s>]"
    r"|\[SYSTEM NOTIFICATION"
)
# A tag that is never closed, and does not open a line, is one that the user speaks of.
_INSERTED = re.compile(
    r"<(system-reminder|ide_\w+)>.*?</\1>|^<(?:system-reminder|ide_\w+)>.*"
    r'|</?pasted_content id="[^"\n]*">\n?',
    re.DOTALL | re.MULTILINE,
)
_EVERYWHERE = re.compile(r"remember\s+everywhere\s*[:：]\s*", re.IGNORECASE)


class Prompt(NamedTuple):
    text: str
    is_personal: bool
    """The user asked to have it remembered in every project."""


def read(submitted: str, source: str = "") -> Prompt | None:
    text = _INSERTED.sub("", submitted).strip()
    if source not in _OF_A_PERSON or _RELAYED.match(text):
        return None
    if request := _EVERYWHERE.match(text):
        text = text[request.end() :]
    return Prompt(text, is_personal=bool(request)) if text else None
