"""The inspector's addresses. They are all at the top, so its links hold behind any prefix."""

import logging
from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from bethink import BethinkError, Memory
from bethink.server import failures
from bethink.server.failures import Refusal
from bethink.server.inspector import actions, gate, rendering, uploading, views
from bethink.server.inspector.visit import Visit
from bethink.server.policy import Policy
from bethink.server.rates import Rates

View = Callable[[Visit], Response]

SHOWN: dict[str, View] = {
    "/": views.beliefs,
    "/why": views.why,
    "/message": views.message,
    "/recall": views.recall,
    "/timeline": views.timeline,
    "/procedures": views.procedures,
    "/procedure": views.procedure,
    "/upkeep": views.health,
    "/scopes": views.scopes,
    "/import": views.importing,
    "/correct": views.correcting,
    "/forget": views.forgetting,
}
# These only read. They are posted since they are costly, and so no link can set them off.
ASKED: dict[str, View] = {"/ask": views.ask, "/audit": views.audit}
CHANGING: dict[str, View] = {
    "/correct": actions.correct,
    "/retract": actions.retract,
    "/forget": actions.forget,
    "/observe": actions.observe,
    "/merge": actions.merge,
    "/split": actions.split,
    "/approve": actions.approve,
    "/retire": actions.retire,
    "/retry": actions.retry,
    "/repair": actions.repair,
}


class Inspector:
    """Takes the requests for its own addresses, and passes on the rest."""

    def __init__(self, app: ASGIApp, memory: Memory, policy: Policy, rates: Rates) -> None:
        routes = [
            *(Route(path, _endpoint(view)) for path, view in SHOWN.items()),
            *(Route(path, _endpoint(view), methods=["POST"]) for path, view in ASKED.items()),
            *(Route(p, _endpoint(v, write=True), methods=["POST"]) for p, v in CHANGING.items()),
            Route(gate.UPLOAD, uploading.upload, methods=["POST"]),
            Route(gate.SIGN_IN, gate.signing_in(memory), methods=["POST"]),
            Route(gate.SIGN_OUT, gate.sign_out, methods=["POST"]),
            *(Route(path, rendering.static) for path in rendering.STATIC),
        ]
        self._paths = {route.path for route in routes}
        self._others = app
        self._own = Starlette(
            routes=routes,
            middleware=[Middleware(gate.Gate, memory=memory, policy=policy, rates=rates)],
            exception_handlers=dict.fromkeys((BethinkError, HTTPException, Exception), _told),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_own = scope["type"] == "http" and scope["path"] in self._paths
        await (self._own if is_own else self._others)(scope, receive, send)


def _endpoint(view: View, *, write: bool = False) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        body = await request.body() if request.method == "POST" else b""
        return await run_in_threadpool(lambda: view(Visit(request, body, write=write)))

    return endpoint


def _told(request: Request, error: Exception) -> Response:
    if isinstance(error, BethinkError):
        refusal = failures.refusal(error)
        if refusal.status >= 500:
            logging.getLogger("bethink").error("%s", error)
    elif isinstance(error, HTTPException):
        told = f"{error.detail.rstrip('.')}. Use the inspector's own links and forms."
        refusal = Refusal(error.status_code, told, error.headers)
    else:
        refusal = Refusal(500, "The server failed. Its log says why.")
    return rendering.refused(request, refusal)
