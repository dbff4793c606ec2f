"""Rounds of three writers on one scope, of which one is killed."""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import stores
from benchmarks.kills import models, processes
from benchmarks.kills.checks import Account, require
from benchmarks.kills.writer import (
    ADD,
    FORGET,
    IMPORT,
    MIGRATION,
    MOVE,
    SETTLE,
    WORKER,
    WRITES,
    Orders,
)
from bethink.storage.db import migrations

OPERATIONS = (*WRITES, MIGRATION, MOVE)

_OF_OTHERS = (ADD, *(each for each in WRITES if each != WORKER))
_TRIES = 30
_STEPS = {ADD: 16, IMPORT: 70, SETTLE: 250, WORKER: 250, FORGET: 70, MIGRATION: 40, MOVE: 200}
"""Rough, until a victim has lived to count them."""
_OVERSHOOT = 1.2  # so that some do, and are killed in their next


@dataclass
class Tally:
    """By operation."""

    inside: Counter[str] = field(default_factory=Counter)
    uncommitted: Counter[str] = field(default_factory=Counter)
    """Those of `inside` that found rows or tables changed, and the commit not yet returned."""
    missed: Counter[str] = field(default_factory=Counter)
    """Kills that came too late. The store is checked after these too."""
    acknowledged: Counter[str] = field(default_factory=Counter)


def run(server: str | None, kills: int, seed: int, operations: Sequence[str] = OPERATIONS) -> Tally:
    """On SQLite, if there is no server. Raises `Breach`."""
    with TemporaryDirectory() as folder, stores.fresh(server) as store:
        models.opened(store, "new").close()
        trial = _Trial(server, Path(folder), random.Random(seed), stores.layout(store))
        formats = cycle(
            [*range(migrations.FIRST_FORMAT, migrations.latest_format()), 0]
        )  # 0 is a store that is yet to be made
        accounts = []
        for number, operation in enumerate(islice(cycle(operations), kills)):
            if number % len(operations) == 0:
                accounts.append(Account(store, f"scope-{number}"))
            trial.kill_in(operation, accounts[-1], next(formats) if operation == MIGRATION else 0)
        for account in accounts[:-1]:  # no later kill may have harmed them
            account.check()
    return trial.tally


@dataclass
class _Trial:
    server: str | None
    folder: Path
    chance: random.Random
    layout: dict[str, object]
    tally: Tally = field(default_factory=Tally)
    _costs: dict[tuple[str, int], tuple[int, float]] = field(default_factory=dict)

    def kill_in(self, operation: str, account: Account, format: int) -> None:
        for _ in range(_TRIES):
            if operation == MIGRATION:
                with self._old_store(format) as old:
                    is_hit = self._round([MIGRATION, ADD], old, format)
            elif operation == MOVE:
                with self._target_of(account) as target:
                    is_hit = self._round([MOVE], account, format, target)
            else:
                is_hit = self._round([operation], account, format)
            if is_hit:
                return
        raise SystemExit(f"No kill fell inside {operation} in {_TRIES} rounds.")

    @contextmanager
    def _old_store(self, format: int) -> Iterator[Account]:
        with stores.fresh(self.server) as store:
            if format:
                stores.load(format, store)
            before = stores.entries(store) if format else set()
            yield Account(store, "new")
            require(before <= stores.entries(store), f"Format {format} lost or changed entries.")
            require(stores.layout(store) == self.layout, f"Format {format} got another schema.")
            with models.opened(store, "new") as memory:
                audit = memory.audit(all_scopes=True)
            require(audit, f"audit failed after format {format}: {audit.breaches}")

    @contextmanager
    def _target_of(self, account: Account) -> Iterator[str]:
        with stores.fresh(self.server) as target:
            yield target
            with models.opened(target, "new") as there, models.opened(account.store, "new") as here:
                for _ in ("as the kill left it", "after the next move"):
                    audit = there.audit(all_scopes=True)
                    require(audit, f"audit failed in the target of a move: {audit.breaches}")
                    require(here.move(target), "The next move did not finish.")
            require(stores.entries(target) == stores.entries(account.store), "The copy differs.")

    def _round(
        self, operations: Sequence[str], account: Account, format: int, target: str = ""
    ) -> bool:
        """Says whether a kill fell inside the first of the operations."""
        operation = operations[0]
        cue, delay = self._aim(*self._costs.get((operation, format), (_STEPS[operation], 0)))
        own, *more = (
            self._orders(account, each, share)
            for share, each in enumerate([operations, _OF_OTHERS, _OF_OTHERS[::-1]])
        )
        with processes.started([replace(own, cue=cue, target=target), *more]) as (victim, *others):
            # Others would migrate before the victim could, so there they start on its cue.
            for child in [victim] if operation == MIGRATION else [*others, victim]:
                child.go()
            is_cued = victim.until_cue_or(operation, 1 if operation == MIGRATION else 3)
            for child in others if operation == MIGRATION else ():
                child.go()
            if is_cued:
                victim.kill(after=delay)
            for child in others if is_cued else [victim, *others]:
                child.stop()
        if operation in victim.costs:
            self._costs[operation, format] = victim.costs[operation]
        for child in (victim, *others):
            account.acknowledge(child.done)
            self.tally.acknowledged.update(each.operation for each in child.done)
        account.check(victim.open)
        if self.server is None:
            account.require_scrubbed()
        is_hit = victim.open is not None and victim.open.operation == operation
        self.tally.inside[operation] += is_hit
        self.tally.uncommitted[operation] += is_hit and bool(victim.uncommitted.value)
        self.tally.missed[operation] += is_cued and not is_hit
        return is_hit

    def _aim(self, steps: int, seconds: float) -> tuple[int, float]:
        """By steps, which are dense in transactions, or by the clock, which finds a VACUUM too."""
        if seconds and self.chance.random() < 1 / 3:
            return 1, self.chance.uniform(0, seconds)
        return self.chance.randint(1, int(steps * _OVERSHOOT) + 1), 0

    def _orders(self, account: Account, operations: Sequence[str], share: int) -> Orders:
        doomed = {word: account.ids[word] for word in sorted(account.kept)[share::3][:4]}
        seed = self.chance.getrandbits(64)
        return Orders(account.store, account.scope, self.folder, seed, operations, doomed)
