"""Score answers, and turn a run's records into estimates, comparisons and verdicts on claims.

Every estimate has a 95% confidence interval. A record without a score is left out of the
estimates, and is counted as an error instead.
"""

import math
import re
import string
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean
from typing import Literal, TypeVar

import numpy as np
import Stemmer

from bethink.evaluation.files import QuestionRecord
from bethink.evaluation.suites import LabelledQuestion

T = TypeVar("T")

_Z = NormalDist().inv_cdf(0.975)
_BOOTSTRAP_RESAMPLES = 2000
_MIN_BOOTSTRAP_SAMPLE = 30  # With fewer questions, a bootstrap's interval is too narrow.

_STRIP_PUNCTUATION = str.maketrans("", "", string.punctuation)
_F1_STOP_WORDS = re.compile(r"\b(?:an?|and|the)\b")
_ABSTENTION_PHRASE = re.compile("no information available|not mentioned", re.IGNORECASE)

_QUOTE_RUN_WORDS = 4  # This many words in a row show that they were quoted, not there by chance.
_LONG_MESSAGE_WORDS = 80


@dataclass(frozen=True)
class IntervalEstimate:
    """A value with its 95% confidence interval, and the number of questions behind it."""

    value: float
    low: float
    high: float
    n: int


@dataclass(frozen=True, kw_only=True)
class SystemScores:
    """The scores of one system at one budget. The three measures are keyed by category."""

    system: str
    budget: int
    questions: int
    errors: int
    judge_accuracy: dict[str, IntervalEstimate]
    token_f1: dict[str, IntervalEstimate]
    evidence_complete: dict[str, IntervalEstimate]
    unanswerable: int
    abstentions: int
    right_abstentions: int
    tokens: IntervalEstimate | None
    """The mean tokens for a question."""
    extraction_tokens: int | None
    """The total for all the histories, or None if the system does not report it."""
    judge_tokens: int
    rungs: dict[int, float]
    """The share of the questions that ended on each rung of `ask`."""


@dataclass(frozen=True, kw_only=True)
class PairedComparison:
    """Two systems compared on the questions that both have a score for.

    `accuracy`, `token_f1` and `evidence_complete` are the system's score minus the other's.
    """

    system: str
    against: str
    budget: int
    accuracy: IntervalEstimate | None
    token_f1: IntervalEstimate | None
    evidence_complete: IntervalEstimate | None
    tokens: IntervalEstimate | None
    """The system's tokens divided by the other's."""
    wins: int
    losses: int
    mcnemar_p: float


@dataclass(frozen=True)
class Hypothesis:
    """One claim from a claims file: a bound on how a system compares with another.

    The bound is a difference in points, or for tokens, a percentage of the other system's total.
    """

    text: str
    measure: str
    system: str
    against: str
    at_least: float | None = None
    at_most: float | None = None

    def allows(self, value: float) -> bool:
        """Return whether a value is within the bound. The value is a fraction, not a percentage."""
        percent = round(100 * value, 9)  # Rounding makes 2 in 100 exactly 2 points.
        low = -math.inf if self.at_least is None else self.at_least
        high = math.inf if self.at_most is None else self.at_most
        return low <= percent <= high


@dataclass(frozen=True)
class ClaimVerdict:
    """The result of testing a hypothesis."""

    claim: Hypothesis
    verdict: Literal["CONFIRMED", "REFUTED", "UNTESTED"]
    estimate: IntervalEstimate | None
    settled: bool
    """False if the sample is too small to rule out the opposite verdict."""


def score_system(records: Sequence[QuestionRecord]) -> SystemScores:
    """Summarise the records of one system at one budget. There must be at least one."""
    abstentions = [record for record in records if record.abstained]
    extraction = _drop_none({each.history: each.extraction_tokens for each in records}.values())
    rungs = Counter(_drop_none(record.rung for record in records))
    return SystemScores(
        system=records[0].system,
        budget=records[0].budget,
        questions=len(records),
        errors=sum(not record.finished for record in records),
        judge_accuracy=_by_category(records, lambda r: r.judged_correct, estimate_proportion),
        token_f1=_by_category(records, lambda r: r.token_f1, estimate_mean),
        evidence_complete=_by_category(records, lambda r: r.evidence_complete, estimate_proportion),
        unanswerable=sum(record.answered and not record.answerable for record in records),
        abstentions=len(abstentions),
        right_abstentions=sum(not record.answerable for record in abstentions),
        tokens=estimate_mean(_drop_none(record.tokens for record in records)),
        extraction_tokens=sum(extraction) if extraction else None,
        judge_tokens=sum(record.judge_tokens for record in records),
        rungs={rung: count / rungs.total() for rung, count in sorted(rungs.items())},
    )


