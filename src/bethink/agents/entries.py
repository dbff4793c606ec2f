"""The fields of what is recorded, less its session and its time."""

from typing import Any

from bethink.agents import ids


def message(agent: str, role: str, text: str, turn: str) -> dict[str, Any]:
    return {
        "text": text,
        "id": ids.of_message(agent, role, text, turn),
        "role": role,
        "actor": None if role == "user" else agent,
        "metadata": {ids.WORDING: ids.of_wording(text)} if role == "user" else None,
    }


def deed(agent: str, subagent: dict[str, str]) -> dict[str, Any]:
    """It has the role `tool`, or every search that found nothing would stay as open work."""
    return {"role": "tool", "actor": agent, "metadata": subagent}


def subagent(id: str, kind: str) -> dict[str, str]:
    """The metadata of what a subagent did. The main agent has neither."""
    return {name: value for name, value in (("agent_id", id), ("agent_type", kind)) if value}
