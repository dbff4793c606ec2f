"""The verbs that keep running: the servers, and the worker."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import typer

from bethink import InputError, Key, Memory
from bethink.cli import output
from bethink.cli.app import Also, Place, opened, reporting
from bethink.cli.output import Reply, tell
from bethink.errors import needing
from bethink.server.access import DEFAULT_PORT, DEFAULT_RATE, Policy

# MERGED cli/serving: The verbs that keep running: the servers, and the worker.


@dataclass(frozen=True)
class Listening:
    host: Annotated[str, typer.Option(help="Any but a loopback address needs keys.")] = "127.0.0.1"
    port: Annotated[int, typer.Option(help="0 takes a free one.")] = DEFAULT_PORT
    require_keys: Annotated[
        bool, typer.Option("--require-keys", help="Ask for keys on loopback too.")
    ] = False
    allow_host: Annotated[
        list[str] | None,
        typer.Option(metavar="<str>", help="The name of a proxy in front. It implies keys."),
    ] = None
    rate_limit: Annotated[
        int, typer.Option(min=0, help="Requests a minute for each key or address; 0 for any.")
    ] = DEFAULT_RATE
    work: Annotated[
        bool, typer.Option(help="Do pending jobs, or leave them to `bethink worker`.")
    ] = True

    @property
    def policy(self) -> Policy:
        hosts = self.allow_host or ()
        return Policy(require_keys=self.require_keys, hosts=hosts, rate=self.rate_limit)


def serve(place: Place, listening: Listening) -> Reply:
    """Serve the inspector at /, REST at /v1, and MCP at /mcp."""
    serve_all(place, listening)
    return Reply(None, "")


def serve_all(
    place: Place,
    listening: Listening,
    *,
    prepare: Callable[[Memory], object] | None = None,
    announce: Callable[[str], object] | None = None,
) -> None:
    """A missing extra is told before a store is made, or a model downloaded."""
    with reporting(), needing("server"):
        from bethink.server.listener import listen
        from bethink.server.rest.app import create_app
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with opened(place, bars=False) as memory:
        if prepare:
            prepare(memory)
        with _until_stopped(memory):
            address, paths = (listening.host, listening.port), ("/", "/openapi.json", "/mcp")
            app, policy = partial(create_app, memory), listening.policy
            listen(memory, app, address, policy, paths, works=listening.work, announce=announce)


def mcp(
    memory: Memory,
    listening: Listening,
    also: Also = None,
    http: Annotated[bool, typer.Option("--http", help="Serve streamable HTTP, not stdio.")] = False,
) -> Reply:
    """Serve the scope to an MCP client."""
    if not http and listening != Listening():
        raise InputError("Those options are for a server that listens. Add --http.")
    with needing("mcp"):
        from bethink.server.mcp import server
    with _until_stopped(memory):
        if http:
            from bethink.server.listener import listen
            from bethink.server.mcp.server import PATH, create_http_app

            address = (listening.host, listening.port)
            app = partial(create_http_app, memory, also or ())
            listen(memory, app, address, listening.policy, [PATH], works=listening.work)
        else:
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # nothing else ends a read of stdin
            server.serve(memory, also or ())
    return Reply(None, "")


def worker(
    place: Place,
    metrics_port: Annotated[
        int | None, typer.Option(help="Serve Prometheus metrics on it. 0 takes a free one.")
    ] = None,
    host: Annotated[str, typer.Option(help="The address of that port.")] = "127.0.0.1",
) -> Reply:
    """Do the pending jobs of every scope, or of the one that --scope names, until stopped."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with opened(place, bars=False) as memory, _until_stopped(memory), ExitStack() as stack:
        told = f"Working on {memory.status().store}"
        if metrics_port is not None:
            with needing("server"):
                from bethink.server.metrics import exposed
            port = stack.enter_context(exposed(memory, host, metrics_port))
            told += f", with metrics at http://{host}:{port}/metrics"
        with memory.background([memory.scope] if place.names_a_scope else None):
            tell(told)
            while True:  # on Windows, Ctrl-C ends a sleep and no other wait
                time.sleep(3600)
    return Reply(None, "")


@contextmanager
def _until_stopped(memory: Memory) -> Iterator[None]:
    """Ctrl-C is how a server ends.

    A model that is still loading would hold the process, or crash it as Python is torn down.
    """
    with suppress(KeyboardInterrupt):
        yield
    if any(thread.name == "bethink" for thread in threading.enumerate()):
        memory.close()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


# MERGED cli/keys: The verbs under `bethink key`.


def create(
    place: Place,
    name: Annotated[str, typer.Argument(help="Who or what will hold it.")],
    write: Annotated[bool, typer.Option("--write", help="It may change things too.")] = False,
    also: Annotated[
        list[str] | None, typer.Option(metavar="<str>", help="A further scope that it is for.")
    ] = None,
    all_scopes: Annotated[
        bool, typer.Option("--all-scopes", help="It is for every scope.")
    ] = False,
) -> Reply:
    """Make a key for the scope, and print its secret. It is shown only this once."""
    is_named = also or place.scope or place.project
    with opened(place) as memory:
        scopes = [memory.scope, *(also or ())] if is_named else None
        key = memory.keys.create(name, scopes=scopes, all_scopes=all_scopes, write=write)
    return Reply(key, key.secret or "", [f"Key {key.id} {_rights(key)}. It is not shown again."])


def list_all(memory: Memory) -> Reply:
    """List the store's keys."""
    keys = memory.keys.all()
    rows = ([key.id, key.name, f"{key.created_at:%Y-%m-%d}", _rights(key)] for key in keys)
    return Reply(keys, output.columns(rows), [] if keys else ["No keys. See `bethink key create`."])


def revoke(
    memory: Memory, id: Annotated[str, typer.Argument(help="As `bethink key list` shows it.")]
) -> Reply:
    """Have every server refuse a key from now on."""
    key = memory.keys.revoke(id)
    return Reply(key, f"Revoked {key.id} ({key.name}).")


def _rights(key: Key) -> str:
    if key.revoked_at:
        return f"revoked on {key.revoked_at:%Y-%m-%d}"
    scopes = "every scope" if key.scopes is None else ", ".join(key.scopes)
    return f"{'reads and writes' if key.write else 'reads'} {scopes}"
