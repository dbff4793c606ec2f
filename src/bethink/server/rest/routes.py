"""Every route, and the verb that it calls. A verb's arguments are the route's.

Those that take a path on the server or the caller's code have none, and nor have the operator's.
"""

import inspect
import typing
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, create_model

from bethink import InputError, Memory, Page, Receipt
from bethink.server.access import Access
from bethink.server.errors import reply
from bethink.server.guard import access_of, check_once
from bethink.server.rest import models
from bethink.server.rest.models import Argument, Limit
from bethink.server.validation import Arguments

# MERGED server/rest/routes: Every route, and the verb that it calls. A verb's arguments are the route's.
#
# Those that take a path on the server or the caller's code have none, and nor have the operator's.


@dataclass(frozen=True)
class Route:
    method: Literal["GET", "POST", "PATCH", "DELETE"]
    path: str
    verb: str
    write: bool
    fixed: Mapping[str, object] = field(default_factory=dict)
    """Arguments that a caller may not set."""


def _reads(method: Literal["GET", "POST"], path: str, verb: str, **fixed: object) -> Route:
    return Route(method, path, verb, False, fixed)


def _writes(
    method: Literal["POST", "PATCH", "DELETE"], path: str, verb: str, **fixed: object
) -> Route:
    return Route(method, path, verb, True, fixed)


# A query is posted, so that no proxy keeps it in its log of addresses.
ROUTES = {
    "messages": (
        _writes("POST", "/messages", "add"),
        _writes("POST", "/batches", "add_many"),
        _reads("GET", "/messages", "messages"),
        _reads("GET", "/messages/{id:path}", "get"),
        _writes("PATCH", "/messages/{id:path}", "correct"),
        _writes("POST", "/retract", "retract"),
        _writes("POST", "/forget", "forget"),
    ),
    "recall": (
        _reads("POST", "/recall", "recall", wait=True),
        _reads("POST", "/search", "search", wait=True),
        _reads("POST", "/resume", "resume", wait=True),
        _reads("POST", "/ask", "ask"),
    ),
    "beliefs": (
        _reads("GET", "/beliefs", "beliefs"),
        _reads("GET", "/belief", "belief"),
        _reads("GET", "/history", "history"),
        _reads("GET", "/conflicts", "conflicts"),
        _reads("GET", "/events", "events"),
        _reads("GET", "/entities", "entities"),
        _reads("GET", "/proposals", "proposals"),
        _reads("GET", "/rejections", "rejections"),
        _writes("POST", "/observe", "observe"),
        _writes("POST", "/declare", "declare"),
        _writes("POST", "/trust", "trust"),
        _writes("POST", "/merge", "merge"),
        _writes("POST", "/split", "split"),
    ),
    "journal": (
        _reads("GET", "/journal", "journal.entries"),
        _reads("GET", "/journal/grounds", "journal.grounds"),
        _writes("POST", "/journal/actions", "journal.act"),
        _writes("POST", "/journal/results", "journal.result"),
        _writes("POST", "/journal/decisions", "journal.decide"),
    ),
    "procedures": (
        _reads("GET", "/procedures", "procedures.all"),
        _writes("POST", "/procedures", "procedures.save"),
        _writes("POST", "/procedures/compose", "procedures.compose"),
        _writes("POST", "/procedures/learn", "procedures.learn"),
        _reads("POST", "/procedures/find", "procedures.find"),
        _reads("GET", "/procedures/{procedure}", "procedures.get"),
        _reads("GET", "/procedures/{name}/versions", "procedures.versions"),
        _reads("POST", "/procedures/{procedure}/check", "procedures.check"),
        _reads("GET", "/procedures/{procedure}/runs", "procedures.runs"),
        _writes("POST", "/procedures/{procedure}/runs", "procedures.report"),
        _writes("POST", "/procedures/{procedure}/approve", "procedures.approve"),
        _writes("POST", "/procedures/{procedure}/retire", "procedures.retire"),
    ),
    "upkeep": (
        _reads("GET", "/status", "status"),
        _reads("GET", "/usage", "usage"),
        _reads("GET", "/estimate", "estimate"),
        _reads("GET", "/verify", "verify"),
        _reads("GET", "/audit", "audit", repair=False, all_scopes=False),
        _writes("POST", "/repair", "audit", repair=True, all_scopes=False),
        _writes("POST", "/settle", "settle"),
        _writes("POST", "/retry", "retry"),
        _writes("POST", "/enrich", "enrich"),
        _writes("POST", "/rebuild", "rebuild"),
        _writes("POST", "/reextract", "reextract"),
    ),
}


# MERGED server/rest/endpoints: Make a FastAPI endpoint of a route. All of them check the caller's key in this one place.

_SCOPE = Argument("scope", str | None, None, "By default the key's only scope, or the server's.")


