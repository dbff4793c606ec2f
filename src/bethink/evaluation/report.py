"""Build the report of a finished run, and render it as Markdown.

Besides the scores, a report has the warnings and the method that a reader needs to judge them.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bethink.evaluation.files import QuestionRecord
from bethink.evaluation.plan import RunPlan
from bethink.evaluation.scores import (
    ClaimVerdict,
    Hypothesis,
    IntervalEstimate,
    PairedComparison,
    SystemScores,
    check_hypothesis,
    compare_systems,
    score_system,
)
from bethink.evaluation.systems import ARMS

_INTERVALS_NOTE = (
    "Intervals are at 95%: Wilson's for shares, Tango's for differences of paired shares, and a "
    "seeded bootstrap for means and ratios, which is too narrow under 30 questions. P-values are "
    "not adjusted for their number."
)
_RETRIEVAL_NOTE = (
    "Evidence is complete when the recalled text keeps its budget and quotes every message that "
    "the labels name: 90% of its words, or 80 of them and any answer that it spells out. A system "
    "that gives message ids must cite them too. Questions without evidence are not asked. No "
    "answer was given, so none of this is answer accuracy."
)
_JUDGING_NOTE = (
    "Judge accuracy is the share of answers that the judge model accepted. An abstention is not "
    "sent to it: that is right if the question has no answer, and wrong otherwise."
)
_UNANSWERABLE_NOTES = {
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
_TOKENS_NOTE = (
    "Tokens a question are those of every request and reply for its answer, as the model reported "
    "them. Extraction is paid once for each history, and is not among them. bethink and its "
    "ablations share one extraction."
)

_MEASURE_TITLES = {
    "judge_accuracy": "Judge accuracy",
    "token_f1": "Token F1",
    "evidence_complete": "Complete evidence",
}
# An underscore inside a word is not markup, and escaping it would clutter many names.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_EMPTY_CELL = "-"
_MAX_NOTICES_PER_SYSTEM = 5


@dataclass(frozen=True, kw_only=True)
class EvalReport:
    """The results of a finished run. It is saved as report.json."""

    file: str
    plan: RunPlan
    warnings: list[str]
    claims: list[ClaimVerdict]
    scores: list[SystemScores]
    comparisons: list[PairedComparison]
    method: list[str]


def build_report(
    file: str, plan: RunPlan, records: Iterable[QuestionRecord], claims: list[Hypothesis]
) -> EvalReport:
    """Score each system, compare the systems in pairs, and test the claims."""
    by_system: dict[tuple[str, int], list[QuestionRecord]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.question_id):
        by_system[record.system, record.budget].append(record)
    groups = [by_system[system, budget] for system in plan.systems for budget in plan.budgets]

    def compare(system: str, against: str, budget: int = plan.budgets[0]) -> PairedComparison:
        return compare_systems(by_system[system, budget], by_system[against, budget])

    warnings = list(_plan_warnings(plan))
    for group in groups:
        warnings += _record_warnings(plan, group)
    if plan.reader:
        method = [_JUDGING_NOTE, _UNANSWERABLE_NOTES[plan.sample.suite], _TOKENS_NOTE]
    else:
        method = [_RETRIEVAL_NOTE]
    return EvalReport(
        file=file,
        plan=plan,
        warnings=warnings,
        claims=[check_hypothesis(claim, compare(claim.system, claim.against)) for claim in claims],
        scores=[score_system(group) for group in groups],
        comparisons=[
            compare(system, against, budget)
            for system, against in _pairs_to_compare(plan.systems)
            for budget in plan.budgets
        ],
        method=[*method, _INTERVALS_NOTE],
    )


def render_results(report: EvalReport) -> str:
    """Return the warnings and the tables of results as Markdown, for a terminal."""
    return "\n\n".join(_result_blocks(report))


def render_full_report(report: EvalReport) -> str:
    """Return the text of report.md: the results, followed by the method and the prompts."""
    return "\n\n".join([*_result_blocks(report), *_method_blocks(report)]) + "\n"


def _pairs_to_compare(systems: list[str]) -> Iterator[tuple[str, str]]:
    """Pair bethink and each of the user's systems with every other system, once.

    If the run has neither, its last system takes their place.
    """
    leads = [name for name in systems if name == "bethink" or name not in ARMS] or systems[-1:]
    for number, lead in enumerate(leads, 1):
        yield from ((lead, other) for other in systems if other not in leads[:number])


def _plan_warnings(plan: RunPlan) -> Iterator[str]:
    """Yield the ways in which the run's design may bias its results."""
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


