"""OpenTelemetry spans, where the host program has loaded it. They hold numbers, and no text."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import wraps
from typing import Any, TypeVar

T = TypeVar("T")

_ASKED = ("budget", "k", "limit")
_GIVEN = ("tokens", "sufficiency", "truncated", "rung", "messages", "pending", "failed")


def traced(prefix: str) -> Callable[[type[T]], type[T]]:
    """Give a span to each public method that the class itself defines."""

    def trace(verbs: type[T]) -> type[T]:
        for name, method in list(vars(verbs).items()):
            if inspect.isfunction(method) and not name.startswith("_"):
                setattr(verbs, name, _spanned(f"{prefix}.{name}", method))
        return verbs

    return trace


def _spanned(name: str, method: Callable[..., T]) -> Callable[..., T]:
    @wraps(method)
    def call(*arguments: Any, **options: Any) -> T:
        # A program that traces has imported it, so it need not be a dependency or cost a start-up.
        api = sys.modules.get("opentelemetry.trace")
        if not hasattr(api, "get_tracer") or api is None:
            return method(*arguments, **options)
        with api.get_tracer("bethink").start_as_current_span(
            name, record_exception=False, set_status_on_exception=False
        ) as span:
            try:
                result = method(*arguments, **options)
            except Exception as error:  # its message may quote a user's text
                span.set_attribute("error.type", type(error).__name__)
                span.set_status(api.StatusCode.ERROR)
                raise
            if span.is_recording():
                span.set_attributes({f"bethink.{n}": v for n, v in _numbers(options, result)})
            return result

    return call


def _numbers(options: Mapping[str, object], result: object) -> Iterator[tuple[str, float]]:
    found = {name: options.get(name) for name in _ASKED}
    found |= {name: getattr(result, name, None) for name in _GIVEN}
    listed = getattr(result, "items", result)
    found["results"] = len(listed) if isinstance(listed, list) else None
    return ((name, value) for name, value in found.items() if isinstance(value, int | float))
