"""Every error that bethink raises on purpose. Each message names a cause and a remedy."""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

# MERGED errors: Every error that bethink raises on purpose. Each message names a cause and a remedy.

Failure = Literal[
    "busy", "setup", "overflow", "refused", "cut_off", "malformed", "failed", "cap", "deferred"
]


class BethinkError(Exception):
    """The root of bethink's errors."""


class InputError(BethinkError, ValueError):
    """An argument, a message or a file cannot be used. Nothing was changed."""


class ConflictError(InputError):
    """An id is taken by other text, or a scope by another history. Nothing was changed."""


class NotFoundError(BethinkError, LookupError):
    """The scope holds no such message or entity."""


class StoreError(BethinkError):
    """The store cannot be opened, read or written."""


class EncoderError(BethinkError):
    """The encoder cannot be loaded, or did not give usable vectors."""


class ReplayError(BethinkError):
    """A procedure was refused: it is altered or retired, or a precondition fails. No step ran."""


class LLMError(BethinkError):
    """A language model gave no usable reply. `kind` says why, and so what is done next.

    - busy: a rate limit, an overload or no connection. Wait, for `retry_after` seconds if given.
    - setup: the key, the model's name, the credit or the SDK. No request can succeed.
    - overflow: the prompt is too long for the model.
    - refused, cut_off, malformed: a reply came, and cannot be used.
    - failed: anything else that went wrong with this one request.
    - cap: the request might pass the token cap, and was not made.
    - deferred: the prompt was put into a batch, whose reply a later run will have.
    """

    def __init__(
        self, message: str, kind: Failure = "failed", *, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class ExtraError(BethinkError, ImportError):
    """A door needs a package that is not installed."""


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Around the imports of what an extra installs."""
    try:
        yield
    except ExtraError:
        raise
    except ImportError as error:
        raise ExtraError(
            f"A package is missing ({error}). Install bethink with its extra `{extra}`: "
            f'in a clone, pip install ".[{extra}]"'
        ) from error


@contextmanager
def at_place(place: str, joint: str = ": ") -> Iterator[None]:
    """Begin any `InputError` with where the bad input is."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}{joint}{error}") from error


@contextmanager
def reading_from(place: object, *others: type[Exception]) -> Iterator[None]:
    """Turn an `OSError`, or one of the `others`, into an `InputError` that names the file."""
    failures: tuple[type[Exception], ...] = (OSError, *others)
    try:
        yield
    except failures as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(
            f"{place} cannot be read ({cause}). Check that it is whole and that you may read it."
        ) from error


@contextmanager
def writing_to(place: object) -> Iterator[None]:
    """Around the writing of a file or a stream."""
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        raise
    except OSError as error:
        raise StoreError(
            f"{place} cannot be written ({error.strerror or error}). "
            "Check its folder and the free space."
        ) from error


# MERGED causes: Read the exceptions of a caller's own LLM or encoder, whichever HTTP library raised them.

_MAX_DEPTH = 10  # a chain of causes may be a cycle
_NETWORK_ERROR_NAME = re.compile(r"Connect|Timeout|Network|Transport|URLError")


def http_status(error: BaseException) -> int | None:
    """Return the HTTP error status that the exception or one of its causes carries, if any."""
    for cause in _chain(error):
        for holder in (cause, getattr(cause, "response", None)):
            for name in ("status_code", "status", "code"):
                status = getattr(holder, name, None)
                if isinstance(status, int) and 400 <= status < 600:
                    return status
    return None


def is_network_failure(error: BaseException) -> bool:
    """Return whether a connection failed or timed out.

    The errors of most HTTP libraries derive from no built-in one, so their names have to tell.
    """
    return any(
        isinstance(cause, socket.gaierror)
        or any(_NETWORK_ERROR_NAME.search(kind.__name__) for kind in type(cause).__mro__)
        for cause in _chain(error)
    )


def _chain(error: BaseException) -> Iterator[BaseException]:
    for _ in range(_MAX_DEPTH):
        yield error
        if error.__cause__ is None:
            return
        error = error.__cause__
