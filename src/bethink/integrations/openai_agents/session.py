"""A session for the OpenAI Agents SDK whose history stays valid when messages are removed.

The Responses API rejects a reasoning item without the item that followed it, an item that has its
id but not its reasoning, a call without its output, and an output without its call. Unless such
orphans are dropped, one forgotten or retracted message makes every later turn of its session fail.
"""

import asyncio
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from bethink import InputError, Memory, Receipt, StoredMessage
from bethink.errors import requiring_extra
from bethink.integrations.openai_agents.items import (
    HAD_OUTPUT,
    HAD_REASONING,
    METADATA_KEY,
    AnsweredCall,
    StoredItem,
    answered_call_id,
    dependency_flags,
    encode_item,
    group_into_items,
    is_from_model,
    own_call_id,
    salvage_plain_items,
    validate_item,
)
from bethink.memory.internal import iter_messages

with requiring_extra("openai-agents"):
    from agents import TResponseInputItem
    from agents.memory import (
        SessionSettings,
        await_session_mutation,
        coerce_session_settings,
        resolve_session_limit,
    )

_CLEARED = "cleared"  # The metadata of the message that marks where a session was cleared.
_TYPES_WITH_OPTIONAL_ID = (
    "message",
    "function_call",
    "custom_tool_call",
    "shell_call",
    "apply_patch_call",
    "tool_search_call",
)

# A pop is a read followed by a write, and two pops must not take the same item.
_pop_lock = threading.Lock()


class BethinkSession:
    """A `Session` for the OpenAI Agents SDK that stores one conversation in a bethink scope.

    Pass it as the `session` of `Runner.run`. What is said in it can be recalled from the scope in
    any later conversation.

    Args:
        memory: The scope to store the conversation in. You remain responsible for closing it.
        session_id: The conversation's name, which becomes the `session` of its messages.
        session_settings: The SDK's settings, such as the default `limit` of `get_items`.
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
                f"Expected a bethink.Memory, but got {memory!r:.40}. "
                "If you have an AsyncMemory, pass its `sync` attribute."
            )
        if not isinstance(session_id, str) or not re.fullmatch(r"(?!~\d+$)\S(.*\S)?", session_id):
            raise InputError(
                f"{session_id!r:.40} is not a valid session id. Use one line of text with no "
                "space around it, other than a name such as '~3', which is reserved."
            )
        self._memory = memory
        self.session_id = session_id
        self.session_settings: SessionSettings | None = coerce_session_settings(
            session_settings or SessionSettings()
        )

    async def get_items(self, limit: int | None = None) -> list[TResponseInputItem]:
        """Return the conversation's latest `limit` items, oldest first.

        `limit` defaults to the one in the session's settings, or else to every item. An item that
        the API would reject, because an item that it needs is gone, is dropped or simplified.
        """
        limit = resolve_session_limit(limit, self.session_settings)
        if limit is not None and limit <= 0:
            return []
        values = await asyncio.to_thread(lambda: self._history(self._load_items()).latest(limit))
        return cast(list[TResponseInputItem], values)

    async def add_items(self, items: list[TResponseInputItem]) -> None:
        """Append items to the conversation, with secrets redacted. Store all of them or none."""
        if items:
            await await_session_mutation(asyncio.to_thread(self._add, items))

    async def pop_item(self) -> TResponseInputItem | None:
        """Remove the latest item and return it, or return None if the conversation is empty.

        The item is retracted: it leaves recall and beliefs, but stays in the ledger.
        """
        return await await_session_mutation(asyncio.to_thread(self._pop))

    async def clear_session(self) -> None:
        """Empty the conversation's history. What was said stays in long-term memory."""
        await await_session_mutation(asyncio.to_thread(self._clear))

    async def forget(self) -> Receipt:
        """Destroy the conversation, including popped and cleared items, and return a receipt.

        This method is not part of the SDK's `Session`.
        """
        forgetting = asyncio.to_thread(self._memory.forget, session=self.session_id)
        return await await_session_mutation(forgetting)

    def _add(self, new_items: list[TResponseInputItem]) -> None:
        items = list(map(validate_item, new_items))
        calls = self._load_earlier_calls(items)
        restated = self._count_restated(items)
        messages = []
        for index, (item, flags) in enumerate(zip(items, dependency_flags(items), strict=True)):
            call = calls.get(answered_call_id(item))
            encoded = encode_item(
                item, self.session_id, call=call, is_evidence=index >= restated, flags=flags
            )
            if id := own_call_id(item):
                calls[id] = AnsweredCall(item.get("name"), encoded[0].id)
            messages += encoded
        stored = self._memory.add_many(messages)
        if stored[0].session != self.session_id:  # The session id was redacted.
            self._memory.forget([message.id for message in stored])
            raise InputError("The session id looks like a secret. Use another, such as its hash.")

    def _load_earlier_calls(self, items: list[dict[str, Any]]) -> dict[str | None, AnsweredCall]:
        """Return the stored calls by id, but only if an output in `items` needs one of them.

        An output usually arrives together with its call, unless the call waited for approval.
        """
        in_batch = {None, *map(own_call_id, items)}
        if all(answered_call_id(item) in in_batch for item in items):
            return {}
        return {
            id: AnsweredCall(value.get("name"), each.messages[0].id)
            for each in self._load_items()
            if (id := own_call_id(value := each.decode()))
        }

    def _count_restated(self, items: list[dict[str, Any]]) -> int:
        """Return how many of the first items only repeat what the session held before.

        Compaction clears a session and adds its messages again, and they are not new evidence.
        """
        count = max((n for n, i in enumerate(items) if i.get("type") == "compaction"), default=0)
        return count if count and self._cursor_after_last_clear() and self._is_empty() else 0

    def _pop(self) -> TResponseInputItem | None:
        with _pop_lock:
            if not (last := self._find_item_to_pop()):
                return None
            item, value = last
            for message in reversed(item.messages):
                self._memory.retract(message.id)
        return cast(TResponseInputItem, value)

    def _find_item_to_pop(self) -> tuple[StoredItem, dict[str, Any]] | None:
        """Return the last item and its value, or None if there is none.

        The SDK undoes a turn one pop at a time, and expects to get the items that an earlier pop
        has orphaned, although `get_items` leaves them out.
        """
        items = self._load_items()
        follows_pop = False
        while items and all(each.state == "retracted" for each in items[-1].messages):
            items.pop()
            follows_pop = True
        if follows_pop and items and items[-1].is_intact:
            return items[-1], items[-1].decode()
        return next(reversed(self._history(items).entries()), None)

    def _clear(self) -> None:
        if not self._is_empty():
            self._memory.add(
                "[session cleared]",
                role="system",
                session=self.session_id,
                metadata={METADATA_KEY: _CLEARED},
            )

    def _history(self, items: list[StoredItem]) -> "_SendableHistory":
        ends_in_reasoning = bool(items) and items[-1].decode().get("type") == "reasoning"
        may_be_cut = (
            ends_in_reasoning and self._memory.status().entries > items[-1].messages[-1].seq
        )
        return _SendableHistory(items, may_be_cut=may_be_cut)

    def _is_empty(self) -> bool:
        return not self._history(self._load_items()).entries()

    def _load_items(self) -> list[StoredItem]:
        """Return the items since the session was last cleared, including damaged ones."""
        cursor = self._cursor_after_last_clear()
        return list(
            group_into_items(self._messages(cursor, metadata={METADATA_KEY: {"ne": _CLEARED}}))
        )

    def _cursor_after_last_clear(self) -> str | None:
        marks = list(self._messages(None, role="system", metadata={METADATA_KEY: _CLEARED}))
        # A page begins after the entry that its cursor numbers.
        return str(marks[-1].seq) if marks else None

    def _messages(self, cursor: str | None, **filters: Any) -> Iterator[StoredMessage]:
        return iter_messages(
            self._memory, cursor, session=self.session_id, kind="message", **filters
        )


