"""The procedures that fit a query, and the line by which a context offers one."""

from collections.abc import Callable, Mapping

import numpy as np

from bethink.language.code import has_code
from bethink.language.tokens import CountTokens
from bethink.procedural import versions, wording
from bethink.procedural.records import Procedure
from bethink.storage.transaction import Transaction
from bethink.working.briefing import LeadLine
from bethink.working.lines import block, cite, inert
from bethink.working.records import Citation
from bethink.working.signals import Signals

FOUND = 0.25
OFFERED = 0.4
"""The least fit for `find`, where one was asked for, and for a context, where none was."""

_BY_MEANING = 0.75
_BY_WORDS_ALONE = 0.8
_BUDGET_SHARE = 3


def fits(signals: Signals) -> dict[int, float]:
    """By each procedure's entry, from 0 to 1. Unlike a rank, it can say that none fits."""
    mixed = _BY_MEANING * signals.closeness + (1 - _BY_MEANING) * signals.coverage
    scores = np.where(signals.has_vector, mixed, _BY_WORDS_ALONE * signals.coverage)
    seqs, own = signals.seq[signals.is_procedure].tolist(), scores[signals.is_procedure].tolist()
    return dict(sorted(zip(seqs, own, strict=True), key=lambda pair: pair[1]))


def fitting(tx: Transaction, fit: Mapping[int, float], least: float) -> list[Procedure]:
    """Current versions that are not retired. Of two that fit alike, the more trusted leads."""
    good = {seq for seq, score in fit.items() if score >= least}
    found = versions.load(tx, [seq for seq in versions.latest(tx) if seq in good]) if good else []
    usable = (each for each in found if each.state != "retired")
    return sorted(usable, key=lambda each: -(fit[each.seq] + each.trust.mean / 10))


def line(procedure: Procedure, scope: str, home: str, fits: Callable[[str], bool]) -> LeadLine:
    """With its steps, if those fit."""
    cited = cite(scope, procedure.seq, home)
    short = (
        f"Procedure {wording.title(procedure)} {cited}, {procedure.standing}: "
        f"{inert(procedure.description)}"
    )
    body = wording.body(procedure)
    if any("\n" in each and has_code(each) for each in body):
        full = "\n".join([short, block("\n".join(body))])
    else:
        full = f"{short} {inert(' '.join(body))}"
    citations = [Citation(scope, procedure.seq, procedure.id)]
    return LeadLine(full if fits(full) else short, citations, is_asked=True, is_offer=True)


def within_share(budget: int, count: CountTokens) -> Callable[[str], bool]:
    return lambda text: len(text) < 8 * budget and count(text) <= budget // _BUDGET_SHARE
