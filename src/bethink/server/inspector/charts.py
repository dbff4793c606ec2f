"""Where the marks of a chart go, in per cent of its box, so that it fits a screen of any width."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from bethink.memory.inspection import Point

_MAX_TICKS = 6
_MONTHS_APART = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12_000, 24_000)


@dataclass(frozen=True)
class Axis:
    start: datetime
    end: datetime

    def x(self, at: datetime) -> float:
        return round(100 * ((at - self.start) / (self.end - self.start)), 2)

    def ticks(self, zone: tzinfo) -> list[tuple[float, str]]:
        """On the first of a month, or over a short span on days. None crowds an edge."""
        is_short = (self.end - self.start).days < 75
        marks = self._days(zone) if is_short else self._months(zone)
        return [(self.x(at), label) for at, label in marks if 3 < self.x(at) < 97]

    def _days(self, zone: tzinfo) -> Iterator[tuple[datetime, str]]:
        length = (self.end - self.start).days + 1
        midnight = self.start.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
        for number in range(1, length + 1, -(-length // _MAX_TICKS)):
            at = midnight + timedelta(days=number)
            yield at, f"{at.day} {at:%b}"

    def _months(self, zone: tzinfo) -> Iterator[tuple[datetime, str]]:
        ends = (self.start.astimezone(zone), self.end.astimezone(zone))
        first, last = (12 * at.year + at.month - 1 for at in ends)
        apart = next(each for each in _MONTHS_APART if last - first <= each * _MAX_TICKS)
        for month in range(first + apart - first % apart, last + 1, apart):
            at = datetime(month // 12, month % 12 + 1, 1, tzinfo=zone)
            yield at, f"{at:%Y}" if apart >= 12 else f"{at:%b} ’{at:%y}"


def axis(curves: Iterable[Sequence[Point]]) -> Axis:
    """The curves of one chart begin and end together."""
    points = next(iter(curves))
    return Axis(points[0].at, points[-1].at)


def colours(values: Iterable[str]) -> dict[str, str]:
    """The class of the style sheet that each value's marks take."""
    return {value: f"c{number}" for number, value in enumerate(values)}


def y(probability: float) -> float:
    return round(100 * (1 - probability), 1)


def line(points: Sequence[Point]) -> str:
    """As SVG's `points`."""
    along = axis([points])
    return " ".join(f"{along.x(at)},{y(probability)}" for at, probability in points)