def compare_systems(
    records: Sequence[QuestionRecord], others: Sequence[QuestionRecord]
) -> PairedComparison:
    """Compare two systems, whose records must cover the same questions in the same order."""

    def pairs(get: Callable[[QuestionRecord], T | None]) -> list[tuple[T, T]]:
        both = zip(map(get, records), map(get, others), strict=True)
        return [(a, b) for a, b in both if a is not None and b is not None]

    judged = pairs(lambda record: record.judged_correct)
    complete = pairs(lambda record: record.evidence_complete)
    wins, losses = _count_wins_and_losses(judged or complete)
    return PairedComparison(
        system=records[0].system,
        against=others[0].system,
        budget=records[0].budget,
        accuracy=estimate_difference(judged),
        token_f1=estimate_mean([a - b for a, b in pairs(lambda record: record.token_f1)]),
        evidence_complete=estimate_difference(complete),
        tokens=estimate_ratio([(a, b) for a, b in pairs(lambda record: record.tokens) if b]),
        wins=wins,
        losses=losses,
        mcnemar_p=mcnemar_p_value(wins, losses),
    )


def check_hypothesis(claim: Hypothesis, comparison: PairedComparison) -> ClaimVerdict:
    """Return the verdict on a claim.

    The verdict follows the point estimate, and is settled only if the whole interval agrees. That
    takes a large sample: even two systems that never disagree need 189 questions before Tango's
    interval shows them to be within 2 points.
    """
    estimate: IntervalEstimate | None = getattr(comparison, claim.measure)
    if estimate is None:
        return ClaimVerdict(claim, "UNTESTED", None, settled=False)
    is_reliable = claim.measure == "accuracy" or estimate.n >= _MIN_BOOTSTRAP_SAMPLE
    settled = is_reliable and claim.allows(estimate.low) == claim.allows(estimate.high)
    if claim.allows(estimate.value):
        return ClaimVerdict(claim, "CONFIRMED", estimate, settled)
    return ClaimVerdict(claim, "REFUTED", estimate, settled)


def token_f1(question: LabelledQuestion, answer: str | None) -> float:
    """Return LoCoMo's token F1, from 0 to 1, by the rules of its authors' scoring code.

    An answer of None is an abstention.
    """
    if not question.answerable:
        return float(answer is None or bool(_ABSTENTION_PHRASE.search(answer)))
    if answer is None:
        return 0.0
    if question.category == "multi-hop":  # The reference is a list. Each item takes its best match.
        parts, items = answer.split(","), question.answer.split(",")
        return fmean(max(_word_f1(part, item) for part in parts) for item in items)
    if question.category == "open-domain":  # The reference has its reasoning after a semicolon.
        return _word_f1(answer, question.answer.partition(";")[0])
    return _word_f1(answer, question.answer)


def quotes_evidence(text: str, message: str, answer: str) -> bool:
    """Return whether recalled text quotes enough of a message to count as holding that evidence.

    It must quote 90% of the message's words, or 80 of them. If the message has more than 80 words
    and contains the answer, the text must contain the answer too.
    """
    text, message = _normalise_words(text), _normalise_words(message)
    words = message.split()
    if len(words) > _LONG_MESSAGE_WORDS and answer:
        answer = _normalise_words(answer)
        if answer in message and answer not in text:
            return False
    quoted: set[int] = set()
    for start in range(max(len(words) - _QUOTE_RUN_WORDS, 0) + 1):
        end = start + _QUOTE_RUN_WORDS
        if _normalise_words(" ".join(words[start:end])) in text:
            quoted.update(range(start, end))
    return len(quoted) >= min(0.9 * len(words), _LONG_MESSAGE_WORDS)


def estimate_proportion(outcomes: Sequence[bool]) -> IntervalEstimate | None:
    """Return the share of true outcomes with Wilson's interval, or None if there are none."""
    if not (n := len(outcomes)):
        return None
    hits = sum(outcomes)
    centre = (hits + _Z**2 / 2) / (n + _Z**2)
    margin = _Z * math.sqrt(hits * (n - hits) / n + _Z**2 / 4) / (n + _Z**2)
    return IntervalEstimate(hits / n, max(centre - margin, 0.0), min(centre + margin, 1.0), n)


def estimate_mean(values: Sequence[float]) -> IntervalEstimate | None:
    """Return the mean with a bootstrap interval, or None if there are no values."""
    return estimate_ratio([(value, 1) for value in values])