def add(router: APIRouter, route: Route, memory: Memory, tag: str) -> None:
    verb_of = attrgetter(route.verb)
    verb, is_get = verb_of(memory), route.method == "GET"
    name = "_".join([route.method.lower(), *filter(str.isalpha, route.path.split("/"))])
    returned = inspect.signature(verb).return_annotation
    is_cut = is_get and typing.get_origin(returned) is list
    taken = [e for e in models.of(verb, in_address=is_get) if e.name not in route.fixed]
    in_path = [each.name for each in taken if f"{{{each.name}" in route.path]
    taken = [each for each in taken if each.name not in in_path]
    name += "_by_" + in_path[0] if in_path else ""

    def endpoint(
        request: Request, query: BaseModel, body: BaseModel | None = None, **path: str
    ) -> Response:
        given = {**_given(query), **_given(body), **path}
        scope, also = given.pop("scope", None), given.get("also", ())
        if given.get("all_scopes"):
            access_of(request).require_all(scope)
        opened = access_of(request).open(scope, write=route.write, also=also)
        window = {e.name: given.pop(e.name) for e in models.ARGUMENTS if is_cut and e.name in given}
        result = verb_of(opened)(**given, **route.fixed)
        return reply(models.page(result, **window) if is_cut else result)

    in_query = [_SCOPE, *(taken if is_get else ()), *(models.ARGUMENTS if is_cut else ())]
    inputs: dict[str, Any] = {"request": Request, **dict.fromkeys(in_path, str)}
    inputs["query"] = Annotated[_model(f"{name}_query", in_query, strict=False), Query()]
    if taken and not is_get:
        inputs["body"] = _model(name, taken, strict=True)
    _sign(endpoint, inputs, optional=["body"] * all(each.default is not ... for each in taken))
    router.add_api_route(
        route.path,
        endpoint,
        methods=[route.method],
        operation_id=name,
        summary=route.verb,
        description=models.summary(verb),
        tags=[tag],
        response_model=Page.__class_getitem__(typing.get_args(returned)) if is_cut else returned,  # type: ignore[attr-defined]
        openapi_extra={"x-access": "write" if route.write else "read"},
    )


async def check_nothing_is_dropped(request: Request) -> None:
    """FastAPI passes over a body that a route does not take, and all but the last of a value."""
    check_once(request, but=models.SEVERAL)
    takes_a_body = request.scope["route"].body_field is not None
    if not takes_a_body and (await request.body()).strip() not in (b"", b"{}", b"null"):
        raise InputError("This route takes no body. Put its arguments in the address.")


def _given(model: BaseModel | None) -> dict[str, Any]:
    """What was left out keeps the verb's own default."""
    return {} if model is None else {name: getattr(model, name) for name in model.model_fields_set}


def _model(name: str, taken: Iterable[Argument], *, strict: bool) -> type[BaseModel]:
    """A misspelt filter is an error, and is never dropped.

    A body is read strictly, or `{"id": true}` would name message 1. An address has only text.
    """
    fields: dict[str, Any] = {
        each.name: (each.annotation, Field(each.default, description=each.description))
        for each in taken
    }
    config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=strict)
    title = name.title().replace("_", "")
    return create_model(title, __base__=Arguments, __config__=config, **fields)


def _sign(endpoint: Callable[..., Response], inputs: dict[str, Any], optional: list[str]) -> None:
    kind, empty = inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.empty
    vars(endpoint)["__signature__"] = inspect.Signature(
        [
            inspect.Parameter(
                name, kind, annotation=hint, default=None if name in optional else empty
            )
            for name, hint in inputs.items()
        ]
    )


# MERGED server/rest/scopes: The routes on scopes as wholes.

router = APIRouter(tags=["scopes"])


class _Nothing(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Window(_Nothing):
    limit: Limit = models.DEFAULT_LIMIT
    cursor: str | None = None


@router.get("/scopes", response_model=Page[str], openapi_extra={"x-access": "read"})
def scopes(request: Request, window: Annotated[_Window, Query()]) -> Response:
    """The names of the store's scopes, or those that the key is for."""
    return reply(scope_names(access_of(request), window.limit, window.cursor))


def scope_names(access: Access, limit: int, cursor: str | None) -> Page[str]:
    if access.scopes is None:
        return access.memory.scopes(limit=limit, cursor=cursor)
    return models.page(sorted(access.scopes), limit, cursor)


@router.delete("/scopes/{scope:path}", response_model=Receipt, openapi_extra={"x-access": "write"})
def erase(request: Request, scope: str, query: Annotated[_Nothing, Query()]) -> Response:
    """Destroy the whole scope. No default stands in for its name."""
    return reply(access_of(request).open(scope, write=True).erase())
