"""The inspector's views: the pages that read, the forms that make changes, and file uploads."""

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
from bethink.memory.inspection import BeliefPageQuery, Inspection
from bethink.server.guard import get_access
from bethink.server.inspector import rendering
from bethink.server.rest.models import paginate
from bethink.server.rest.routes import list_scopes
from bethink.transfer.summaries import ImportSummary

_PAGE_SIZE = 25
_DEFAULT_BUDGET = 500
_MAX_BUDGET = 100_000
_MAX_FORM_FIELDS = 50
_MAX_UPLOAD_FILES = 1000
_PROGRESS_SECONDS = 0.3  # The time between two progress reports of an upload.
_UPLOAD_OPTIONS = ("user", "date_order", "encoding")
_TIMELINE_FILTERS = ("speaker", "role", "session", "since", "until")
_KINDS_BY_TAB = {  # The timeline also has the tabs "All" and "Events".
    "Messages": ["message"],
    "Actions": ["action", "result"],
    "Decisions": ["decision"],
    "Runs": ["run", "procedure"],
}


class Visit:
    """One request to the inspector: its fields, the memory that it may use, and links onward.

    The fields are those of the query string and of the posted form. Templates get it as `visit`.
    """

    def __init__(self, request: Request, body: bytes = b"", *, write: bool = False) -> None:
        self.access = get_access(request)
        self._fields = parse_form(request.scope["query_string"]) | parse_form(body)
        self._write = write

    @cached_property
    def memory(self) -> Memory:
        """Return the memory of the visit's scope, if the key allows it."""
        return self.access.open(self.scope, write=self._write)

    @property
    def inspection(self) -> Inspection:
        """Return the paged reads of that memory."""
        return Inspection(self.memory)

    @cached_property
    def scope(self) -> str:
        """Return the requested scope, or else the server's, or the key's first if it lacks that."""
        if requested := self._fields.get("scope"):
            return requested
        default, allowed = self.access.memory.scope, self.access.scopes
        return allowed[0] if allowed and default not in allowed else default

    @cached_property
    def moment(self) -> datetime:
        """Return the end of the day in the "As of" control, or the present if that is empty."""
        return self.inspection.moment(self.get("on"))

    @cached_property
    def zone(self) -> tzinfo:
        """Return the server's time zone."""
        return self.inspection.zone

    @property
    def citation(self) -> str:
        """Return the field `seq` in brackets, since a bare number may be another message's id."""
        return f"[{self.integer('seq')}]"

    def local(self, moment: datetime) -> datetime:
        """Return the moment in the zone that the filters use, which is how a page must show it."""
        return moment.astimezone(self.zone)

    def get(self, name: str) -> str | None:
        """Return a field without surrounding spaces, or None if it is missing or blank."""
        return self._fields.get(name, "").strip() or None

    def require(self, name: str) -> str:
        """Return a field as it was sent, or raise `InputError` if it is missing or blank."""
        if self.get(name) is None:
            raise InputError(f"The {name} is missing. Go back and fill it in.")
        return self._fields[name]

    def integer(self, name: str, default: int | None = None, maximum: int = 10**15) -> int:
        """Return a field as a whole number. Without a default, the field is required."""
        if default is not None and self.get(name) is None:
            return default
        text = self.require(name).strip()
        if not (text.isdecimal() and len(text) < 19 and int(text) <= maximum):
            raise InputError(
                f"The {name} must be a whole number up to {maximum:,}. Go back and correct it."
            )
        return int(text)

    def link(self, path: str, /, **query: object) -> str:
        """Return the URL of another page of this scope, leaving out parameters that are None."""
        present = {name: value for name, value in query.items() if value is not None}
        return f"{path}?{urlencode({'scope': self.scope, **present})}"

    def link_with_fields(self, path: str, /, **changes: object) -> str:
        """Return a URL that keeps this visit's fields, apart from the changes."""
        return self.link(path, **{**self._fields, "done": None, **changes})

    def render(self, template: str, **values: object) -> Response:
        """Return a template as the page for this visit."""
        return rendering.render_page(template, {"visit": self, **values})

    def redirect(self, path: str, done: str, **query: object) -> Response:
        """Redirect after a change, so that reloading the page does not repeat it.

        The next page keeps the "As of" day, and shows the confirmation that `done` names.
        """
        return rendering.redirect(self.link(path, **query, on=self.get("on"), done=done))


