"""From records to figures. A record without a score is in no share, and is counted as an error."""

import hashlib
import math
import re
import string
import tomllib
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist, fmean
from typing import Any, Literal, TypeVar

import numpy as np
import Stemmer

from bethink.errors import InputError, at_place
from bethink.evaluation.files import Record
from bethink.evaluation.suites import Question
from bethink.nlp.text import decoding
from bethink.transfer.importers.sources import Source

# MERGED evaluation/intervals: Estimates with 95% intervals, and the exact McNemar test.

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    n: int


def share(outcomes: Sequence[bool]) -> Estimate | None:
    """With Wilson's interval. Like the others, None where there is nothing to estimate from."""
    if not (n := len(outcomes)):
        return None
    hits = sum(outcomes)
    centre = (hits + _Z**2 / 2) / (n + _Z**2)
    half = _Z * math.sqrt(hits * (n - hits) / n + _Z**2 / 4) / (n + _Z**2)
    return Estimate(hits / n, max(centre - half, 0.0), min(centre + half, 1.0), n)


def mean(values: Sequence[float]) -> Estimate | None:
    return ratio([(value, 1) for value in values])


def ratio(pairs: Sequence[tuple[float, float]]) -> Estimate | None:
    """Of the two totals, with a percentile bootstrap that keeps each pair together."""
    if not (n := len(pairs)):
        return None
    above, below = np.array(pairs, dtype=float).T
    generator = np.random.default_rng(0)
    draws = (generator.integers(n, size=n) for _ in range(_RESAMPLES))
    low, high = np.percentile([above[d].sum() / below[d].sum() for d in draws], [2.5, 97.5])
    return Estimate(float(above.sum() / below.sum()), float(low), float(high), n)


def discordant(pairs: Sequence[tuple[bool, bool]]) -> tuple[int, int]:
    """How often only the first is right, and how often only the second."""
    return pairs.count((True, False)), pairs.count((False, True))


def difference(pairs: Sequence[tuple[bool, bool]]) -> Estimate | None:
    """The first share less the second, with Tango's score interval for paired outcomes.

    Unlike a bootstrap, it does not shrink to a point when the two never disagree.
    """
    if not (n := len(pairs)):
        return None
    wins, losses = discordant(pairs)

    def plausible(gap: float) -> bool:
        linear = (2 * n - wins + losses) * gap - wins - losses
        square = max(linear**2 + 8 * n * losses * gap * (1 - gap), 0)
        losing = (math.sqrt(square) - linear) / (4 * n)  # its likeliest chance, given the gap
        return (wins - losses - n * gap) ** 2 <= _Z**2 * n * (2 * losing + gap * (1 - gap))

    value = (wins - losses) / n
    return Estimate(value, _edge(plausible, value, -1), _edge(plausible, value, 1), n)


def mcnemar(wins: int, losses: int) -> float:
    """The two-sided p-value: the chance of so uneven a split, if neither side is better."""
    tail = sum(math.comb(wins + losses, k) for k in range(min(wins, losses) + 1))
    return min(2 * tail / (1 << (wins + losses)), 1.0)


def _edge(plausible: Callable[[float], bool], inside: float, outside: float) -> float:
    for _ in range(50):
        middle = (inside + outside) / 2
        inside, outside = (middle, outside) if plausible(middle) else (inside, middle)
    return inside


# MERGED evaluation/scores: From records to figures. A record without a score is in no share, and is counted as an error.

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
        judge_accuracy=_by_category(records, lambda each: each.judged_correct, share),
        token_f1=_by_category(records, lambda each: each.token_f1, mean),
        evidence_complete=_by_category(records, lambda each: each.evidence_complete, share),
        unanswerable=sum(each.answered and not each.answerable for each in records),
        abstentions=len(abstentions),
        right_abstentions=sum(not each.answerable for each in abstentions),
        tokens=mean(_known(each.tokens for each in records)),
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
    wins, losses = discordant(judged or complete)
    return Comparison(
        system=ours[0].system,
        against=theirs[0].system,
        budget=ours[0].budget,
        accuracy=difference(judged),
        token_f1=mean([a - b for a, b in pairs(lambda each: each.token_f1)]),
        evidence_complete=difference(complete),
        tokens=ratio([(a, b) for a, b in pairs(lambda each: each.tokens) if b]),
        wins=wins,
        losses=losses,
        mcnemar_p=mcnemar(wins, losses),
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


# MERGED evaluation/f1: LoCoMo's token F1, by the rules of its authors' scoring code.

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_IGNORED = re.compile(r"\b(?:an?|and|the)\b")
_DECLINES = re.compile("no information available|not mentioned", re.IGNORECASE)


def token_f1(question: Question, answer: str | None) -> float:
    """From 0 to 1. An answer of None is an abstention."""
    if not question.answerable:
        return float(answer is None or bool(_DECLINES.search(answer)))
    if answer is None:
        return 0.0
    if question.category == "multi-hop":  # a list, of which each item finds its best match
        given, wanted = answer.split(","), question.answer.split(",")
        return fmean(max(_overlap(part, item) for part in given) for item in wanted)
    if question.category == "open-domain":  # after a semicolon comes the reasoning
        return _overlap(answer, question.answer.partition(";")[0])
    return _overlap(answer, question.answer)


def _overlap(answer: str, reference: str) -> float:
    given, wanted = _stems(answer), _stems(reference)
    shared = (given & wanted).total()
    return 2 * shared / (given.total() + wanted.total()) if shared else 0.0


def _stems(text: str) -> Counter[str]:
    words = _IGNORED.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()
    stemmer = Stemmer.Stemmer("porter")
    # NLTK, whose variant of Porter's stemmer the authors use, leaves the shortest words alone.
    return Counter(stemmer.stemWord(word) if len(word) > 2 else word for word in words)


# MERGED evaluation/evidence: When a piece of text counts as holding a message of a question's evidence.

_RUN = 4  # words in a row that show that a word was quoted, and is not there by chance
_ENOUGH = 80  # words of a long message


def holds(text: str, message: str, answer: str) -> bool:
    """90% of the message's words, or 80 of them and the answer if the message spells it out."""
    shown, whole = _spaced(text), _spaced(message)
    words = whole.split()
    if (
        len(words) > _ENOUGH
        and answer
        and _spaced(answer) in whole
        and _spaced(answer) not in shown
    ):
        return False
    starts = range(max(len(words) - _RUN, 0) + 1)
    found = (at for at in starts if _spaced(" ".join(words[at : at + _RUN])) in shown)
    quoted = {at + step for at in found for step in range(_RUN)}
    return len(quoted) >= min(0.9 * len(words), _ENOUGH)


def _spaced(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])