@dataclass(eq=False)
class _ItemNode:
    """An item, linked to the other items without which it cannot be sent."""

    item: StoredItem
    value: dict[str, Any]
    is_lost: bool
    """Whether the item cannot be sent, because it is damaged or something that it needs is lost."""
    needs: list["_ItemNode"] = field(default_factory=list)
    """The items that must all be sent with this one."""
    outputs: list["_ItemNode"] = field(default_factory=list)
    """The outputs of a call, of which at least one must be sent with it."""
    reasoning: "_ItemNode | None" = None

    @property
    def has_lost_reasoning(self) -> bool:
        """Whether the item came with reasoning that cannot be sent."""
        return self.reasoning.is_lost if self.reasoning else HAD_REASONING in self.item.metadata

    def mark_lost_if_orphaned(self) -> bool:
        """Mark the item as lost if something that it needs is lost. Return whether it changed."""
        item_type = self.value.get("type")
        requires_id = "id" in self.value and item_type not in (None, *_TYPES_WITH_OPTIONAL_ID)
        is_orphaned = (
            any(each.is_lost for each in self.needs)
            or (bool(self.outputs) and all(each.is_lost for each in self.outputs))
            or (self.has_lost_reasoning and requires_id)
        )
        if is_orphaned and not self.is_lost:
            self.is_lost = True
            return True
        return False

    def sendable_value(self) -> dict[str, Any]:
        """Return the value to send. Without its id, the API does not ask for its lost reasoning."""
        if self.has_lost_reasoning:
            return {key: each for key, each in self.value.items() if key != "id"}
        return self.value


