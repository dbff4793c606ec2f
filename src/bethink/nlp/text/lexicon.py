"""Load the word lists in `words/`. A list is named by its file, without the extension."""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

_OVERLAPPING_ROLES = (
    {"child", "son", "twin"},
    {"child", "daughter", "twin"},
    {"sibling", "brother", "twin"},
    {"sibling", "sister", "twin"},
    {"partner", "ex", "friend", "flatmate", "housemate", "roommate"},
)


class Relation(NamedTuple):
    """A way in which one person is related to another, such as sister, boss or dentist."""

    name: str
    gender: str
    """The letter f or m, or an empty string if the word implies no gender."""
    is_exclusive: bool
    """Whether one person usually has this role, so that a new one replaces the previous one."""
    identifies_person: bool
    """Whether it identifies one person, as "my sister" and "my dentist" do but not "my friend"."""


@cache
def word_rows(name: str) -> tuple[tuple[str, ...], ...]:
    """Return the words on each line of a list, skipping comments and blank lines."""
    lines = (line.split() for line in _read_list(name).splitlines() if not line.startswith("#"))
    return tuple(tuple(line) for line in lines if line)


@cache
def word_set(name: str) -> frozenset[str]:
    """Return all the words of a list."""
    return frozenset(word for row in word_rows(name) for word in row)


def words_under_heading(name: str, heading: str) -> list[str]:
    """Return the words of a list that are under the comments that begin with `heading`."""
    parts = _read_list(name).split("\n# ")
    found = (each.partition("\n")[2] for each in parts[1:] if each.startswith(heading))
    return [word for each in found for word in each.split()]


@cache
def relations_by_word() -> dict[str, Relation]:
    """Return the relation that each word names. A phrase has underscores for its spaces."""
    found = {}
    for row in word_rows("relations"):
        name, gendered, _ = row[0].partition("/")
        sole = name.endswith("*")
        for entry in row:
            word, _, gender = entry.rstrip("*").partition("/")
            found[word] = Relation(name.rstrip("*"), gender, sole, sole or bool(gendered))
    return found


def are_different_people(first: str, second: str) -> bool:
    """Return whether one person is unlikely to have both roles, as with "brother" and "colleague".

    A friend may well be a colleague, but nobody introduces a relative as anything else.
    """
    roles = {first.replace("-", "_"), second.replace("-", "_")}
    is_one_role = len(roles) == 1 or any(roles <= each for each in _OVERLAPPING_ROLES)
    are_known = roles <= relations_by_word().keys()
    return are_known and not is_one_role and not roles.isdisjoint(_family_roles())


@cache
def alternatives_by_name() -> dict[str, frozenset[str]]:
    """Return the products that each product would take the place of, in lower case."""
    found: dict[str, frozenset[str]] = {}
    for row in word_rows("alternatives"):
        products = [entry.replace("_", " ").split("/") for entry in row]
        for names in products:
            others = frozenset(name for each in products if each is not names for name in each)
            found |= {name: found.get(name, frozenset()) | others for name in names}
    return found


@cache
def _family_roles() -> set[str]:
    return {"partner", *(e.partition("/")[0] for e in words_under_heading("relations", "Family"))}


def _read_list(name: str) -> str:
    return files(__package__).joinpath("words", f"{name}.txt").read_text(encoding="utf-8")
