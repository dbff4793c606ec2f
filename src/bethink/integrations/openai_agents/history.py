"""Keep a history acceptable to the Responses API when some of its items are gone.

The API rejects a reasoning item without the item that followed it, an item that has its id and
not its reasoning, a call without its output, and an output without its call. One forgotten or
retracted message would otherwise fail every later turn of its session.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from bethink.integrations.openai_agents.items import (
    ANSWERED,
    REASONED,
    Item,
    call_id,
    is_from_model,
    plain_items,
)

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
