"""All that bethink asks of a language model."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, Protocol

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