def parse_form(encoded: bytes) -> dict[str, str]:
    """Return the fields of a URL-encoded form or a query string, with Unix line endings."""
    try:
        pairs = parse_qsl(encoded.decode(), errors="strict", max_num_fields=_MAX_FORM_FIELDS)
    except ValueError as error:
        raise InputError("The form cannot be read. Send it from the inspector's page.") from error
    if any("\0" in value for _, value in pairs):
        raise InputError("A field contains a NUL character. Remove it.")
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


# Pages


def show_beliefs(visit: Visit) -> Response:
    """Show the beliefs about one entity or all of them, or a welcome if the scope is empty."""
    inspection, cursor = visit.inspection, visit.get("cursor")
    if inspection.is_empty():
        return visit.render("welcome")
    if entity := visit.get("entity"):
        overview = inspection.entity(visit.moment, entity, cursor)
    else:
        overview = inspection.overview(visit.moment, visit.get("find"), cursor)
    return visit.render("beliefs", overview=overview, is_behind=inspection.is_behind())


def show_why(visit: Visit) -> Response:
    """Show how the probabilities of one attribute's values changed over time."""
    query = BeliefPageQuery(
        entity=visit.require("entity"),
        attribute=visit.require("attribute"),
        value=visit.get("value"),
        whole=bool(visit.get("whole")),
        values=visit.get("values"),
        moves=visit.get("cursor"),
    )
    return visit.render("why", story=visit.inspection.belief_history(visit.moment, query))


def show_message(visit: Visit) -> Response:
    """Show a message in its conversation, highlighting the quotes for one attribute or for all."""
    seq = visit.integer("seq")
    conversation = visit.inspection.conversation(seq)
    [selected] = (turn for turn in conversation.turns if turn.message.seq == seq)
    quotes = [claim.quote for claim in selected.claims if claim.attribute == visit.get("attribute")]
    if not quotes:
        quotes = [claim.quote for claim in selected.claims]
        quotes += [event.quote for event in selected.events]
    return visit.render("message", conversation=conversation, selected=selected, quotes=quotes)


def show_recall(visit: Visit, **extra: object) -> Response:
    """Show the context for a query, and why each of its lines ranked."""
    inspection, budget = visit.inspection, visit.integer("budget", _DEFAULT_BUDGET, _MAX_BUDGET)
    explained = None
    if query := visit.get("query"):
        explained = inspection.recall(query, budget, visit.get("on"), visit.get("cursor"))
    return visit.render(
        "recall",
        explained=explained,
        budget=budget,
        max_budget=_MAX_BUDGET,
        has_llm=inspection.has_llm,
        **extra,
    )


def ask(visit: Visit) -> Response:
    """Show the recall page with the LLM's answer to the query."""
    answer = visit.memory.ask(visit.require("query"), as_of=visit.get("on"))
    cited = [visit.memory.get(f"[{citation.seq}]") for citation in answer.citations[:_PAGE_SIZE]]
    return show_recall(visit, answer=answer, cited=cited)


def show_timeline(visit: Visit) -> Response:
    """Show the messages or the events that match the filters, latest first."""
    inspection, tab = visit.inspection, visit.get("tab")
    filters = {name: visit.get(name) for name in _TIMELINE_FILTERS}
    entity, cursor = visit.get("entity"), visit.get("cursor")
    if tab == "Events":
        events = inspection.events(entity, cursor, **filters)
        return visit.render("events", tabs=_KINDS_BY_TAB, page=events)
    messages = inspection.messages(_KINDS_BY_TAB.get(tab or ""), entity, cursor, **filters)
    return visit.render("timeline", tabs=_KINDS_BY_TAB, page=messages)


