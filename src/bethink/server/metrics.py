"""Prometheus metrics for a server or a worker. No label holds a scope or a user's words."""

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
from bethink.server.guard import get_access
from bethink.server.responses import error_response

METRICS_PATH = "/metrics"

_LABELLED_METHODS = ("GET", "HEAD", "POST", "PATCH", "DELETE")
_JOB_STATES = ("pending", "leased", "failed")
_DURATION_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60)


class ServerMetrics:
    """The metrics of one process: its requests, its resources and the store's jobs."""

    def __init__(self, memory: Memory) -> None:
        self.registry = CollectorRegistry()
        self.registry.register(_JobCollector(memory))
        ProcessCollector(registry=self.registry)
        self.requests = Histogram(
            "bethink_http_request_duration_seconds",
            "The time to answer a request.",
            ["method", "route", "status"],
            buckets=_DURATION_BUCKETS,
            registry=self.registry,
        )

    def scrape(self, request: Request) -> Response:
        """Answer a request for the metrics, which needs a key for all scopes if it has a key."""
        if get_access(request).scopes is not None:
            message = "The metrics cover every scope. Use a key created with --all-scopes."
            return error_response(403, message)
        return Response(generate_latest(self.registry), media_type=CONTENT_TYPE_LATEST)


class RequestTimer:
    """ASGI middleware that times requests. It runs before the guard, so refusals count too."""

    def __init__(self, app: ASGIApp, metrics: ServerMetrics) -> None:
        self._app = app
        self._requests = metrics.requests

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start, status = time.perf_counter(), 500

        async def record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            return await self._app(scope, receive, record_status)
        finally:
            method = scope["method"] if scope["method"] in _LABELLED_METHODS else "other"
            route = getattr(scope.get("route"), "path", "none")  # The pattern, which has no ids.
            self._requests.labels(method, route, status).observe(time.perf_counter() - start)


@contextmanager
def serve_metrics(memory: Memory, host: str, port: int) -> Iterator[int]:
    """Serve a worker's metrics on a port of their own within the block, and yield the port."""
    try:
        server, _ = start_http_server(port, host, ServerMetrics(memory).registry)
    except (OSError, OverflowError, UnicodeError) as error:
        raise InputError(
            f"Cannot listen on {host}, port {port} ({error}). "
            "Choose another --host or --metrics-port."
        ) from error
    with server:
        try:
            yield server.server_port
        finally:
            server.shutdown()


class _JobCollector(Collector):
    """Counts the store's jobs on every scrape."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory

    def collect(self) -> Iterator[Metric]:
        """Yield whether the store responds, and its jobs by kind and state."""
        try:
            backlog = internal.count_backlog_jobs(self._memory)
        except BethinkError as error:
            logging.getLogger("bethink").error("%s", error)
            backlog = []
        yield GaugeMetricFamily("bethink_store_up", "Whether the store answers.", bool(backlog))
        jobs = GaugeMetricFamily("bethink_jobs", "The jobs in the store.", labels=["kind", "state"])
        done = CounterMetricFamily(
            "bethink_jobs_done", "The jobs that this process has finished.", labels=["kind"]
        )
        for counts in backlog:
            done.add_metric([counts.kind], counts.done)
            for state in _JOB_STATES:
                jobs.add_metric([counts.kind, state], getattr(counts, state))
        yield from (jobs, done)
