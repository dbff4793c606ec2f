"""Entities, attributes and values are addressed by their normalised content."""

import hashlib
import re

from bethink.language.relations import relations
from bethink.language.terms import fold, stem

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
