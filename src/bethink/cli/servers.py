"""The commands that serve a store to other programs: servers, workers and their keys."""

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

from typer import Argument, Option

from bethink import InputError, Key, Memory
from bethink.cli.app import (
    AlsoOption,
    SharedOptions,
    open_memory,
    report_to_stderr,
)
from bethink.cli.output import CommandResult, format_columns, print_note
from bethink.errors import requiring_extra
from bethink.server.access import DEFAULT_PORT, DEFAULT_RATE, Policy


@dataclass(frozen=True)
class HttpOptions:
    """The options of a server that listens for HTTP requests."""

    host: Annotated[
        str,
        Option(
            help="The address to listen on. If other machines can reach it, every request needs "
            "an API key."
        ),
    ] = "127.0.0.1"
    port: Annotated[int, Option(help="The port to listen on. 0 picks a free one.")] = DEFAULT_PORT
    require_keys: Annotated[
        bool, Option("--require-keys", help="Require an API key even on a loopback address.")
    ] = False
    allow_host: Annotated[
        list[str] | None,
        Option(
            metavar="<str>",
            help="Accept requests for this host name, as from a reverse proxy. This makes API keys "
            "required. Can be repeated.",
        ),
    ] = None
    rate_limit: Annotated[
        int,
        Option(
            min=0,
            metavar="<int>",
            help="The maximum requests a minute from each key or address. 0 removes the limit.",
        ),
    ] = DEFAULT_RATE
    work: Annotated[
        bool, Option(help="Run pending jobs in this process, or leave them to `bethink worker`.")
    ] = True

    @property
    def address(self) -> tuple[str, int]:
        """The host and port to listen on."""
        return self.host, self.port

    @property
    def policy(self) -> Policy:
        """The rules for which requests the server accepts."""
        hosts = self.allow_host or ()
        return Policy(require_keys=self.require_keys, hosts=hosts, rate=self.rate_limit)


def serve(shared: SharedOptions, options: HttpOptions) -> CommandResult:
    """Serve the web inspector, the REST API and MCP over HTTP.

    The inspector is at /, the REST API at /v1, and MCP at /mcp. Requires bethink's `server` extra.
    """
    run_http_server(shared, options)
    return CommandResult(None, "")


def run_http_server(
    shared: SharedOptions,
    options: HttpOptions,
    *,
    prepare: Callable[[Memory], object] | None = None,
    announce: Callable[[str], object] | None = None,
) -> None:
    """Serve the inspector, the REST API and MCP until the process is told to stop.

    Args:
        prepare: Called with the open memory before the server starts.
        announce: Called with the server's URL once it is listening.
    """
    # Import first, so that a missing extra is reported before a store is created or a model is
    # downloaded.
    with report_to_stderr(), requiring_extra("server"):
        from bethink.server.app import create_app
        from bethink.server.listener import listen
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with open_memory(shared, show_progress=False) as memory:
        if prepare:
            prepare(memory)
        with _stop_on_interrupt(memory):
            listen(
                memory,
                partial(create_app, memory),
                options.address,
                options.policy,
                ("/", "/openapi.json", "/mcp"),
                run_jobs=options.work,
                announce=announce,
            )


def serve_mcp(
    memory: Memory,
    options: HttpOptions,
    also: AlsoOption = None,
    http: Annotated[
        bool, Option("--http", help="Use streamable HTTP instead of standard input and output.")
    ] = False,
) -> CommandResult:
    """Serve a scope to a Model Context Protocol (MCP) client.

    By default it talks over standard input and output, so the client should start it. The options
    from --host to --work apply only with --http. Requires bethink's `mcp` extra.
    """
    if not http and options != HttpOptions():
        raise InputError("Options such as --host and --port apply only over HTTP. Add --http.")
    with requiring_extra("mcp"):
        from bethink.server.mcp import server
    with _stop_on_interrupt(memory):
        if http:
            from bethink.server.listener import listen
            from bethink.server.mcp.server import MCP_PATH, create_http_app

            app = partial(create_http_app, memory, also or ())
            listen(memory, app, options.address, options.policy, [MCP_PATH], run_jobs=options.work)
        else:
            # Only the default handler can interrupt a blocking read of standard input.
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            server.serve_stdio(memory, also or ())
    return CommandResult(None, "")


