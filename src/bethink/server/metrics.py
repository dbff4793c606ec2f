"""What Prometheus scrapes from a server or a worker. No label holds a scope or anyone's words."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Histogram,
    ProcessCollector,
    generate_latest,
    start_http_server,
)
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bethink import BethinkError, InputError, Memory
from bethink.memory import internal
from bethink.server.errors import failure
from bethink.server.guard import access_of

PATH = "/metrics"

_METHODS = ("GET", "HEAD", "POST", "PATCH", "DELETE")
_STATES = ("pending", "leased", "failed")
_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)


class Metrics:
    def __init__(self, memory: Memory) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_Jobs(memory))
        ProcessCollector(registry=self.registry)
        self.requests = Histogram(
            "bethink_http_request_duration_seconds",
            "The time to answer a request.",
            ["method", "route", "status"],
            buckets=_BUCKETS,
            registry=self.registry,
        )

    def page(self, request: Request) -> Response:
        if access_of(request).scopes is not None:
            return failure(403, "Metrics tell of every scope. Use a key made with --all-scopes.")
        return Response(generate_latest(self.registry), media_type=CONTENT_TYPE_LATEST)


class Timed:
    """Stands before the guard, so that refusals count too."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._requests = metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, noting)
        finally:
            method = scope["method"] if scope["method"] in _METHODS else "other"
            route = getattr(scope.get("route"), "path", "none")  # its pattern, with no id in it
            self._requests.labels(method, route, status).observe(time.perf_counter() - start)


@contextmanager
def exposed(memory: Memory, host: str, port: int) -> Iterator[int]:
    """On a port of their own, for a worker. Gives the port."""
    try:
        server, _ = start_http_server(port, host, Metrics(memory).registry)
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(
            f"Nothing can listen on {host}, port {port} ({error}). "
            "Choose another --host or --metrics-port."
        ) from error
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()


class _Jobs(Collector):
    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def collect(self) -> Iterator[Metric]:
        try:
            backlog = internal.backlog(self._memory)
        except BethinkError as error:
            logging.getLogger("bethink").error("%s", error)
            backlog = []
        yield GaugeMetricFamily("bethink_store_up", "Whether the store answers.", bool(backlog))
        jobs = GaugeMetricFamily("bethink_jobs", "The store's jobs.", labels=["kind", "state"])
        done = CounterMetricFamily("bethink_jobs_done", "By this process.", labels=["kind"])
        for each in backlog:
            done.add_metric([each.kind], each.done)
            for state in _STATES:
                jobs.add_metric([each.kind, state], getattr(each, state))
        yield from (jobs, done)
