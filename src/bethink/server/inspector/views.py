"""The pages that read."""

import logging
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from datetime import datetime, tzinfo
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import Response

from bethink import BethinkError, InputError, Memory, StoredMessage
from bethink.memory.inspection import Asked, Inspection
from bethink.server.guard import access_of
from bethink.server.inspector import rendering
from bethink.server.rest import models
from bethink.server.rest.routes import scope_names
from bethink.transfer.importers.importer import ImportSummary

# MERGED server/inspector/visit: One request for a page: what it asks, what its key reaches, and the links that lead on.

_MAX_FIELDS = 50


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
        pairs = parse_qsl(encoded.decode(), errors="strict", max_num_fields=_MAX_FIELDS)
    except ValueError as error:
        raise InputError("The form cannot be read. Send it from the inspector's page.") from error
    if any("\0" in value for _, value in pairs):
        raise InputError("A field holds a NUL. Take it out.")
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


# MERGED server/inspector/views: The pages that read.

KINDS = {
    "Messages": ["message"],
    "Actions": ["action", "result"],
    "Decisions": ["decision"],
    "Runs": ["run", "procedure"],
}
"""The timeline's tabs, besides everything and events."""

_PAGE = 25
_BUDGET, _MOST_BUDGET = 500, 100_000
_FILTERS = ("speaker", "role", "session", "since", "until")


def beliefs(visit: Visit) -> Response:
    inspection, cursor = visit.inspection, visit.get("cursor")
    if inspection.is_empty():
        return visit.show("welcome")
    if entity := visit.get("entity"):
        overview = inspection.entity(visit.moment, entity, cursor)
    else:
        overview = inspection.everyone(visit.moment, visit.get("find"), cursor)
    return visit.show("beliefs", overview=overview, is_behind=inspection.is_behind())


def why(visit: Visit) -> Response:
    asked = Asked(
        entity=visit.need("entity"),
        attribute=visit.need("attribute"),
        value=visit.get("value"),
        whole=bool(visit.get("whole")),
        values=visit.get("values"),
        moves=visit.get("cursor"),
    )
    return visit.show("why", story=visit.inspection.story(visit.moment, asked))


def message(visit: Visit) -> Response:
    seq = visit.number("seq")
    conversation = visit.inspection.conversation(seq)
    [told] = (turn for turn in conversation.turns if turn.message.seq == seq)
    asked = [claim for claim in told.claims if claim.attribute == visit.get("attribute")]
    quotes = [each.quote for each in asked or told.claims]
    quotes += [] if asked else [each.quote for each in told.events]
    return visit.show("message", conversation=conversation, told=told, quotes=quotes)


def correcting(visit: Visit) -> Response:
    return visit.show("correct", message=_to_change(visit))


def forgetting(visit: Visit) -> Response:
    return visit.show("forget", message=_to_change(visit))


def recall(visit: Visit, **more: object) -> Response:
    inspection, budget = visit.inspection, visit.number("budget", _BUDGET, _MOST_BUDGET)
    query = visit.get("query")
    explained = query and inspection.recall(query, budget, visit.get("on"), visit.get("cursor"))
    more |= {"budget": budget, "most_budget": _MOST_BUDGET, "has_llm": inspection.has_llm}
    return visit.show("recall", explained=explained, **more)


def ask(visit: Visit) -> Response:
    answer = visit.memory.ask(visit.need("query"), as_of=visit.get("on"))
    cited = [visit.memory.get(f"[{citation.seq}]") for citation in answer.citations[:_PAGE]]
    return recall(visit, answer=answer, cited=cited)


def timeline(visit: Visit) -> Response:
    inspection, tab = visit.inspection, visit.get("tab")
    filters = {name: visit.get(name) for name in _FILTERS}
    entity, cursor = visit.get("entity"), visit.get("cursor")
    if tab == "Events":
        return visit.show("events", tabs=KINDS, page=inspection.events(entity, cursor, **filters))
    page = inspection.messages(KINDS.get(tab or ""), entity, cursor, **filters)
    return visit.show("timeline", tabs=KINDS, page=page)


def procedures(visit: Visit) -> Response:
    page = visit.memory.procedures.all(retired=True, limit=_PAGE, cursor=visit.get("cursor"))
    return visit.show("procedures", page=page)


def procedure(visit: Visit) -> Response:
    cursors = visit.get("versions"), visit.get("runs")
    return visit.show("procedure", record=visit.inspection.procedure(visit.need("name"), *cursors))


def health(visit: Visit, **more: object) -> Response:
    memory = visit.memory
    return visit.show(
        "health",
        status=memory.status(),
        failed=visit.inspection.failed(visit.get("failed")),
        rejected=visit.inspection.rejected(visit.get("rejected")),
        usage=models.page(memory.usage(), _PAGE, visit.get("usage")),
        **more,
    )


def audit(visit: Visit) -> Response:
    return health(visit, audit=visit.memory.audit())


def importing(visit: Visit) -> Response:
    return visit.show("import", scope=visit.memory.scope)


def scopes(visit: Visit) -> Response:
    page = scope_names(visit.access, _PAGE, visit.get("cursor"))
    return visit.show("scopes", page=page)


def _to_change(visit: Visit) -> StoredMessage:
    """A key that only reads is refused now, and not after the form is filled in."""
    return visit.access.open(visit.scope, write=True).get(visit.citation)


# MERGED server/inspector/actions: The forms that change something. Each is one verb of `Memory`.


