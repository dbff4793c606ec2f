"""The guard, as a browser meets it: a cookie for the key, forms for JSON, and pages for errors.

Only the inspector's addresses pass through here, so the cookie opens neither REST nor MCP.
"""

from collections.abc import Awaitable, Callable
from datetime import timedelta

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive

from bethink import BethinkError, Key, Memory
from bethink.memory.credentials import Credentials
from bethink.server import failures
from bethink.server.failures import Refusal
from bethink.server.guard import OTHER_ORIGIN, Guard, body_of, replaying
from bethink.server.inspector import rendering
from bethink.server.inspector.visit import fields
from bethink.server.policy import MOST_BODY_BYTES, MOST_HEAD_BYTES, MOST_UPLOAD_BYTES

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
            if is_bounded and int(stated) <= MOST_UPLOAD_BYTES:
                return request.receive
            most = f"{MOST_UPLOAD_BYTES // 10**9} GB"
            return Refusal(413, f"An upload must state its length, of up to {most}. {_BY_COMMAND}")
        body = await body_of(request, MOST_HEAD_BYTES if self.is_open(path) else MOST_BODY_BYTES)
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
            return rendering.refused(request, failures.unreadable(error))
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
