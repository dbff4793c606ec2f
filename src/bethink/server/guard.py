"""What every HTTP request passes first, whichever door it is for: its host, key, rate and size."""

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
from bethink.memory.internal import Credentials
from bethink.server.access import (
    MAX_BODY_BYTES,
    MAX_BODY_VALUES,
    MAX_HEAD_BYTES,
    Access,
    Policy,
    Rates,
    host_name,
)
from bethink.server.errors import Refusal, failure, unreadable

OTHER_ORIGIN = Refusal(403, "A page of another origin may not call this server.")

_OPEN = ("/health", "/ready", "/openapi.json")
_OF_PROXIES = ("forwarded", "x-forwarded-for", "x-real-ip")
_READ_AT_ONCE = 10_000  # bytes; a longer body would hold up other requests


def access_of(request: Request) -> Access:
    """A request that has not passed the guard has none, and fails."""
    access: Access = request.scope["bethink.access"]
    return access


def check_once(request: Request, *, but: Collection[str]) -> None:
    seen = set()
    for name, _ in request.query_params.multi_items():
        if name in seen and name not in but:
            raise InputError(f"The address gives {name!r:.40} more than once. Give it once.")
        seen.add(name)


class Guard:
    """Its public methods are what a door for browsers does otherwise."""

    def __init__(
        self, app: ASGIApp, memory: Memory, policy: Policy, rates: Rates | None = None
    ) -> None:
        self._app = app
        self._memory = memory
        self._credentials = Credentials(memory)
        self._policy = policy
        self._hosts = set(map(host_name, policy.hosts))
        self._rates = rates or Rates(policy.rate)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request = Request(scope, receive)
        try:
            outcome = (
                _overlong(scope)
                or self.foreign(request)
                or await self._admit(request)
                or _garbled(scope)
                or await self.read(request)
            )
        except ClientDisconnect:
            return None
        if isinstance(outcome, Refusal):
            return await self.tell(request, outcome)(scope, receive, send)
        return await self._app(scope, outcome, send)

    def is_open(self, path: str) -> bool:
        return path in _OPEN

    def foreign(self, request: Request) -> Refusal | None:
        """A web page can reach a loopback port, under its own name or from its own origin."""
        host = request.headers.get("host", "").lower()
        name = host_name(host)
        if self._policy.loopback and not (_is_loopback(name) or name in self._hosts):
            return Refusal(403, "That Host is not this server. Behind a proxy, use --allow-host.")
        if (origin := request.headers.get("origin")) is not None:
            place = origin.lower().partition("://")[2]
            if not place or (place != host and host_name(place) not in self._hosts):
                return OTHER_ORIGIN
        return None

    async def key(self, request: Request) -> Key | None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            return None
        return await run_in_threadpool(self._credentials.by_secret, secret.strip())

    async def read(self, request: Request) -> Refusal | Receive:
        """The body, for the app to receive. Where no key was asked for, none is read."""
        if self.is_open(request.scope["path"]):
            return replaying(b"", request.receive)
        body = await body_of(request, MAX_BODY_BYTES)
        if body is None:
            told = f"The body is over {MAX_BODY_BYTES // 10**6} MB. Send it in several requests."
            return Refusal(413, told)
        is_long = len(body) > _READ_AT_ONCE
        refusal = await run_in_threadpool(_crowded, body) if is_long else _crowded(body)
        return refusal or replaying(body, request.receive)

    def tell(self, request: Request, refusal: Refusal) -> Response:
        return failure(*refusal)

    async def _admit(self, request: Request) -> Refusal | None:
        if self.is_open(request.scope["path"]):
            return None
        try:
            key = await self.key(request)
        except BethinkError as error:
            return unreadable(error)
        if wait := self._rates.wait(key.id if key else request.client[0] if request.client else ""):
            told = f"The limit is {self._policy.rate:,} requests a minute. Wait, and try again."
            return Refusal(429, told, {"Retry-After": str(math.ceil(wait))})
        is_expected = any(name in request.headers for name in ("authorization", *_OF_PROXIES))
        if key is None and (is_expected or self._policy.needs_keys):
            told = (
                "Send a valid key, as `Authorization: Bearer KEY`. `bethink key create` makes one."
            )
            return Refusal(401, told, {"WWW-Authenticate": "Bearer"})
        request.scope["bethink.access"] = Access(self._memory, key)
        return None


def _overlong(scope: Scope) -> Refusal | None:
    address = len(scope.get("raw_path") or b"") + len(scope["query_string"])
    if address + sum(len(name) + len(value) for name, value in scope["headers"]) > MAX_HEAD_BYTES:
        told = f"The address and the headers are over {MAX_HEAD_BYTES // 1000} KB. Shorten them."
        return Refusal(431, told)
    return None


def _crowded(body: bytes) -> Refusal | None:
    text = body.decode(json.detect_encoding(body), errors="replace")  # as its parser will
    try:
        limits.check_json("The body", text, MAX_BODY_VALUES)
    except InputError as error:
        return Refusal(413, str(error))
    return None


def _garbled(scope: Scope) -> Refusal | None:
    """Bytes that are not UTF-8 would all be read as one character, and two scopes as one."""
    try:
        unquote_to_bytes((scope.get("raw_path") or b"") + b"?" + scope["query_string"]).decode()
    except UnicodeDecodeError:
        return Refusal(400, "The address is not UTF-8. Percent-encode it from UTF-8.")
    return None


def _is_loopback(name: str) -> bool:
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name == "localhost"


async def body_of(request: Request, most: int) -> bytes | None:
    """None as soon as it is known to be too long, whether or not it states its length."""
    stated = request.headers.get("content-length", "")
    if stated.isdecimal() and int(stated) > most:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > most:
            return None
    return bytes(body)


def replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body}]

    async def again() -> Message:
        return waiting.pop() if waiting else await receive()

    return again
