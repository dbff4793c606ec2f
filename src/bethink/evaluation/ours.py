"""bethink and its ablations. They differ only in how they read, so they share one store."""

from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any

from bethink.errors import LLMError
from bethink.evaluation.systems import Answered, Setting
from bethink.memory import Memory
from bethink.working.requests import Request


class _Ablated(Memory):
    without: frozenset[str] = frozenset()

    def _request(self, *arguments: Any, **options: Any) -> Request:
        return replace(super()._request(*arguments, **options), without=self.without)


class Bethink:
    def __init__(self, setting: Setting, *, without: str | None = None, max_rung: int = 3) -> None:
        self._memory = _Ablated(
            setting.folder / "memory.db",
            scope=setting.history,
            encoder=setting.encoder,
            count_tokens=setting.count_tokens,
            llm=setting.llm,
            llm_window=setting.window,
        )
        self._memory.without = frozenset([without] if without else [])
        self._local = not setting.llm_extraction
        self._max_rung = max_rung
        self._notices: list[str] = []
        self.add_many, self.recall = self._memory.add_many, self._memory.recall
        self.usage, self.close = self._memory.usage, self._memory.close

    def settle(self) -> None:
        status = self._memory.settle(local=self._local)
        if status.awaiting_llm and not self._local:
            raise LLMError(status.paused or "Extraction is not finished. Run it again.", "deferred")
        if status.failed:
            self._notices = ["Extraction or embedding failed for some of the history's messages."]

    def ask(self, question: str, *, now: datetime) -> Answered:
        answer = self._memory.ask(question, now=now, max_rung=self._max_rung)
        return Answered(answer.text, answer.tokens, answer.rung, [*answer.notices, *self._notices])


whole = Bethink
no_beliefs = partial(Bethink, without="beliefs")
no_decay = partial(Bethink, without="decay")
no_coupling = partial(Bethink, without="coupling")
first_rung = partial(Bethink, max_rung=1)
