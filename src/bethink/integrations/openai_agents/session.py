"""The four calls of the SDK's `Session`."""

import asyncio
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from bethink import InputError, Memory, Receipt, StoredMessage
from bethink.errors import needing
from bethink.integrations.openai_agents.items import (
    ANSWERED,
    KEY,
    REASONED,
    Call,
    Item,
    as_json,
    call_id,
    dependencies,
    from_messages,
    is_from_model,
    plain_items,
    to_messages,
)
from bethink.memory.internal import walk

# MERGED integrations/openai_agents/history: Keep a history acceptable to the Responses API when some of its items are gone.
#
# The API rejects a reasoning item without the item that followed it, an item that has its id and
# not its reasoning, a call without its output, and an output without its call. One forgotten or
# retracted message would otherwise fail every later turn of its session.

_ID_IS_OPTIONAL = (
    "message",
    "function_call",
    "custom_tool_call",
    "shell_call",
    "apply_patch_call",
    "tool_search_call",
)


@dataclass(eq=False)
class _Node:
    """An item, with the other items that it cannot be sent without."""

    item: Item
    value: dict[str, Any]
    is_lost: bool
    needs: list["_Node"] = field(default_factory=list)
    outputs: list["_Node"] = field(default_factory=list)
    reasoning: "_Node | None" = None

    @property
    def has_lost_reasoning(self) -> bool:
        return self.reasoning.is_lost if self.reasoning else REASONED in self.item.note

    def lose_if_broken(self) -> bool:
        """Mark the item as lost if something that it needs is. Return whether that is new."""
        requires_id = "id" in self.value and self.value.get("type") not in (None, *_ID_IS_OPTIONAL)
        is_broken = (
            any(each.is_lost for each in self.needs)
            or (bool(self.outputs) and all(each.is_lost for each in self.outputs))
            or (self.has_lost_reasoning and requires_id)
        )
        is_new = is_broken and not self.is_lost
        self.is_lost |= is_broken
        return is_new

    def sendable(self) -> dict[str, Any]:
        """Without its id, the API takes an item by value and asks for no reasoning."""
        if self.has_lost_reasoning:
            return {key: each for key, each in self.value.items() if key != "id"}
        return self.value


class History:
    """What can be sent of a session's items.

    Args:
        items: All that the session holds, oldest first, including those that are not whole.
        is_cut: Whether an item may have been forgotten after the last of them.
    """

    def __init__(self, items: Sequence[Item], *, is_cut: bool) -> None:
        nodes = [_Node(each, each.value(), is_lost=not each.is_whole) for each in items]
        _link_reasoning(nodes, is_cut=is_cut)
        _link_calls(nodes)
        _spread_losses(nodes)
        self._nodes = nodes

    def entries(self) -> list[tuple[Item, dict[str, Any]]]:
        """Return each item that can be sent, with the value to send."""
        return [(item, value) for _, item, value in self._entries()]

    def latest(self, limit: int | None) -> list[dict[str, Any]]:
        """Return the last `limit` values, mended where the limit cuts a response in two.

        None is left out, because the SDK takes a short list for the whole history. This spends
        the history: what is before the limit counts as lost afterwards.
        """
        entries = list(self._entries())
        if limit is None or limit >= len(entries):
            return [value for _, _, value in entries]
        for node, _, _ in entries[:-limit]:
            node.is_lost = True
        _spread_losses(self._nodes)
        return [
            node.item.summary() if node.is_lost and item is node.item else _resend(node, item)
            for node, item, _ in entries[-limit:]
        ]

    def _entries(self) -> Iterator[tuple[_Node, Item, dict[str, Any]]]:
        for node in self._nodes:
            if node.is_lost:
                yield from ((node, each, each.value()) for each in plain_items(node.item.messages))
            else:
                yield node, node.item, node.sendable()


def _resend(node: _Node, item: Item) -> dict[str, Any]:
    return node.sendable() if item is node.item else item.value()


def _is_adjacent(earlier: _Node, later: _Node) -> bool:
    """A response is stored in one transaction, so a gap in it is a forgotten message."""
    return earlier.item.messages[-1].seq + 1 == later.item.messages[0].seq


