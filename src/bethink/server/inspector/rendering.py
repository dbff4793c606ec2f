"""Templates to responses. Every value is escaped, and no page may run or load what is not ours."""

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
from bethink.nlp.dates import spell
from bethink.nlp.dates.spans import Days
from bethink.nlp.text import code
from bethink.server.errors import Refusal
from bethink.server.inspector import charts

# MERGED server/inspector/wording: The templates' filters. Each gives plain text, which the template then escapes.

_UNITS = (("year", 365.25), ("month", 30.44), ("day", 1))
_GIST = ("entity", "attribute", "value", "agent", "action", "patient")
_REASONS = 8
_LEAD = 200  # characters that are kept before a quote, where a long text is cut


def day(moment: date) -> str:
    return f"{moment.day} {moment:%b} {moment.year}"


def clock(moment: datetime) -> str:
    return f"{moment:%H:%M}"


def offset(moment: datetime) -> str:
    """Name the moment's offset, as in "UTC-08:00"."""
    return str(timezone(moment.utcoffset() or timedelta()))


def days(event: Event) -> str:
    """Empty if its words name no time."""
    first, last = event.first_day, event.last_day
    return spell(Days(first, last)) if first and last else ""


def deed(event: Event) -> str:
    return f"{event.agent} · {event.action} {event.patient}".strip()


def gist(record: Mapping[str, object]) -> str:
    """Of a claim or an event that was rejected, and so may lack any field."""
    return " · ".join(str(record[name]) for name in _GIST if record.get(name)) or "(empty)"


def weightiest(parts: Mapping[str, float]) -> dict[str, float]:
    """The few features that did most for a line's rank or against it, in the order given."""
    few = sorted(parts, key=lambda name: -abs(parts[name]))[:_REASONS]
    return {name: part for name, part in parts.items() if name in few and part}


def counted(number: int, noun: str, several: str = "") -> str:
    return f"{number:,} {noun if number == 1 else several or noun + 's'}"


def span(length: float) -> str:
    """Of days, in the largest unit of which there are two."""
    unit, size = next((each for each in _UNITS if length >= 2 * each[1]), _UNITS[-1])
    return counted(round(length / size), unit) if length >= 1 else "under a day"


def age(since: datetime, moment: datetime) -> str:
    return span((moment - since).total_seconds() / 86_400)


def percent(share: float) -> str:
    """No belief is certain, so none is rounded up to it."""
    return ">99%" if share >= 0.995 else "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def marked(text: str, quotes: Iterable[str], most: int) -> Iterator[tuple[str, bool]]:
    """The text in pieces, each with whether it is quoted. A long one is cut around its quotes."""
    spans = sorted((at, at + len(quote)) for quote in quotes if (at := text.find(quote)) >= 0)
    at = max(spans[0][0] - _LEAD, 0) if spans and spans[0][1] > most else 0
    end = min(at + most, len(text))
    yield "…" * (at > 0), False
    for first, last in spans:
        if (first := max(first, at)) < (last := min(last, end)):
            yield from ((text[at:first], False), (text[first:last], True))
            at = last
    yield text[at:end] + "…" * (end < len(text)), False


def cited(context: str) -> Iterator[tuple[str, bool]]:
    """Cut a context into pieces, each with whether it is a cited number.

    An indented line is stored code, and a subscript such as `argv[1]` cites nothing.
    """
    for line in context.splitlines(keepends=True):
        position = 0
        for match in () if line.startswith(" ") else code.citations(line, in_code=True):
            if match[1].isdecimal():
                yield line[position : match.start()], False
                yield match[1], True
                position = match.end()
        yield line[position:], False


FILTERS: dict[str, Callable[..., object]] = {
    **{f.__name__: f for f in (day, clock, offset, days, span, age, counted, percent)},
    **{f.__name__: f for f in (deed, gist, weightiest, clip, marked, cited, shlex.quote)},
    "number": "{:,}".format,
    "spaced": lambda name: name.replace("_", " "),
    "json": lambda value: json.dumps(value, ensure_ascii=False, default=str),
}


# MERGED server/inspector/rendering: Templates to responses. Every value is escaped, and no page may run or load what is not ours.

STATIC = {
    "/static/base.css": "text/css",
    "/static/views.css": "text/css",
    "/static/inspector.js": "text/javascript",
    "/static/icon.svg": "image/svg+xml",
}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",  # or a browser's disk would keep what was forgotten
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def page(
    template: str,
    values: Mapping[str, object],
    status: int = 200,
    headers: Mapping[str, str] | None = None,
) -> Response:
    html = "".join(_pieces(template, values))
    return Response(html, status, {**_HEADERS, **(headers or {})}, "text/html")


def streamed(template: str, values: Mapping[str, object]) -> Response:
    """Sent as it is made, so that a template can loop over what is still going on."""
    unbuffered = {**_HEADERS, "X-Accel-Buffering": "no"}
    return StreamingResponse(_pieces(template, values), 200, unbuffered, "text/html")


def refused(request: Request, refusal: Refusal) -> Response:
    """Its way back keeps to the scope, unless that may be what was refused."""
    scope = request.query_params.get("scope") if refusal.status == 404 else None
    home = f"./?{urlencode({'scope': scope})}" if scope else "./"
    return page("refusal", {"refusal": refusal, "home": home}, refusal.status, refusal.headers)


def redirect(address: str) -> Response:
    return RedirectResponse(address, 303, _HEADERS)


async def static(request: Request) -> Response:
    path = request.scope["path"]
    content = files(__package__).joinpath(path.removeprefix("/")).read_bytes()
    return Response(content, 200, {**_HEADERS, "Cache-Control": "max-age=3600"}, STATIC[path])


def _pieces(template: str, values: Mapping[str, object]) -> Iterator[str]:
    return _environment().get_template(f"{template}.html").generate(values)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        auto_reload=False,
        undefined=StrictUndefined,
    )
    environment.filters.update(FILTERS)
    environment.globals.update(version=__version__, charts=charts)
    return environment
