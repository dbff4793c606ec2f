"""Caches that may hold users' text. They are all emptied whenever anything is forgotten."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])

_clearers: list[Callable[[], object]] = [re.purge]  # Some patterns contain a message's words.


def cached(size: int) -> Callable[[F], F]:
    """Return a decorator like `lru_cache`, whose cache is emptied by `clear`."""

    def decorate(function: F) -> F:
        wrapped = lru_cache(maxsize=size)(function)
        register(wrapped.cache_clear)
        return cast(F, wrapped)

    return decorate


def register(clearer: Callable[[], object]) -> None:
    """Register a function that empties a cache, so that `clear` calls it."""
    _clearers.append(clearer)


def clear() -> None:
    """Empty every registered cache."""
    for clearer in _clearers:
        clearer()
