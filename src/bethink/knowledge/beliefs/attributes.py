"""The attributes that beliefs can be about, the trust in each source, and the keys of names.

The built-in attributes are in `attributes.toml`, and a scope's declarations extend or override
them. Entities, attributes and values are compared and stored by their keys, which are normalised
forms of their text.
"""

import hashlib
import math
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.resources import files
from typing import Any, Literal

from bethink.nlp.text.lexicon import relations_by_word
from bethink.nlp.text.terms import fold, stem
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import chain

_MAX_KEY_CHARS = 120  # Databases limit the size of an indexed value.
_ARTICLE = re.compile(r"^(?:the|an?) (?=\S)")
_SPELLINGS = {"favourite": "favorite", "fave": "favorite", "fav": "favorite", "colour": "color"}

_DEFAULT_TRUST = {"user": 0.97, "assistant": 0.85, "tool": 0.6}
_IDENTIFYING_BITS = 24
_RELATION_HALF_LIFE = {True: 1300.0, False: 7300.0}  # by whether only one person fills the role


@dataclass(frozen=True)
class Attribute:
    """How the values of an attribute behave, and how a question asks for it."""

    name: str
    several: bool = False
    """Whether several values can hold at once."""
    half_life: float = 1500.0
    """The half-life in days before any learning."""
    about: str = ""
    """What it means, ideally as a first-person question. Queries are compared with it."""
    changes_with: Mapping[str, float] = field(default_factory=dict)
    """For other attributes, the chance that they change when this one does."""
    identifying: bool = False
    """Whether two entities almost never share a value."""
    values: Literal["text", "things", "names", "people"] = "text"
    """Things are compared by their stems. Names and people are entities in their own right."""
    extends: bool = False
    """Whether a value may be given in more detail later: "dog", then "dog Rex"."""
    constrains: bool = False
    """Whether it matters whenever its subject comes up, as an allergy does with food."""
    opposite: str = ""
    """The attribute whose claims end the same value of this one, as a dislike ends a liking."""
    bits: float = 6.0
    """How unlikely it is that two entities share a value by chance."""
    cues: str = ""
    """The words by which a question asks for it, separated by spaces."""

    @property
    def is_of_entities(self) -> bool:
        """Return whether the values are themselves entities, as employers and people are."""
        return self.values in ("names", "people")

    def key(self, value: str) -> str:
        """Return the key of one of this attribute's values."""
        return value_key(value, stemmed=self.values == "things")


class Vocabulary:
    """A scope's attributes and trust levels: the defaults, overridden by its declarations."""

    def __init__(self, declarations: Sequence[Mapping[str, Any]] = ()) -> None:
        self.attributes = dict(built_in_attributes())
        self._trust = dict(_DEFAULT_TRUST)
        for declared in declarations:
            if "source" in declared:
                self._trust[fold(declared["source"])] = declared["trust"]
            else:
                rarity = {"bits": _IDENTIFYING_BITS} if declared.get("identifying") else {}
                overrides = {
                    **declared,
                    **rarity,
                    "half_life": float(declared["half_life"] or math.inf),
                }
                self.attributes[declared["name"]] = replace(
                    default_attribute(declared["name"]), **overrides
                )
        self._coupling = [each for each in self.attributes.values() if each.changes_with]

    @classmethod
    def load(cls, tx: Transaction, known_at: int | None = None) -> "Vocabulary":
        """Load a scope's vocabulary as it is now, or as it was at the time `known_at`."""
        entries = chain.load_declarations(tx)
        return cls([e.payload for e in entries if known_at is None or e.recorded_at <= known_at])

    def __getitem__(self, name: str) -> Attribute:
        return self.attributes.get(name) or Attribute(name)

    def trust(self, role: str, speaker: str) -> float:
        """Return how often a source is right: the speaker's own level, or else that of its role.

        A speaker that is named after a role does not get that role's trust, so a tool that is
        called "user" is still a tool.
        """
        name = fold(speaker)
        return self._trust.get(role if name in _DEFAULT_TRUST else name, self._trust[role])

    def coupled_to(self, name: str) -> dict[str, float]:
        """Return the attributes whose change may also change this one, each with the chance."""
        return {e.name: e.changes_with[name] for e in self._coupling if name in e.changes_with}


@cache
def built_in_attributes() -> Mapping[str, Attribute]:
    """Return the attributes in `attributes.toml` and those of relations, by name."""
    definitions = tomllib.loads(files(__package__).joinpath("attributes.toml").read_text("utf-8"))
    found = {name: Attribute(name, **settings) for name, settings in definitions.items()}
    for word, relation in relations_by_word().items():
        name, half_life = relation.name, _RELATION_HALF_LIFE[relation.is_exclusive]
        attribute = found.get(name) or Attribute(
            name, several=True, half_life=half_life, values="people", bits=8
        )
        found[name] = replace(attribute, extends=True, cues=f"{attribute.cues} {word}".strip())
    return found


def default_attribute(name: str) -> Attribute:
    """Return an attribute as it is without any declaration: built in, or with the defaults."""
    return built_in_attributes().get(name) or Attribute(name)


def entity_key(name: str) -> str:
    """Return a name without case, accents, a leading "the" or trailing punctuation."""
    return _shorten_key(_normalise(name).removeprefix("the "))


def attribute_key(name: str) -> str:
    """Return an attribute's canonical name: "Lives in" is `lives_in`, "wife" is `partner`."""
    parts = re.findall(r"[^\s_-]+", fold(name))
    key = "_".join(_SPELLINGS.get(part, part) for part in parts)
    return relations_by_word()[key].name if key in relations_by_word() else _shorten_key(key)


def value_key(value: str, *, stemmed: bool) -> str:
    """Return the key by which values are compared.

    With `stemmed`, "walnuts" and "a walnut" have the same key. Symbols are preserved, because C is
    neither C++ nor C#.
    """
    if not stemmed:
        return entity_key(value)
    words = _ARTICLE.sub("", _normalise(value)).replace("-", " ").split()
    return _shorten_key(" ".join(stem(word) if word.isalpha() else word for word in words) or value)


def role_name(owner: str, word: str) -> str:
    """Return the name of someone known only by a relation, such as "Sefa's sister"."""
    return f"{owner}'s {word.replace('_', ' ')}"


def relative_name(owner: str, role: str, name: str) -> str:
    """Return the name that tells a person from their namesakes, such as "Sefa's brother Sam"."""
    return f"{owner}'s {role.replace('_', '-')} {name}"


def _normalise(text: str) -> str:
    spaced = " ".join(fold(text).replace("’", "'").replace(", ", " ").split())
    return spaced.rstrip(".!?,;") or spaced


def _shorten_key(key: str) -> str:
    """Replace the end of an overlong key with a hash, so that different keys stay different."""
    if len(key) <= _MAX_KEY_CHARS:
        return key
    return f"{key[: _MAX_KEY_CHARS - 16]}{hashlib.sha256(key.encode()).hexdigest()[:16]}"
