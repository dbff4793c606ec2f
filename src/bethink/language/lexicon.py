"""The word lists in `words/`."""

from functools import cache
from importlib.resources import files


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
    return files("bethink.language").joinpath("words", f"{name}.txt").read_text(encoding="utf-8")
