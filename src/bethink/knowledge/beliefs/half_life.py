"""Learn each attribute's half-life from how often firm claims agree across a span of time.

The scope keeps one log-likelihood for each candidate half-life. It is a sum of whole numbers, so
that it does not depend on the order of the claims, and a claim's part can be taken out exactly.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Table, bindparam

from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.attributes import Attribute, Vocabulary
from bethink.knowledge.beliefs.claims import StoredClaim
from bethink.knowledge.beliefs.timeline import ASSERTING, DAY, FIRM, Step, family_timelines
from bethink.storage.db.schema import paces
from bethink.storage.db.transaction import Transaction, scoped
from bethink.storage.ledger.findings import Effect

Fit = NDArray[np.int64]

_HALF_LIVES = 2 ** np.arange(-8, 16.1, 0.25)  # days: from minutes to centuries
_PER_NAT = 10_000
_CHANCE = 0.02  # that two claims agree though one of them is wrong or out of date
_SPREAD = 0.5  # of the prior around the default, in the half-life's natural logarithm
_STORED = scoped(paces, "fit").where(paces.c.attribute == bindparam("attribute"))


def half_life(attribute: Attribute, fit: Fit) -> float:
    """In days: the posterior's geometric mean."""
    if not fit.any() or math.isinf(attribute.half_life):
        return attribute.half_life
    logs = np.log(_HALF_LIVES)
    score = fit / _PER_NAT - (logs - math.log(attribute.half_life)) ** 2 / (2 * _SPREAD**2)
    return float(np.exp(np.average(logs, weights=np.exp(score - score.max()))))


def fit_of(attribute: Attribute, heard: Iterable[StoredClaim], vocabulary: Vocabulary) -> Fit:
    """Of claims about any entities. Merges play no part, so that none changes the sum."""
    by_entity = defaultdict(list)
    for each in heard:
        if each.reliability(vocabulary) >= FIRM:
            by_entity[each.entity].append(each)
    lines = (
        line
        for some in by_entity.values()
        for line in family_timelines(attribute, some, vocabulary)
    )
    if not (pairs := [pair for line in lines for pair in _pairs(line)]):
        return _nothing()
    days, reliability, agree = np.array(pairs).T[:, :, None]
    same = _CHANCE + (1 - _CHANCE) * reliability * 2 ** (-days / _HALF_LIVES)
    nats = np.log(np.where(agree, same, 1 - same))
    return np.asarray((nats * _PER_NAT).round().astype(np.int64).sum(axis=0))


def stored(tx: Transaction, attribute: str) -> Fit:
    found = tx.all(_STORED, attribute=attribute)
    return np.frombuffer(found[0].fit, "<i8") if found else _nothing()


def account(tx: Transaction, changing: Collection[StoredClaim], sign: int) -> None:
    """Add the part of claims that were just written (1), or take it out before they go (-1)."""
    touched = defaultdict(list)
    for each in changing:
        touched[each.entity, each.claim.attribute].append(each)
    vocabulary = Vocabulary.of(tx) if touched else Vocabulary()
    gains: dict[str, Fit] = defaultdict(_nothing)
    for (entity, name), these in touched.items():
        attribute, seqs = vocabulary[name], {each.seq for each in these}
        heard = claims.bearing_on(tx, [entity], attribute, [each.claim for each in these])
        others = [each for each in heard if each.seq not in seqs]
        part = fit_of(attribute, heard, vocabulary) - fit_of(attribute, others, vocabulary)
        gains[name] += sign * part
    _add(tx, gains)


def relearn(tx: Transaction) -> None:
    """For when a declaration has changed what the claims mean."""
    tx.delete(paces)
    tx.insert(paces, rows(tx))


def rows(tx: Transaction) -> list[dict[str, object]]:
    """As all the scope's claims give them."""
    vocabulary, by_attribute = Vocabulary.of(tx), defaultdict(list)
    for each in claims.where(tx):
        by_attribute[each.claim.attribute].append(each)
    fits = ((n, fit_of(vocabulary[n], some, vocabulary)) for n, some in by_attribute.items())
    return [row for name, fit in fits for row in _rows(name, fit)]


def _pairs(timeline: Iterable[Step]) -> Iterator[tuple[float, float, bool]]:
    """For firm claims in succession: the days between, their joint reliability, if they agree."""
    telling = (*ASSERTING, Effect.ENDING)
    for first, second in pairwise(s for s in timeline if s.is_firm and s.kind in telling):
        same = first.value == second.value
        if first.kind in ASSERTING and (same or second.kind in ASSERTING):
            days = max(second.at - first.through, 0) / DAY
            yield days, first.reliability * second.reliability, same and second.kind in ASSERTING


def _add(tx: Transaction, gains: Mapping[str, Fit]) -> None:
    for name, gain in gains.items():
        if gain.any():
            total = gain + stored(tx, name)
            tx.delete(paces, paces.c.attribute == name)
            tx.insert(paces, _rows(name, total))


def _rows(name: str, fit: Fit) -> list[dict[str, object]]:
    """A fit of nothing leaves no row, since an attribute's name may be a forgotten word."""
    return [{"attribute": name, "fit": fit.astype("<i8").tobytes()}] if fit.any() else []


def _nothing() -> Fit:
    return np.zeros(len(_HALF_LIVES), np.int64)


def clear(tx: Transaction) -> int:
    """Delete all that was learned, and return the number of rows."""
    return tx.delete(paces)


def expected_rows(tx: Transaction) -> tuple[Table, Iterable[Mapping[str, object]]]:
    """Return the table of half-lives, and the rows that the claims say it should have."""
    return paces, rows(tx)
