"""All that a finished run has to say, with what a reader needs in order to trust it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from bethink.evaluation import hypotheses, scores
from bethink.evaluation.folder import Plan
from bethink.evaluation.hypotheses import Hypothesis, Verdict
from bethink.evaluation.records import Record
from bethink.evaluation.scores import Comparison, Scores
from bethink.evaluation.systems import ARMS

_INTERVALS = (
    "Intervals are at 95%: Wilson's for shares, Tango's for differences of paired shares, and a "
    "seeded bootstrap for means and ratios, which is too narrow under 30 questions. P-values are "
    "not adjusted for their number."
)
_RETRIEVAL = (
    "Evidence is complete when the recalled text keeps its budget and quotes every message that "
    "the labels name: 90% of its words, or 80 of them and any answer that it spells out. A system "
    "that gives message ids must cite them too. Questions without evidence are not asked. No "
    "answer was given, so none of this is answer accuracy."
)
_JUDGING = (
    "Judge accuracy is the share of answers that the judge model accepted. An abstention is not "
    "sent to it: that is right if the question has no answer, and wrong otherwise."
)
_UNANSWERABLE = {
    "locomo": (
        "Adversarial questions (category 5) have no answer. By the judge, a reply is right if it "
        "declines or rejects the premise. In token F1, which compares words and uses no judge, it "
        'scores 1 if it abstains or says "not mentioned" or "no information available", else 0. '
        'They are in "all", and not in "all answerable".'
    ),
    "longmemeval": (
        "Adversarial questions (ids that end in _abs) have no answer. By the judge, a reply is "
        'right if it declines or rejects the premise. They are in "all" and in their categories, '
        'and not in "all answerable".'
    ),
}
_TOKENS = (
    "Tokens a question are those of every request and reply for its answer, as the model reported "
    "them. Extraction is paid once for each history, and is not among them. bethink and its "
    "ablations share one extraction."
)


@dataclass(frozen=True, kw_only=True)
class Report:
    file: str
    plan: Plan
    warnings: list[str]
    claims: list[Verdict]
    scores: list[Scores]
    comparisons: list[Comparison]
    method: list[str]


def report(file: str, plan: Plan, records: Iterable[Record], claims: list[Hypothesis]) -> Report:
    own: dict[tuple[str, int], list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.question_id):
        own[record.system, record.budget].append(record)

    def compared(system: str, against: str, budget: int = plan.budgets[0]) -> Comparison:
        return scores.compare(own[system, budget], own[against, budget])

    method = [_JUDGING, _UNANSWERABLE[plan.sample.suite], _TOKENS] if plan.reader else [_RETRIEVAL]
    groups = [own[system, budget] for system in plan.systems for budget in plan.budgets]
    return Report(
        file=file,
        plan=plan,
        warnings=[*_cautions(plan), *(each for group in groups for each in _mishaps(plan, group))],
        claims=[hypotheses.verdict(each, compared(each.system, each.against)) for each in claims],
        scores=[scores.score(group) for group in groups],
        comparisons=[compared(*pair, b) for pair in _pairs(plan.systems) for b in plan.budgets],
        method=[*method, _INTERVALS],
    )


def _pairs(systems: list[str]) -> Iterator[tuple[str, str]]:
    """bethink and each guest against every other, and each pair once."""
    leads = [name for name in systems if name == "bethink" or name not in ARMS] or systems[-1:]
    for number, lead in enumerate(leads, 1):
        yield from ((lead, other) for other in systems if other not in leads[:number])


def _cautions(plan: Plan) -> Iterator[str]:
    sample = plan.sample
    if plan.reader and plan.reader == plan.judge:
        yield "The judge is the same model as the reader, and may favour its own answers."
    if sample.fitted:
        yield (
            f"{sample.fitted:,} of the {len(sample.questions):,} questions are about histories "
            "that bethink's ranker was fitted on. --exclude-fitted leaves them out."
        )
    if sample.histories < len(sample.questions):
        yield (
            f"The questions cluster in few conversations ({sample.histories}). Intervals and tests "
            "take them to be independent, and so overstate what is known of other conversations."
        )


def _mishaps(plan: Plan, records: list[Record]) -> Iterator[str]:
    def some(count: int) -> str:
        name = plan.name(records[0].system, records[0].budget)
        return f"{name}, {count:,} of {len(records):,} questions"

    said = Counter(text for each in records for text in [*each.notices, each.error] if text)
    yield from (f"{some(count)}: {text}" for text, count in said.most_common(5))
    if errors := sum(not each.finished for each in records):
        right = sum(bool(each.judged_correct) for each in records)
        yield (
            f"{some(errors)}: no verdict, so left out of judge accuracy and of claims about it. "
            f"If they count as wrong, judge accuracy is {right / len(records):.1%}."
        )
