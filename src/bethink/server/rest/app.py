"""The app behind `bethink serve`: REST, with MCP and the inspector beside it."""

import logging
from typing import Any

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

from bethink import BethinkError, Memory, __version__
from bethink.server import errors, metrics
from bethink.server.access import Policy, Rates
from bethink.server.errors import Failure, failure
from bethink.server.guard import Guard
from bethink.server.inspector.app import Inspector
from bethink.server.listener import probes
from bethink.server.mcp.server import PATH, Endpoint
from bethink.server.rest.routes import ROUTES, add, check_nothing_is_dropped, router

_SEE = "/openapi.json describes every route."
_FAILURES: dict[int | str, dict[str, Any]] = {
    status: {"model": Failure, "description": "The cause, and the remedy."}
    for status in ("4XX", "5XX")
}


def create_app(memory: Memory, policy: Policy) -> FastAPI:
    mcp = Endpoint()
    app = FastAPI(
        title="bethink",
        version=__version__,
        summary="Long-term memory for LLM agents.",
        docs_url=None,  # those pages load their scripts from other hosts
        redoc_url=None,
        redirect_slashes=False,
        responses=_FAILURES,
        lifespan=mcp.lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    key = Depends(HTTPBearer(auto_error=False))  # only for the document: the guard checks it
    api = APIRouter(prefix="/v1", dependencies=[key, Depends(check_nothing_is_dropped)])
    for tag, routes in ROUTES.items():
        for route in routes:
            add(api, route, memory, tag)
    api.include_router(router)
    app.include_router(api)
    for path, probe in probes(memory).items():
        app.add_api_route(path, probe, tags=["probes"], response_model=dict[str, str])
        app.add_api_route(path, probe, methods=["HEAD"], include_in_schema=False)
    app.router.add_route(PATH, mcp, include_in_schema=False)  # type: ignore[arg-type]
    for kind in (BethinkError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _told)
    measured = metrics.Metrics(memory)
    app.add_api_route(metrics.PATH, measured.page, include_in_schema=False)
    rates = Rates(policy.rate)
    app.add_middleware(Guard, memory=memory, policy=policy, rates=rates)
    app.add_middleware(Inspector, memory=memory, policy=policy, rates=rates)
    app.add_middleware(metrics.Timed, metrics=measured)
    return app


def _told(request: Request, error: Exception) -> Response:
    if isinstance(error, BethinkError):
        response = errors.of(error)
        if response.status_code >= 500:
            logging.getLogger("bethink").error("%s", error)
        return response
    if isinstance(error, RequestValidationError):
        if isinstance(error.body, bytes) or _is_broken_json(error):
            return failure(422, "The body must be JSON, with `Content-Type: application/json`.")
        return failure(422, f"{errors.invalid(error.errors())} {_SEE}")
    if isinstance(error, HTTPException):
        return failure(error.status_code, f"{error.detail}. {_SEE}", error.headers)
    return failure(500, "The server failed. Its log says why.")


def _is_broken_json(error: RequestValidationError) -> bool:
    return any(each["type"] == "json_invalid" and "body" in each["loc"] for each in error.errors())
