"""The app behind `bethink serve`: the REST API, with MCP, the inspector and metrics beside it."""

from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from bethink import BethinkError, Memory, __version__
from bethink.server.access import Policy, RateLimiter
from bethink.server.guard import Guard
from bethink.server.inspector.app import Inspector
from bethink.server.listener import create_probes
from bethink.server.mcp.server import MCP_PATH, McpEndpoint
from bethink.server.metrics import METRICS_PATH, RequestTimer, ServerMetrics
from bethink.server.responses import INTERNAL_ERROR, ErrorBody, error_response, refusal_for
from bethink.server.rest.routes import ROUTERS
from bethink.server.validation import describe_errors

_SEE_OPENAPI = "/openapi.json describes every route."
_ERROR_RESPONSES: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": ErrorBody, "description": "The request was refused."},
    "5XX": {"model": ErrorBody, "description": "The server, its store or its LLM failed."},
}


def create_app(memory: Memory, policy: Policy) -> FastAPI:
    """Return the ASGI app that serves a memory's store under a policy."""
    mcp = McpEndpoint()
    metrics = ServerMetrics(memory)
    app = FastAPI(
        title="bethink",
        version=__version__,
        summary="Long-term memory for LLM agents.",
        docs_url=None,  # Swagger UI and ReDoc load their scripts from other hosts.
        redoc_url=None,
        redirect_slashes=False,
        responses=_ERROR_RESPONSES,
        lifespan=mcp.lifespan,
        generate_unique_id_function=lambda route: route.name,
    )
    for router in ROUTERS:
        app.include_router(router)
    for path, probe in create_probes(memory).items():
        app.add_api_route(path, probe, tags=["probes"], response_model=dict[str, str])
        app.add_api_route(path, probe, methods=["HEAD"], include_in_schema=False)
    app.router.add_route(MCP_PATH, mcp, include_in_schema=False)  # type: ignore[arg-type]
    app.add_api_route(METRICS_PATH, metrics.scrape, include_in_schema=False)
    for kind in (BethinkError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _handle_error)

    # A request passes through these from the last to the first.
    limiter = RateLimiter(policy.rate)
    app.add_middleware(Guard, memory=memory, policy=policy, limiter=limiter)
    app.add_middleware(Inspector, memory=memory, policy=policy, limiter=limiter)
    app.add_middleware(RequestTimer, metrics=metrics)
    return app


def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, BethinkError):
        return error_response(*refusal_for(error))
    if isinstance(error, RequestValidationError):
        return error_response(422, _describe_invalid_request(error))
    if isinstance(error, HTTPException):
        return error_response(error.status_code, f"{error.detail}. {_SEE_OPENAPI}", error.headers)
    return error_response(*INTERNAL_ERROR)


def _describe_invalid_request(error: RequestValidationError) -> str:
    errors = error.errors()
    is_malformed = any(each["type"] == "json_invalid" and "body" in each["loc"] for each in errors)
    if is_malformed or isinstance(error.body, bytes):  # FastAPI leaves other media types as bytes.
        return "The body must be JSON, with `Content-Type: application/json`."
    return f"{describe_errors(errors)} {_SEE_OPENAPI}"
