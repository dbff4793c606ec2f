"""Templates to responses. Every value is escaped, and no page may run or load what is not ours."""

from collections.abc import Iterator, Mapping
from functools import cache
from importlib.resources import files
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response, StreamingResponse

from bethink import __version__
from bethink.server.failures import Refusal
from bethink.server.inspector import charts, wording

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
    environment.filters.update(wording.FILTERS)
    environment.globals.update(version=__version__, charts=charts)
    return environment