def _record_warnings(plan: RunPlan, records: list[QuestionRecord]) -> Iterator[str]:
    """Yield one system's commonest notices and errors, and the effect of errors on its accuracy."""

    def affected(count: int) -> str:
        label = plan.label(records[0].system, records[0].budget)
        return f"{label}, {count:,} of {len(records):,} questions"

    notices = Counter(text for each in records for text in [*each.notices, each.error] if text)
    for text, count in notices.most_common(_MAX_NOTICES_PER_SYSTEM):
        yield f"{affected(count)}: {text}"
    if errors := sum(not record.finished for record in records):
        correct = sum(bool(record.judged_correct) for record in records)
        yield (
            f"{affected(errors)}: no verdict, so left out of judge accuracy and of claims about "
            f"it. If they count as wrong, judge accuracy is {correct / len(records):.1%}."
        )


def _result_blocks(report: EvalReport) -> Iterator[str]:
    """Yield the headings, lists and tables of the results."""
    sample = report.plan.sample
    yield f"# {sample.title}: {len(sample.questions):,} of {sample.in_file:,} questions"
    if report.warnings:
        yield "## Warnings"
        yield "\n".join(f"- {_escape_markdown(warning)}" for warning in report.warnings)
    if report.claims:
        yield "## Claims"
        header = ["Claim", "Needs", "Measured", "Verdict", "Warning"]
        yield _format_table(header, map(_claim_row, report.claims))
    yield from _score_blocks(report)
    if report.plan.reader:
        yield from _answering_blocks(report)
    if report.comparisons:
        yield "## Paired comparisons"
        measure = "Judge accuracy" if report.plan.reader else "Complete evidence"
        yield _format_table(
            ["System", "Against", f"{measure}, points", "Won", "Lost", "McNemar's p", "Tokens, %"],
            (_comparison_row(report.plan, comparison) for comparison in report.comparisons),
        )


def _score_blocks(report: EvalReport) -> Iterator[str]:
    """Yield a table for each measure, with a row for each category and a column for each system."""
    labels = [report.plan.label(scores.system, scores.budget) for scores in report.scores]
    for measure, title in _MEASURE_TITLES.items():
        columns = [getattr(scores, measure) for scores in report.scores]
        if categories := dict.fromkeys(category for column in columns for category in column):
            yield f"## {title}, %"
            rows = (_category_row(category, columns) for category in categories)
            yield _format_table(["", "Questions", *labels], rows)


def _answering_blocks(report: EvalReport) -> Iterator[str]:
    """Yield the tables that apply only if a model answered the questions."""
    yield "## Abstentions and errors"
    yield _format_table(
        ["System", "Unanswerable", 'Said "not in memory"', "Rightly", "Errors"],
        (
            [each.system, each.unanswerable, each.abstentions, each.right_abstentions, each.errors]
            for each in report.scores
        ),
    )
    yield "## Tokens"
    yield _format_table(
        ["System", "A question", "Extraction, a question", "Extraction, in all", "On each rung"],
        map(_tokens_row, report.scores),
    )