def correct(visit: Visit) -> Response:
    text = visit.need("text")
    try:
        message = visit.memory.correct(visit.citation, text)
    except InputError as error:  # back to the form, so that what was typed is not lost
        values = {"visit": visit, "message": visit.memory.get(visit.citation), "error": str(error)}
        return rendering.page("correct", values, 422)
    return visit.go("message", "corrected", seq=message.seq)


def retract(visit: Visit) -> Response:
    return visit.go("message", "retracted", seq=visit.memory.retract(visit.citation).seq)


def forget(visit: Visit) -> Response:
    return visit.show("forgotten", receipt=visit.memory.forget(visit.citation))


def observe(visit: Visit) -> Response:
    """Act on the day that the page showed. An ending or a correction is about its `held` value."""
    kind, held = visit.need("kind"), visit.get("held")
    entity, attribute = visit.need("entity"), visit.need("attribute")
    if kind == "correction" and held:
        at = visit.inspection.correcting_time(visit.moment, entity, attribute, held)
    else:
        at = visit.inspection.acting_time(visit.moment)
    delta = visit.memory.observe(
        entity,
        attribute,
        held if kind == "ending" else visit.need("value"),
        at=at,
        kind=kind,
        replaces=held if kind == "correction" else None,
    )
    done = "settled" if kind == "resolution" else "observed"
    return visit.go("why", done, entity=delta.entity, attribute=delta.attribute)


def merge(visit: Visit) -> Response:
    visit.memory.merge(visit.need("first"), visit.need("second"))
    return visit.go("./", "merged")


def split(visit: Visit) -> Response:
    visit.memory.split(visit.need("first"), visit.need("second"))
    return visit.go("./", "parted")


def approve(visit: Visit) -> Response:
    visit.memory.procedures.approve(name := visit.need("name"), role="user", actor=_person(visit))
    return visit.go("procedure", "approved", name=name)


def retire(visit: Visit) -> Response:
    visit.memory.procedures.retire(name := visit.need("name"), role="user", actor=_person(visit))
    return visit.go("procedure", "retired", name=name)


def retry(visit: Visit) -> Response:
    visit.memory.retry()
    return visit.go("upkeep", "retried")


def repair(visit: Visit) -> Response:
    return health(visit, audit=visit.memory.audit(repair=True))


def _person(visit: Visit) -> str | None:
    """Return the name of the key that signed in, if any did."""
    return visit.access.key.name if visit.access.key else None


# MERGED server/inspector/uploading: Import the files of a form. The reply is one page, which grows as the work goes on.
#
# So progress needs no script, and no state that a second request to another server would miss.

_MAX_FILES = 1000
_OPTIONS = ("user", "date_order", "encoding")
_PACE = 0.3  # seconds between two reports


async def upload(request: Request) -> Response:
    visit = Visit(request)
    visit.access.open(visit.scope, write=True)  # before a byte is taken
    folder = TemporaryDirectory(prefix="bethink-")
    try:
        async with request.form(max_files=_MAX_FILES, max_fields=len(_OPTIONS)) as form:
            paths = await run_in_threadpool(_save, form, Path(folder.name))
            options = {name: str(form.get(name, "")).strip() or None for name in _OPTIONS}
    except BaseException:
        folder.cleanup()
        raise
    job = Job(visit, folder, paths, options)
    return rendering.streamed("importing", {"visit": visit, "job": job})


class Job:
    """It runs to its end, and removes its files, even if the browser has gone."""

    def __init__(
        self,
        visit: Visit,
        folder: TemporaryDirectory[str],
        paths: list[Path],
        options: dict[str, str | None],
    ) -> None:
        self.names = [path.name for path in paths]
        self.summary: ImportSummary | None = None
        self.error = "The import failed. The server's log says why."
        self._folder, self._paths = folder, paths
        self._progress: tuple[str, int, int | None] = ("Checking", 0, None)
        thread = ThreadPoolExecutor(1, "bethink-import")
        self._running = thread.submit(self._run, visit, options)
        thread.shutdown(wait=False)

    def reports(self) -> Iterator[tuple[str, int, int | None]]:
        """The stage, the units done and their total, until it has ended."""
        yield self._progress
        while wait([self._running], _PACE).not_done:
            yield self._progress

    def named(self, text: str) -> str:
        """With the files called as the user knows them, and not by their place on the server."""
        for path in self._paths:
            text = text.replace(str(path), path.name)
        return text

    def _run(self, visit: Visit, options: dict[str, str | None]) -> None:
        check = partial(visit.access.open, write=True)
        try:
            with self._folder:
                self.summary = visit.inspection.upload(self._paths, options, self._note, check)
        except BethinkError as error:
            self.error = self.named(str(error))
        except Exception:  # the page has begun, so no handler can answer for it
            logging.getLogger("bethink").exception("An import failed.")

    def _note(self, stage: str, done: int, total: int | None) -> None:
        self._progress = (stage, done, total)


def _save(form: FormData, folder: Path) -> list[Path]:
    """Each keeps its name, from which some formats take a date or a chat's title.

    Its folder's name goes into the ids of notes, so that is the same each time.
    """
    paths = []
    for number, file in enumerate(form.getlist("files")):
        if isinstance(file, UploadFile) and file.filename:
            path = folder / str(number) / "upload" / PureWindowsPath(file.filename).name
            try:
                path.parent.mkdir(parents=True)
                with path.open("xb") as copy:
                    shutil.copyfileobj(file.file, copy)
            except (OSError, ValueError) as error:
                why = getattr(error, "strerror", None) or error
                raise InputError(
                    f"{file.filename!r:.80} cannot be kept: {why}. Rename it."
                ) from error
            paths.append(path)
    if not paths:
        raise InputError("No file was sent. Go back, and choose one.")
    return paths
