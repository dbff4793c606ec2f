"""MCP over streamable HTTP. It keeps no sessions, so each request shows its key anew."""

from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import cast

from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from bethink import BethinkError, InputError, Memory
from bethink.server import failures
from bethink.server.guard import Guard, access_of, check_once
from bethink.server.mcp import service
from bethink.server.mcp.service import Seat
from bethink.server.policy import MOST_ALSO, MOST_BODY_BYTES, Policy
from bethink.server.probes import probes

PATH = "/mcp"


class Endpoint:
    """An ASGI app, to stand behind a `Guard`. The address may name the scopes: ?scope=a&also=b."""

    def __init__(self, also: Sequence[str] = ()) -> None:
        self._also = also
        self._transport = StreamableHTTPSessionManager(
            service.build(lambda context: self._seat(cast(Request, context.request))),
            json_response=True,
            stateless=True,
            max_request_body_size=MOST_BODY_BYTES,
        )

    def lifespan(self, app: object) -> AbstractAsyncContextManager[None]:
        return self._transport.run()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":  # a stream of events would stay open, and stay empty
            refusal = failures.failure(405, "MCP is posted to this address.", {"Allow": "POST"})
            return await refusal(scope, receive, send)
        try:
            self._seat(Request(scope))
        except BethinkError as error:
            return await failures.of(error)(scope, receive, send)
        return await self._transport.handle_request(scope, receive, send)

    def _seat(self, request: Request) -> Seat:
        access, asked = access_of(request), request.query_params
        if asked.keys() - {"scope", "also"} or len(asked.getlist("also")) > MOST_ALSO:
            raise InputError(f"This address takes `scope`, and `also` up to {MOST_ALSO} times.")
        check_once(request, but=["also"])
        also = asked.getlist("also") or list(filter(access.reaches, self._also))
        return Seat(access, access.open(asked.get("scope"), write=False, also=also).scope, also)


def build(memory: Memory, also: Sequence[str], policy: Policy) -> Starlette:
    endpoint = Endpoint([memory.scoped(name).scope for name in also])
    routes = [Route(PATH, endpoint), *(Route(*each) for each in probes(memory).items())]
    guard = Middleware(Guard, memory=memory, policy=policy)
    return Starlette(routes=routes, middleware=[guard], lifespan=endpoint.lifespan)
