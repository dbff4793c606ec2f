"""The results in Markdown, as docs/benchmarks.md has them."""

from collections.abc import Iterable, Mapping
from statistics import fmean

from benchmarks.peers.completeness import Outcomes
from benchmarks.peers.contests import BUDGETS
from benchmarks.peers.speed import Seconds
from benchmarks.peers.systems import TITLES

_FEW = 100  # questions, under which a percentage would claim too much


def of_completeness(title: str, outcomes: Outcomes) -> str:
    """The best of each column is bold."""
    asked = len(next(iter(outcomes.values()))[BUDGETS[0]])
    best = {budget: max(sum(own[budget]) for own in outcomes.values()) for budget in BUDGETS}

    def cell(complete: list[bool], budget: int) -> str:
        text = str(sum(complete)) if asked < _FEW else f"{100 * fmean(complete):.1f}"
        return f"**{text}**" if sum(complete) == best[budget] else text

    corner = f"{title}, {'% ' * (asked >= _FEW)}of {asked} questions"
    rows = {name: [cell(own[each], each) for each in BUDGETS] for name, own in outcomes.items()}
    return _table([corner, *(f"{each:,}" for each in BUDGETS)], rows)


def of_speed(seconds: Mapping[str, Seconds]) -> str:
    ours = seconds["bethink"]
    rows = {
        name: [f"{own.ingest / ours.ingest:.2g}", f"{own.recall / ours.recall:.2g}"]
        for name, own in seconds.items()
    }
    rows["bethink"] = [f"1 ({ours.ingest:.1f} s)", f"1 ({1000 * ours.recall:.0f} ms)"]
    return _table(["Time, as a multiple of bethink's", "Ingest", "Warm recall"], rows)


def _table(head: list[str], rows: Mapping[str, Iterable[str]]) -> str:
    body = ([TITLES[name], *cells] for name, cells in rows.items())
    lines = [f"| {' | '.join(cells)} |" for cells in (head, *body)]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])
