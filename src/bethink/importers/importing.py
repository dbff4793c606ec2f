"""Import in two passes: check everything, then write in batches.

So a broken file changes nothing, other writers are never kept waiting for long, and an import that
was interrupted is finished by running it again.
"""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from bethink.errors import InputError, at_place
from bethink.importers import reading, sources
from bethink.importers.reading import Item, NoConversation
from bethink.importers.sources import Source
from bethink.ledger import appending, intake
from bethink.ledger.ledger import Ledger
from bethink.progress import Progress
from bethink.settings import DEFAULT_SCOPE, absolute

_BATCH_MESSAGES = 500
_BATCH_CHARACTERS = 5_000_000


@dataclass(frozen=True)
class ImportSummary:
    added: int
    known: int
    """Messages that were there already, or had been forgotten."""
    scopes: dict[str, int]
    """Each scope that the files belong to, with the number of messages added to it."""
    skipped: list[str]
    """Files in a folder or a zip that hold no conversation."""


def import_files(
    paths: Sequence[str | os.PathLike[str]], ledger: Ledger, progress: Progress
) -> ImportSummary:
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("Give the path of each file, folder or zip as an argument of its own.")
    run = _Import(ledger, progress)
    for path in paths:
        found = sources.find(absolute(path))
        if not [source for source in found if run.admit(source)]:
            raise InputError(
                f"{path} holds no conversation in a known format. Give JSON Lines, a ChatGPT "
                "export, or a LoCoMo or LongMemEval file."
            )
    return run.write()


class _Import:
    def __init__(self, ledger: Ledger, progress: Progress) -> None:
        self._ledger = ledger
        self._progress = progress
        self._admitted: list[tuple[Source, bool]] = []
        self._skipped: list[str] = []
        self._texts: dict[int, int] = {}
        self._total = 0

    def admit(self, source: Source) -> bool:
        """Check the whole file, against the store and against the files before it."""
        try:
            several = self._has_several_histories(source)
            for ledger, items in self._batches(source, several):
                self._check(ledger, items)
        except NoConversation:
            if source.named:
                raise
            self._skipped.append(str(source))
            return False
        self._admitted.append((source, several))
        return True

    def write(self) -> ImportSummary:
        added, done = Counter[str](), 0
        for source, several in self._admitted:
            for ledger, items in self._batches(source, several):
                added[ledger.scope] += len(ledger.append([item.draft for item in items]).new)
                done += len(items)
                self._progress("Importing", done, self._total)
        return ImportSummary(added.total(), done - added.total(), dict(added), self._skipped)

    def _check(self, ledger: Ledger, items: list[Item]) -> None:
        with ledger.database.read(ledger.scope) as tx:
            known = appending.Known(tx, [item.draft for item in items])
        for draft, place, _ in items:
            with at_place(place):
                text = hash(draft.text)
                if (
                    not known.has(draft)
                    and self._texts.setdefault(hash((ledger.scope, draft.id)), text) != text
                ):
                    raise appending.conflict(str(draft.id))
        self._total += len(items)
        self._progress("Checking", self._total, None)

    def _has_several_histories(self, source: Source) -> bool:
        histories = (item.history for item in reading.read(source, self._ledger.zone))
        first = next(histories, None)
        return first is not None and any(history != first for history in histories)

    def _batches(self, source: Source, several: bool) -> Iterator[tuple[Ledger, list[Item]]]:
        items = reading.read(source, self._ledger.zone)
        for history, run in groupby(items, key=lambda item: item.history):
            ledger = replace(self._ledger, scope=_scope(self._ledger.scope, history, several))
            yield from ((ledger, batch) for batch in _in_batches(run))


def _scope(chosen: str, history: str | None, several: bool) -> str:
    """Separate histories never share a scope."""
    if history is None or (chosen != DEFAULT_SCOPE and not several):
        return chosen
    return intake.scope(history if chosen == DEFAULT_SCOPE else f"{chosen}/{history}")


def _in_batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    batch, characters = [], 0
    for item in items:
        batch.append(item)
        characters += len(item.draft.text)
        if len(batch) == _BATCH_MESSAGES or characters > _BATCH_CHARACTERS:
            yield batch
            batch, characters = [], 0
    if batch:
        yield batch
