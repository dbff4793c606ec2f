"""Coordinates for the probability charts, in per cent of their box so that they fit any screen."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo

from bethink.memory.inspection import Point

_MAX_TICKS = 6
_MIN_DAYS_FOR_MONTH_TICKS = 75
_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600, 1200, 12_000, 24_000)


@dataclass(frozen=True)
class TimeAxis:
    """The horizontal axis of a chart."""

    start: datetime
    end: datetime

    def x(self, at: datetime) -> float:
        """Return the distance of a moment from the left edge."""
        return round(100 * ((at - self.start) / (self.end - self.start)), 2)

    def ticks(self, zone: tzinfo) -> list[tuple[float, str]]:
        """Return the position and label of each tick, leaving out any that would crowd an edge.

        Ticks fall on the first of a month, or at midnight if the axis is short.
        """
        is_short = (self.end - self.start).days < _MIN_DAYS_FOR_MONTH_TICKS
        ticks = self._day_ticks(zone) if is_short else self._month_ticks(zone)
        return [(self.x(at), label) for at, label in ticks if 3 < self.x(at) < 97]

    def _day_ticks(self, zone: tzinfo) -> Iterator[tuple[datetime, str]]:
        days = (self.end - self.start).days + 1
        midnight = self.start.astimezone(zone).replace(hour=0, minute=0, second=0, microsecond=0)
        for day in range(1, days + 1, math.ceil(days / _MAX_TICKS)):
            at = midnight + timedelta(days=day)
            yield at, f"{at.day} {at:%b}"

    def _month_ticks(self, zone: tzinfo) -> Iterator[tuple[datetime, str]]:
        ends = (self.start.astimezone(zone), self.end.astimezone(zone))
        first, last = (12 * at.year + at.month - 1 for at in ends)
        step = next(months for months in _MONTH_STEPS if last - first <= months * _MAX_TICKS)
        for month in range(first + step - first % step, last + 1, step):
            at = datetime(month // 12, month % 12 + 1, 1, tzinfo=zone)
            yield at, f"{at:%Y}" if step >= 12 else f"{at:%b} ’{at:%y}"


def time_axis(curves: Iterable[Sequence[Point]]) -> TimeAxis:
    """Return the axis for a chart's curves, which all begin and end at the same moments."""
    points = next(iter(curves))
    return TimeAxis(points[0].at, points[-1].at)


def colour_classes(values: Iterable[str]) -> dict[str, str]:
    """Return the CSS class that colours each value's curve and dots."""
    return {value: f"c{number}" for number, value in enumerate(values)}


def y(probability: float) -> float:
    """Return the distance of a probability from the top edge."""
    return round(100 * (1 - probability), 1)


def polyline(points: Sequence[Point]) -> str:
    """Return a curve as the `points` attribute of an SVG polyline."""
    axis = time_axis([points])
    return " ".join(f"{axis.x(at)},{y(probability)}" for at, probability in points)
