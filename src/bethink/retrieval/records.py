"""The records that `search`, `recall`, `resume` and `status` return."""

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
    """The relevance, from 0 to 1. Even the best hit scores low if nothing fits the query well."""


@dataclass(frozen=True)
class Citation:
    """A reference to the message that a line quotes or rests on."""

    scope: str
    seq: int
    message_id: str


@dataclass(frozen=True)
class ContextLine:
    """One line of a `Context`. A line that quotes code continues on indented lines."""

    kind: Literal["belief", "procedure", "message", "heading"]
    text: str
    """The line exactly as it appears in `Context.text`."""
    citations: list[Citation] = field(default_factory=list)
    """The messages that the line quotes or rests on. A heading has none."""
    probability: float | None = None
    """For a belief, the probability of its likeliest value. None if every value has ended."""


@dataclass(frozen=True)
class Context:
    """Text for a prompt, in which every line cites its message."""

    text: str
    """The lines inside their frame. It is empty if nothing was found or nothing fits."""
    tokens: int
    citations: list[Citation]
    """The quoted messages in order, then those that only a belief or a procedure cites."""
    sufficiency: float
    """The chance, from 0 to 1, that the text holds everything that the answer needs.

    For `resume`, it is the share of the available lines that fitted in the budget.
    """
    truncated: bool
    """Whether something relevant was left out to stay within the budget."""
    notices: list[str]
    """Why this context may be worse than usual, such as an encoder that is missing."""
    store: str = ""
    scope: str = ""
    """The scope that was read. Citations of its messages do not name it in the text."""
    lines: list[ContextLine] = field(default_factory=list, repr=False)
    """The lines of `text` in order, without the frame and the note "(more not shown)"."""

    @property
    def message_ids(self) -> list[str]:
        """Return the id of each cited message."""
        return [citation.message_id for citation in self.citations]

    def __str__(self) -> str:
        return self.text
