"""The two routes that need no key, by which a supervisor watches a server."""

from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.responses import Response

from bethink import BethinkError, Memory
from bethink.server.failures import failure, reply, unreadable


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
