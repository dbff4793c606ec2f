"""What reads give back."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class Hit:
    """A message that `search` found."""

    message_id: str
    scope: str
    seq: int
    text: str
    """The message, or the best passage of a long one."""
    speaker: str
    role: str
    session: str
    at: datetime
    score: float
    """From 0 to 1. Even the best hit scores low when nothing fits the query well."""


@dataclass(frozen=True)
class Citation:
    scope: str
    seq: int
    message_id: str


@dataclass(frozen=True)
class ContextLine:
    """One line of a `Context`. A line that quotes code continues on indented lines."""

    kind: Literal["belief", "procedure", "message", "heading"]
    text: str
    """The line exactly as it stands in `Context.text`."""
    citations: list[Citation] = field(default_factory=list)
    """The messages that the line quotes or rests on. A heading has none."""
    probability: float | None = None
    """For a belief, the probability of its likeliest value. None if every value has ended."""


@dataclass(frozen=True)
class Context:
    """Text for a prompt, in which every line cites its message."""

    text: str
    """Empty when nothing was found, or nothing fits."""
    tokens: int
    citations: list[Citation]
    """Those of the quoted messages in their order, then those that only a belief cites."""
    sufficiency: float
    """From 0 to 1: the chance that the text holds all that the answer needs."""
    truncated: bool
    """Whether the budget kept out something that would otherwise be there."""
    notices: list[str]
    """Why this context may be worse than usual, such as an encoder that is missing."""
    store: str = ""
    scope: str = ""
    """Where it was recalled from. Citations of this scope do not name it."""
    lines: list[ContextLine] = field(default_factory=list, repr=False)
    """The lines of `text`, in order, as records."""

    @property
    def message_ids(self) -> list[str]:
        return [citation.message_id for citation in self.citations]

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Status:
    """One scope's counts."""

    store: str
    scope: str
    messages: int
    entries: int
    pending: int
    """Jobs that `settle` will do. The next read does those that need no LLM."""
    failed: int
    """Jobs that were given up. `retry` tries them again."""
    error: str | None
    """Why one of them failed."""
    unread: int
    """Messages that the extractor could not read, such as those in other languages."""
    encoder: str | None
    """The name of the encoder that made the scope's vectors."""
    enriched: int = 0
    """Messages that an LLM has read."""
    awaiting_llm: int = 0
    """Messages that are queued for one. They count as pending only where there is one."""
    paused: str | None = None
    """Why the LLM's work stopped short."""
    degraded: bool = False
    """Whether any work has failed or is paused."""
