"""Make a FastAPI endpoint of a route. All of them check the caller's key in this one place."""

import inspect
import typing
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, ConfigDict, Field, create_model

from bethink import InputError, Memory, Page
from bethink.server.failures import reply
from bethink.server.guard import access_of, check_once
from bethink.server.rest import arguments, paging
from bethink.server.rest.arguments import Argument
from bethink.server.rest.routes import Route
from bethink.server.strictness import Arguments

_SCOPE = Argument("scope", str | None, None, "By default the key's only scope, or the server's.")


def add(router: APIRouter, route: Route, memory: Memory, tag: str) -> None:
    verb_of = attrgetter(route.verb)
    verb, is_get = verb_of(memory), route.method == "GET"
    name = "_".join([route.method.lower(), *filter(str.isalpha, route.path.split("/"))])
    returned = inspect.signature(verb).return_annotation
    is_cut = is_get and typing.get_origin(returned) is list
    taken = [e for e in arguments.of(verb, in_address=is_get) if e.name not in route.fixed]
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
        window = {e.name: given.pop(e.name) for e in paging.ARGUMENTS if is_cut and e.name in given}
        result = verb_of(opened)(**given, **route.fixed)
        return reply(paging.page(result, **window) if is_cut else result)

    in_query = [_SCOPE, *(taken if is_get else ()), *(paging.ARGUMENTS if is_cut else ())]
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
        description=arguments.summary(verb),
        tags=[tag],
        response_model=Page.__class_getitem__(typing.get_args(returned)) if is_cut else returned,  # type: ignore[attr-defined]
        openapi_extra={"x-access": "write" if route.write else "read"},
    )


async def check_nothing_is_dropped(request: Request) -> None:
    """FastAPI passes over a body that a route does not take, and all but the last of a value."""
    check_once(request, but=arguments.SEVERAL)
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
