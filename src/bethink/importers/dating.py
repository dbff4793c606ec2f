"""Dates in figures, such as 03/04/25, whose order is settled from the whole file."""

import re
from collections.abc import Callable, Iterable
from functools import cached_property

from bethink.errors import InputError
from bethink.importers.turns import Found, Turn
from bethink.language.date_order import ORDERS, Evidence, Figures, Order, weekday_in

_FIGURES = re.compile(r"(?<![\d:+])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])\.?")
_YEAR_FIRST = re.compile(r"\D*\d{4}[/.-]")


class Dates:
    """The file is read for its order only once a date needs it."""

    def __init__(
        self, read: Callable[[], Iterable[Found]], given: Order | None, usual: Order | None
    ) -> None:
        self._read = read
        self._given = given
        self._usual = usual

    def spelled_out(self, at: object) -> object:
        if not (found := _figures_in(at)):
            return at
        figures = _as_written(found)
        readings = {figures.day(order) for order in self._orders}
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
        evidence, chat, previous_chat = Evidence(ORDERS), None, None
        for each in self._read():
            if isinstance(each, Turn):
                chat = each.chat
            if found := _figures_in(each.fields.get("at") if isinstance(each, Turn) else each.at):
                evidence.add(_as_written(found), is_later=bool(chat) and chat == previous_chat)
                previous_chat = chat
        return [self._given] if self._given in evidence.possible else evidence.likely(self._usual)


def _figures_in(at: object) -> re.Match[str] | None:
    is_open = isinstance(at, str) and not _YEAR_FIRST.match(at)
    return _FIGURES.search(str(at)) if is_open else None


def _as_written(found: re.Match[str]) -> Figures:
    return Figures((found[1], found[3], found[4]), found[2] == ".", weekday_in(found.string))
