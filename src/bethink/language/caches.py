"""The caches that hold users' words. They are emptied together when anything is forgotten."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar

T = TypeVar("T")

_clearers: list[Callable[[], object]] = [re.purge]  # some patterns are made of a message's words


def by_word(size: int) -> Callable[[Callable[[str], T]], Callable[[str], T]]:
    """In place of `lru_cache`."""

    def cached(function: Callable[[str], T]) -> Callable[[str], T]:
        remembering = lru_cache(maxsize=size)(function)
        enrol(remembering.cache_clear)
        return remembering

    return cached


def enrol(clearer: Callable[[], object]) -> None:
    _clearers.append(clearer)


def clear() -> None:
    for clearer in _clearers:
        clearer()