class _SendableHistory:
    """The part of a session's items that the Responses API will accept.

    Args:
        items: All the session's items, oldest first, including those that are not intact.
        may_be_cut: Whether an item may have been forgotten after the last of them.
    """

    def __init__(self, items: Sequence[StoredItem], *, may_be_cut: bool) -> None:
        nodes = [_ItemNode(each, each.decode(), is_lost=not each.is_intact) for each in items]
        _link_reasoning(nodes, may_be_cut=may_be_cut)
        _link_calls(nodes)
        _mark_unanswered_calls(nodes)
        _propagate_losses(nodes)
        self._nodes = nodes

    def entries(self) -> list[tuple[StoredItem, dict[str, Any]]]:
        """Return each item that can be sent, with the value to send."""
        return [(item, value) for _, item, value in self._entries_with_nodes()]

    def latest(self, limit: int | None) -> list[dict[str, Any]]:
        """Return the last `limit` values, repaired where the limit splits a response.

        An item that the limit orphans is summarised, not dropped, because the SDK takes a short
        list for the whole history. The items before the limit are marked as lost, so the history
        cannot be used again afterwards.
        """
        entries = list(self._entries_with_nodes())
        if limit is None or limit >= len(entries):
            return [value for _, _, value in entries]
        for node, _, _ in entries[:-limit]:
            node.is_lost = True
        _propagate_losses(self._nodes)
        values = []
        for node, item, value in entries[-limit:]:
            if item is not node.item:  # It is a plain item, which depends on nothing.
                values.append(value)
            elif node.is_lost:
                values.append(item.summarize())
            else:
                values.append(node.sendable_value())
        return values

    def _entries_with_nodes(self) -> Iterator[tuple[_ItemNode, StoredItem, dict[str, Any]]]:
        for node in self._nodes:
            if node.is_lost:
                for plain_item in salvage_plain_items(node.item.messages):
                    yield node, plain_item, plain_item.decode()
            else:
                yield node, node.item, node.sendable_value()


def _link_reasoning(nodes: Sequence[_ItemNode], *, may_be_cut: bool) -> None:
    """Link each reasoning item to the items of its response.

    A reasoning item is lost with the reply or call that followed it. The API would reject it, and
    its summary may also repeat the reply that was forgotten.
    """
    reasoning = None
    for node, following in zip(nodes, [*nodes[1:], None], strict=False):
        is_followed = following is not None and _is_adjacent(node, following)
        if node.value.get("type") == "reasoning":
            reasoning = node
            if following and is_followed:
                node.needs.append(following)
            elif following or may_be_cut:
                node.is_lost = True
        elif is_from_model(node.value):
            node.reasoning = reasoning
        else:
            reasoning = None
        if following and not is_followed and HAD_REASONING in following.item.metadata:
            reasoning = None  # The next item's own reasoning may have been in the gap.


def _link_calls(nodes: Sequence[_ItemNode]) -> None:
    """Link each output to its call, and each item to the request or program that it refers to."""
    by_call_id: dict[str | None, _ItemNode] = {}
    by_message_id: dict[str | None, _ItemNode] = {}
    for node in nodes:
        by_message_id[node.item.messages[0].id] = node
        if answers := node.item.metadata.get("answers"):
            if call := by_message_id.get(answers):
                node.needs.append(call)
                call.outputs.append(node)
            else:
                node.is_lost = True
        for id in _prerequisite_ids(node.value):
            if id in by_call_id:
                node.needs.append(by_call_id[id])
            else:
                node.is_lost = True
        if node.value.get("type") == "mcp_approval_request":
            by_call_id[str(node.value.get("id"))] = node
        elif own_id := own_call_id(node.value):
            by_call_id[own_id] = node


def _prerequisite_ids(value: dict[str, Any]) -> list[str]:
    """Return the ids of the approval request and of the program that an item refers to."""
    caller = value.get("caller")
    program = caller.get("caller_id") if isinstance(caller, dict) else None
    return [str(id) for id in (value.get("approval_request_id"), program) if id]


def _mark_unanswered_calls(nodes: Sequence[_ItemNode]) -> None:
    """Mark as lost the calls whose outputs were forgotten.

    A call without an output may still be waiting for one, unless it was stored with its output, or
    a gap follows it and the user has spoken since.
    """
    waiting: list[_ItemNode] = []
    overdue: list[_ItemNode] = []
    for previous, node in zip([None, *nodes], nodes, strict=False):
        if previous and not _is_adjacent(previous, node):
            overdue, waiting = overdue + waiting, []
        if node.value.get("role") == "user":
            for call in overdue:
                call.is_lost = True
            overdue = []
        if "type" in node.value and own_call_id(node.value) and not node.outputs:
            if HAD_OUTPUT in node.item.metadata:
                node.is_lost = True
            if str(node.value["type"]).endswith("_call") and not node.value.get("async"):
                waiting.append(node)


def _propagate_losses(nodes: Sequence[_ItemNode]) -> None:
    """Mark every orphan as lost. Links point both ways, so sweep until nothing more changes."""
    while sum(node.mark_lost_if_orphaned() for node in (*nodes, *reversed(nodes))):
        pass


def _is_adjacent(earlier: _ItemNode, later: _ItemNode) -> bool:
    """Return whether no ledger entry lies between two items.

    A response is stored in one transaction, so a gap inside it means a forgotten message.
    """
    return earlier.item.messages[-1].seq + 1 == later.item.messages[0].seq
