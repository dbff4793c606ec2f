"""Run an app as an HTTP server, and provide the probes by which a supervisor watches it."""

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
from bethink.server.responses import error_response, json_response, store_unavailable

_SHUTDOWN_SECONDS = 10  # How long open requests may take to finish.

Probe = Callable[[Request], Response | Awaitable[Response]]


def listen(
    memory: Memory,
    build: Callable[[Policy], ASGIApp],
    address: tuple[str, int],
    policy: Policy,
    paths: Sequence[str],
    *,
    run_jobs: bool,
    announce: Callable[[str], object] | None = None,
) -> None:
    """Serve an app on an address until a signal stops it.

    Args:
        build: Creates the app from the final policy, which needs keys unless the address is a
            loopback address.
        paths: The paths whose URLs are logged at the start.
        run_jobs: Whether to run the store's pending jobs in the background too.
        announce: Called with the server's URL as soon as a request to it would be answered.
    """
    with _bind(*address) as listener:
        host, port, *_ = listener.getsockname()
        policy = replace(policy, loopback=ipaddress.ip_address(host).is_loopback)
        if policy.needs_keys and all(key.revoked_at for key in memory.keys.all()):
            raise InputError(
                "This server needs keys, and the store has none. "
                "Create one with `bethink key create NAME --write`."
            )
        config = _uvicorn_config(build(policy))
        listener.listen()
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        logging.getLogger("bethink").info(
            "Serving %s (default scope %r) %s: %s",
            memory.status().store,
            memory.scope,
            "to callers with a key" if policy.needs_keys else "to this machine, without keys",
            " ".join(url + path for path in paths),
        )
        if announce:
            announce(url)
        with memory.background(None if run_jobs else ()):
            uvicorn.Server(config).run([listener])


def create_probes(memory: Memory) -> dict[str, Probe]:
    """Return the endpoints of `/health` and `/ready` by path. Neither needs a key."""

    # This one is async because every thread may be waiting for the store or for an LLM.
    async def health(request: Request) -> Response:
        """Report that the process is up."""
        return json_response({"status": "ok"})

    def ready(request: Request) -> Response:
        """Report that the store responds. Recall uses keywords until the encoder has loaded."""
        try:
            memory.scopes(limit=1)
        except BethinkError as error:
            return error_response(*store_unavailable(error))
        return json_response({"status": "ready"})

    return {"/health": health, "/ready": ready}


def _uvicorn_config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,  # A URL may hold a user's words.
        server_header=False,
        ws="none",
        http="h11",  # httptools, if it is installed, would read headers without any limit.
        h11_max_incomplete_event_size=2 * MAX_HEAD_BYTES,
        timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
    )


def _bind(host: str, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        # On Windows, which alone has SO_EXCLUSIVEADDRUSE, SO_REUSEADDR would share a port in use.
        if not hasattr(socket, "SO_EXCLUSIVEADDRUSE"):
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        listener.bind((host.strip("[]"), port))
    except (OSError, OverflowError, TypeError) as error:
        listener.close()
        raise InputError(
            f"Cannot listen on {host}, port {port} ({error}). Choose another --host or --port."
        ) from error
    return listener
