"""Match procedures against a query, and write the line with which a context offers one."""

from collections.abc import Callable, Mapping

import numpy as np

from bethink.knowledge.procedures import records, versions
from bethink.knowledge.procedures.records import Procedure
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.nlp.text.code import has_code
from bethink.retrieval.context.beliefs import LeadLine
from bethink.retrieval.context.lines import cite, indent_code, sanitize
from bethink.retrieval.ranking.signals import Signals
from bethink.retrieval.records import Citation, ContextLine
from bethink.storage.db.transaction import Transaction

MIN_SCORE_TO_FIND = 0.25
"""The lowest score that `procedures.find` returns, where the caller asked for a procedure."""

MIN_SCORE_TO_OFFER = 0.4
"""The lowest score at which a context offers a procedure that nobody asked for."""

_MEANING_WEIGHT = 0.75
_KEYWORDS_ONLY_WEIGHT = 0.8
_BUDGET_SHARE_DIVISOR = 3


def score_procedures(signals: Signals) -> dict[int, float]:
    """Return how well each procedure matches, from 0 to 1, by its sequence number.

    Unlike a rank, such a score can show that no procedure matches. A procedure with several
    passages gets the score of its best one.
    """
    mixed = _MEANING_WEIGHT * signals.closeness + (1 - _MEANING_WEIGHT) * signals.coverage
    scores = np.where(signals.has_vector, mixed, _KEYWORDS_ONLY_WEIGHT * signals.coverage)
    seqs, own = signals.seq[signals.is_procedure].tolist(), scores[signals.is_procedure].tolist()
    return dict(sorted(zip(seqs, own, strict=True), key=lambda pair: pair[1]))


def matching_procedures(
    tx: Transaction, scores: Mapping[int, float], min_score: float
) -> list[Procedure]:
    """Return the current, unretired procedures that score at least `min_score`, best first.

    Of two that match about equally well, the more trusted comes first.
    """
    good = {seq for seq, score in scores.items() if score >= min_score}
    found = (
        versions.load_versions(tx, [seq for seq in versions.current_seqs(tx) if seq in good])
        if good
        else []
    )
    usable = (each for each in found if each.state != "retired")
    return sorted(usable, key=lambda each: -(scores[each.seq] + each.trust.mean / 10))


def procedure_line(
    procedure: Procedure, scope: str, home: str, fits: Callable[[str], bool]
) -> LeadLine:
    """Write the line that offers a procedure, with its steps if `fits` accepts that text."""
    cited = cite(scope, procedure.seq, home)
    short = (
        f"Procedure {records.format_title(procedure)} {cited}, {procedure.standing}: "
        f"{sanitize(procedure.description)}"
    )
    body = records.format_body(procedure)
    if any("\n" in each and has_code(each) for each in body):
        full = "\n".join([short, indent_code("\n".join(body))])
    else:
        full = f"{short} {sanitize(' '.join(body))}"
    citations = [Citation(scope, procedure.seq, procedure.id)]
    return LeadLine(
        ContextLine("procedure", full if fits(full) else short, citations), is_asked=True
    )


def fits_procedure_share(budget: int, count: TokenCounter) -> Callable[[str], bool]:
    """Return a test of whether a text fits in the third of a budget that a procedure may use."""
    return lambda text: len(text) < 8 * budget and count(text) <= budget // _BUDGET_SHARE_DIVISOR
