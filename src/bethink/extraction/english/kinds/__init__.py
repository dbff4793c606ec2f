"""The kinds of value that frames ask for. Each gives a value's text, or None."""

from bethink.extraction.english.kinds import belongings, names, things, work
from bethink.extraction.english.kinds.slot import ANY, KINDS, Slot

__all__ = ["ANY", "KINDS", "OPEN", "Slot", "belongings", "names", "things", "value", "work"]

OPEN = ("thing", "belonging", "tool", "noun", "name", "tongue", "game", "referent", "replaced")
"""Kinds that take nearly any phrase, so that a stray one after a comma would pass."""

_LONGEST = 6  # words


def value(kind: str, slot: Slot) -> str | None:
    found = KINDS[kind](slot)
    return found if found and len(found.split()) <= _LONGEST else None