def _link_reasoning(nodes: Sequence[_Node], *, is_cut: bool) -> None:
    reasoning = None
    for node, following in zip(nodes, [*nodes[1:], None], strict=False):
        is_followed = following is not None and _is_adjacent(node, following)
        if node.value.get("type") == "reasoning":
            reasoning = node
            if following and is_followed:
                node.needs.append(following)
            elif following or is_cut:
                node.is_lost = True
        elif is_from_model(node.value):
            node.reasoning = reasoning
        else:
            reasoning = None
        if following and not is_followed and REASONED in following.item.note:
            reasoning = None  # its own reasoning may have been in the gap


def _link_calls(nodes: Sequence[_Node]) -> None:
    calls: dict[str | None, _Node] = {}
    by_message: dict[str | None, _Node] = {}
    for node in nodes:
        by_message[node.item.messages[0].id] = node
        if answers := node.item.note.get("answers"):
            if call := by_message.get(answers):
                node.needs.append(call)
                call.outputs.append(node)
            else:
                node.is_lost = True
        for id in _prerequisites(node.value):
            if id in calls:
                node.needs.append(calls[id])
            else:
                node.is_lost = True
        if node.value.get("type") == "mcp_approval_request":
            calls[str(node.value.get("id"))] = node
        elif own_id := call_id(node.value, answering=False):
            calls[own_id] = node
    _lose_unanswered_calls(nodes)


def _prerequisites(value: dict[str, Any]) -> list[str]:
    """Return the ids of the approval request and of the program that an item refers to."""
    caller = value.get("caller")
    program = caller.get("caller_id") if isinstance(caller, dict) else None
    return [str(id) for id in (value.get("approval_request_id"), program) if id]


def _lose_unanswered_calls(nodes: Sequence[_Node]) -> None:
    """A call may be waiting for its output, but not once the conversation has gone on."""
    waiting: list[_Node] = []
    overdue: list[_Node] = []
    for previous, node in zip([None, *nodes], nodes, strict=False):
        if previous and not _is_adjacent(previous, node):
            overdue, waiting = overdue + waiting, []
        if node.value.get("role") == "user":
            for call in overdue:
                call.is_lost = True
            overdue = []
        is_call = "type" in node.value and call_id(node.value, answering=False)
        if is_call and not node.outputs:
            node.is_lost |= ANSWERED in node.item.note
            if str(node.value["type"]).endswith("_call") and not node.value.get("async"):
                waiting.append(node)


def _spread_losses(nodes: Sequence[_Node]) -> None:
    """Needs point both ways, so go back and forth until nothing more is lost."""
    while sum(node.lose_if_broken() for node in (*nodes, *reversed(nodes))):
        pass


# MERGED integrations/openai_agents/session: The four calls of the SDK's `Session`.

with needing("openai-agents"):
    from agents import TResponseInputItem
    from agents.memory import (
        SessionSettings,
        await_session_mutation,
        coerce_session_settings,
        resolve_session_limit,
    )

_CLEARED = "cleared"
_popping = threading.Lock()  # a pop is a read and a write, and two must not take the same item


