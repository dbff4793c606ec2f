"""A report for people to read."""

import re
from collections.abc import Iterable, Iterator, Sequence

from bethink.evaluation.hypotheses import Verdict
from bethink.evaluation.intervals import Estimate
from bethink.evaluation.report import Report
from bethink.evaluation.scores import Comparison, Scores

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
