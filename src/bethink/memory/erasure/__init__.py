"""`forget` and `erase`: select messages, destroy them, and report what is left.

Both end by scrubbing the store's files, which also finishes an earlier scrub that was interrupted.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice
from typing import Any, NamedTuple

from bethink import settings
from bethink.errors import BethinkError, InputError, StoreError
from bethink.memory.engine import TABULAR_PROJECTIONS, Engine
from bethink.memory.erasure import repeats
from bethink.memory.erasure.repeats import RepeatFinder
from bethink.memory.reports import MAX_REPEATS, Receipt
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.progress import Progress, silent
from bethink.retrieval.index.vectors import VectorProjection
from bethink.retrieval.records import Citation
from bethink.storage.db import keys
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import erasure, links, messages
from bethink.storage.ledger.filters import MessageFilter
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import Ref

BATCH_SIZE = 900
"""The messages that one transaction destroys. Other writers to the scope wait for it."""

# There is no "m", which could mean minutes or months.
_HOURS_PER_UNIT = {"h": 1, "d": 24, "w": 7 * 24, "y": 365 * 24}
_DURATION = re.compile(r"([0-9]{1,6}) ?([hdwy])")
_MAX_AGE = timedelta(days=10_000 * 365)  # No message is older, and the cutoff still fits 64 bits.


_DERIVED_TABLES = (
    *(table for each in TABULAR_PROJECTIONS for table in each.tables),
    *VectorProjection.tables,
)


_MAX_FAILURES_LISTED = 5


class ByIds(NamedTuple):
    """A selection of messages by their ids or citations."""

    refs: Sequence[Ref]


class ByFilter(NamedTuple):
    """A selection of the messages that match a filter."""

    filter: MessageFilter
    all_scopes: bool = False
    spares_used_since: int | None = None
    """For `older_than`, the time in microseconds since which any use of a message spares it."""


def parse_selection(
    id: Ref | list[Any] | tuple[Ref, ...] | None,
    given: Mapping[str, Any],
    zone: tzinfo,
    *,
    all_scopes: object,
) -> ByIds | ByFilter:
    """Check the arguments of `forget`, and return the messages that they select.

    An argument that came out empty by mistake is refused, so that it cannot widen the selection.
    """
    filters = dict(given)
    age = filters.pop("older_than", None)
    before = None if age is None else _cutoff(_parse_age(age))
    filter = MessageFilter(filters, zone, before=before, exact=True)
    if not isinstance(all_scopes, bool):  # The string "false" would count as true.
        raise InputError(f"all_scopes must be True or False, not {all_scopes!r:.40}.")
    _refuse_empty(given)
    if id is not None:
        if filter or all_scopes:
            raise InputError("Ids cannot be combined with a filter or all_scopes. Give them alone.")
        return ByIds(id if isinstance(id, list | tuple) else [id])
    if not filter:
        raise InputError(
            "Nothing was named to forget. Give an id, or a filter such as an age or a session. "
            "For a whole scope, use `erase`."
        )
    return ByFilter(filter, all_scopes, before)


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


def _parse_age(given: object) -> timedelta:
    if isinstance(given, str) and (match := _DURATION.fullmatch(given.strip())):
        span: object = timedelta(hours=int(match[1]) * _HOURS_PER_UNIT[match[2]])
    else:
        span = given
    if not isinstance(span, timedelta) or span <= timedelta():
        raise InputError(
            f"Expected an age such as 36h, 90d, 6w or 2y, but got {given!r:.40}. "
            "Give more than zero hours, days, weeks or years."
        )
    return span


def _cutoff(age: timedelta) -> int:
    return to_microseconds(datetime.now(UTC)) - min(age, _MAX_AGE) // timedelta(microseconds=1)


class Sweep:
    """One `forget` in one scope. It destroys, or in a dry run counts, a batch at a time."""

    def __init__(self, ledger: Ledger, *, dry_run: bool, lists_repeats: bool = True) -> None:
        self._ledger = ledger
        self._dry_run = dry_run
        self._repeats = RepeatFinder() if lists_repeats else None
        self._counted = bytearray()
        """A flag for each entry that a dry run has counted, since later batches find it again."""
        self.receipt = Receipt(0, 0, 0)
        """What has been committed so far."""

    def forget_ids(self, refs: Iterable[Ref]) -> None:
        """Forget all these messages, or none of them if any is not found."""
        with self._transaction() as tx:
            seqs = {messages.resolve(tx, ref, to_change=True) for ref in refs}
            counts = self._forget_batch(tx, seqs, lambda _: False)
        self.receipt = _add_receipts(self.receipt, counts)

    def forget_matching(self, selection: ByFilter, progress: Progress) -> None:
        """Forget the messages that match.

        Messages that are added meanwhile are left, so that a busy writer cannot keep this going.
        """
        after, end = 0, None
        while True:
            with self._ledger.read() as tx:
                end = tx.head.seq if end is None else end
                batch = list(islice(selection.filter.seqs(tx, after, end), BATCH_SIZE))
            if not batch:
                break
            with self._transaction() as tx:
                # Match again: a scope that was erased meanwhile has reused the numbers.
                seqs = _matches(tx, selection, batch[0], batch[-1])
                counts = self._forget_batch(
                    tx, seqs, lambda seq: bool(_matches(tx, selection, seq, seq))
                )
            self.receipt, after = _add_receipts(self.receipt, counts), batch[-1]
            progress("Forgetting", after, end)
        if after:
            progress("Forgetting", end, end)

    def find_repeats(self) -> Receipt:
        """Return a receipt with no counts that lists the repeats, the retracted replies first."""
        if self._repeats is None or not self.receipt.messages:
            return Receipt(0, 0, 0, truncated=bool(self.receipt.messages))
        with self._ledger.read() as tx:
            found = self._repeats.find(tx, self._is_counted)
        repeats = tuple(dict.fromkeys([*self.receipt.retracted, *found]))
        return Receipt(0, 0, 0, repeats, self._repeats.truncated)

    def _transaction(self) -> AbstractContextManager[Transaction]:
        return self._ledger.read() if self._dry_run else self._ledger.write()

    def _forget_batch(
        self, tx: Transaction, seqs: set[int], goes_later: Callable[[int], bool]
    ) -> Receipt:
        doomed = erasure.plan_forget(tx, seqs)
        if self._repeats:
            self._repeats.remember(tx, doomed.entries)
        listed = {each.seq for each in self.receipt.retracted}  # A dry run finds them again.
        echoes = [
            reply
            for reply in repeats.find_echoes(tx, doomed.messages)
            if reply.seq not in listed and not goes_later(reply.seq)
        ]
        retracted = tuple(Citation(tx.scope, reply.seq, reply.id) for reply in echoes)
        if self._dry_run:
            return replace(self._count(tx, doomed), retracted=retracted)
        derived = erasure.forget_messages(tx, doomed, self._ledger.projections)
        self._ledger.retract_in(tx, [reply.seq for reply in echoes])
        return Receipt(len(doomed.messages), len(doomed.entries), derived, retracted=retracted)

    def _count(self, tx: Transaction, doomed: erasure.ForgetPlan) -> Receipt:
        forgotten = [seq for seq in doomed.messages if not self._is_counted(seq)]
        destroyed = [seq for seq in doomed.entries if not self._is_counted(seq)]
        self._counted += bytes(max(tx.head.seq + 1 - len(self._counted), 0))
        for seq in destroyed:
            self._counted[seq] = True
        groups = list(batches(forgotten, BATCH_SIZE))
        derived = sum(
            tx.count(table, table.c.seq.in_(batch)) for table in _DERIVED_TABLES for batch in groups
        )
        return Receipt(len(forgotten), len(destroyed), derived)

    def _is_counted(self, seq: int) -> bool:
        return seq < len(self._counted) and bool(self._counted[seq])


def _matches(tx: Transaction, selection: ByFilter, first: int, last: int) -> set[int]:
    seqs = set(selection.filter.seqs(tx, first - 1, last))
    if selection.spares_used_since is None:
        return seqs
    return seqs - links.still_needed(tx, seqs, selection.spares_used_since)


def forget(engine: Engine, scope: str, selection: ByIds | ByFilter, *, dry_run: bool) -> Receipt:
    """Destroy the selected messages, and return the receipt.

    Whatever was destroyed before a failure is scrubbed too.
    """
    if isinstance(selection, ByFilter) and selection.all_scopes:
        return _forget_everywhere(engine, selection, dry_run=dry_run)
    sweep, receipt = Sweep(engine.ledger(scope), dry_run=dry_run), None
    try:
        if isinstance(selection, ByIds):
            sweep.forget_ids(selection.refs)
        else:
            sweep.forget_matching(selection, engine.progress)
        receipt = _add_receipts(sweep.receipt, sweep.find_repeats())
    finally:
        if not dry_run and (receipt or sweep.receipt.messages):
            _clean_up(engine, scope, sweep.receipt)
    return receipt


def _forget_everywhere(engine: Engine, selection: ByFilter, *, dry_run: bool) -> Receipt:
    """Apply a filter to every scope. Failures are raised once the other scopes are done."""
    total, failed, causes = Receipt(0, 0, 0), 0, dict[str, Exception]()
    for scope in _user_scopes(engine):
        has_room = len(total.repeats) < MAX_REPEATS
        sweep = Sweep(engine.ledger(scope), dry_run=dry_run, lists_repeats=has_room)
        try:
            sweep.forget_matching(selection, engine.progress)
            total = _add_receipts(total, sweep.find_repeats())
        except Exception as error:  # noqa: BLE001 - Damaged rows can raise anything.
            failed += 1
            if failed <= _MAX_FAILURES_LISTED:
                causes[scope] = error
        total = _add_receipts(total, sweep.receipt)
        if sweep.receipt.messages and not dry_run:
            engine.retriever.drop_caches(scope)
    try:
        if not dry_run:
            _clean_up(engine, None, total)
    except StoreError as error:
        if not causes:
            raise
        raise StoreError(f"{_describe_failures(total, failed, causes)} {error}") from error
    if causes:
        raise StoreError(_describe_failures(total, failed, causes)) from next(iter(causes.values()))
    return total


def erase(engine: Engine, scope: str) -> Receipt:
    """Destroy a whole scope, and return the receipt."""
    ledger, receipt = engine.ledger(scope), None
    try:
        try:
            # This comes first, so that a write between the two steps stays in the directory.
            listings = _remove_from_directory(engine, scope)
        finally:
            with ledger.write() as tx:
                counts = erasure.erase_scope(tx, ledger.projections)
            receipt = Receipt(*counts)
        active_keys = keys.remove_scope(engine.database, scope)
    finally:
        if receipt:
            _clean_up(engine, scope, receipt)
    return replace(receipt, derived=receipt.derived + listings, key_ids=tuple(active_keys))


def _remove_from_directory(engine: Engine, scope: str) -> int:
    """Forget the scope's listings in the mem0 adapter's directory, and return their number."""
    sweep = Sweep(engine.ledger(settings.MEM0_DIRECTORY_SCOPE), dry_run=False, lists_repeats=False)
    listings = MessageFilter({"actor": settings.mem0_directory_digest(scope)}, engine.zone)
    sweep.forget_matching(ByFilter(listings), silent)
    return sweep.receipt.messages


def _user_scopes(engine: Engine) -> Iterator[str]:
    """Yield every scope except the directory, whose old listings lead to new messages."""
    after = ""
    while names := engine.database.scopes(after, 1000):
        yield from (name for name in names if name != settings.MEM0_DIRECTORY_SCOPE)
        after = names[-1]


def _clean_up(engine: Engine, scope: str | None, receipt: Receipt) -> None:
    """Tell every cache to drop the scope's text, and scrub the store's files."""
    if receipt.entries:
        engine.database.watch.notify(scope)
    engine.database.scrub()


def _describe_failures(total: Receipt, failed: int, causes: dict[str, Exception]) -> str:
    listed = " ".join(
        f"{scope!r}: {error if isinstance(error, BethinkError) else f'{type(error).__name__}.'}"
        for scope, error in causes.items()
    )
    return (
        f"`forget` failed in {failed:,} of the scopes and finished the others "
        f"(messages: {total.messages:,}). Run `bethink audit --repair` on those, and repeat this. "
        f"{listed}"
    )


def _add_receipts(first: Receipt, second: Receipt) -> Receipt:
    repeats = first.repeats + second.repeats
    return Receipt(
        first.messages + second.messages,
        first.entries + second.entries,
        first.derived + second.derived,
        repeats[:MAX_REPEATS],
        first.truncated or second.truncated or len(repeats) > MAX_REPEATS,
        retracted=first.retracted + second.retracted,
    )
