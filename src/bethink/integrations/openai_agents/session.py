"""The four calls of the SDK's `Session`."""

import asyncio
import re
import threading
from collections.abc import Iterator
from typing import Any, cast

from bethink import InputError, Memory, Receipt, StoredMessage
from bethink.errors import needing
from bethink.integrations.openai_agents.history import History
from bethink.integrations.openai_agents.items import (
    KEY,
    Call,
    Item,
    as_json,
    call_id,
    dependencies,
    from_messages,
    to_messages,
)
from bethink.integrations.pages import walk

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