# MERGED evaluation/hypotheses: Claims about a run's results, registered before it starts.

OURS = Path(__file__).with_name("longmemeval_s.toml")

_MEASURES = ("accuracy", "token_f1", "tokens")
_BOUNDS = ("at_least", "at_most")
_KEYS = ("text", "measure", "system", "against")
_MIN_TO_RESAMPLE = 30  # below this, a bootstrap's interval is too narrow


@dataclass(frozen=True)
class Hypothesis:
    text: str
    measure: str
    system: str
    against: str
    at_least: float | None = None
    at_most: float | None = None
    """In points of difference. For tokens, as a percentage of the other system's."""

    def allows(self, share: float) -> bool:
        percent = round(100 * share, 9)  # so that 2 in 100 is exactly 2 points
        low = -math.inf if self.at_least is None else self.at_least
        return low <= percent <= (math.inf if self.at_most is None else self.at_most)


@dataclass(frozen=True)
class Registered:
    hypotheses: list[Hypothesis]
    sha256: str

    @property
    def systems(self) -> set[str]:
        return {name for each in self.hypotheses for name in (each.system, each.against)}


@dataclass(frozen=True)
class Verdict:
    claim: Hypothesis
    verdict: Literal["CONFIRMED", "REFUTED", "UNTESTED"]
    estimate: Estimate | None
    settled: bool
    """False where the sample is too small: its interval reaches to the other verdict."""


def verdict(claim: Hypothesis, comparison: Comparison) -> Verdict:
    found: Estimate | None = getattr(comparison, claim.measure)
    if found is None:
        return Verdict(claim, "UNTESTED", None, False)
    settled = claim.allows(found.low) == claim.allows(found.high) and (
        claim.measure == "accuracy" or found.n >= _MIN_TO_RESAMPLE
    )
    return Verdict(claim, "CONFIRMED" if claim.allows(found.value) else "REFUTED", found, settled)


def read(path: Path) -> Registered:
    """The hash is of the text, so that it is the same whatever a checkout does to line ends."""
    with Source(path).open() as stream, at_place(str(path)):
        with decoding.opened(stream) as decoded:
            text = decoded.read()
        try:
            document = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"this is not valid TOML ({error}). Mend it.") from error
    tables = document.get("claim")
    if document.keys() != {"claim"} or not isinstance(tables, list) or not tables:
        raise InputError(f"{path} is not a file of claims. Put each under a line [[claim]].")
    hypotheses = []
    for number, table in enumerate(tables, 1):
        with at_place(f"{path}, claim {number}"):
            hypotheses.append(_hypothesis(table if isinstance(table, Mapping) else {}))
    return Registered(hypotheses, hashlib.sha256(text.encode()).hexdigest())


def require_testable(claims: Registered, systems: Collection[str], suite: str) -> None:
    if absent := sorted(claims.systems - set(systems)):
        raise InputError(
            f"The claims are about {absent[0]}, which this run leaves out. "
            "Add it with --arm or --system."
        )
    if suite != "locomo" and any(each.measure == "token_f1" for each in claims.hypotheses):
        raise InputError("A claim is about token_f1, which only LoCoMo has. Use accuracy.")


def _hypothesis(table: Mapping[str, Any]) -> Hypothesis:
    if unknown := sorted(table.keys() - {*_KEYS, *_BOUNDS}):
        raise InputError(f"{unknown[0]!r} is no key. Use {', '.join(_KEYS + _BOUNDS)}.")
    for key in _KEYS:
        if not isinstance(table.get(key), str):
            raise InputError(f"{key} is missing. Give it as text in quotes.")
    if table["measure"] not in _MEASURES:
        raise InputError(f"{table['measure']!r} is no measure. Use one of {', '.join(_MEASURES)}.")
    match [table[key] for key in _BOUNDS if key in table]:
        case [int() | float() as bound] if not isinstance(bound, bool) and abs(bound) < math.inf:
            return Hypothesis(**table)
    raise InputError("it has no single bound. Give at_least or at_most, as a bare number.")
