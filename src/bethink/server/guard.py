"""The middleware that checks the host, origin, key, rate and size of every HTTP request."""

import ipaddress
import json
import math
from collections.abc import Collection
from urllib.parse import unquote_to_bytes

from starlette.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bethink import BethinkError, InputError, Key, Memory, limits
from bethink.memory.keys import Credentials
from bethink.server.access import (
    MAX_BODY_BYTES,
    MAX_BODY_VALUES,
    MAX_HEAD_BYTES,
    Access,
    Policy,
    RateLimiter,
    host_name,
)
from bethink.server.responses import Refusal, error_response, store_unavailable

FOREIGN_ORIGIN = Refusal(403, "A page of another origin may not call this server.")

_FOREIGN_HOST = Refusal(
    403, "The Host header does not name this server. Behind a proxy, use --allow-host."
)
_KEY_REQUIRED = Refusal(
    401,
    "Send a valid key as `Authorization: Bearer KEY`. Create one with `bethink key create`.",
    {"WWW-Authenticate": "Bearer"},
)
_PUBLIC_PATHS = ("/health", "/ready", "/openapi.json")
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")
_MAX_INLINE_BYTES = 10_000  # Checking a longer body on the event loop would delay other requests.


class Guard:
    """ASGI middleware that refuses a request, or records its `Access` and passes it on.

    The inspector overrides the public methods, because a browser sends cookies and forms.
    """

    def __init__(
        self, app: ASGIApp, memory: Memory, policy: Policy, limiter: RateLimiter | None = None
    ) -> None:
        self._app = app
        self._memory = memory
        self._credentials = Credentials(memory)
        self._policy = policy
        self._hosts = set(map(host_name, policy.hosts))
        self._limiter = limiter or RateLimiter(policy.rate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            outcome = (
                _check_head_size(scope)
                or self.check_origin(request)
                or await self._check_caller(request)
                or _check_url_encoding(scope)
                or await self.read_body(request)
            )
        except ClientDisconnect:
            return None
        if isinstance(outcome, Refusal):
            return await self.render_refusal(request, outcome)(scope, receive, send)
        return await self._app(scope, outcome, send)

    def is_public(self, path: str) -> bool:
        """Return whether the path is served without a key and without a rate limit."""
        return path in _PUBLIC_PATHS

    def check_origin(self, request: Request) -> Refusal | None:
        """Refuse a request whose `Host` or `Origin` is not this server's.

        Any web page can reach a loopback port, either from its own origin or by pointing its own
        host name at this machine.
        """
        host = request.headers.get("host", "").lower()
        name = host_name(host)
        if self._policy.loopback and not (_is_loopback(name) or name in self._hosts):
            return _FOREIGN_HOST
        if (origin := request.headers.get("origin")) is not None:
            sender = origin.lower().partition("://")[2]
            if not sender or (sender != host and host_name(sender) not in self._hosts):
                return FOREIGN_ORIGIN
        return None

    async def authenticate(self, request: Request) -> Key | None:
        """Return the caller's key, or None if the request carries no valid one."""
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        return await run_in_threadpool(self._credentials.by_secret, secret.strip())

    async def read_body(self, request: Request) -> Refusal | Receive:
        """Read and check the body, and return the channel from which the app receives it.

        The body of a request to a public path is never read.
        """
        if self.is_public(request.scope["path"]):
            return replay_body(b"", request.receive)
        body = await read_limited(request, MAX_BODY_BYTES)
        if body is None:
            limit = f"{MAX_BODY_BYTES // 10**6} MB"
            return Refusal(413, f"The body is over {limit}. Send it in several requests.")
        if len(body) > _MAX_INLINE_BYTES:
            refusal = await run_in_threadpool(_check_json_size, body)
        else:
            refusal = _check_json_size(body)
        return refusal or replay_body(body, request.receive)

    def render_refusal(self, request: Request, refusal: Refusal) -> Response:
        """Return the response that reports a refusal."""
        return error_response(*refusal)

    async def _check_caller(self, request: Request) -> Refusal | None:
        """Check the caller's key and rate, and record their `Access` on the request."""
        if self.is_public(request.scope["path"]):
            return None
        try:
            key = await self.authenticate(request)
        except BethinkError as error:
            return store_unavailable(error)
        address = request.client.host if request.client else ""
        if delay := self._limiter.acquire(key.id if key else address):
            message = f"The limit is {self._policy.rate:,} requests a minute. Wait, and try again."
            return Refusal(429, message, {"Retry-After": str(math.ceil(delay))})
        expects_key = any(name in request.headers for name in ("authorization", *_PROXY_HEADERS))
        if key is None and (expects_key or self._policy.needs_keys):
            return _KEY_REQUIRED
        request.scope["bethink.access"] = Access(self._memory, key)
        return None


def get_access(request: Request) -> Access:
    """Return what the caller may do. It fails for a request that has not passed a `Guard`."""
    access: Access = request.scope["bethink.access"]
    return access


def refuse_repeated_parameters(request: Request, *, repeatable: Collection[str]) -> None:
    """Raise `InputError` if the query string repeats a parameter that takes only one value."""
    seen = set()
    for name, _ in request.query_params.multi_items():
        if name in seen and name not in repeatable:
            raise InputError(f"The URL has {name!r:.40} more than once. Pass it only once.")
        seen.add(name)


async def read_limited(request: Request, max_bytes: int) -> bytes | None:
    """Return the body, or None as soon as it proves too long, with or without a stated length."""
    stated = request.headers.get("content-length", "")
    if stated.isdecimal() and int(stated) > max_bytes:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            return None
    return bytes(body)


def replay_body(body: bytes, receive: Receive) -> Receive:
    """Return an ASGI channel that delivers a body that was already read, then follows `receive`."""
    pending: list[Message] = [{"type": "http.request", "body": body}]

    async def replay() -> Message:
        return pending.pop() if pending else await receive()

    return replay


def _check_head_size(scope: Scope) -> Refusal | None:
    url_size = len(scope.get("raw_path") or b"") + len(scope["query_string"])
    if url_size + sum(len(name) + len(value) for name, value in scope["headers"]) > MAX_HEAD_BYTES:
        limit = f"{MAX_HEAD_BYTES // 1000} KB"
        return Refusal(431, f"The URL and the headers are over {limit}. Shorten them.")
    return None


def _check_json_size(body: bytes) -> Refusal | None:
    # Decode the body as `json.loads` will, or UTF-16 would get past the limits.
    text = body.decode(json.detect_encoding(body), errors="replace")
    try:
        limits.check_json("The body", text, MAX_BODY_VALUES)
    except InputError as error:
        return Refusal(413, str(error))
    return None


def _check_url_encoding(scope: Scope) -> Refusal | None:
    """Refuse invalid UTF-8, which all decodes to one character and so would conflate scopes."""
    try:
        unquote_to_bytes((scope.get("raw_path") or b"") + b"?" + scope["query_string"]).decode()
    except UnicodeDecodeError:
        return Refusal(400, "The URL is not valid UTF-8. Percent-encode it from UTF-8.")
    return None


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"
