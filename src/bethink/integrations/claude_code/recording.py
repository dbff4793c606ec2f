"""Write prompts, replies and tool use. The same payload twice is stored once."""

from itertools import count
from typing import TYPE_CHECKING

from bethink import Memory, NotFoundError, StoredMessage
from bethink.agents import entries, ids
from bethink.integrations.claude_code.payloads import Payload

if TYPE_CHECKING:
    from bethink.agents.tools import Use

_AGENT = ids.CLAUDE_CODE


def message(memory: Memory, payload: Payload, role: str, text: str) -> None:
    turn = payload.optional("prompt_id") or _numbered_turn(memory, payload.session, role, text)
    memory.add(**entries.message(_AGENT, role, text, turn), session=payload.session, at=payload.at)


def use(memory: Memory, payload: Payload, use: "Use") -> None:
    id = payload.optional("tool_use_id") or ids.timed_use(payload.session, payload.at.isoformat())
    subagent = entries.subagent(payload.optional("agent_id"), payload.optional("agent_type"))
    source = entries.deed(_AGENT, subagent)
    source.update(session=payload.session, at=payload.at)
    action = memory.journal.act(
        use.text, tool=use.tool, outcome=use.own_outcome, id=ids.of_action(_AGENT, id), **source
    )
    if use.output and action.state != "forgotten":
        memory.journal.result(
            action, use.output, outcome=use.outcome, id=ids.of_result(_AGENT, id), **source
        )


def _numbered_turn(memory: Memory, session: str, role: str, text: str) -> str:
    """Without a prompt's id, the same words are a repeat only if nothing was said in between."""
    last: StoredMessage | None = None
    for earlier in count():
        try:
            last = memory.get(
                ids.of_message(_AGENT, role, text, ids.numbered_turn(session, earlier))
            )
        except NotFoundError:
            break
    if last and memory.messages(session=session, kind="message", since=last.at).items == [last]:
        earlier -= 1
    return ids.numbered_turn(session, earlier)
