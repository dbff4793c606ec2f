"""MCP on standard input and output, for a client that starts the server itself."""

import os
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, BinaryIO, TextIO, cast

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from bethink import Memory
from bethink.server.access import Access
from bethink.server.mcp import lines, service
from bethink.server.mcp.service import Seat

_PATIENCE = 10  # seconds, once the input has closed, in which the next reply must come


def serve(memory: Memory, also: Sequence[str] = ()) -> None:
    """Until standard input closes. From here on, whatever the process prints goes to stderr."""
    scopes = [each.scope for each in (memory, *map(memory.scoped, also))]
    with _input() as sent, _wire() as wire, ExitStack() as stack:

        @cache
        def seat() -> Seat:
            """First asked for after `initialize`, so no model loads before that is answered."""
            stack.enter_context(memory.background(scopes))
            return Seat(Access(memory), memory.scope, also)

        # One call at a time, so that a read sees the write that was sent before it.
        anyio.run(_run, service.build(lambda _: seat(), anyio.CapacityLimiter(1)), sent, wire)


def _input() -> BinaryIO:
    """Nothing else in the process can then take a request for its own input."""
    sent = os.fdopen(os.dup(0), "rb")
    with open(os.devnull, "rb") as nothing:  # noqa: PTH123
        os.dup2(nothing.fileno(), 0)
    return sent


def _wire() -> TextIO:
    """The SDK would give the descriptor back at its end, while a model may still be printing."""
    sys.stdout.flush()
    wire = os.fdopen(os.dup(1), "w", encoding="utf-8", newline="\n")
    os.dup2(2, 1)
    return wire


async def _run(server: Server[Any], sent: BinaryIO, wire: TextIO) -> None:
    async def admitted() -> AsyncIterator[str]:
        read = lines.read(sent)
        while each := await anyio.to_thread.run_sync(lambda: next(read, None)):
            if isinstance(each, str):
                yield each
            else:
                await to_client.send(SessionMessage(each))

    relay = _Relay()
    to_server, requests = anyio.create_memory_object_stream[SessionMessage | Exception]()
    replies, from_server = anyio.create_memory_object_stream[SessionMessage]()
    async with (
        stdio_server(cast(Any, admitted()), anyio.wrap_file(wire)) as (from_client, to_client),
        anyio.create_task_group() as tasks,
    ):
        tasks.start_soon(relay.inward, from_client, to_server)
        tasks.start_soon(relay.outward, from_server, to_client)
        async with replies:
            await server.run(requests, replies, server.create_initialization_options())


class _Relay:
    """Holds back the end of the input, at which the SDK drops the requests that are still open."""

    def __init__(self) -> None:
        self._open: set[object] = set()
        self._replied = anyio.Event()

    async def inward(
        self, client: Any, server: ObjectSendStream[SessionMessage | Exception]
    ) -> None:
        async with client, server:
            async for each in client:
                match getattr(each, "message", None):
                    case types.JSONRPCRequest(id=id):
                        self._open.add(id)
                    case types.JSONRPCNotification(params={"requestId": str() | int() as id}):
                        self._open.discard(id)  # it is cancelled, and gets no reply
                await server.send(each)
            while self._open:
                self._replied = anyio.Event()
                with anyio.move_on_after(_PATIENCE):
                    await self._replied.wait()
                if not self._replied.is_set():
                    break

    async def outward(self, server: ObjectReceiveStream[SessionMessage], client: Any) -> None:
        async with server, client:
            async for each in server:
                await client.send(each)
                if isinstance(each.message, types.JSONRPCResponse | types.JSONRPCError):
                    self._open.discard(each.message.id)
                    self._replied.set()
