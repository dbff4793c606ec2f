"""The caches that hold users' words. They are emptied together when anything is forgotten."""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import TypeVar, cast

F = TypeVar("F", bound=Callable[..., object])

_clearers: list[Callable[[], object]] = [re.purge]  # some patterns are made of a message's words


def cached(size: int) -> Callable[[F], F]:
    """In place of `lru_cache`."""

    def cached(function: F) -> F:
        wrapped = lru_cache(maxsize=size)(function)
        enrol(wrapped.cache_clear)
        return cast(F, wrapped)

    return cached


def enrol(clearer: Callable[[], object]) -> None:
    _clearers.append(clearer)


def clear() -> None:
    for clearer in _clearers:
        clearer()
