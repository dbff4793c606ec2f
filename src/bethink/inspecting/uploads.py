"""An import on behalf of someone who may write only to some scopes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from bethink.engine import Engine
from bethink.importers.importing import Import
from bethink.importers.summary import ImportSummary
from bethink.ledger.ledger import Ledger
from bethink.progress import Progress


@dataclass(frozen=True)
class _Confined(Ledger):
    """A file may name other scopes, whose ledgers are copies of this one, and so are checked too.

    An import's first pass makes them all and writes nothing, so a refusal changes nothing.
    """

    check: Callable[[str], object]

    def __post_init__(self) -> None:
        self.check(self.scope)


def take(
    engine: Engine,
    scope: str,
    paths: Sequence[Path],
    options: Mapping[str, str | None],
    progress: Progress,
    check: Callable[[str], object],
) -> ImportSummary:
    ledger = _Confined(**vars(engine.ledger(scope)), check=check)
    return Import(ledger, progress, **options).run(paths, dry_run=False)
