"""What a scope knows of its attributes and its sources: what is built in, then declared."""

import math
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from bethink.language.relations import relations
from bethink.language.terms import fold
from bethink.ledger import declarations
from bethink.semantic import keys
from bethink.storage.transaction import Transaction

_TRUST = {"user": 0.97, "assistant": 0.85, "tool": 0.6}
_IDENTIFYING_BITS = 24
_RELATION_HALF_LIFE = {True: 1300.0, False: 7300.0}  # by whether one person fills it


@dataclass(frozen=True)
class Attribute:
    name: str
    several: bool = False
    half_life: float = 1500.0
    """In days, before any learning."""
    about: str = ""
    """What it means, best as a question in the first person. Queries are compared with it."""
    changes_with: Mapping[str, float] = field(default_factory=dict)
    """For other attributes, the chance that they change when this one does."""
    identifying: bool = False
    """Two entities hardly ever share a value."""
    values: Literal["text", "things", "names", "people"] = "text"
    extends: bool = False
    """A value may be told in more detail later: "dog", then "dog Rex"."""
    constrains: bool = False
    """It matters whenever its subject comes up, as an allergy does with food."""
    opposite: str = ""
    bits: float = 6.0
    """How unlikely it is that two entities share a value by chance."""
    cues: str = ""
    """Words by which a question asks for it."""

    @property
    def is_of_entities(self) -> bool:
        return self.values in ("names", "people")

    def key(self, value: str) -> str:
        return keys.value_key(value, stemmed=self.values == "things")


@cache
def built_in() -> Mapping[str, Attribute]:
    listed = tomllib.loads(files(__package__).joinpath("attributes.toml").read_text("utf-8"))
    found = {name: Attribute(name, **given) for name, given in listed.items()}
    for word, (name, _, sole, _) in relations().items():
        half_life = _RELATION_HALF_LIFE[sole]
        known = found.get(name) or Attribute(name, True, half_life, values="people", bits=8)
        found[name] = replace(known, extends=True, cues=f"{known.cues} {word}".strip())
    return found


def undeclared(name: str) -> Attribute:
    return built_in().get(name) or Attribute(name)


class Vocabulary:
    def __init__(self, declared: Sequence[Mapping[str, Any]] = ()) -> None:
        self.attributes = dict(built_in())
        self._trust = dict(_TRUST)
        for each in declared:
            if "source" in each:
                self._trust[fold(each["source"])] = each["trust"]
            else:
                rare = {"bits": _IDENTIFYING_BITS} if each.get("identifying") else {}
                given = {**each, **rare, "half_life": float(each["half_life"] or math.inf)}
                self.attributes[each["name"]] = replace(undeclared(each["name"]), **given)
        self._coupling = [each for each in self.attributes.values() if each.changes_with]

    @classmethod
    def of(cls, tx: Transaction, known_at: int | None = None) -> "Vocabulary":
        made = declarations.load(tx)
        return cls([e.payload for e in made if known_at is None or e.recorded_at <= known_at])

    def __getitem__(self, name: str) -> Attribute:
        return self.attributes.get(name) or Attribute(name)

    def trust(self, role: str, speaker: str) -> float:
        """A tool that is called "user" is still a tool."""
        named = fold(speaker)
        return self._trust.get(role if named in _TRUST else named, self._trust[role])

    def coupled_to(self, name: str) -> dict[str, float]:
        """The attributes whose change shakes this one, and how much."""
        return {e.name: e.changes_with[name] for e in self._coupling if name in e.changes_with}
