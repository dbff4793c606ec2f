"""OpenTelemetry spans, if the host program has loaded it. They hold numbers, and never text."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, TypeVar

T = TypeVar("T")

_TRACED_ARGUMENTS = ("budget", "k", "limit")
_TRACED_FIELDS = ("tokens", "sufficiency", "truncated", "rung", "messages", "pending", "failed")


def traced(prefix: str) -> Callable[[type[T]], type[T]]:
    """Return a class decorator that runs each public method of the class in a span."""

    def trace(cls: type[T]) -> type[T]:
        for name, method in list(vars(cls).items()):
            if inspect.isfunction(method) and not name.startswith("_"):
                setattr(cls, name, _with_span(f"{prefix}.{name}", method))
        return cls

    return trace


def _with_span(name: str, method: Callable[..., T]) -> Callable[..., T]:
    @wraps(method)
    def call(*arguments: Any, **options: Any) -> T:
        # A program that traces has already imported it, so bethink need not depend on it.
        api = sys.modules.get("opentelemetry.trace")
        if not hasattr(api, "get_tracer") or api is None:
            return method(*arguments, **options)
        with api.get_tracer("bethink").start_as_current_span(
            name, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                result = method(*arguments, **options)
            except Exception as error:  # Record only its type, as the message may quote a user.
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(api.StatusCode.ERROR)
                raise
            if span.is_recording():
                span.set_attributes({f"bethink.{n}": v for n, v in _numbers(options, result)})
            return result

    return call


def _numbers(options: Mapping[str, object], result: object) -> Iterator[tuple[str, float]]:
    found = {name: options.get(name) for name in _TRACED_ARGUMENTS}
    found |= {name: getattr(result, name, None) for name in _TRACED_FIELDS}
    listed = getattr(result, "items", result)
    found["results"] = len(listed) if isinstance(listed, list) else None
    return ((name, value) for name, value in found.items() if isinstance(value, int | float))
