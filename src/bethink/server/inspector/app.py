"""The inspector's addresses. They are all at the top, so its links hold behind any prefix."""

import logging
from collections.abc import Awaitable, Callable
from datetime import timedelta

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from bethink import BethinkError, Key, Memory
from bethink.memory.internal import Credentials
from bethink.server import errors
from bethink.server.access import MAX_BODY_BYTES, MAX_HEAD_BYTES, MAX_UPLOAD_BYTES, Policy, Rates
from bethink.server.errors import Refusal
from bethink.server.guard import OTHER_ORIGIN, Guard, body_of, replaying
from bethink.server.inspector import rendering, views
from bethink.server.inspector.views import Visit, fields

# MERGED server/inspector/gate: The guard, as a browser meets it: a cookie for the key, forms for JSON, and pages for errors.
#
# Only the inspector's addresses pass through here, so the cookie opens neither REST nor MCP.

SIGN_IN, SIGN_OUT, UPLOAD = "/sign-in", "/sign-out", "/import"

_SIGNED_IN = timedelta(hours=12)
_BY_COMMAND = "For more, use `bethink import`."


class Gate(Guard):
    def is_open(self, path: str) -> bool:
        return path in (SIGN_IN, SIGN_OUT, *rendering.STATIC)

    def foreign(self, request: Request) -> Refusal | None:
        """A cookie goes with requests from every port of its host, so the port must match too."""
        headers = request.headers
        if (site := headers.get("sec-fetch-site")) is not None:
            is_own = site in ("same-origin", "none")
        else:  # browsers send that header only over TLS and to loopback
            origin = headers.get("origin")
            is_own = origin is None or origin.partition("://")[2] == headers.get("host")
        is_a_link = request.method == "GET" and headers.get("sec-fetch-dest") in (None, "document")
        return super().foreign(request) or (None if is_own or is_a_link else OTHER_ORIGIN)

    async def key(self, request: Request) -> Key | None:
        ticket = request.cookies.get(_cookie(request))
        if ticket is None or "authorization" in request.headers:
            return await super().key(request)
        return await run_in_threadpool(self._credentials.by_ticket, ticket)

    async def read(self, request: Request) -> Refusal | Receive:
        """An upload is left for its route to stream. The server holds it to its stated length."""
        path = request.scope["path"]
        if (request.method, path) == ("POST", UPLOAD):
            stated = request.headers.get("content-length", "")
            is_bounded = stated.isdecimal() and "transfer-encoding" not in request.headers
            if is_bounded and int(stated) <= MAX_UPLOAD_BYTES:
                return request.receive
            most = f"{MAX_UPLOAD_BYTES // 10**9} GB"
            return Refusal(413, f"An upload must state its length, of up to {most}. {_BY_COMMAND}")
        body = await body_of(request, MAX_HEAD_BYTES if self.is_open(path) else MAX_BODY_BYTES)
        if body is None:
            return Refusal(413, "The form holds too much. Shorten its text.")
        return replaying(body, request.receive)

    def tell(self, request: Request, refusal: Refusal) -> Response:
        if refusal.status != 401:
            return rendering.refused(request, refusal)
        back = f".{request.scope['path']}?{request.url.query}" if request.method == "GET" else "./"
        return _asking(back, is_wrong=False)


def signing_in(memory: Memory) -> Callable[[Request], Awaitable[Response]]:
    async def sign_in(request: Request) -> Response:
        given = fields(await request.body())
        back = given.get("back", "")
        back = back if back.startswith("./") else "./"  # or it could lead to another site
        issue = Credentials(memory).ticket
        try:
            ticket = await run_in_threadpool(issue, given.get("key", "").strip(), _SIGNED_IN)
        except BethinkError as error:
            return rendering.refused(request, errors.unreadable(error))
        if ticket is None:
            return _asking(back, is_wrong=True)
        response = rendering.redirect(back)
        is_tls = request.headers.get("origin", "").startswith("https:")  # which a proxy has ended
        response.set_cookie(
            _cookie(request), ticket, httponly=True, samesite="strict", secure=is_tls
        )
        return response

    return sign_in


async def sign_out(request: Request) -> Response:
    response = rendering.redirect("./")
    response.delete_cookie(_cookie(request))
    return response


def _asking(back: str, *, is_wrong: bool) -> Response:
    values = {"back": back, "is_wrong": is_wrong}
    return rendering.page("sign-in", values, 401, {"WWW-Authenticate": "Bearer"})


def _cookie(request: Request) -> str:
    """Named for the port, or two servers on one host would sign each other's users out."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"bethink-{port}" if port.isascii() and port.isdecimal() else "bethink"


# MERGED server/inspector/app: The inspector's addresses. They are all at the top, so its links hold behind any prefix.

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
    "/correct": views.correct,
    "/retract": views.retract,
    "/forget": views.forget,
    "/observe": views.observe,
    "/merge": views.merge,
    "/split": views.split,
    "/approve": views.approve,
    "/retire": views.retire,
    "/retry": views.retry,
    "/repair": views.repair,
}


class Inspector:
    """Takes the requests for its own addresses, and passes on the rest."""

    def __init__(self, app: ASGIApp, memory: Memory, policy: Policy, rates: Rates) -> None:
        routes = [
            *(Route(path, _endpoint(view)) for path, view in SHOWN.items()),
            *(Route(path, _endpoint(view), methods=["POST"]) for path, view in ASKED.items()),
            *(Route(p, _endpoint(v, write=True), methods=["POST"]) for p, v in CHANGING.items()),
            Route(UPLOAD, views.upload, methods=["POST"]),
            Route(SIGN_IN, signing_in(memory), methods=["POST"]),
            Route(SIGN_OUT, sign_out, methods=["POST"]),
            *(Route(path, rendering.static) for path in rendering.STATIC),
        ]
        self._paths = {route.path for route in routes}
        self._others = app
        self._own = Starlette(
            routes=routes,
            middleware=[Middleware(Gate, memory=memory, policy=policy, rates=rates)],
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
        refusal = errors.refusal(error)
        if refusal.status >= 500:
            logging.getLogger("bethink").error("%s", error)
    elif isinstance(error, HTTPException):
        told = f"{error.detail.rstrip('.')}. Use the inspector's own links and forms."
        refusal = Refusal(error.status_code, told, error.headers)
    else:
        refusal = Refusal(500, "The server failed. Its log says why.")
    return rendering.refused(request, refusal)