def show_procedures(visit: Visit) -> Response:
    """Show the list of procedures, including retired ones."""
    page = visit.memory.procedures.all(retired=True, limit=_PAGE_SIZE, cursor=visit.get("cursor"))
    return visit.render("procedures", page=page)


def show_procedure(visit: Visit) -> Response:
    """Show one procedure with its versions and runs."""
    name = visit.require("name")
    record = visit.inspection.procedure(name, visit.get("versions"), visit.get("runs"))
    return visit.render("procedure", record=record)


def show_health(visit: Visit, **extra: object) -> Response:
    """Show the scope's status, failed work, rejected claims and LLM usage."""
    memory = visit.memory
    return visit.render(
        "health",
        status=memory.status(),
        failed=visit.inspection.failed_jobs(visit.get("failed")),
        rejected=visit.inspection.rejections(visit.get("rejected")),
        usage=paginate(memory.usage(), _PAGE_SIZE, visit.get("usage")),
        **extra,
    )


def audit(visit: Visit) -> Response:
    """Show the health page with the result of an audit."""
    return show_health(visit, audit=visit.memory.audit())


def show_scopes(visit: Visit) -> Response:
    """Show the scopes that the key allows."""
    return visit.render("scopes", page=list_scopes(visit.access, _PAGE_SIZE, visit.get("cursor")))


def show_import_form(visit: Visit) -> Response:
    """Show the form for uploading files."""
    return visit.render("import", scope=visit.memory.scope)


def show_correct_form(visit: Visit) -> Response:
    """Show the form for correcting a message."""
    return visit.render("correct", message=_message_to_change(visit))


def show_forget_form(visit: Visit) -> Response:
    """Ask for confirmation before a message is forgotten."""
    return visit.render("forget", message=_message_to_change(visit))


def _message_to_change(visit: Visit) -> StoredMessage:
    """Return the cited message, and refuse a read-only key before it fills in the form."""
    return visit.access.open(visit.scope, write=True).get(visit.citation)


# Actions. Each calls one method of `Memory`.


def correct(visit: Visit) -> Response:
    """Correct a message. If the text is refused, show the form again with what was typed."""
    text = visit.require("text")
    try:
        message = visit.memory.correct(visit.citation, text)
    except InputError as error:
        values = {"visit": visit, "message": visit.memory.get(visit.citation), "error": str(error)}
        return rendering.render_page("correct", values, 422)
    return visit.redirect("message", "corrected", seq=message.seq)


def retract(visit: Visit) -> Response:
    """Retract a message."""
    return visit.redirect("message", "retracted", seq=visit.memory.retract(visit.citation).seq)


def forget(visit: Visit) -> Response:
    """Destroy a message, and show the receipt."""
    return visit.render("forgotten", receipt=visit.memory.forget(visit.citation))


def observe(visit: Visit) -> Response:
    """Record a claim on the day that the page showed.

    An ending or a correction applies to the value in the field `held`.
    """
    kind, held = visit.require("kind"), visit.get("held")
    entity, attribute = visit.require("entity"), visit.require("attribute")
    if kind == "correction" and held:
        at = visit.inspection.correcting_time(visit.moment, entity, attribute, held)
    else:
        at = visit.inspection.acting_time(visit.moment)
    delta = visit.memory.observe(
        entity,
        attribute,
        held if kind == "ending" else visit.require("value"),
        at=at,
        kind=kind,
        replaces=held if kind == "correction" else None,
    )
    done = "settled" if kind == "resolution" else "observed"
    return visit.redirect("why", done, entity=delta.entity, attribute=delta.attribute)


def merge(visit: Visit) -> Response:
    """Accept a proposal that two names are one entity."""
    visit.memory.merge(visit.require("first"), visit.require("second"))
    return visit.redirect("./", "merged")


def split(visit: Visit) -> Response:
    """Reject a proposal that two names are one entity."""
    visit.memory.split(visit.require("first"), visit.require("second"))
    return visit.redirect("./", "parted")


