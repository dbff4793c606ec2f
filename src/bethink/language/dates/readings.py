"""What a phrase means before its surroundings are weighed."""

from collections.abc import Callable, Iterable, Iterator
from datetime import date
from enum import Enum, auto
from typing import NamedTuple

from bethink.language.dates.spans import DAYS_IN, Days, Unit, period

_MOST_TURNS = 9  # a 29 February can be eight years from the next


class Doubt(Enum):
    """How the same words could be something other than a date."""

    NONE = auto()
    NAME = auto()  # "a Friday"
    MONTH = auto()  # "April said"
    SEASON = auto()  # "spring water"
    HOLIDAY = auto()  # "an Easter egg"
    WEEKEND = auto()  # "the weekend rate"
    DAY = auto()  # "the 3rd floor", "sat down", "7/10 stars"
    FRACTION = auto()  # "by 1/2"
    YEAR = auto()  # "2000 words"
    YEARS = auto()  # "2000-2050 calories"
    DECADE = auto()  # "highs in the 90s"
    SERIES = auto()  # "my last week"
    WINDOW = auto()  # "the next week, we left"
    ELAPSED = auto()  # "built in two weeks"
    CHANGE = auto()  # "moved from Monday to Friday"
    LENGTH = auto()  # "22 days from 10 January to 1 February"
    HABIT = auto()  # "open Monday to Friday"


class Cycle(NamedTuple):
    """Days that come round each week, month or year."""

    unit: Unit
    within: Callable[[date], Days | None]
    """The turn that begins in the week, month or year with this first day, if there is one."""
    doubt: Doubt = Doubt.NONE
    relative: bool = True

    def turn(self, day: date, steps: int = 0) -> Days | None:
        return self.within(period(day, self.unit, steps).first)

    def begun(self, day: date) -> Iterator[Days]:
        """The turns that begin on or before the day, latest first."""
        return (days for days in self._turns(day, range(0, -_MOST_TURNS, -1)) if days.first <= day)

    def unfinished(self, day: date) -> Iterator[Days]:
        """The turns that end on or after the day, earliest first."""
        return (days for days in self._turns(day, range(-1, _MOST_TURNS)) if days.last >= day)

    def previous(self, day: date) -> Days | None:
        return next((days for days in self.begun(day) if days.last < day), None)

    def following(self, day: date) -> Days | None:
        return next((days for days in self.unfinished(day) if days.first > day), None)

    def _turns(self, day: date, steps: Iterable[int]) -> Iterator[Days]:
        return filter(None, (self.turn(day, step) for step in steps))


class Reading(NamedTuple):
    past: Days
    future: Days
    relative: bool = True
    doubt: Doubt = Doubt.NONE
    cycle: Cycle | None = None
    """Kept while the words leave the turn open, so that the other end of a range can settle it."""


def certain(
    days: Days | None, doubt: Doubt = Doubt.NONE, *, relative: bool = True
) -> Reading | None:
    return Reading(days, days, relative, doubt) if days else None


def either(past: Days | None, future: Days | None, *, relative: bool) -> Reading | None:
    return Reading(past, future, relative) if past and future else None


def nearest(cycle: Cycle, today: date) -> Reading | None:
    """The latest turn that has begun, and the first that is not over."""
    past, future = next(cycle.begun(today), None), next(cycle.unfinished(today), None)
    if cycle.unit == "week" and past == (today, today):  # the speaker would have said "today"
        past, future = cycle.previous(today), cycle.following(today)
    return Reading(past, future, cycle.relative, cycle.doubt, cycle) if past and future else None


def current(cycle: Cycle, today: date) -> Reading | None:
    """For "this": the turn of this week or year, or one just across its edge."""
    past, future = next(cycle.begun(today), None), next(cycle.unfinished(today), None)
    if not past or not future:
        return None
    own, reach = cycle.turn(today), DAYS_IN[cycle.unit] // 2
    if past != own and (today - past.last).days > reach:
        past = future
    elif future != own and (future.first - today).days > reach:
        future = past
    return Reading(past, future)


def mapped(reading: Reading, change: Callable[[Days], Days | None], today: date) -> Reading | None:
    """Such as the end of a month. That of "June" is the latest that has itself begun."""
    if (cycle := reading.cycle) is None or cycle.unit == "week":
        return either(change(reading.past), change(reading.future), relative=reading.relative)

    def within(first: date) -> Days | None:
        days = cycle.within(first)
        return change(days) if days else None

    return nearest(Cycle(cycle.unit, within, relative=cycle.relative), today)
