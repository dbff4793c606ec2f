"""Results go to standard output, as text or as JSON. All else goes to standard error."""

import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import typer

from bethink import InputError, Page
from bethink.plain import dumps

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
