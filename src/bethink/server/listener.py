"""Serve an app on an address, under the policy that the address calls for."""

import ipaddress
import logging
import socket
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

import uvicorn
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp

from bethink import BethinkError, InputError, Memory
from bethink.server.access import MAX_HEAD_BYTES, Policy
from bethink.server.errors import failure, reply, unreadable

# MERGED server/listening: Serve an app on an address, under the policy that the address calls for.

_GRACE = 10  # seconds for open requests to finish


def listen(
    memory: Memory,
    build: Callable[[Policy], ASGIApp],
    address: tuple[str, int],
    policy: Policy,
    paths: Sequence[str],
    *,
    works: bool,
    announce: Callable[[str], object] | None = None,
) -> None:
    """Until a signal ends it. One that `works` does pending jobs too.

    `announce` is given the URL, as soon as a request to it would be answered.
    """
    with _bound(*address) as listener:
        host, port, *_ = listener.getsockname()
        policy = replace(policy, loopback=ipaddress.ip_address(host).is_loopback)
        if policy.needs_keys and all(key.revoked_at for key in memory.keys.all()):
            raise InputError(
                "This server needs keys, and the store has none. "
                "Make one with `bethink key create NAME --write`."
            )
        config = uvicorn.Config(
            build(policy),
            log_level="warning",
            access_log=False,  # an address may hold a user's words
            server_header=False,
            ws="none",
            http="h11",  # httptools, where it is installed, would read endless headers
            h11_max_incomplete_event_size=2 * MAX_HEAD_BYTES,
            timeout_graceful_shutdown=_GRACE,
        )
        listener.listen()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logging.getLogger("bethink").info(
            "Serving %s, by default the scope %r, %s: %s",
            memory.status().store,
            memory.scope,
            "to holders of keys" if policy.needs_keys else "to this machine, without keys",
            " ".join(url + path for path in paths),
        )
        if announce:
            announce(url)
        with memory.background(None if works else ()):
            uvicorn.Server(config).run([listener])


def _bound(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):  # on Windows it would share a port in use
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.bind((host.strip("[]"), port))
    except (OSError, OverflowError, TypeError) as error:
        listener.close()
        raise InputError(
            f"Nothing can listen on {host}, port {port} ({error}). Choose another --host or --port."
        ) from error
    return listener


# MERGED server/probes: The two routes that need no key, by which a supervisor watches a server.


def probes(memory: Memory) -> dict[str, Callable[[Request], Response | Awaitable[Response]]]:
    # On the event loop, since every thread may be waiting for the store or for an LLM.
    async def health(request: Request) -> Response:
        """The process is up."""
        return reply({"status": "ok"})

    def ready(request: Request) -> Response:
        """The store answers. The encoder need not be loaded, since keywords serve until it is."""
        try:
            memory.scopes(limit=1)
        except BethinkError as error:
            return failure(*unreadable(error))
        return reply({"status": "ready"})

    return {"/health": health, "/ready": ready}
