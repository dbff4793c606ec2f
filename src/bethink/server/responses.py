"""JSON responses, and the status and body with which each error is reported over HTTP."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from starlette.responses import Response

from bethink import BethinkError, ConflictError, InputError, LLMError, NotFoundError
from bethink.memory.internal import to_json
from bethink.server.access import ForbiddenError

_CODE_BY_STATUS = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    429: "rate_limited",
    431: "too_large",
    500: "internal",
    502: "llm_failed",
    503: "unavailable",
}
_STATUS_BY_ERROR = {ForbiddenError: 403, NotFoundError: 404, ConflictError: 409, InputError: 422}
_JSON_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


@dataclass(frozen=True)
class Problem:
    """An error: a code for programs to test, and a message that names the cause and the remedy."""

    code: str
    message: str


@dataclass(frozen=True)
class ErrorBody:
    """The body of every error response."""

    error: Problem


class Refusal(NamedTuple):
    """An HTTP error, before it is rendered as JSON or as a page."""

    status: int
    message: str
    headers: Mapping[str, str] | None = None


INTERNAL_ERROR = Refusal(500, "The server failed. See its log for the cause.")


def json_response(
    value: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Return a response that holds the value as the same JSON that the other adapters write."""
    return Response(
        to_json(value), status, {**_JSON_HEADERS, **(headers or {})}, "application/json"
    )


def error_response(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    """Return a JSON error response, with the code that belongs to the status."""
    code = _CODE_BY_STATUS.get(status, _CODE_BY_STATUS[400])
    return json_response(ErrorBody(Problem(code, message)), status, headers)


def refusal_for(error: BethinkError) -> Refusal:
    """Return the refusal for one of the library's errors, and log it if it is the server's."""
    status = _status_for(error)
    if status >= 500:
        logging.getLogger("bethink").error("%s", error)
    return Refusal(status, str(error))


def store_unavailable(error: BethinkError) -> Refusal:
    """Log a failure of the store, and return a refusal that is safe to show to a stranger."""
    logging.getLogger("bethink").error("%s", error)
    return Refusal(503, "The store cannot be read. See the server's log for the cause.")


def _status_for(error: BethinkError) -> int:
    if isinstance(error, LLMError):
        # Retrying cannot fix a missing model or a spent token cap, so these are not a 5xx.
        return 409 if error.kind in ("setup", "cap") else 502
    return next((code for kind, code in _STATUS_BY_ERROR.items() if isinstance(error, kind)), 503)