def _method_blocks(report: EvalReport) -> Iterator[str]:
    """Yield the run's settings, the notes on its method, and its prompts."""
    plan = report.plan
    facts = {
        "File": report.file,
        "File's SHA-256, uncompressed": plan.file_sha256,
        "Claims' SHA-256": plan.claims_sha256,
        "Seed": plan.seed,
        "Questions excluded": f"{plan.sample.excluded:,}",
        "Reader": plan.reader,
        "Judge": plan.judge,
        "Reader's window": f"{plan.window:,}" if plan.reader else None,
        "Extraction": "built-in, and the reader" if plan.llm_extraction else "built-in",
        "Budget for recall": " and ".join(f"{budget:,}" for budget in plan.budgets),
        "Budgets counted by": plan.tokenizer,
        "Encoder": plan.encoder or "none",
        "bethink": plan.version,
    }
    yield "## Method"
    rows = ((name, value) for name, value in facts.items() if value is not None)
    yield _format_table(["", ""], rows)
    yield from map(_escape_markdown, report.method)
    for name, text in plan.prompts.items():
        # The fence must be longer than any run of backticks inside it.
        fence = "```" + max(re.findall("`+", text), key=len, default="")
        yield f"### Prompt: {name}\n\n{fence}text\n{text}\n{fence}"


def _claim_row(verdict: ClaimVerdict) -> list[str]:
    claim = verdict.claim
    unit, sign = ("%", "") if claim.measure == "tokens" else (" points", "+")
    if claim.at_least is None:
        needs = f"{claim.measure} at most {claim.at_most:{sign}g}{unit}"
    else:
        needs = f"{claim.measure} at least {claim.at_least:{sign}g}{unit}"
    if verdict.settled:
        warning = ""
    elif verdict.estimate:
        warning = f"a sample of {verdict.estimate.n:,} is too small to settle this"
    else:
        warning = "no question has both scores"
    return [claim.text, needs, _format_percent(verdict.estimate, sign), verdict.verdict, warning]


def _category_row(category: str, columns: list[dict[str, IntervalEstimate]]) -> list[str]:
    estimates = [column.get(category) for column in columns]
    sizes = [estimate.n if estimate else 0 for estimate in estimates]
    smallest, largest = min(sizes), max(sizes)
    questions = f"{smallest:,}" if smallest == largest else f"{smallest:,} to {largest:,}"
    return [category, questions, *map(_format_percent, estimates)]


def _tokens_row(scores: SystemScores) -> list[str]:
    extraction = scores.extraction_tokens
    return [
        scores.system,
        _format_estimate(scores.tokens, ",.0f"),
        _EMPTY_CELL if extraction is None else f"{extraction / scores.questions:,.0f}",
        _EMPTY_CELL if extraction is None else f"{extraction:,}",
        ", ".join(f"{rung}: {share:.0%}" for rung, share in scores.rungs.items()) or _EMPTY_CELL,
    ]


def _comparison_row(plan: RunPlan, comparison: PairedComparison) -> list[object]:
    return [
        plan.label(comparison.system, comparison.budget),
        comparison.against,
        _format_percent(comparison.accuracy or comparison.evidence_complete, "+"),
        comparison.wins,
        comparison.losses,
        f"{comparison.mcnemar_p:.3g}",
        _format_percent(comparison.tokens),
    ]


def _format_percent(estimate: IntervalEstimate | None, sign: str = "") -> str:
    return _format_estimate(estimate, f"{sign}.1f", scale=100)


def _format_estimate(estimate: IntervalEstimate | None, spec: str, scale: int = 1) -> str:
    """Return a value with its interval, such as "75.0 (30.1 to 95.4)".

    A bootstrap of identical values has no width. Its interval is left out, because it would look
    like certainty.
    """
    if estimate is None:
        return _EMPTY_CELL
    value, low, high = (
        f"{scale * number:{spec}}" for number in (estimate.value, estimate.low, estimate.high)
    )
    return f"{value} ({low} to {high})" if estimate.low < estimate.high else value


def _format_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a Markdown table with aligned columns, so that it also reads well as plain text."""
    cells = [[_escape_markdown(str(cell)) for cell in row] for row in [header, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _escape_markdown(text: str) -> str:
    """Put text on one line and escape it, so that a file or a system cannot inject markup."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
