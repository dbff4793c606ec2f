"""Results go to standard output, as text or as JSON. All else goes to standard error."""

import re
import sys
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import typer

from bethink import InputError, Page
from bethink.memory.internal import dumps

# MERGED cli/output: Results go to standard output, as text or as JSON. All else goes to standard error.

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
_WIDEST = 40  # characters; a longer cell pushes its own row out of line, and no other


class Reply(NamedTuple):
    data: object
    text: str
    notes: Sequence[str] = ()
    failure: str | None = None


def send(reply: Reply, *, as_json: bool) -> None:
    if as_json:
        sys.stdout.write(dumps(reply.data, indent=2) + "\n")
    elif reply.text:
        sys.stdout.write(_harmless(reply.text) + "\n")
    sys.stdout.flush()
    for note in () if as_json else reply.notes:
        tell(note)
    if reply.failure:
        tell(f"error: {reply.failure}")
        raise typer.Exit(1)


def tell(note: str) -> None:
    sys.stderr.write(_harmless(note) + "\n")


def confirm(deed: str, *, given: bool) -> None:
    """Go on only with the user's leave."""
    if given:
        return
    if not sys.stdin.isatty():
        raise InputError(f"This would {deed}. Pass --yes to go ahead.")
    if not typer.confirm(f"{deed[0].upper()}{deed[1:]}?", err=True):
        tell("Nothing was changed.")
        raise typer.Exit(1)


def more(page: Page[Any]) -> list[str]:
    return [f"For more, pass --cursor {page.cursor}"] if page.cursor else []


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {re.sub('y$', 'ie', noun)}s"


def table(rows: dict[str, object]) -> str:
    width = max(map(len, rows))
    return "\n".join(
        f"{name:{width}}  {value}" for name, value in rows.items() if value is not None
    )


def columns(rows: Iterable[Sequence[str]]) -> str:
    """Each row on one line, and all but the last of its cells aligned."""
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def cited(scope: str, seq: int, home: str) -> str:
    """As within a citation's brackets, which name any scope but the chosen one."""
    return str(seq) if scope == home else f"{scope}:{seq}"


def summary(seq: object, at: datetime, speaker: str, text: str, most: int = 1500) -> str:
    """A message on one line."""
    line = " ".join(f"[{seq}] {at:%Y-%m-%d} {speaker}: {text[:most]}".split())
    return line + " …" * (len(text) > most)


def _harmless(text: str) -> str:
    """Stored text must not drive the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))


# MERGED cli/bars: Progress on standard error: a bar on a terminal, and now and then a line anywhere else.

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_QUIET_START = 0.5  # seconds; work that is quicker than this shows nothing
_BETWEEN_LINES = 5.0


class Bars:
    def __init__(self) -> None:
        self._due: float | None = None
        self._live: tuple[Progress, TaskID] | None = None
        self._stage = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live[0].stop()

    def update(self, stage: str, done: int, total: int | None) -> None:
        self._due = self._due or time.monotonic() + _QUIET_START
        tells_nothing = total in (done, 1)  # loading the encoder makes even one `add` slow enough
        if time.monotonic() < self._due or (tells_nothing and not self._live):
            return
        if not sys.stderr.isatty():
            sys.stderr.write(f"{stage}: {done:,}{f' of {total:,}' if total else ''}\n")
            self._due = time.monotonic() + _BETWEEN_LINES
            return
        bar, task = self._live = self._live or _start()
        if stage != self._stage:
            bar.reset(task, description=stage)
            self._stage = stage
        bar.update(task, completed=done, total=total)


def _start() -> "tuple[Progress, TaskID]":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.start()
    return bar, bar.add_task("", total=None)
