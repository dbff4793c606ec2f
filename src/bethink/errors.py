"""bethink's errors, and the helpers that turn other exceptions into them.

Every error's message names the cause and a remedy.
"""

import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

LLMFailureKind = Literal[
    "busy", "setup", "overflow", "refused", "cut_off", "malformed", "failed", "cap", "deferred"
]


_MAX_DEPTH = 10  # A chain of causes may be a cycle.
_NETWORK_ERROR_NAME = re.compile(r"Connect|Timeout|Network|Transport|URLError")


class BethinkError(Exception):
    """The base class of every error that bethink raises on purpose."""


class InputError(BethinkError, ValueError):
    """An argument, a message or a file is invalid or too large. Nothing was changed."""


class ConflictError(InputError):
    """An id already has different text, or a scope a different history. Nothing was changed."""


class NotFoundError(BethinkError, LookupError):
    """The scope has no such message, procedure or entity."""


class StoreError(BethinkError):
    """The store cannot be opened, read or written."""


class EncoderError(BethinkError):
    """The encoder cannot be loaded, or did not return usable vectors."""


class ReplayError(BethinkError):
    """A procedure is altered or retired, or a precondition fails. No step was run."""


class LLMError(BethinkError):
    """No LLM is configured, or it returned no usable reply. `kind` says why:

    - busy: A rate limit, an overload or a lost connection. Wait, for `retry_after` seconds if set.
    - setup: The key, the model's name, the credit or the SDK is wrong. No request can succeed.
    - overflow: The prompt is too long for the model.
    - refused, cut_off, malformed: A reply came, but cannot be used.
    - failed: Something else went wrong with this one request.
    - cap: The request was not sent, because it might exceed the token cap.
    - deferred: The prompt was written to a batch file, and a later run will have the reply.
    """

    def __init__(
        self, message: str, kind: LLMFailureKind = "failed", *, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after


class ExtraError(BethinkError, ImportError):
    """A feature needs an optional package that is not installed."""


@contextmanager
def requiring_extra(extra: str) -> Iterator[None]:
    """Turn a failed import into an `ExtraError` that names the extra to install."""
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
def prefix_errors(place: str, joint: str = ": ") -> Iterator[None]:
    """Prefix any `InputError` with the place of the bad input, such as a file and a line."""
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
    """Turn an `OSError` into a `StoreError` that names the file or stream being written."""
    try:
        yield
    except BrokenPipeError:  # The reader of a pipe, such as `head`, has stopped reading.
        raise
    except OSError as error:
        raise StoreError(
            f"{place} cannot be written ({error.strerror or error}). "
            "Check its folder and the free space."
        ) from error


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
