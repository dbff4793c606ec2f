"""The one shape of an error over HTTP."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from bethink import BethinkError, ConflictError, InputError, LLMError, NotFoundError
from bethink.plain import dumps
from bethink.server.access import ForbiddenError

CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    405: "method_not_allowed",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    429: "rate_limited",
    500: "internal",
    502: "llm_failed",
    503: "unavailable",
}
_STATUSES = {ForbiddenError: 403, NotFoundError: 404, ConflictError: 409, InputError: 422}
_MOST_FAULTS = 3


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    """The cause, and the remedy."""


@dataclass(frozen=True)
class Failure:
    error: Problem


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    fixed = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(dumps(value), status, {**fixed, **(headers or {})}, "application/json")


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return reply(Failure(Problem(CODES.get(status, CODES[400]), message)), status, headers)


def of(error: BethinkError) -> Response:
    if isinstance(error, LLMError):  # asking again cannot mend a missing model or a spent cap
        return failure(409 if error.kind in ("setup", "cap") else 502, str(error))
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
    return failure(status, str(error))


def invalid(faults: Iterable[Mapping[str, Any]]) -> str:
    """What pydantic found wrong with some arguments, without repeating their values."""
    told = (f"{'.'.join(map(str, each['loc']))[:100]}: {each['msg']}." for each in faults)
    return " ".join(list(dict.fromkeys(told))[:_MOST_FAULTS])
