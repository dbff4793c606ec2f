"""Write prompts, replies and tool use. The same payload twice is stored once."""

from itertools import count
from typing import TYPE_CHECKING, Any

from bethink import Memory, NotFoundError, StoredMessage
from bethink.integrations.claude_code import ids
from bethink.integrations.claude_code.payloads import Payload

if TYPE_CHECKING:
    from bethink.integrations.claude_code.tools import Use


def message(memory: Memory, payload: Payload, role: str, text: str) -> None:
    turn = payload.optional("prompt_id") or _numbered_turn(memory, payload.session, role, text)
    memory.add(
        text,
        id=ids.of_message(role, text, turn),
        role=role,
        actor=None if role == "user" else ids.AGENT,
        session=payload.session,
        at=payload.at,
        metadata={ids.WORDING: ids.of_wording(text)} if role == "user" else None,
    )


def use(memory: Memory, payload: Payload, use: "Use") -> None:
    """It has the role `tool`, or every search that found nothing would stay as open work."""
    id = payload.optional("tool_use_id") or ids.timed_use(payload.session, payload.at.isoformat())
    agent = {name: payload.optional(name) for name in ("agent_id", "agent_type")}
    source: dict[str, Any] = {
        "role": "tool",
        "actor": ids.AGENT,
        "session": payload.session,
        "at": payload.at,
        "metadata": {name: value for name, value in agent.items() if value},
    }
    text = f"{use.tool} {use.target}".strip()
    outcome = None if use.output else use.outcome  # or else it is its result's
    action = memory.journal.act(
        text, tool=use.tool, outcome=outcome, id=ids.of_action(id), **source
    )
    if use.output and action.state != "forgotten":
        memory.journal.result(
            action, use.output, outcome=use.outcome, id=ids.of_result(id), **source
        )


def _numbered_turn(memory: Memory, session: str, role: str, text: str) -> str:
    """Without a prompt's id, the same words are a repeat only if nothing was said in between."""
    last: StoredMessage | None = None
    for earlier in count():
        try:
            last = memory.get(ids.of_message(role, text, ids.numbered_turn(session, earlier)))
        except NotFoundError:
            break
    if last and memory.messages(session=session, kind="message", since=last.at).items == [last]:
        earlier -= 1
    return ids.numbered_turn(session, earlier)
