"""`forget` and `erase`. Each ends with a scrub, which also finishes any that was interrupted."""

from collections.abc import Iterator
from dataclasses import replace

from bethink import settings
from bethink.engine import Engine
from bethink.errors import BethinkError, StoreError
from bethink.forgetting.choosing import Matching, Named
from bethink.forgetting.receipts import MOST_NAMED, Receipt, joined
from bethink.forgetting.sweeping import Sweep
from bethink.ledger import erasure
from bethink.ledger.filters import Filter
from bethink.progress import silent
from bethink.storage import keys

_MOST_TOLD = 5  # scopes that failed


def forget(engine: Engine, scope: str, choice: Named | Matching, *, dry_run: bool) -> Receipt:
    """What was destroyed before a failure is scrubbed too."""
    if isinstance(choice, Matching) and choice.all_scopes:
        return _forget_everywhere(engine, choice, dry_run=dry_run)
    sweep, receipt = Sweep(engine.ledger(scope), dry_run=dry_run), None
    try:
        if isinstance(choice, Named):
            sweep.named(choice.refs)
        else:
            sweep.matching(choice, engine.progress)
        receipt = joined(sweep.so_far, sweep.findings())
    finally:
        if not dry_run and (receipt or sweep.so_far.messages):
            _clean_up(engine, scope, sweep.so_far)
    return receipt


def _forget_everywhere(engine: Engine, choice: Matching, *, dry_run: bool) -> Receipt:
    """A scope that fails is told of once the others are done."""
    total, failed, causes = Receipt(0, 0, 0), 0, dict[str, Exception]()
    for scope in _scopes(engine):
        has_room = len(total.repeats) < MOST_NAMED
        sweep = Sweep(engine.ledger(scope), dry_run=dry_run, names_repeats=has_room)
        try:
            sweep.matching(choice, engine.progress)
            total = joined(total, sweep.findings())
        except Exception as error:  # noqa: BLE001 - damaged rows can raise anything; see below
            failed += 1
            if failed <= _MOST_TOLD:
                causes[scope] = error
        total = joined(total, sweep.so_far)
        if sweep.so_far.messages and not dry_run:
            engine.reader.forget(scope)
    try:
        if not dry_run:
            _clean_up(engine, None, total)
    except StoreError as error:
        if not causes:
            raise
        raise StoreError(f"{_unfinished(total, failed, causes)} {error}") from error
    if causes:
        raise StoreError(_unfinished(total, failed, causes)) from next(iter(causes.values()))
    return total


def erase(engine: Engine, scope: str) -> Receipt:
    ledger, receipt = engine.ledger(scope), None
    try:
        try:
            # First, so that a write that comes between the two is never left out of the directory.
            listings = _strike_from_directory(engine, scope)
        finally:
            with ledger.writing() as tx:
                counts = erasure.erase(tx, ledger.projections)
            receipt = Receipt(*counts)
        in_force = keys.release(engine.database, scope)
    finally:
        if receipt:
            _clean_up(engine, scope, receipt)
    return replace(receipt, derived=receipt.derived + listings, key_ids=tuple(in_force))


def _strike_from_directory(engine: Engine, scope: str) -> int:
    sweep = Sweep(engine.ledger(settings.DIRECTORY_SCOPE), dry_run=False, names_repeats=False)
    listings = Filter({"actor": settings.directory_digest(scope)}, engine.zone)
    sweep.matching(Matching(listings), silent)
    return sweep.so_far.messages


def _scopes(engine: Engine) -> Iterator[str]:
    """But for the directory, whose old listings lead to new messages."""
    after = ""
    while names := engine.database.scopes(after, 1000):
        yield from (name for name in names if name != settings.DIRECTORY_SCOPE)
        after = names[-1]


def _clean_up(engine: Engine, scope: str | None, receipt: Receipt) -> None:
    if receipt.entries:
        engine.database.watch.announce(scope)
    engine.database.scrub()


def _unfinished(total: Receipt, failed: int, causes: dict[str, Exception]) -> str:
    told = " ".join(
        f"{scope!r}: {error if isinstance(error, BethinkError) else f'{type(error).__name__}.'}"
        for scope, error in causes.items()
    )
    return (
        f"`forget` failed in {failed:,} of the scopes and finished the others "
        f"(messages: {total.messages:,}). Run `bethink audit --repair` on those, and repeat this. "
        f"{told}"
    )
