"""Import the files of a form. The reply is one page, which grows as the work goes on.

So progress needs no script, and no state that a second request to another server would miss.
"""

import logging
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData, UploadFile
from starlette.requests import Request
from starlette.responses import Response

from bethink import BethinkError, InputError
from bethink.importers.summary import ImportSummary
from bethink.server.inspector import rendering
from bethink.server.inspector.visit import Visit

_MOST_FILES = 1000
_OPTIONS = ("user", "date_order", "encoding")
_PACE = 0.3  # seconds between two reports


async def upload(request: Request) -> Response:
    visit = Visit(request)
    visit.access.open(visit.scope, write=True)  # before a byte is taken
    folder = TemporaryDirectory(prefix="bethink-")
    try:
        async with request.form(max_files=_MOST_FILES, max_fields=len(_OPTIONS)) as form:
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
