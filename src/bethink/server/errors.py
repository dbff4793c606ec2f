"""The one shape of an error over HTTP."""

import logging
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from starlette.responses import Response

from bethink import BethinkError, ConflictError, InputError, LLMError, NotFoundError
from bethink.memory.internal import dumps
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
    431: "too_large",
    500: "internal",
    502: "llm_failed",
    503: "unavailable",
}
_STATUSES = {ForbiddenError: 403, NotFoundError: 404, ConflictError: 409, InputError: 422}
_MAX_FAULTS = 3
_OF_A_UNION = re.compile(r"str|int|float|bool|[\w-]+\[.*\]")


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    """The cause, and the remedy."""


@dataclass(frozen=True)
class Failure:
    error: Problem


class Refusal(NamedTuple):
    """An error, before it is given the shape of JSON or of a page."""

    status: int
    message: str
    headers: Mapping[str, str] | None = None


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    fixed = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
    return Response(dumps(value), status, {**fixed, **(headers or {})}, "application/json")


def failure(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return reply(Failure(Problem(CODES.get(status, CODES[400]), message)), status, headers)


def of(error: BethinkError) -> Response:
    return failure(*refusal(error))


def refusal(error: BethinkError) -> Refusal:
    if isinstance(error, LLMError):  # asking again cannot mend a missing model or a spent cap
        return Refusal(409 if error.kind in ("setup", "cap") else 502, str(error))
    status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 503)
    return Refusal(status, str(error))


def unreadable(error: BethinkError) -> Refusal:
    """For a caller who is still unknown, so the error's words go only to the log."""
    logging.getLogger("bethink").error("%s", error)
    return Refusal(503, "The store cannot be read. The server's log says why.")


def invalid(faults: Iterable[Mapping[str, Any]]) -> str:
    """What pydantic found wrong with some arguments, without repeating their values."""
    wanted: dict[str, list[str]] = {}
    for each in faults:
        wanted.setdefault(_place(each), []).append(each["msg"])
    told = [f"{place}: {_either(messages)}." for place, messages in wanted.items()]
    return " ".join(told[:_MAX_FAULTS])


def _place(fault: Mapping[str, Any]) -> str:
    """Without pydantic's names for the members of a union, which are no part of the request."""
    is_unknown = fault["type"] == "extra_forbidden"
    parts = [p for p in map(str, fault["loc"]) if is_unknown or not _OF_A_UNION.fullmatch(p)]
    return ".".join(parts)[:100]


def _either(messages: Iterable[str]) -> str:
    first, *others = dict.fromkeys(messages)
    return " or ".join([first, *(each.removeprefix("Input should be ") for each in others)])
