"""Results go to standard output, as text or as JSON. All else goes to standard error."""

import dataclasses
import json
import re
import sys
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

import typer

_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f]")


class Reply(NamedTuple):
    data: object
    text: str
    notes: Sequence[str] = ()
    failure: str | None = None


def send(reply: Reply, *, as_json: bool) -> None:
    if as_json:
        sys.stdout.write(json.dumps(reply.data, default=plain, indent=2) + "\n")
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


def plain(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else dataclasses.asdict(value)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {re.sub('y$', 'ie', noun)}s"


def table(rows: dict[str, object]) -> str:
    width = max(map(len, rows))
    return "\n".join(
        f"{name:{width}}  {value}" for name, value in rows.items() if value is not None
    )


def summary(seq: object, at: datetime, speaker: str, text: str) -> str:
    """A message on one line."""
    line = " ".join(f"[{seq}] {at:%Y-%m-%d} {speaker}: {text[:1500]}".split())
    return line + " …" * (len(text) > 1500)


def _harmless(text: str) -> str:
    """Stored text must not drive the terminal."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
