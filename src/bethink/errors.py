"""Every error that bethink raises on purpose. Each message names a cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager


class BethinkError(Exception):
    """The root of bethink's errors."""


class InputError(BethinkError, ValueError):
    """An argument, a message or a file cannot be used. Nothing was changed."""


class ConflictError(InputError):
    """An id is already taken by a message with other text. Nothing was changed."""


class NotFoundError(BethinkError, LookupError):
    """The scope holds no such message or entity."""


class StoreError(BethinkError):
    """The store cannot be opened, read or written."""


class EncoderError(BethinkError):
    """The encoder cannot be loaded, or did not give usable vectors."""


@contextmanager
def at_place(place: str, joint: str = ": ") -> Iterator[None]:
    """Begin any `InputError` with where the bad input is."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}{joint}{error}") from error
