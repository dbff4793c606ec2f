"""Dates in figures, such as 03/04/25, whose order is settled from the whole file."""

import re
from collections.abc import Callable, Iterable
from datetime import date
from functools import cached_property, lru_cache
from typing import Literal, get_args

from bethink.errors import InputError
from bethink.importers.turns import Found, Turn
from bethink.language.times import full_year

Order = Literal["dmy", "mdy", "ymd"]
ORDERS: tuple[Order, ...] = get_args(Order)
_Figures = tuple[str, ...]

_FIGURES = re.compile(r"(?<![\d:+])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])\.?")
_YEAR_FIRST = re.compile(r"\D*\d{4}[/.-]")


def checked(order: object) -> Order:
    if known := next((each for each in ORDERS if each == str(order).lower()), None):
        return known
    raise InputError(f"{order!r:.40} is no order of a date. Use dmy, mdy or ymd.")


class Dates:
    """The file is read for its order only once a date needs it."""

    def __init__(self, read: Callable[[], Iterable[Found]], given: Order | None) -> None:
        self._read = read
        self._given = given

    def spelled_out(self, at: object) -> object:
        if not (found := _figures_in(at)):
            return at
        readings = {_day(found.group(1, 3, 4), order) for order in self._orders}
        if len(readings) > 1:
            raise InputError(
                f"In {found[0]!r} either number could be the month, and the rest of the file does "
                f"not tell. Pass --date-order {' or '.join(self._orders)}."
            )
        if not (day := readings.pop()):
            raise InputError(
                f"{found[0]!r} is no day, if read as {self._orders[0]} like the dates before it. "
                "Write it as they are, or as YYYY-MM-DD."
            )
        return f"{found.string[: found.start()]}{day} {found.string[found.end() :].strip()}"

    @cached_property
    def _orders(self) -> list[Order]:
        evidence, chat = _Evidence(), None
        for each in self._read():
            if isinstance(each, Turn):
                chat = each.chat
            if found := _figures_in(each.fields.get("at") if isinstance(each, Turn) else each.at):
                evidence.weigh(found, chat)
        return [self._given] if self._given in evidence.possible else evidence.likely()


class _Evidence:
    def __init__(self) -> None:
        self.possible = list(ORDERS)
        self._steps_back = dict.fromkeys(ORDERS, 0)
        self._lead = 0
        """How much oftener the last figure changes than the first."""
        self._has_stops = False
        self._last: tuple[_Figures, str | None] | None = None

    def weigh(self, found: re.Match[str], chat: str | None) -> None:
        figures = found.group(1, 3, 4)
        self.possible = [o for o in self.possible if _day(figures, o)] or self.possible
        self._has_stops = found[2] == "."
        if self._last and self._last[0] != figures:
            before, chat_before = self._last
            self._lead += (before[2] != figures[2]) - (before[0] != figures[0])
            for order in self.possible if chat and chat == chat_before else ():  # in time's order
                earlier, later = _day(before, order), _day(figures, order)
                self._steps_back[order] += bool(earlier and later and later < earlier)
        self._last = figures, chat

    def likely(self) -> list[Order]:
        tests: list[Callable[[Order], bool]] = [
            lambda order: order != "mdy" or not self._has_stops,  # nobody writes 12.31.2025
            lambda order: order != "ymd" or self._lead > 0,  # a short year seldom comes first
            lambda order: not self._steps_back[order],
        ]
        orders = self.possible
        for holds in tests:
            orders = list(filter(holds, orders)) or orders
        return orders


def _figures_in(at: object) -> re.Match[str] | None:
    is_open = isinstance(at, str) and not _YEAR_FIRST.match(at)
    return _FIGURES.search(str(at)) if is_open else None


@lru_cache(maxsize=64)
def _day(figures: _Figures, order: Order) -> date | None:
    parts = dict(zip(order, figures, strict=True))
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year = full_year(year)
    try:
        is_a_day = len(parts["y"]) > 1 and len(parts["d"]) <= 2
        return date(year, int(parts["m"]), int(parts["d"])) if is_a_day else None
    except ValueError:
        return None
