"""Restore one of bethink's own exports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

from bethink.errors import InputError
from bethink.exporting import archive, grafting
from bethink.exporting.rows import UnsoundError
from bethink.importers import records
from bethink.importers.turns import scope_of
from bethink.ledger.ledger import Ledger
from bethink.progress import Progress

_REMEDY = "Export it again, or use a copy that was not changed."


class Restored(NamedTuple):
    scope: str
    added: int
    known: int
    """Messages that were there already, or had been forgotten."""


def recognises(first: object) -> bool:
    """Whether a file with this first JSON value is an export."""
    return archive.recognises(first)


def restore(
    read: Callable[[], Iterator[records.Record]],
    ledger: Ledger,
    progress: Progress,
    *,
    dry_run: bool,
) -> list[Restored]:
    """Each scope is one transaction. A dry run does all the same work, and rolls it back."""
    sizes = _survey(read, progress)
    names = {name: scope_of(name, ledger.scope, several=len(sizes) > 1) for name in sizes}
    stage, done, total = "Checking" if dry_run else "Restoring", 0, sum(sizes.values())
    restored, to_scrub = [], False

    def reached(seq: int) -> None:
        progress(stage, done + seq, total)

    with _reading(read) as chains:
        for chain in chains:
            if chain.scope not in names:
                raise UnsoundError("The file changed while it was read.")
            into = replace(ledger, scope=names[chain.scope])
            grafted = grafting.graft(into, chain.rows, reached, dry_run=dry_run)
            restored.append(Restored(into.scope, grafted.added, grafted.known))
            done, to_scrub = done + chain.entries, to_scrub or grafted.to_scrub
    if to_scrub and not dry_run:
        ledger.database.scrub()
    return restored


def _survey(read: Callable[[], Iterator[records.Record]], progress: Progress) -> dict[str, int]:
    """Check the file to its end, before the store is touched. Gives each scope's length."""
    sizes, done = {}, 0
    with _reading(read) as chains:
        for chain in chains:
            sizes[chain.scope] = chain.entries
            for _ in chain.rows:
                done += 1
                progress("Verifying", done, None)
    return sizes


@contextmanager
def _reading(read: Callable[[], Iterator[records.Record]]) -> Iterator[Iterator[archive.Chain]]:
    reader = archive.Reader(read())
    try:
        yield reader.chains()
    except UnsoundError as error:
        raise InputError(f"{reader.place}: {error} {_REMEDY}") from error
