"""The word lists in `words/`."""

from functools import cache
from importlib.resources import files


@cache
def rows(name: str) -> tuple[tuple[str, ...], ...]:
    """The words on each line of a list, without its comments."""
    text = files("bethink.language").joinpath("words", f"{name}.txt").read_text(encoding="utf-8")
    lines = (line.split() for line in text.splitlines() if not line.startswith("#"))
    return tuple(tuple(line) for line in lines if line)


@cache
def word_set(name: str) -> frozenset[str]:
    return frozenset(word for row in rows(name) for word in row)