def approve(visit: Visit) -> Response:
    """Approve a version of a procedure on the user's behalf."""
    procedures, name = visit.memory.procedures, visit.require("name")
    procedures.approve(name, role="user", actor=_key_name(visit))
    return visit.redirect("procedure", "approved", name=name)


def retire(visit: Visit) -> Response:
    """Retire a version of a procedure on the user's behalf."""
    procedures, name = visit.memory.procedures, visit.require("name")
    procedures.retire(name, role="user", actor=_key_name(visit))
    return visit.redirect("procedure", "retired", name=name)


def retry(visit: Visit) -> Response:
    """Try the failed work again."""
    visit.memory.retry()
    return visit.redirect("upkeep", "retried")


def repair(visit: Visit) -> Response:
    """Audit and repair the scope, and show the result on the health page."""
    return show_health(visit, audit=visit.memory.audit(repair=True))


def _key_name(visit: Visit) -> str | None:
    return visit.access.key.name if visit.access.key else None


# Uploads


async def upload(request: Request) -> Response:
    """Import the files of a form, and answer with one page that grows as the import proceeds.

    Progress therefore needs no script, and no state that a request to another server would miss.
    """
    visit = Visit(request)
    visit.access.open(visit.scope, write=True)  # Check the key before reading any of the body.
    folder = TemporaryDirectory(prefix="bethink-")
    try:
        parsing = request.form(max_files=_MAX_UPLOAD_FILES, max_fields=len(_UPLOAD_OPTIONS))
        async with parsing as form:
            paths = await run_in_threadpool(_save_uploads, form, Path(folder.name))
            options = {name: str(form.get(name, "")).strip() or None for name in _UPLOAD_OPTIONS}
    except BaseException:
        folder.cleanup()
        raise
    job = UploadJob(visit, folder, paths, options)
    return rendering.stream_page("importing", {"visit": visit, "job": job})


class UploadJob:
    """An import in a thread. It finishes and removes its files even if the browser goes away."""

    def __init__(
        self,
        visit: Visit,
        folder: TemporaryDirectory[str],
        paths: list[Path],
        options: dict[str, str | None],
    ) -> None:
        self.names = [path.name for path in paths]
        self.summary: ImportSummary | None = None
        self.error = "The import failed. See the server's log for the cause."
        self._folder, self._paths = folder, paths
        self._progress: tuple[str, int, int | None] = ("Checking", 0, None)
        executor = ThreadPoolExecutor(1, "bethink-import")
        self._future = executor.submit(self._run, visit, options)
        executor.shutdown(wait=False)

    def reports(self) -> Iterator[tuple[str, int, int | None]]:
        """Yield the stage, the units done and their total at intervals, until the import ends."""
        yield self._progress
        while wait([self._future], _PROGRESS_SECONDS).not_done:
            yield self._progress

    def hide_paths(self, text: str) -> str:
        """Replace the files' paths on the server with the names that the user knows."""
        for path in self._paths:
            text = text.replace(str(path), path.name)
        return text

    def _run(self, visit: Visit, options: dict[str, str | None]) -> None:
        check_scope = partial(visit.access.open, write=True)
        try:
            with self._folder:
                self.summary = visit.inspection.upload(
                    self._paths, options, self._set_progress, check_scope
                )
        except BethinkError as error:
            self.error = self.hide_paths(str(error))
        except Exception:  # The response has begun, so no exception handler can report this.
            logging.getLogger("bethink").exception("An import failed.")

    def _set_progress(self, stage: str, done: int, total: int | None) -> None:
        self._progress = (stage, done, total)


def _save_uploads(form: FormData, folder: Path) -> list[Path]:
    """Copy a form's files into a folder, and return their paths.

    Each file keeps its name, from which some formats take a date or a chat's title. Its parent is
    always called "upload", because that name goes into the ids of notes.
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
                reason = getattr(error, "strerror", None) or error
                raise InputError(
                    f"{file.filename!r:.80} cannot be saved: {reason}. Rename it."
                ) from error
            paths.append(path)
    if not paths:
        raise InputError("No file was sent. Go back and choose one.")
    return paths
