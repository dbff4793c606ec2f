"""Restore one of bethink's own exports."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from bethink.importers import records
from bethink.ledger.ledger import Ledger
from bethink.progress import Progress


class Restored(NamedTuple):
    scope: str
    added: int
    known: int
    """Messages that were there already, or had been forgotten."""


def recognises(first: object) -> bool:
    """Whether a file with this first JSON value is an export."""
    return isinstance(first, dict) and first.get("format") == "bethink-export"


def restore(
    read: Callable[[], Iterator[records.Record]],
    ledger: Ledger,
    progress: Progress,
    *,
    dry_run: bool,
) -> list[Restored]:
    raise NotImplementedError