def run_worker(
    shared: SharedOptions,
    metrics_port: Annotated[
        int | None, Option(help="Serve Prometheus metrics on this port. 0 picks a free one.")
    ] = None,
    host: Annotated[str, Option(help="The address to serve the metrics on.")] = "127.0.0.1",
) -> CommandResult:
    """Run pending jobs as they arrive, until stopped.

    Jobs extract facts from new messages and embed them for search. The worker covers every scope,
    unless you choose one with --scope or --project.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with (
        open_memory(shared, show_progress=False) as memory,
        _stop_on_interrupt(memory),
        ExitStack() as stack,
    ):
        banner = f"Working on {memory.status().store}"
        if metrics_port is not None:
            with requiring_extra("server"):
                from bethink.server.metrics import serve_metrics
            port = stack.enter_context(serve_metrics(memory, host, metrics_port))
            banner += f", with metrics at http://{host}:{port}/metrics"
        with memory.background([memory.scope] if shared.has_explicit_scope else None):
            print_note(banner)
            while True:  # On Windows, a sleep is the only kind of wait that Ctrl-C interrupts.
                time.sleep(3600)
    return CommandResult(None, "")


def create_key(
    shared: SharedOptions,
    name: Annotated[str, Argument(help="A label for the key, such as the app that will use it.")],
    write: Annotated[
        bool, Option("--write", help="Allow changes. Without this, the key is read-only.")
    ] = False,
    also: Annotated[
        list[str] | None,
        Option(metavar="<str>", help="Give access to this scope as well. Can be repeated."),
    ] = None,
    all_scopes: Annotated[
        bool, Option("--all-scopes", help="Give access to every scope in the store.")
    ] = False,
) -> CommandResult:
    """Create an API key for a scope, and print it.

    The key is shown only once. Clients send it in the header 'Authorization: Bearer KEY'.
    """
    has_named_scopes = bool(also or shared.scope or shared.project)
    with open_memory(shared) as memory:
        scopes = [memory.scope, *(also or ())] if has_named_scopes else None
        key = memory.keys.create(name, scopes=scopes, all_scopes=all_scopes, write=write)
    note = f"Key {key.id} {_describe_access(key)}. It will not be shown again."
    return CommandResult(key, key.secret or "", [note])


def list_keys(memory: Memory) -> CommandResult:
    """List the store's API keys, without their secrets."""
    keys = memory.keys.all()
    rows = ([key.id, key.name, f"{key.created_at:%Y-%m-%d}", _describe_access(key)] for key in keys)
    notes = [] if keys else ["No keys found. Create one with `bethink key create`."]
    return CommandResult(keys, format_columns(rows), notes)


def revoke_key(
    memory: Memory,
    id: Annotated[str, Argument(help="The key's id, as `bethink key list` shows it.")],
) -> CommandResult:
    """Revoke an API key on every server at once."""
    key = memory.keys.revoke(id)
    return CommandResult(key, f"Revoked {key.id} ({key.name}).")


@contextmanager
def _stop_on_interrupt(memory: Memory) -> Iterator[None]:
    """Treat Ctrl-C as the normal way to stop, rather than as an interruption.

    If a background thread is still running afterwards, exit at once. It may be loading a model,
    which would keep the process alive or crash it while Python shuts down.
    """
    with suppress(KeyboardInterrupt):
        yield
    if any(thread.name == "bethink" for thread in threading.enumerate()):
        memory.close()
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)


def _describe_access(key: Key) -> str:
    if key.revoked_at:
        return f"revoked on {key.revoked_at:%Y-%m-%d}"
    scopes = "every scope" if key.scopes is None else ", ".join(key.scopes)
    return f"{'reads and writes' if key.write else 'reads'} {scopes}"
