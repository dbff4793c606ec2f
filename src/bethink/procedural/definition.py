"""What a procedure says. A version is addressed by the hash of just this."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from bethink.episodic.journal import SUCCESS

HASH = re.compile("[0-9a-f]{64}")
SEQUENCE, FALLBACK = COMBINATIONS = ("sequence", "fallback")


@dataclass(frozen=True)
class Step:
    """In its text and its arguments, `{name}` stands for a parameter."""

    text: str
    tool: str | None = None
    arguments: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Part:
    """One version of another procedure."""

    name: str
    hash: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    """Its other parameters take the composition's arguments of the same names."""


@dataclass(frozen=True, kw_only=True)
class Definition:
    name: str
    description: str
    steps: Sequence[Step] = ()
    parts: Sequence[Part] = ()
    """A procedure has either steps or parts."""
    combine: str | None = None
    """"sequence" runs each part in turn, and "fallback" until one works."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """What each means, by name."""
    defaults: Mapping[str, Any] = field(default_factory=dict)
    preconditions: Sequence[str] = ()
    failure_modes: Sequence[str] = ()
    outcome: str = SUCCESS
    """The class of outcome that is expected."""
    notes: str = ""
    """Markdown, such as the rest of a SKILL.md."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """The other keys of a SKILL.md's front matter."""


def content(definition: Definition) -> dict[str, Any]:
    """As JSON. What is empty is left out, so that a field added later changes no hash."""
    found = {each.name: getattr(definition, each.name) for each in fields(Definition)}
    for name in ("steps", "parts"):
        found[name] = [_filled(vars(each)) for each in found[name]]
    found["failure_modes"] = list(definition.failure_modes)
    return _filled(found) | {"preconditions": list(definition.preconditions)}


def from_content(stored: Mapping[str, Any]) -> Definition:
    steps = tuple(Step(**each) for each in stored.get("steps", ()))
    parts = tuple(Part(**each) for each in stored.get("parts", ()))
    lists = {name: tuple(stored.get(name, ())) for name in ("preconditions", "failure_modes")}
    return Definition(**{**stored, **lists, "steps": steps, "parts": parts})


def address(stored: Mapping[str, Any]) -> str:
    canonical = json.dumps(stored, sort_keys=True, separators=(",", ":"), default=repr)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _filled(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}
