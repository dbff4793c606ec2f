"""The word lists in `words/`."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

# MERGED language/lexicon: The word lists in `words/`.


@cache
def rows(name: str) -> tuple[tuple[str, ...], ...]:
    """The words on each line of a list, without its comments."""
    lines = (line.split() for line in _text(name).splitlines() if not line.startswith("#"))
    return tuple(tuple(line) for line in lines if line)


@cache
def word_set(name: str) -> frozenset[str]:
    return frozenset(word for row in rows(name) for word in row)


def part(name: str, heading: str) -> list[str]:
    """The words of a list that stand under the comments which begin with `heading`."""
    parts = _text(name).split("\n# ")
    found = (each.partition("\n")[2] for each in parts[1:] if each.startswith(heading))
    return [word for each in found for word in each.split()]


def _text(name: str) -> str:
    return files(__package__).joinpath("words", f"{name}.txt").read_text(encoding="utf-8")


# MERGED language/relations: The words for people by their relation to someone: sister, boss, dentist.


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
