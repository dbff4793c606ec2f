"""Learn each attribute's half-life from how often firm claims agree across a span of time.

Two successive firm claims with reliabilities r and r', a time t apart, agree with probability about
r * r' * 2 ** (-t / half_life). Each such pair adds to the attribute's likelihood over half-lives,
and the prior is log-normal around the starting half-life. People mention changes more often than
they mention that nothing has changed, so learned half-lives are biased short.

The scope stores each attribute's log-likelihoods, called its fit, in the table `paces`. They are
sums of integers, so the order of the claims does not matter, and a claim can be removed exactly.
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
from bethink.knowledge.beliefs.claims import FIRM_RELIABILITY, StoredClaim
from bethink.knowledge.beliefs.timeline import (
    ASSERTING,
    DAY,
    BeliefStep,
    build_family_timelines,
)
from bethink.storage.db.schema import paces
from bethink.storage.db.transaction import Transaction, scoped_select
from bethink.storage.ledger.findings import ClaimKind

Fit = NDArray[np.int64]
"""The log-likelihood of each candidate half-life, in units of 1 / `_UNITS_PER_NAT` nats."""

_CANDIDATE_DAYS = 2 ** np.arange(-8, 16.1, 0.25)  # from minutes to centuries
_UNITS_PER_NAT = 10_000
_CHANCE_AGREEMENT = 0.02  # that two claims agree although one is wrong or out of date

# The prior's standard deviation, in the natural logarithm of the half-life. With this spread, one
# observed change shortens a half-life by about a fifth at most, and a few dozen pairs outweigh the
# prior.
_PRIOR_SPREAD = 0.5
_SELECT_FIT = scoped_select(paces, "fit").where(paces.c.attribute == bindparam("attribute"))


def estimate_half_life(attribute: Attribute, fit: Fit) -> float:
    """Return the attribute's half-life in days, as the geometric mean of the posterior."""
    if not fit.any() or math.isinf(attribute.half_life):
        return attribute.half_life
    logs = np.log(_CANDIDATE_DAYS)
    prior_penalty = (logs - math.log(attribute.half_life)) ** 2 / (2 * _PRIOR_SPREAD**2)
    log_posterior = fit / _UNITS_PER_NAT - prior_penalty
    return float(np.exp(np.average(logs, weights=np.exp(log_posterior - log_posterior.max()))))


def compute_fit(attribute: Attribute, stored: Iterable[StoredClaim], vocabulary: Vocabulary) -> Fit:
    """Return the log-likelihoods given an attribute's claims, about any number of entities.

    Merges of entities are ignored, so that a merge never changes the stored sum.
    """
    by_entity = defaultdict(list)
    for each in stored:
        if each.reliability(vocabulary) / each.claim.confidence >= FIRM_RELIABILITY:
            by_entity[each.entity].append(each)
    lines = (
        line
        for own in by_entity.values()
        for line in build_family_timelines(attribute, own, vocabulary)
    )
    if not (pairs := [pair for line in lines for pair in _successive_pairs(line)]):
        return _empty_fit()
    days, reliability, agree = np.array(pairs).T[:, :, None]
    survival = 2 ** (-days / _CANDIDATE_DAYS)
    agreement = _CHANCE_AGREEMENT + (1 - _CHANCE_AGREEMENT) * reliability * survival
    nats = np.log(np.where(agree, agreement, 1 - agreement))
    return np.asarray((nats * _UNITS_PER_NAT).round().astype(np.int64).sum(axis=0))


def load_fit(tx: Transaction, attribute: str) -> Fit:
    """Return an attribute's stored log-likelihoods, or zeros if it has none."""
    found = tx.all(_SELECT_FIT, attribute=attribute)
    return np.frombuffer(found[0].fit, "<i8") if found else _empty_fit()


def update_fits(tx: Transaction, changed: Collection[StoredClaim], sign: int) -> None:
    """Add claims to the stored fits after they are written, or subtract them before deletion.

    `sign` is 1 to add them and -1 to subtract them.
    """
    touched = defaultdict(list)
    for each in changed:
        touched[each.entity, each.claim.attribute].append(each)
    vocabulary = Vocabulary.load(tx) if touched else Vocabulary()
    gains: dict[str, Fit] = defaultdict(_empty_fit)
    for (entity, name), own in touched.items():
        attribute, seqs = vocabulary[name], {each.seq for each in own}
        related = claims.load_related_claims(tx, [entity], attribute, [each.claim for each in own])
        others = [each for each in related if each.seq not in seqs]
        with_them = compute_fit(attribute, related, vocabulary)
        without_them = compute_fit(attribute, others, vocabulary)
        gains[name] += sign * (with_them - without_them)
    _add_to_fits(tx, gains)


def relearn(tx: Transaction) -> None:
    """Recompute the stored fits from all claims, as is needed after a declaration."""
    tx.delete(paces)
    tx.insert(paces, _compute_rows(tx))


def clear(tx: Transaction) -> int:
    """Delete all that was learned, and return the number of rows."""
    return tx.delete(paces)


def expected_rows(tx: Transaction) -> tuple[Table, Iterable[Mapping[str, object]]]:
    """Return the table of half-lives, and the rows that the claims say it should have."""
    return paces, _compute_rows(tx)


def _successive_pairs(timeline: Iterable[BeliefStep]) -> Iterator[tuple[float, float, bool]]:
    """Yield the days between successive firm claims, their joint reliability, and if they agree."""
    informative = (*ASSERTING, ClaimKind.ENDING)
    for first, second in pairwise(s for s in timeline if s.is_firm and s.kind in informative):
        same = first.value == second.value
        if first.kind in ASSERTING and (same or second.kind in ASSERTING):
            days = max(second.at - first.confirmed_until, 0) / DAY
            yield days, first.reliability * second.reliability, same and second.kind in ASSERTING


def _compute_rows(tx: Transaction) -> list[dict[str, object]]:
    """Return the rows of `paces`, computed from all the scope's claims."""
    vocabulary, by_attribute = Vocabulary.load(tx), defaultdict(list)
    for each in claims.load_claims(tx):
        by_attribute[each.claim.attribute].append(each)
    fits = ((n, compute_fit(vocabulary[n], own, vocabulary)) for n, own in by_attribute.items())
    return [row for name, fit in fits for row in _fit_rows(name, fit)]


def _add_to_fits(tx: Transaction, gains: Mapping[str, Fit]) -> None:
    for name, gain in gains.items():
        if gain.any():
            total = gain + load_fit(tx, name)
            tx.delete(paces, paces.c.attribute == name)
            tx.insert(paces, _fit_rows(name, total))


def _fit_rows(name: str, fit: Fit) -> list[dict[str, object]]:
    """Return a fit's row, or none if it is all zeros: the name may come from forgotten text."""
    return [{"attribute": name, "fit": fit.astype("<i8").tobytes()}] if fit.any() else []


def _empty_fit() -> Fit:
    return np.zeros(len(_CANDIDATE_DAYS), np.int64)
