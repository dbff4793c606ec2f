"""Read the exceptions of a caller's own LLM or encoder, whichever HTTP library raised them."""

import re
import socket
from collections.abc import Iterator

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
