"""Format and print what commands produce.

Results go to standard output, as text or JSON. Notes, progress and errors go to standard error.
"""

import re
import sys
import time
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import typer

from bethink import InputError, Page
from bethink.memory.internal import to_json

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_CONTROL_CHARS = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")
_MAX_COLUMN_CHARS = 40  # A longer cell misaligns its own row rather than widening every row.
_PROGRESS_DELAY_SECONDS = 0.5  # Work that finishes sooner shows no progress.
_PROGRESS_LINE_INTERVAL_SECONDS = 5.0


class CommandResult(NamedTuple):
    """What a command has to print."""

    data: object
    """The result as `--json` prints it."""
    text: str
    """The result as it is printed without `--json`."""
    notes: Sequence[str] = ()
    """Hints for standard error, which `--json` leaves out."""
    failure: str | None = None
    """An error to print after the result. It makes the command exit with status 1."""


def print_result(result: CommandResult, *, as_json: bool) -> None:
    """Print a command's result, and exit with status 1 if it has a failure."""
    if as_json:
        sys.stdout.write(to_json(result.data, indent=2) + "\n")
    elif result.text:
        sys.stdout.write(_replace_control_chars(result.text) + "\n")
    sys.stdout.flush()
    if not as_json:
        for note in result.notes:
            print_note(note)
    if result.failure:
        print_note(f"error: {result.failure}")
        raise typer.Exit(1)


def print_note(note: str) -> None:
    """Print a line to standard error."""
    sys.stderr.write(_replace_control_chars(note) + "\n")


def confirm(action: str, *, assume_yes: bool) -> None:
    """Ask the user to confirm an action, such as "destroy scope 'a'", and exit if they decline.

    Raises:
        InputError: There is no terminal to ask on.
    """
    if assume_yes:
        return
    if not sys.stdin.isatty():
        raise InputError(f"This would {action}. Pass --yes to go ahead.")
    if not typer.confirm(f"{action[0].upper()}{action[1:]}?", err=True):
        print_note("Nothing was changed.")
        raise typer.Exit(1)


def paging_notes(page: Page[Any]) -> list[str]:
    """Return a note on how to get the next page, or no notes on the last page."""
    return [f"For more, pass --cursor {page.cursor}"] if page.cursor else []


def format_count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 entry" or "1,200 entries"."""
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {re.sub('y$', 'ie', noun)}s"


def format_fields(fields: dict[str, object]) -> str:
    """Return an aligned line for each name and value, leaving out values that are None."""
    width = max(map(len, fields))
    return "\n".join(
        f"{name:{width}}  {value}" for name, value in fields.items() if value is not None
    )


def format_columns(rows: Iterable[Sequence[str]]) -> str:
    """Return one line for each row, with the cells aligned in columns."""
    cells = [[" ".join(cell.split()) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), _MAX_COLUMN_CHARS) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def citation_label(scope: str, seq: int, current_scope: str) -> str:
    """Return what goes between a citation's brackets: "7", or "acme:7" for another scope."""
    return str(seq) if scope == current_scope else f"{scope}:{seq}"


def format_message_line(
    label: int | str, at: datetime, speaker: str, text: str, max_chars: int = 1500
) -> str:
    """Return a message on one line, with its citation and date, and its text cut to `max_chars`."""
    line = " ".join(f"[{label}] {at:%Y-%m-%d} {speaker}: {text[:max_chars]}".split())
    return f"{line} …" if len(text) > max_chars else line


class ProgressDisplay:
    """Progress on standard error: a bar on a terminal, and an occasional line anywhere else."""

    def __init__(self) -> None:
        self._silent_until: float | None = None
        self._bar: tuple[Progress, TaskID] | None = None
        self._stage = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar[0].stop()

    def update(self, stage: str, done: int, total: int | None) -> None:
        """Show that `done` units of a stage are finished. This is a `Progress` callback."""
        if self._silent_until is None:
            self._silent_until = time.monotonic() + _PROGRESS_DELAY_SECONDS
        # Loading the encoder makes even one `add` outlast the delay, but "0 of 1" is of no use.
        is_trivial = total in (done, 1)
        if time.monotonic() < self._silent_until or (is_trivial and not self._bar):
            return
        if not sys.stderr.isatty():
            amount = f"{done:,} of {total:,}" if total else f"{done:,}"
            sys.stderr.write(f"{stage}: {amount}\n")
            self._silent_until = time.monotonic() + _PROGRESS_LINE_INTERVAL_SECONDS
            return
        if self._bar is None:
            self._bar = _start_bar()
        bar, task = self._bar
        if stage != self._stage:
            bar.reset(task, description=stage)
            self._stage = stage
        bar.update(task, completed=done, total=total)


def _start_bar() -> "tuple[Progress, TaskID]":
    # Most commands finish before they need a bar, so they should not pay to import rich.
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


def _replace_control_chars(text: str) -> str:
    """Replace control characters, so that stored text cannot send escape codes to the terminal."""
    return _CONTROL_CHARS.sub("\ufffd", text.replace("\r\n", "\n"))
