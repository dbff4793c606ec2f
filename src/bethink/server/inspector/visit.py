"""One request for a page: what it asks, what its key reaches, and the links that lead on."""

from datetime import datetime, tzinfo
from functools import cached_property
from urllib.parse import parse_qsl, urlencode

from starlette.requests import Request
from starlette.responses import Response

from bethink import InputError, Memory
from bethink.memory.inspection import Inspection
from bethink.server.guard import access_of
from bethink.server.inspector import rendering

_MOST_FIELDS = 50


class Visit:
    def __init__(self, request: Request, body: bytes = b"", *, write: bool = False) -> None:
        self.access = access_of(request)
        self._given = fields(request.scope["query_string"]) | fields(body)
        self._write = write

    @cached_property
    def memory(self) -> Memory:
        return self.access.open(self.scope, write=self._write)

    @property
    def inspection(self) -> Inspection:
        return Inspection(self.memory)

    @cached_property
    def scope(self) -> str:
        """A key that is not for the server's own scope begins with one of its own."""
        own, reached = self.access.memory.scope, self.access.scopes
        return self._given.get("scope") or (reached[0] if reached and own not in reached else own)

    @cached_property
    def moment(self) -> datetime:
        """The end of the day that the date control names, or now."""
        return self.inspection.moment(self.get("on"))

    @cached_property
    def zone(self) -> tzinfo:
        return self.inspection.zone

    def local(self, moment: datetime) -> datetime:
        """Return the moment in the zone that the filters use, which is how a page must show it."""
        return moment.astimezone(self.zone)

    def get(self, name: str) -> str | None:
        """A field of a form that was left blank is as one that was not sent."""
        return self._given.get(name, "").strip() or None

    def need(self, name: str) -> str:
        if self.get(name) is None:
            raise InputError(f"The {name} is missing. Go back, and fill it in.")
        return self._given[name]

    def number(self, name: str, default: int | None = None, most: int = 10**15) -> int:
        if default is not None and self.get(name) is None:
            return default
        given = self.need(name).strip()
        if not (given.isdecimal() and len(given) < 19 and int(given) <= most):
            raise InputError(f"The {name} must be a whole number, up to {most:,}. Go back to it.")
        return int(given)

    @property
    def citation(self) -> str:
        """The message that the field `seq` names. A bare number could be another message's id."""
        return f"[{self.number('seq')}]"

    def link(self, path: str, /, **query: object) -> str:
        """To another page of this scope. What is None is left out."""
        kept = {name: value for name, value in query.items() if value is not None}
        return f"{path}?{urlencode({'scope': self.scope, **kept})}"

    def again(self, path: str, /, **changed: object) -> str:
        """With this page's fields, but for those that are changed."""
        return self.link(path, **{**self._given, "done": None, **changed})

    def show(self, template: str, **values: object) -> Response:
        return rendering.page(template, {"visit": self, **values})

    def go(self, path: str, done: str, **query: object) -> Response:
        """After a change, so that to reload the page does not make it again. It keeps the day."""
        return rendering.redirect(self.link(path, **query, on=self.get("on"), done=done))


def fields(encoded: bytes) -> dict[str, str]:
    try:
        pairs = parse_qsl(encoded.decode(), errors="strict", max_num_fields=_MOST_FIELDS)
    except ValueError as error:
        raise InputError("The form cannot be read. Send it from the inspector's page.") from error
    if any("\0" in value for _, value in pairs):
        raise InputError("A field holds a NUL. Take it out.")
    return {name: value.replace("\r\n", "\n") for name, value in pairs}
