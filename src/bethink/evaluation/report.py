"""All that a finished run has to say, with what a reader needs in order to trust it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from bethink.evaluation import scores
from bethink.evaluation.files import Record
from bethink.evaluation.plan import Plan
from bethink.evaluation.scores import Comparison, Estimate, Hypothesis, Scores, Verdict
from bethink.evaluation.systems import ARMS

# MERGED evaluation/report: All that a finished run has to say, with what a reader needs in order to trust it.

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
        claims=[scores.verdict(each, compared(each.system, each.against)) for each in claims],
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


# MERGED evaluation/markdown: A report for people to read.

_MEASURES = {
    "judge_accuracy": "Judge accuracy",
    "token_f1": "Token F1",
    "evidence_complete": "Complete evidence",
}
# An underscore inside a word is no markup, and names have many.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_NONE = "-"


def results(report: Report) -> str:
    """What a terminal shows."""
    return "\n\n".join(_results(report))


def whole(report: Report) -> str:
    return "\n\n".join([*_results(report), *_provenance(report)]) + "\n"


def _results(report: Report) -> Iterator[str]:
    sample = report.plan.sample
    yield f"# {sample.title}: {len(sample.questions):,} of {sample.in_file:,} questions"
    if report.warnings:
        yield "## Warnings"
        yield "\n".join(f"- {_plain(warning)}" for warning in report.warnings)
    if report.claims:
        yield "## Claims"
        yield _table(
            ["Claim", "Needs", "Measured", "Verdict", "Warning"], map(_claim, report.claims)
        )
    names = [report.plan.name(each.system, each.budget) for each in report.scores]
    for measure, title in _MEASURES.items():
        columns: list[dict[str, Estimate]] = [getattr(each, measure) for each in report.scores]
        if categories := dict.fromkeys(name for column in columns for name in column):
            yield f"## {title}, %"
            yield _table(["", "Questions", *names], (_row(each, columns) for each in categories))
    yield from _answering(report) if report.plan.reader else ()
    if report.comparisons:
        yield "## Paired comparisons"
        measure = "Judge accuracy" if report.plan.reader else "Complete evidence"
        yield _table(
            ["System", "Against", f"{measure}, points", "Won", "Lost", "McNemar's p", "Tokens, %"],
            (_comparison(report, each) for each in report.comparisons),
        )


def _answering(report: Report) -> Iterator[str]:
    yield "## Abstentions and errors"
    yield _table(
        ["System", "Unanswerable", 'Said "not in memory"', "Rightly", "Errors"],
        (
            [each.system, each.unanswerable, each.abstentions, each.right_abstentions, each.errors]
            for each in report.scores
        ),
    )
    yield "## Tokens"
    yield _table(
        ["System", "A question", "Extraction, a question", "Extraction, in all", "On each rung"],
        map(_cost, report.scores),
    )


def _provenance(report: Report) -> Iterator[str]:
    plan = report.plan
    facts = {
        "File": report.file,
        "File's SHA-256, uncompressed": plan.file_sha256,
        "Claims' SHA-256": plan.claims_sha256,
        "Seed": plan.seed,
        "Questions excluded": f"{plan.sample.excluded:,}",
        "Reader": plan.reader,
        "Judge": plan.judge,
        "Reader's window": plan.reader and f"{plan.window:,}",
        "Extraction": "built-in, and the reader" if plan.llm_extraction else "built-in",
        "Budget for recall": " and ".join(f"{budget:,}" for budget in plan.budgets),
        "Budgets counted by": plan.tokenizer,
        "Encoder": plan.encoder or "none",
        "bethink": plan.version,
    }
    yield "## Method"
    yield _table(["", ""], (fact for fact in facts.items() if fact[1] is not None))
    yield from map(_plain, report.method)
    for name, text in plan.prompts.items():
        fence = "```" + max(re.findall("`+", text), key=len, default="")
        yield f"### Prompt: {name}\n\n{fence}text\n{text}\n{fence}"


def _claim(verdict: Verdict) -> list[str]:
    claim = verdict.claim
    unit, sign = ("%", "") if claim.measure == "tokens" else (" points", "+")
    side, bound = (
        ("at most", claim.at_most) if claim.at_least is None else ("at least", claim.at_least)
    )
    doubt = "no question has both scores"
    if verdict.estimate:
        doubt = f"a sample of {verdict.estimate.n:,} is too small to settle this"
    needs = f"{claim.measure} {side} {bound:{sign}g}{unit}"
    measured = _percent(verdict.estimate, sign)
    return [claim.text, needs, measured, verdict.verdict, "" if verdict.settled else doubt]


def _row(category: str, columns: list[dict[str, Estimate]]) -> list[str]:
    found = [column.get(category) for column in columns]
    sizes = sorted({each.n if each else 0 for each in found})
    size = f"{sizes[0]:,}" + f" to {sizes[-1]:,}" * (len(sizes) > 1)
    return [category, size, *map(_percent, found)]


def _cost(scores: Scores) -> list[str]:
    spent, tokens = scores.extraction_tokens, scores.tokens
    return [
        scores.system,
        _figure(tokens, ",.0f"),
        _NONE if spent is None else f"{spent / scores.questions:,.0f}",
        _NONE if spent is None else f"{spent:,}",
        ", ".join(f"{rung}: {share:.0%}" for rung, share in scores.rungs.items()) or _NONE,
    ]


def _comparison(report: Report, pair: Comparison) -> list[object]:
    name = report.plan.name(pair.system, pair.budget)
    gap = _percent(pair.accuracy or pair.evidence_complete, "+")
    test = [pair.wins, pair.losses, f"{pair.mcnemar_p:.3g}"]
    return [name, pair.against, gap, *test, _percent(pair.tokens)]


def _percent(found: Estimate | None, sign: str = "") -> str:
    return _figure(found, f"{sign}.1f", 100)


def _figure(found: Estimate | None, style: str, scale: int = 1) -> str:
    """A bootstrap of values that are all alike has no width, which must not pass for certainty."""
    if found is None:
        return _NONE
    value, low, high = (f"{scale * x:{style}}" for x in (found.value, found.low, found.high))
    return f"{value} ({low} to {high})" if found.low < found.high else value


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Aligned, so that it reads well as plain text too."""
    cells = [[_plain(str(cell)) for cell in row] for row in [head, *rows]]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in cells)


def _plain(text: str) -> str:
    """Text from a file or a system stays text."""
    return _MARKUP.sub(r"\\\g<0>", " ".join(text.split()))
