"""What callers get back about beliefs and entities."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

OTHER = "(other)"
"""In a distribution, whatever has not been heard, and no value at all."""


@dataclass(frozen=True)
class Evidence:
    """The words behind a claim."""

    message_id: str
    seq: int
    quote: str
    speaker: str
    role: str
    at: datetime
    extractor: str = ""
    """Who read the claim out of them: "english", "llm", "agent", or the "caller" of `observe`."""


@dataclass(frozen=True)
class Belief:
    """One value of an entity's attribute, and how likely it is to hold."""

    entity: str
    attribute: str
    value: str
    probability: float
    distribution: Mapping[str, float]
    """Sums to 1, with the key "(other)" for what has not been heard."""
    entropy: float
    """In bits."""
    since: datetime
    evidence: list[Evidence]
    """Oldest first."""
    rivals: list[str]
    """The values that this one is in conflict with."""


@dataclass(frozen=True)
class Delta:
    """One step in the history of a belief."""

    entity: str
    attribute: str
    value: str
    kind: str
    """A claim's kind; or "retracted", "repeat", "lapse" or "coupled"."""
    at: datetime
    """When it took effect, which may be before it was said."""
    prior: Mapping[str, float]
    posterior: Mapping[str, float]
    surprise: float
    """In bits."""
    reliability: float
    evidence: Evidence


@dataclass(frozen=True)
class Conflict:
    """Rival values of one attribute that were plausible together."""

    entity: str
    attribute: str
    beliefs: list[Belief]
    """Likeliest first."""
    since: datetime
    resolved_by: Delta | None


@dataclass(frozen=True)
class Entity:
    id: str
    name: str
    aliases: list[str]
    mentions: int
    """How many messages have a claim or an event about it."""
    candidates: list[str]
    """The fuller names that this one may be short for. With several, it is ambiguous."""


@dataclass(frozen=True)
class Proposal:
    """Two entities that may be one."""

    first: str
    second: str
    bits: float
    reasons: Mapping[str, float]
    """The bits from their names, and from each attribute that both have."""