class BethinkSession:
    """One conversation of a scope. What is said in it is recalled in every other.

    Args:
        memory: The scope to keep it in. It stays yours to close.
        session_id: The `session` of its messages.
    """

    def __init__(
        self,
        memory: Memory,
        session_id: str,
        *,
        session_settings: SessionSettings | dict[str, Any] | None = None,
    ) -> None:
        if not isinstance(memory, Memory):
            raise InputError(
                f"A session needs a bethink.Memory, not {memory!r:.40}. "
                "Of an AsyncMemory, give its `sync`."
            )
        if not isinstance(session_id, str) or not re.fullmatch(r"(?!~\d+$)\S(.*\S)?", session_id):
            raise InputError(
                f"{session_id!r:.40} cannot name a session. Use text with no space around it."
            )
        self._memory = memory
        self.session_id = session_id
        self.session_settings: SessionSettings | None = coerce_session_settings(
            session_settings or SessionSettings()
        )

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """The latest `limit` items, oldest first, without any that a lost item has orphaned."""
        limit = resolve_session_limit(limit, self.session_settings)
        if limit is not None and limit <= 0:
            return []
        values = await asyncio.to_thread(lambda: self._history(self._stored()).latest(limit))
        return cast(list[TResponseInputItem], values)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Store all or none, without their secrets."""
        if items:
            await await_session_mutation(asyncio.to_thread(self._add, items))

    async def pop_item(self) -> TResponseInputItem | None:
        """Retract the latest item, so that it also leaves recall and beliefs."""
        return await await_session_mutation(asyncio.to_thread(self._pop))

    async def clear_session(self) -> None:
        """Start the history afresh. What was said stays in long-term memory."""
        await await_session_mutation(asyncio.to_thread(self._clear))

    async def forget(self) -> Receipt:
        """Destroy the conversation, with what was popped or cleared. The SDK has no such call."""
        destroying = asyncio.to_thread(self._memory.forget, session=self.session_id)
        return await await_session_mutation(destroying)

    def _add(self, given: list[TResponseInputItem]) -> None:
        items = list(map(as_json, given))
        calls, restated, messages = self._earlier_calls(items), self._restated(items), []
        for number, (item, note) in enumerate(zip(items, dependencies(items), strict=True)):
            call = calls.get(call_id(item, answering=True))
            is_evidence = number >= restated
            own = to_messages(item, self.session_id, call=call, is_evidence=is_evidence, note=note)
            if id := call_id(item, answering=False):
                calls[id] = Call(item.get("name"), own[0].id)
            messages += own
        stored = self._memory.add_many(messages)
        if stored[0].session != self.session_id:  # it was redacted
            self._memory.forget([message.id for message in stored])
            raise InputError("The session id looks like a secret. Use another, such as its hash.")

    def _earlier_calls(self, items: list[dict[str, Any]]) -> dict[str | None, Call]:
        """An output mostly comes with its call. One that waited for approval does not."""
        given = {None, *(call_id(item, answering=False) for item in items)}
        if all(call_id(item, answering=True) in given for item in items):
            return {}
        return {
            id: Call(value.get("name"), each.messages[0].id)
            for each in self._stored()
            if (id := call_id(value := each.value(), answering=False))
        }

    def _restated(self, items: list[dict[str, Any]]) -> int:
        """Compaction clears a session and adds its messages again. They are not said anew."""
        count = max((n for n, i in enumerate(items) if i.get("type") == "compaction"), default=0)
        return count if count and self._start() and not self._items() else 0

    def _pop(self) -> TResponseInputItem | None:
        with _popping:
            if not (last := self._last()):
                return None
            item, value = last
            for message in reversed(item.messages):
                self._memory.retract(message.id)
        return cast(TResponseInputItem, value)

    def _last(self) -> tuple[Item, dict[str, Any]] | None:
        """The SDK undoes a turn pop by pop, and expects the items that each pop has orphaned."""
        stored = self._stored()
        is_unwinding = False
        while stored and all(each.state == "retracted" for each in stored[-1].messages):
            stored.pop()
            is_unwinding = True
        if is_unwinding and stored and stored[-1].is_whole:
            return stored[-1], stored[-1].value()
        return next(reversed(self._history(stored).entries()), None)

    def _clear(self) -> None:
        if self._items():
            self._memory.add(
                "[session cleared]",
                role="system",
                session=self.session_id,
                metadata={KEY: _CLEARED},
            )

    def _history(self, stored: list[Item]) -> History:
        ends_in_reasoning = bool(stored) and stored[-1].value().get("type") == "reasoning"
        is_cut = ends_in_reasoning and self._memory.status().entries > stored[-1].messages[-1].seq
        return History(stored, is_cut=is_cut)

    def _items(self) -> list[Item]:
        return [item for item, _ in self._history(self._stored()).entries()]

    def _stored(self) -> list[Item]:
        return list(from_messages(self._messages(self._start(), metadata={KEY: {"ne": _CLEARED}})))

    def _start(self) -> str | None:
        """The cursor after the last clearing. A cursor is the number of a page's last message."""
        marks = self._messages(None, role="system", metadata={KEY: _CLEARED})
        return next((str(each.seq) for each in reversed(list(marks))), None)

    def _messages(self, cursor: str | None, **filters: Any) -> Iterator[StoredMessage]:
        return walk(self._memory, cursor, session=self.session_id, kind="message", **filters)
