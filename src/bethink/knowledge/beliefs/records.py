"""The records in which callers receive beliefs and entities."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

OTHER = "(other)"
"""The key in a distribution that stands for any value not yet claimed, or for no value."""


@dataclass(frozen=True)
class Evidence:
    """The quoted words that a claim rests on, and the message that they come from."""

    message_id: str
    seq: int
    quote: str
    speaker: str
    role: str
    at: datetime
    extractor: str = ""
    """What extracted the claim: "english", "llm", "agent", or "caller" for `observe`."""


@dataclass(frozen=True)
class Belief:
    """One value of an entity's attribute, and how likely it is to hold."""

    entity: str
    attribute: str
    value: str
    probability: float
    distribution: Mapping[str, float]
    """The probability of each value. They sum to 1, with "(other)" for unclaimed values."""
    entropy: float
    """The entropy of the distribution, in bits."""
    since: datetime
    evidence: list[Evidence]
    """The messages that support the value, oldest first."""
    rivals: list[str]
    """The values that this one is in conflict with."""


@dataclass(frozen=True)
class Delta:
    """One step in the history of a belief."""

    entity: str
    attribute: str
    value: str
    kind: str
    """The kind of the claim, or "retracted", "repeat", "lapse" or "coupled"."""
    at: datetime
    """When it took effect, which may be before it was said."""
    prior: Mapping[str, float]
    posterior: Mapping[str, float]
    surprise: float
    """How unexpected the claim was under the prior, in bits."""
    reliability: float
    evidence: Evidence


@dataclass(frozen=True)
class Conflict:
    """Rival values of one attribute that were plausible at the same time."""

    entity: str
    attribute: str
    beliefs: list[Belief]
    """The belief in each rival value, likeliest first."""
    since: datetime
    resolved_by: Delta | None


@dataclass(frozen=True)
class Entity:
    """A person, organisation, place or thing that claims and events are about."""

    id: str
    name: str
    aliases: list[str]
    mentions: int
    """How many messages name it, or have a claim or an event about it."""
    candidates: list[str]
    """The longer names that this one may be short for. If there are several, it is ambiguous."""


@dataclass(frozen=True)
class Proposal:
    """A suggestion that two entities are the same, with the evidence for it in bits."""

    first: str
    second: str
    bits: float
    reasons: Mapping[str, float]
    """The bits contributed by their names, and by each attribute that both have."""
