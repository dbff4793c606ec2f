"""The interface that a language model must implement, and a scripted model for tests."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Protocol

FinishReason = Literal["complete", "cut_off", "refused"]


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """One request to a language model."""

    purpose: str
    """What the request is for, such as "extract" or "ask". Usage is recorded under this name."""
    system: str
    user: str
    schema: Mapping[str, Any] | None = None
    """The JSON Schema of the reply. The instructions describe it too, so a model may ignore it."""
    max_tokens: int = 2000
    """The maximum length of the reply, including any reasoning."""


@dataclass(frozen=True)
class Completion:
    """A language model's reply. If a token count is left at 0, bethink counts the tokens itself."""

    text: str
    _: KW_ONLY
    ending: FinishReason = "complete"
    """Whether the model finished its reply, ran out of tokens or refused the request."""
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def tokens(self) -> int:
        """The sum of the input and output tokens."""
        return self.input_tokens + self.output_tokens


class LLM(Protocol):
    """A language model. If it has a `name` attribute, its usage is recorded under that name."""

    def complete(self, prompt: Prompt) -> Completion | str:
        """Make one request, without retries, and return the reply. Raise `LLMError` if it fails."""


ScriptedReply = str | Mapping[str, Any] | Completion | BaseException


class ScriptedLLM:
    """A fake model for tests that returns its replies in order, and then repeats the last one.

    A reply is text, a dict to return as JSON, a `Completion`, an exception to raise, or a function
    that takes the `Prompt` and returns one of those. `prompts` records every prompt received.
    """

    name = "scripted"

    def __init__(
        self,
        reply: ScriptedReply | Callable[[Prompt], ScriptedReply],
        *more: ScriptedReply | Callable[[Prompt], ScriptedReply],
    ) -> None:
        self.prompts: list[Prompt] = []
        self._replies = (reply, *more)
        self._lock = threading.Lock()

    def complete(self, prompt: Prompt) -> Completion | str:
        """Record the prompt and return the next reply, or raise it if it is an exception."""
        with self._lock:
            self.prompts.append(prompt)
            scripted = self._replies[min(len(self.prompts), len(self._replies)) - 1]
        reply = scripted(prompt) if callable(scripted) else scripted
        if isinstance(reply, BaseException):
            raise reply
        return reply if isinstance(reply, str | Completion) else json.dumps(reply)
