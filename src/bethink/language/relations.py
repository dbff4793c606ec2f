"""The words for people by their relation to someone: sister, boss, dentist."""

from functools import cache
from typing import NamedTuple

from bethink.language.lexicon import rows


class Relation(NamedTuple):
    name: str
    gender: str
    """The letter f or m, or nothing where the word does not say."""
    sole: bool
    """One person usually fills it, so that a new one takes the place of the old."""
    singles_out: bool
    """True of "my sister" and "my dentist". Nobody can tell which one "my friend" is."""


@cache
def relations() -> dict[str, Relation]:
    """By word. A phrase has underscores for its spaces."""
    found = {}
    for row in rows("relations"):
        name, gendered, _ = row[0].partition("/")
        sole = name.endswith("*")
        for entry in row:
            word, _, gender = entry.rstrip("*").partition("/")
            found[word] = Relation(name.rstrip("*"), gender, sole, sole or bool(gendered))
    return found
