"""Completeness against tokens, as an SVG whose colours can be read on white and on black."""

import math
from collections.abc import Iterator, Mapping
from statistics import fmean

from benchmarks.peers.completeness import Outcomes
from benchmarks.peers.contests import BUDGETS
from benchmarks.peers.systems import TITLES

_TITLE = "Questions whose context holds all their evidence"
_PANEL, _LEFT, _RIGHT = 300, 50, 278
_TOP, _BOTTOM, _LEGEND, _HEIGHT = 62, 322, 392, 428
_LEGEND_COLUMNS = 4
_INK = "#767d86"
_STYLES = {  # dashes too, for those who cannot tell the colours apart
    "bethink": ("#2b7de9", "none", 3.4),
    "mem0": ("#d9600f", "9 4", 1.8),
    "mem0_reranking": ("#d9600f", "none", 1.8),
    "mempalace": ("#1a9668", "12 3 2 3", 1.8),
    "hindsight": ("#b556c9", "5 4", 1.8),
    "hindsight_reranking": ("#b556c9", "none", 1.8),
    "bm25": ("#a8841a", "2 2", 1.8),
    "chunk_rag": (_INK, "2 5", 1.8),
}


def drawn(panels: Mapping[str, Outcomes]) -> str:
    """Side by side, each under its title."""
    width = _PANEL * len(panels)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {_HEIGHT}" role="img" '
        f'width="{width}" font-family="system-ui, sans-serif" font-size="13" fill="{_INK}">',
        f"<title>{_TITLE}</title>",
        _text(8, 20, _TITLE, 'font-size="16" font-weight="600"'),
    ]
    for number, (title, outcomes) in enumerate(panels.items()):
        parts += [f'<g transform="translate({number * _PANEL})">', *_axes(title)]
        parts += [*_curves(outcomes), "</g>"]
    shown = [name for name in _STYLES if any(name in each for each in panels.values())]
    return "\n".join([*parts, *_legend(shown, width), "</svg>\n"])


def _axes(title: str) -> Iterator[str]:
    middle, centred = (_LEFT + _RIGHT) / 2, 'text-anchor="middle"'
    yield _text(middle, _TOP - 12, title, f'{centred} font-weight="600"')
    for percent in range(0, 101, 20):
        y = _y(percent / 100)
        yield f'<path d="M{_LEFT} {y:.1f}H{_RIGHT}" stroke="{_INK}" stroke-opacity="0.3"/>'
        yield _text(_LEFT - 8, y + 5, f"{percent}%", 'text-anchor="end"')
    yield from (_text(_x(budget), _BOTTOM + 20, f"{budget:,}", centred) for budget in BUDGETS)
    yield _text(middle, _BOTTOM + 39, "tokens of context", centred)


def _curves(outcomes: Outcomes) -> Iterator[str]:
    for name, own in outcomes.items():
        points = " ".join(f"{_x(each):.1f},{_y(fmean(own[each])):.1f}" for each in BUDGETS)
        yield _line(name, points)


def _legend(names: list[str], width: int) -> Iterator[str]:
    for number, name in enumerate(names):
        row, column = divmod(number, _LEGEND_COLUMNS)
        x, y = _LEFT + column * (width - _LEFT) // _LEGEND_COLUMNS, _LEGEND + 22 * row
        yield _line(name, f"{x},{y}h36")
        yield _text(x + 44, y + 5, TITLES[name], f'fill="{_STYLES[name][0]}"')


def _line(name: str, path: str) -> str:
    colour, dashes, width = _STYLES[name]
    stroke = f'stroke="{colour}" stroke-dasharray="{dashes}" stroke-width="{width}"'
    return f'<path d="M{path}" fill="none" {stroke}/>'


def _text(x: float, y: float, words: str, attributes: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {attributes}>{words}</text>'


def _x(budget: int) -> float:
    return _LEFT + (_RIGHT - _LEFT) * math.log(budget / BUDGETS[0], BUDGETS[-1] / BUDGETS[0])


def _y(share: float) -> float:
    return _BOTTOM - (_BOTTOM - _TOP) * share
