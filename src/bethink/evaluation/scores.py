"""From records to figures. A record without a score is in no share, and is counted as an error."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from bethink.evaluation import intervals
from bethink.evaluation.intervals import Estimate
from bethink.evaluation.records import Record

T = TypeVar("T")

ALL, ANSWERABLE = "all", "all answerable"


@dataclass(frozen=True, kw_only=True)
class Scores:
    """One system's, at one budget. The three measures are by category."""

    system: str
    budget: int
    questions: int
    errors: int
    judge_accuracy: dict[str, Estimate]
    token_f1: dict[str, Estimate]
    evidence_complete: dict[str, Estimate]
    unanswerable: int
    abstentions: int
    right_abstentions: int
    tokens: Estimate | None
    """A question."""
    extraction_tokens: int | None
    """For all the histories. None if the system reports none."""
    judge_tokens: int
    rungs: dict[int, float]


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Over the questions that both systems have a score for."""

    system: str
    against: str
    budget: int
    accuracy: Estimate | None
    token_f1: Estimate | None
    evidence_complete: Estimate | None
    """These three are the system's less the other's."""
    tokens: Estimate | None
    """The system's as a share of the other's."""
    wins: int
    losses: int
    mcnemar_p: float


def score(records: Sequence[Record]) -> Scores:
    abstentions = [each for each in records if each.abstained]
    extraction = _known({each.history: each.extraction_tokens for each in records}.values())
    rungs = Counter(_known(each.rung for each in records))
    return Scores(
        system=records[0].system,
        budget=records[0].budget,
        questions=len(records),
        errors=sum(not each.finished for each in records),
        judge_accuracy=_by_category(records, lambda each: each.judged_correct, intervals.share),
        token_f1=_by_category(records, lambda each: each.token_f1, intervals.mean),
        evidence_complete=_by_category(
            records, lambda each: each.evidence_complete, intervals.share
        ),
        unanswerable=sum(each.answered and not each.answerable for each in records),
        abstentions=len(abstentions),
        right_abstentions=sum(not each.answerable for each in abstentions),
        tokens=intervals.mean(_known(each.tokens for each in records)),
        extraction_tokens=sum(extraction) if extraction else None,
        judge_tokens=sum(each.judge_tokens for each in records),
        rungs={rung: count / rungs.total() for rung, count in sorted(rungs.items())},
    )


def compare(ours: Sequence[Record], theirs: Sequence[Record]) -> Comparison:
    """Both hold the same questions, in the same order."""

    def pairs(value: Callable[[Record], T | None]) -> list[tuple[T, T]]:
        both = zip(map(value, ours), map(value, theirs), strict=True)
        return [(a, b) for a, b in both if a is not None and b is not None]

    judged = pairs(lambda each: each.judged_correct)
    complete = pairs(lambda each: each.evidence_complete)
    wins, losses = intervals.discordant(judged or complete)
    return Comparison(
        system=ours[0].system,
        against=theirs[0].system,
        budget=ours[0].budget,
        accuracy=intervals.difference(judged),
        token_f1=intervals.mean([a - b for a, b in pairs(lambda each: each.token_f1)]),
        evidence_complete=intervals.difference(complete),
        tokens=intervals.ratio([(a, b) for a, b in pairs(lambda each: each.tokens) if b]),
        wins=wins,
        losses=losses,
        mcnemar_p=intervals.mcnemar(wins, losses),
    )


def _by_category(
    records: Sequence[Record],
    value: Callable[[Record], T | None],
    estimate: Callable[[list[T]], Estimate | None],
) -> dict[str, Estimate]:
    found = {name: estimate(_known(map(value, own))) for name, own in _groups(records)}
    return {name: each for name, each in found.items() if each}


def _groups(records: Sequence[Record]) -> Iterator[tuple[str, Sequence[Record]]]:
    yield ALL, records
    if not all(each.answerable for each in records):
        yield ANSWERABLE, [each for each in records if each.answerable]
        if any(not each.answerable and each.category != "adversarial" for each in records):
            yield "all unanswerable", [each for each in records if not each.answerable]
    for category in sorted({each.category for each in records}):
        yield category, [each for each in records if each.category == category]


def _known(values: Iterable[T | None]) -> list[T]:
    return [value for value in values if value is not None]
