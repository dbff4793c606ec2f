"""The inspector's routes, and how a browser signs in to them.

Every path is at the top level and every link is relative, so the pages work behind any URL prefix.
Only these paths accept the session cookie, so it opens neither REST nor MCP.
"""

from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from bethink import BethinkError, Key, Memory
from bethink.memory.keys import Credentials
from bethink.server.access import (
    MAX_BODY_BYTES,
    MAX_HEAD_BYTES,
    MAX_UPLOAD_BYTES,
    Policy,
    RateLimiter,
)
from bethink.server.guard import FOREIGN_ORIGIN, Guard, read_limited, replay_body
from bethink.server.inspector import rendering, views
from bethink.server.inspector.views import Visit, parse_form
from bethink.server.responses import INTERNAL_ERROR, Refusal, refusal_for, store_unavailable

SIGN_IN, SIGN_OUT, UPLOAD = "/sign-in", "/sign-out", "/import"

View = Callable[[Visit], Response]

PAGES: dict[str, View] = {
    "/": views.show_beliefs,
    "/why": views.show_why,
    "/message": views.show_message,
    "/recall": views.show_recall,
    "/timeline": views.show_timeline,
    "/procedures": views.show_procedures,
    "/procedure": views.show_procedure,
    "/upkeep": views.show_health,  # "/health" is the probe for supervisors.
    "/scopes": views.show_scopes,
    "/import": views.show_import_form,
    "/correct": views.show_correct_form,
    "/forget": views.show_forget_form,
}
# These only read, but they are expensive. They are posted so that no link can trigger them.
POSTED_READS: dict[str, View] = {"/ask": views.ask, "/audit": views.audit}
ACTIONS: dict[str, View] = {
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
    """ASGI middleware that serves the inspector's paths, and passes on all other requests."""

    def __init__(self, app: ASGIApp, memory: Memory, policy: Policy, limiter: RateLimiter) -> None:
        routes = _create_routes(SessionEndpoints(memory))
        self._paths = {route.path for route in routes}
        self._next_app = app
        self._own_app = Starlette(
            routes=routes,
            middleware=[Middleware(BrowserGuard, memory=memory, policy=policy, limiter=limiter)],
            exception_handlers=dict.fromkeys(
                (BethinkError, HTTPException, Exception), _handle_error
            ),
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_own = scope["type"] == "http" and scope["path"] in self._paths
        await (self._own_app if is_own else self._next_app)(scope, receive, send)


class BrowserGuard(Guard):
    """The guard for browsers: it accepts a session cookie and forms, and refuses with a page."""

    def is_public(self, path: str) -> bool:
        """Return whether the path is a static file, or signs in or out."""
        return path in (SIGN_IN, SIGN_OUT, *rendering.STATIC_FILES)

    def check_origin(self, request: Request) -> Refusal | None:
        """Also refuse other ports of this host, whose pages' requests carry the cookie too.

        Following a link from any site is allowed, because no GET changes anything.
        """
        headers = request.headers
        if (site := headers.get("sec-fetch-site")) is not None:
            is_own = site in ("same-origin", "none")
        else:  # Browsers send that header only over TLS and to loopback addresses.
            origin = headers.get("origin")
            is_own = origin is None or origin.partition("://")[2] == headers.get("host")
        is_link = request.method == "GET" and headers.get("sec-fetch-dest") in (None, "document")
        return super().check_origin(request) or (None if is_own or is_link else FOREIGN_ORIGIN)

    async def authenticate(self, request: Request) -> Key | None:
        """Return the key in the `Authorization` header, or else that of the browser's session."""
        token = request.cookies.get(_cookie_name(request))
        if token is None or "authorization" in request.headers:
            return await super().authenticate(request)
        return await run_in_threadpool(self._credentials.by_session, token)

    async def read_body(self, request: Request) -> Refusal | Receive:
        """Read a form. An upload is left unread, so that its route can stream it."""
        path = request.scope["path"]
        if (request.method, path) == ("POST", UPLOAD):
            return _check_upload_size(request) or request.receive
        max_bytes = MAX_HEAD_BYTES if self.is_public(path) else MAX_BODY_BYTES
        body = await read_limited(request, max_bytes)
        if body is None:
            return Refusal(413, "The form is too large. Shorten its text.")
        return replay_body(body, request.receive)

    def render_refusal(self, request: Request, refusal: Refusal) -> Response:
        """Return an error page, or the sign-in page if a key is missing."""
        if refusal.status != 401:
            return rendering.render_error(request, refusal)
        back = f".{request.scope['path']}?{request.url.query}" if request.method == "GET" else "./"
        return _render_sign_in(back, is_wrong_key=False)


class SessionEndpoints:
    """Signs a browser in and out.

    A browser sends its cookies to every port of a host, so the cookie holds a random session token
    and never the key. The session is a row in the store, so every server of that store honours it
    until it expires, its user signs out or its key is revoked.
    """

    def __init__(self, memory: Memory) -> None:
        self._credentials = Credentials(memory)

    async def sign_in(self, request: Request) -> Response:
        """Exchange the key in the form for a session cookie, and return to the previous page."""
        form = parse_form(await request.body())
        back = form.get("back", "")
        if not back.startswith("./"):  # Anything else could lead to another site.
            back = "./"
        try:
            token = await run_in_threadpool(self._open_session, request, form.get("key", ""))
        except BethinkError as error:
            return rendering.render_error(request, store_unavailable(error))
        if token is None:
            return _render_sign_in(back, is_wrong_key=True)
        response = rendering.redirect(back)
        # A proxy terminates TLS, so only the page's origin shows that it is in use.
        is_tls = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            _cookie_name(request), token, httponly=True, samesite="strict", secure=is_tls
        )
        return response

    async def sign_out(self, request: Request) -> Response:
        """End the session in the store, so that copies of the cookie stop working too."""
        try:
            await run_in_threadpool(self._close_session, request)
        except BethinkError as error:  # The cookie stays, so that the user can try again.
            return rendering.render_error(request, store_unavailable(error))
        response = rendering.redirect("./")
        response.delete_cookie(_cookie_name(request))
        return response

    def _open_session(self, request: Request, secret: str) -> str | None:
        key = self._credentials.by_secret(secret.strip())
        if key is None:
            return None
        self._close_session(request)  # Once its cookie is replaced, nobody could sign out of it.
        return self._credentials.open_session(key)

    def _close_session(self, request: Request) -> None:
        if token := request.cookies.get(_cookie_name(request)):
            self._credentials.close_session(token)


def _create_routes(sessions: SessionEndpoints) -> list[Route]:
    routes = [Route(path, _as_endpoint(view)) for path, view in PAGES.items()]
    routes += [Route(path, rendering.serve_static) for path in rendering.STATIC_FILES]
    posted = {
        **{path: _as_endpoint(view) for path, view in POSTED_READS.items()},
        **{path: _as_endpoint(view, write=True) for path, view in ACTIONS.items()},
        UPLOAD: views.upload,
        SIGN_IN: sessions.sign_in,
        SIGN_OUT: sessions.sign_out,
    }
    return routes + [Route(path, endpoint, methods=["POST"]) for path, endpoint in posted.items()]


def _as_endpoint(view: View, *, write: bool = False) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        body = await request.body() if request.method == "POST" else b""
        return await run_in_threadpool(lambda: view(Visit(request, body, write=write)))

    return endpoint


def _handle_error(request: Request, error: Exception) -> Response:
    if isinstance(error, BethinkError):
        refusal = refusal_for(error)
    elif isinstance(error, HTTPException):
        message = f"{error.detail.rstrip('.')}. Use the inspector's own links and forms."
        refusal = Refusal(error.status_code, message, error.headers)
    else:
        refusal = INTERNAL_ERROR
    return rendering.render_error(request, refusal)


def _check_upload_size(request: Request) -> Refusal | None:
    """Require a stated length within the limit. The HTTP server holds the body to that length."""
    stated = request.headers.get("content-length", "")
    has_length = stated.isdecimal() and "transfer-encoding" not in request.headers
    if has_length and int(stated) <= MAX_UPLOAD_BYTES:
        return None
    return Refusal(
        413,
        f"An upload must state its length, which may be up to {MAX_UPLOAD_BYTES // 10**9} GB. "
        "For larger files, use `bethink import`.",
    )


def _render_sign_in(back: str, *, is_wrong_key: bool) -> Response:
    values = {"back": back, "is_wrong_key": is_wrong_key}
    return rendering.render_page("sign-in", values, 401, {"WWW-Authenticate": "Bearer"})


def _cookie_name(request: Request) -> str:
    """Include the port, or two servers on one host would overwrite each other's cookies."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"bethink-{port}" if port.isascii() and port.isdecimal() else "bethink"
