"""`forget` and `erase`: choose what goes, destroy it, and say what is left."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice
from typing import Any, NamedTuple

from bethink import settings
from bethink.errors import BethinkError, InputError, StoreError
from bethink.memory.engine import TABULAR, Engine
from bethink.memory.erasure import repeats
from bethink.memory.erasure.receipts import MAX_NAMED, Receipt, joined
from bethink.memory.erasure.repeats import Repeats
from bethink.nlp.dates.timestamps import microseconds
from bethink.progress import Progress, silent
from bethink.retrieval.index.vectors import Vectors
from bethink.retrieval.records import Citation
from bethink.storage.db import keys
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import erasure, links, messages
from bethink.storage.ledger.filters import Filter, Filters
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import Ref

# MERGED forgetting/choosing: What `forget` is to destroy. An argument that came out empty by mistake must not widen it.

_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "y": 365 * 24}  # no "m", which is minutes or months
_DURATION = re.compile(r"([0-9]{1,6}) ?([hdwy])")
_LONGEST = timedelta(days=10_000 * 365)  # no message is older, and a database can hold the number


class ForgetFilters(Filters, total=False):
    older_than: timedelta | str | None


class Named(NamedTuple):
    refs: Sequence[Ref]


class Matching(NamedTuple):
    filter: Filter
    all_scopes: bool = False
    spares_used_since: int | None = None
    """With an age, the microsecond from which any use of an old message keeps it."""


def chosen(
    id: Ref | list[Any] | tuple[Ref, ...] | None,
    given: Mapping[str, Any],
    zone: tzinfo,
    *,
    all_scopes: object,
) -> Named | Matching:
    filters = dict(given)
    age = filters.pop("older_than", None)
    before = None if age is None else _cut_off(_duration(age))
    filter = Filter(filters, zone, before=before, exact=True)
    if not isinstance(all_scopes, bool):  # "false" is true
        raise InputError(f"all_scopes must be True or False, not {all_scopes!r:.40}.")
    _refuse_empty(given)
    if id is not None:
        if filter or all_scopes:
            raise InputError("Ids take no filter, and belong to one scope. Give them alone.")
        return Named(id if isinstance(id, list | tuple) else [id])
    if not filter:
        raise InputError(
            "Nothing was named to forget. Give an id, or a filter such as an age or a session. "
            "For a whole scope, use `erase`."
        )
    return Matching(filter, all_scopes, before)


def _refuse_empty(filters: Mapping[str, Any]) -> None:
    for name, value in filters.items():
        if value is None or (isinstance(value, Sized) and not len(value)):
            state = "None" if value is None else "empty"
            raise InputError(f"The filter {name} is {state}. Give it a value, or leave it out.")
    for key, wanted in filters.get("metadata", {}).items():
        if wanted is None:
            raise InputError(
                f"The filter on {key!r:.40} is None, which matches every message without that "
                'key. If you mean that, write {"eq": None}.'
            )


def _duration(given: object) -> timedelta:
    if isinstance(given, str) and (match := _DURATION.fullmatch(given.strip())):
        span: object = timedelta(hours=int(match[1]) * _HOURS[match[2]])
    else:
        span = given
    if not isinstance(span, timedelta) or span <= timedelta():
        raise InputError(
            f"{given!r:.40} is no age. Give more than zero hours, days, weeks or years: "
            "36h, 90d, 6w or 2y."
        )
    return span


def _cut_off(age: timedelta) -> int:
    return microseconds(datetime.now(UTC)) - min(age, _LONGEST) // timedelta(microseconds=1)


# MERGED forgetting/sweeping: One `forget` in one scope: destroy, or only count, a bounded lot at a time.

LOT = 900
"""Messages in one transaction, which other writers wait for."""

_DERIVED = (*(table for each in TABULAR for table in each.tables), *Vectors.tables)


class Sweep:
    def __init__(self, ledger: Ledger, *, dry_run: bool, names_repeats: bool = True) -> None:
        self._ledger = ledger
        self._dry_run = dry_run
        self._repeats = Repeats() if names_repeats else None
        self._counted = bytearray()
        """A dry run's entries, by number: they are still there when a later lot reaches them."""
        self.so_far = Receipt(0, 0, 0)
        """The counts of what has been committed."""

    def named(self, refs: Iterable[Ref]) -> None:
        """All of them or none."""
        with self._transaction() as tx:
            seqs = {messages.resolve(tx, ref, to_change=True) for ref in refs}
            counts = self._take(tx, seqs, lambda _: False)
        self.so_far = joined(self.so_far, counts)

    def matching(self, choice: Matching, progress: Progress) -> None:
        """Of those that are there at the start, so that a busy writer cannot keep it going."""
        after, end = 0, None
        while True:
            with self._ledger.reading() as tx:
                end = tx.head.seq if end is None else end
                lot = list(islice(choice.filter.seqs(tx, after, end), LOT))
            if not lot:
                break
            with self._transaction() as tx:
                # Chosen again, since a scope that was erased meanwhile has reused the numbers.
                seqs = _matches(tx, choice, lot[0], lot[-1])
                counts = self._take(tx, seqs, lambda seq: bool(_matches(tx, choice, seq, seq)))
            self.so_far, after = joined(self.so_far, counts), lot[-1]
            progress("Forgetting", after, end)
        if after:
            progress("Forgetting", end, end)

    def findings(self) -> Receipt:
        """The repeats, with no counts. The retracted replies come first."""
        if self._repeats is None or not self.so_far.messages:
            return Receipt(0, 0, 0, truncated=bool(self.so_far.messages))
        with self._ledger.reading() as tx:
            found = self._repeats.find(tx, self._is_counted)
        repeats = tuple(dict.fromkeys([*self.so_far.retracted, *found]))
        return Receipt(0, 0, 0, repeats, self._repeats.truncated)

    def _transaction(self) -> AbstractContextManager[Transaction]:
        return self._ledger.reading() if self._dry_run else self._ledger.writing()

    def _take(self, tx: Transaction, seqs: set[int], goes_later: Callable[[int], bool]) -> Receipt:
        doomed = erasure.doomed(tx, seqs)
        if self._repeats:
            self._repeats.note(tx, doomed.entries)
        told = {each.seq for each in self.so_far.retracted}  # A dry run finds them again.
        echoes = [
            reply
            for reply in repeats.echoing(tx, doomed.messages)
            if reply.seq not in told and not goes_later(reply.seq)
        ]
        retracted = tuple(Citation(tx.scope, reply.seq, reply.id) for reply in echoes)
        if self._dry_run:
            return replace(self._count(tx, doomed), retracted=retracted)
        derived = erasure.forget(tx, doomed, self._ledger.projections)
        self._ledger.retract_in(tx, [reply.seq for reply in echoes])
        return Receipt(len(doomed.messages), len(doomed.entries), derived, retracted=retracted)

    def _count(self, tx: Transaction, doomed: erasure.Doomed) -> Receipt:
        forgotten = [seq for seq in doomed.messages if not self._is_counted(seq)]
        destroyed = [seq for seq in doomed.entries if not self._is_counted(seq)]
        self._counted += bytes(max(tx.head.seq + 1 - len(self._counted), 0))
        for seq in destroyed:
            self._counted[seq] = True
        lots = list(batches(forgotten, LOT))
        derived = sum(tx.count(table, table.c.seq.in_(lot)) for table in _DERIVED for lot in lots)
        return Receipt(len(forgotten), len(destroyed), derived)

    def _is_counted(self, seq: int) -> bool:
        return seq < len(self._counted) and bool(self._counted[seq])


def _matches(tx: Transaction, choice: Matching, first: int, last: int) -> set[int]:
    seqs = set(choice.filter.seqs(tx, first - 1, last))
    if choice.spares_used_since is None:
        return seqs
    return seqs - links.in_use(tx, seqs, choice.spares_used_since)


# MERGED forgetting/verbs: `forget` and `erase`. Each ends with a scrub, which also finishes any that was interrupted.

_MAX_TOLD = 5  # scopes that failed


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
        has_room = len(total.repeats) < MAX_NAMED
        sweep = Sweep(engine.ledger(scope), dry_run=dry_run, names_repeats=has_room)
        try:
            sweep.matching(choice, engine.progress)
            total = joined(total, sweep.findings())
        except Exception as error:  # noqa: BLE001 - damaged rows can raise anything; see below
            failed += 1
            if failed <= _MAX_TOLD:
                causes[scope] = error
        total = joined(total, sweep.so_far)
        if sweep.so_far.messages and not dry_run:
            engine.retriever.forget(scope)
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
