"""What a scope knows of its attributes and its sources: what is built in, then declared."""

import hashlib
import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from bethink.nlp.text.lexicon import relations
from bethink.nlp.text.terms import fold, stem
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain

# MERGED semantic/keys: Entities, attributes and values are addressed by their normalised content.

_LONGEST = 120  # characters; a database limits the size of what it indexes
_ARTICLE = re.compile(r"^(?:the|an?) (?=\S)")
_SPELLINGS = {"favourite": "favorite", "fave": "favorite", "fav": "favorite", "colour": "color"}


def entity_key(name: str) -> str:
    return _bounded(_plain(name).removeprefix("the "))


def role_name(owner: str, word: str) -> str:
    """The entity of someone who is known only through another: "Sefa's sister"."""
    return f"{owner}'s {word.replace('_', ' ')}"


def attribute_key(name: str) -> str:
    parts = re.findall(r"[^\s_-]+", fold(name))
    key = "_".join(_SPELLINGS.get(part, part) for part in parts)
    return relations()[key].name if key in relations() else _bounded(key)


def value_key(value: str, *, stemmed: bool) -> str:
    """Stemmed, "walnuts" is "a walnut". Signs are kept, since C is neither C++ nor C#."""
    if not stemmed:
        return entity_key(value)
    words = _ARTICLE.sub("", _plain(value)).replace("-", " ").split()
    return _bounded(" ".join(stem(word) if word.isalpha() else word for word in words) or value)


def _plain(text: str) -> str:
    spaced = " ".join(fold(text).replace("’", "'").replace(", ", " ").split())
    return spaced.rstrip(".!?,;") or spaced


def _bounded(key: str) -> str:
    if len(key) <= _LONGEST:
        return key
    return f"{key[: _LONGEST - 16]}{hashlib.sha256(key.encode()).hexdigest()[:16]}"


# MERGED semantic/attributes: What a scope knows of its attributes and its sources: what is built in, then declared.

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
        return value_key(value, stemmed=self.values == "things")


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
        made = chain.load_declarations(tx)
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
