"""A model that says what a test tells it to."""

import json
import threading
from collections.abc import Callable, Mapping
from typing import Any

from bethink.llm.protocol import Completion, Prompt

Line = str | Mapping[str, Any] | Completion | BaseException


class ScriptedLLM:
    """Gives its replies in turn, and then repeats the last.

    A reply is text, a dict to be sent as JSON, a `Completion`, an exception to raise, or a function
    from the `Prompt` to one of those. `prompts` keeps what was asked.
    """

    name = "scripted"

    def __init__(
        self, reply: Line | Callable[[Prompt], Line], *more: Line | Callable[[Prompt], Line]
    ) -> None:
        self.prompts: list[Prompt] = []
        self._replies = (reply, *more)
        self._lock = threading.Lock()

    def complete(self, prompt: Prompt) -> Completion | str:
        with self._lock:
            self.prompts.append(prompt)
            reply = self._replies[min(len(self.prompts), len(self._replies)) - 1]
        line = reply(prompt) if callable(reply) else reply
        if isinstance(line, BaseException):
            raise line
        return line if isinstance(line, str | Completion) else json.dumps(line)
