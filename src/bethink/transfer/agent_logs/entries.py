"""The ids and fields under which a coding agent's prompts, replies and tool use are stored.

Every id except `fallback_tool_use_id` can be worked out from a transcript, so an import never
duplicates what a hook has recorded. The caller adds the session and the time to the fields.
"""

import hashlib
import json
import re
from typing import Any, NamedTuple

CLAUDE_CODE, CODEX = "claude-code", "codex"
"""The values of `agent`, which is stored as the actor of its replies and its tool use."""

WORDING_KEY = "wording"
"""The metadata key under which a prompt has its `wording_digest`."""

_HUMAN_SOURCES = ("", "user", "sdk")
# Older versions send no `source`, so an automatic prompt is recognised by how it begins.
_AUTOMATIC_PROMPT = re.compile(
    r"<(?:[\w-]+-(?:notification|message|event)|channel|(?:local-command|bash)-\w+)[\s>]"
    r"|\[SYSTEM NOTIFICATION"
)
# A tag that is never closed and does not begin a line is only being mentioned by the user.
_INSERTED_TEXT = re.compile(
    r"<(system-reminder|ide_\w+)>.*?</\1>|^<(?:system-reminder|ide_\w+)>.*"
    r'|</?pasted_content id="[^"\n]*">\n?',
    re.DOTALL | re.MULTILINE,
)
_REMEMBER_EVERYWHERE = re.compile(r"remember\s+everywhere\s*[:：]\s*", re.IGNORECASE)


class UserPrompt(NamedTuple):
    """The words that the user wrote in a prompt."""

    text: str
    is_personal: bool
    """Whether the user asked for it to be remembered in every project."""


def parse_user_prompt(submitted: str, source: str = "") -> UserPrompt | None:
    """Return the user's own words in a submitted prompt, or None if it has none.

    Claude Code submits some prompts by itself, and inserts text of its own into others.
    """
    text = _INSERTED_TEXT.sub("", submitted).strip()
    if source not in _HUMAN_SOURCES or _AUTOMATIC_PROMPT.match(text):
        return None
    if request := _REMEMBER_EVERYWHERE.match(text):
        text = text[request.end() :]
    return UserPrompt(text, is_personal=bool(request)) if text else None


def message_fields(agent: str, role: str, text: str, turn: str) -> dict[str, Any]:
    """Return the arguments of `add` for a prompt or a reply."""
    return {
        "text": text,
        "id": message_id(agent, role, text, turn),
        "role": role,
        "actor": None if role == "user" else agent,
        "metadata": {WORDING_KEY: wording_digest(text)} if role == "user" else None,
    }


def tool_use_fields(agent: str, subagent: dict[str, str]) -> dict[str, Any]:
    """Return the fields that a tool use's action and result share.

    The role is `tool`, because otherwise every search that found nothing would remain as open work.
    """
    return {"role": "tool", "actor": agent, "metadata": subagent}


def subagent_metadata(id: str, kind: str) -> dict[str, str]:
    """Return the metadata that marks a subagent's work. It is empty for the main agent."""
    return {name: value for name, value in (("agent_id", id), ("agent_type", kind)) if value}


def message_id(agent: str, role: str, text: str, turn: str) -> str:
    """Return the id of a prompt or a reply, from its text as it is passed to `add`.

    `turn` is the prompt's id, or else a `numbered_turn_id`. The text is part of the id, because one
    turn may have several replies, and a prompt that was typed while it ran.
    """
    return f"{agent}:{role}:{_digest(turn, text)[:24]}"


def wording_digest(prompt: str) -> str:
    """Return a short digest of a prompt, with which a filter can leave out repeats of it."""
    return _digest(prompt.casefold())[:8]


def numbered_turn_id(session: str, earlier: int) -> str:
    """Return an id for a turn that has no prompt id.

    `earlier` is the number of times that the session has had the same words before.
    """
    return f"{session}#{earlier}"


def fallback_tool_use_id(session: str, at: str) -> str:
    """Return an id for a tool use that Claude Code gave none.

    It depends on the time, because running the same command again is a new use.
    """
    return _digest(session, at)[:24]


def action_id(agent: str, tool_use_id: str) -> str:
    """Return the id of the journal action that records a tool call."""
    return f"{agent}:action:{tool_use_id}"


def result_id(agent: str, tool_use_id: str) -> str:
    """Return the id of the journal result that records a tool's output."""
    return f"{agent}:result:{tool_use_id}"


def _digest(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()
