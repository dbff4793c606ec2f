"""All that bethink asks of a language model."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Protocol

# MERGED llm/protocol: All that bethink asks of a language model.

Ending = Literal["complete", "cut_off", "refused"]


@dataclass(frozen=True, kw_only=True)
class Prompt:
    purpose: str
    """What it is for, such as "extract" or "ask". Usage is recorded under it."""
    system: str
    user: str
    schema: Mapping[str, Any] | None = None
    """The JSON Schema of the reply. The instructions describe it too, so a model may ignore it."""
    max_tokens: int = 2000
    """Of the reply, with any reasoning."""


@dataclass(frozen=True)
class Completion:
    text: str
    _: KW_ONLY
    ending: Ending = "complete"
    input_tokens: int = 0
    output_tokens: int = 0
    """Either, if left at 0, is counted by bethink."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class LLM(Protocol):
    """It may also have a `name`, under which its usage is recorded."""

    def complete(self, prompt: Prompt) -> Completion | str:
        """Make one request, with no retries. Raise `LLMError` if no reply comes."""


# MERGED llm/scripted: A model that says what a test tells it to.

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