def estimate_ratio(pairs: Sequence[tuple[float, float]]) -> IntervalEstimate | None:
    """Return the total of the first values over that of the second, or None if there are no pairs.

    The interval is from a seeded percentile bootstrap that keeps each pair together.
    """
    if not (n := len(pairs)):
        return None
    numerators, denominators = np.array(pairs, dtype=float).T
    generator = np.random.default_rng(0)
    draws = (generator.integers(n, size=n) for _ in range(_BOOTSTRAP_RESAMPLES))
    ratios = [numerators[draw].sum() / denominators[draw].sum() for draw in draws]
    low, high = np.percentile(ratios, [2.5, 97.5])
    value = numerators.sum() / denominators.sum()
    return IntervalEstimate(float(value), float(low), float(high), n)


def estimate_difference(pairs: Sequence[tuple[bool, bool]]) -> IntervalEstimate | None:
    """Return the first system's success rate minus the second's, or None if there are no pairs.

    The interval is Tango's score interval for paired outcomes. Unlike a bootstrap, it does not
    shrink to a point when the two systems never disagree.
    """
    if not (n := len(pairs)):
        return None
    wins, losses = _count_wins_and_losses(pairs)

    def is_plausible(gap: float) -> bool:
        # Solve a quadratic for the maximum-likelihood rate of losses, if the true gap were this.
        linear = (2 * n - wins + losses) * gap - wins - losses
        discriminant = max(linear**2 + 8 * n * losses * gap * (1 - gap), 0)
        loss_rate = (math.sqrt(discriminant) - linear) / (4 * n)
        return (wins - losses - n * gap) ** 2 <= _Z**2 * n * (2 * loss_rate + gap * (1 - gap))

    value = (wins - losses) / n
    low, high = _find_boundary(is_plausible, value, -1), _find_boundary(is_plausible, value, 1)
    return IntervalEstimate(value, low, high, n)


def mcnemar_p_value(wins: int, losses: int) -> float:
    """Return the exact two-sided p-value: the chance of so uneven a split if neither is better."""
    tail = sum(math.comb(wins + losses, k) for k in range(min(wins, losses) + 1))
    return min(2 * tail / (1 << (wins + losses)), 1.0)


def _count_wins_and_losses(pairs: Sequence[tuple[bool, bool]]) -> tuple[int, int]:
    """Return how often only the first system is right, and how often only the second is."""
    return pairs.count((True, False)), pairs.count((False, True))


def _find_boundary(is_inside: Callable[[float], bool], inside: float, outside: float) -> float:
    """Find by bisection the last point inside an interval, between a point in it and one beyond."""
    for _ in range(50):
        middle = (inside + outside) / 2
        if is_inside(middle):
            inside = middle
        else:
            outside = middle
    return inside


def _by_category(
    records: Sequence[QuestionRecord],
    get: Callable[[QuestionRecord], T | None],
    estimate: Callable[[list[T]], IntervalEstimate | None],
) -> dict[str, IntervalEstimate]:
    """Estimate one measure for each category that has any scores."""
    return {
        name: result
        for name, group in _group_by_category(records)
        if (result := estimate(_drop_none(map(get, group))))
    }


def _group_by_category(
    records: Sequence[QuestionRecord],
) -> Iterator[tuple[str, Sequence[QuestionRecord]]]:
    """Yield the name and records of each row in a table of scores, with the totals first."""
    yield "all", records
    if unanswerable := [record for record in records if not record.answerable]:
        yield "all answerable", [record for record in records if record.answerable]
        # In LoCoMo this row would repeat that of the category "adversarial".
        if any(record.category != "adversarial" for record in unanswerable):
            yield "all unanswerable", unanswerable
    for category in sorted({record.category for record in records}):
        yield category, [record for record in records if record.category == category]


def _drop_none(values: Iterable[T | None]) -> list[T]:
    return [value for value in values if value is not None]


def _word_f1(answer: str, reference: str) -> float:
    answer_stems, reference_stems = _count_stems(answer), _count_stems(reference)
    shared = (answer_stems & reference_stems).total()
    return 2 * shared / (answer_stems.total() + reference_stems.total()) if shared else 0.0


def _count_stems(text: str) -> Counter[str]:
    words = _F1_STOP_WORDS.sub(" ", text.lower().translate(_STRIP_PUNCTUATION)).split()
    stemmer = Stemmer.Stemmer("porter")
    # The authors use NLTK's variant of Porter's stemmer, which leaves the shortest words alone.
    return Counter(stemmer.stemWord(word) if len(word) > 2 else word for word in words)


def _normalise_words(text: str) -> str:
    """Return the case-folded words with a space around each, so that `in` matches whole words."""
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])
