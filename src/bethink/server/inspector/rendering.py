"""Render the inspector's templates as responses, and define the filters that the templates use.

Every value is escaped, and the content security policy stops a page from running or loading
anything but the inspector's own files.
"""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import date, datetime, timedelta, timezone
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse

from bethink import Event, __version__
from bethink.nlp.dates import format_days
from bethink.nlp.dates.spans import Days
from bethink.nlp.text import code
from bethink.server.inspector import charts
from bethink.server.responses import Refusal

STATIC_FILES = {
    "/static/base.css": "text/css",
    "/static/views.css": "text/css",
    "/static/inspector.js": "text/javascript",
    "/static/icon.svg": "image/svg+xml",
}

_PAGE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # A browser's disk cache would keep forgotten text.
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_DAYS_PER_UNIT = {"year": 365.25, "month": 30.44, "day": 1}
_SUMMARY_FIELDS = ("entity", "attribute", "value", "agent", "action", "patient")
_MAX_RANKING_FEATURES = 8
_CHARS_BEFORE_QUOTE = 200  # How much of a shortened text is shown before its first quote.


def render_page(
    template: str,
    values: Mapping[str, object],
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    """Return a template, rendered with these values, as an HTML response."""
    html = "".join(_generate(template, values))
    return Response(html, status, {**_PAGE_HEADERS, **(headers or {})}, "text/html")


def stream_page(template: str, values: Mapping[str, object]) -> Response:
    """Return a response that is sent as it is rendered, so that it can report work in progress."""
    headers = {**_PAGE_HEADERS, "X-Accel-Buffering": "no"}
    return StreamingResponse(_generate(template, values), 200, headers, "text/html")


def render_error(request: Request, refusal: Refusal) -> Response:
    """Return an error page. Its link home keeps the scope, unless that may be what was refused."""
    scope = request.query_params.get("scope") if refusal.status == 404 else None
    home = f"./?{urlencode({'scope': scope})}" if scope else "./"
    values = {"refusal": refusal, "home": home}
    return render_page("refusal", values, refusal.status, refusal.headers)


def redirect(url: str) -> Response:
    """Return a response that makes the browser GET the URL."""
    return RedirectResponse(url, 303, _PAGE_HEADERS)


async def serve_static(request: Request) -> Response:
    """Return the one of `STATIC_FILES` that the request names."""
    path = request.scope["path"]
    content = files(__package__).joinpath(path.removeprefix("/")).read_bytes()
    headers = {**_PAGE_HEADERS, "Cache-Control": "max-age=3600"}
    return Response(content, 200, headers, STATIC_FILES[path])


# Template filters. Each returns plain text, which the template then escapes.


def format_day(day: date) -> str:
    """Format a day as "1 Mar 2025"."""
    return f"{day.day} {day:%b} {day.year}"


def format_offset(moment: datetime) -> str:
    """Format a moment's offset as "UTC-08:00"."""
    return str(timezone(moment.utcoffset() or timedelta()))


def format_event_days(event: Event) -> str:
    """Format the days on which an event happened, or return "" if its words name no time."""
    first, last = event.first_day, event.last_day
    return format_days(Days(first, last)) if first and last else ""


def format_duration(days: float) -> str:
    """Format a number of days in the largest unit that it holds at least twice."""
    if days < 1:
        return "under a day"
    unit = next((unit for unit, size in _DAYS_PER_UNIT.items() if days >= 2 * size), "day")
    return pluralize(round(days / _DAYS_PER_UNIT[unit]), unit)


def format_age(since: datetime, now: datetime) -> str:
    """Format the time between two moments as a duration."""
    return format_duration((now - since).total_seconds() / 86_400)


def format_percent(share: float) -> str:
    """Format a probability without rounding it to 0% or 100%, since no belief is certain."""
    if share >= 0.995:
        return ">99%"
    if 0 < share < 0.005:
        return "<1%"
    return f"{share:.0%}"


def pluralize(count: int, singular: str, plural: str = "") -> str:
    """Return a count with its noun, as in "1 entry" or "2 messages"."""
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"


def clip(text: str, max_chars: int) -> str:
    """Shorten a long text, and mark the cut with an ellipsis."""
    return text if len(text) <= max_chars else f"{text[:max_chars]}…"


def summarise_event(event: Event) -> str:
    """Return who did what, on one line."""
    return f"{event.agent} · {event.action} {event.patient}".strip()


def summarise_rejected(record: Mapping[str, object]) -> str:
    """Summarise a rejected claim or event, which may lack any of its fields."""
    values = [str(record[name]) for name in _SUMMARY_FIELDS if record.get(name)]
    return " · ".join(values) or "(empty)"


def top_features(weights: Mapping[str, float]) -> dict[str, float]:
    """Return the features that moved a line's rank the most either way, in their original order."""
    largest = sorted(weights, key=lambda name: -abs(weights[name]))[:_MAX_RANKING_FEATURES]
    return {name: weight for name, weight in weights.items() if name in largest and weight}


def split_quotes(text: str, quotes: Iterable[str], max_chars: int) -> Iterator[tuple[str, bool]]:
    """Yield a text in pieces, each with whether it is one of the quotes.

    A long text is shortened to a window that includes its first quote.
    """
    spans = sorted((at, at + len(quote)) for quote in quotes if (at := text.find(quote)) >= 0)
    position = 0
    if spans and spans[0][1] > max_chars:
        position = max(spans[0][0] - _CHARS_BEFORE_QUOTE, 0)
    window_end = min(position + max_chars, len(text))
    if position > 0:
        yield "…", False
    for start, end in spans:
        start, end = max(start, position), min(end, window_end)
        if start < end:
            yield text[position:start], False
            yield text[start:end], True
            position = end
    yield text[position:window_end], False
    if window_end < len(text):
        yield "…", False


def split_citations(context: str) -> Iterator[tuple[str, bool]]:
    """Yield a context in pieces, each with whether it is a cited number.

    An indented line is stored code, and a subscript such as `argv[1]` cites nothing.
    """
    for line in context.splitlines(keepends=True):
        position = 0
        for match in () if line.startswith(" ") else code.find_citations(line, in_code=True):
            if match[1].isdecimal():
                yield line[position : match.start()], False
                yield match[1], True
                position = match.end()
        yield line[position:], False


_FILTERS: dict[str, Callable[..., object]] = {
    "age": format_age,
    "clip": clip,
    "clock": "{:%H:%M}".format,
    "day": format_day,
    "duration": format_duration,
    "event_days": format_event_days,
    "json": lambda value: json.dumps(value, ensure_ascii=False, default=str),
    "number": "{:,}".format,
    "offset": format_offset,
    "percent": format_percent,
    "pluralize": pluralize,
    "shell_quote": shlex.quote,
    "spaced": lambda name: name.replace("_", " "),
    "split_citations": split_citations,
    "split_quotes": split_quotes,
    "summarise_event": summarise_event,
    "summarise_rejected": summarise_rejected,
    "top_features": top_features,
}


def _generate(template: str, values: Mapping[str, object]) -> Iterator[str]:
    return _environment().get_template(f"{template}.html").generate(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
    )
    environment.filters.update(_FILTERS)
    environment.globals.update(version=__version__, charts=charts)
    return environment
