"""Which figure of 3/4/2025 is the month: one policy for arguments, files, messages and queries.

An order is ruled out by a date that it cannot read. Among those that are left, full stops, the flow
of a chat, a weekday and last the custom of the time zone decide. Nothing else is guessed.
"""

import re
from collections.abc import Callable
from datetime import date, tzinfo
from typing import Literal, NamedTuple, get_args

from bethink.errors import InputError

Order = Literal["dmy", "mdy", "ymd"]
ORDERS: tuple[Order, ...] = get_args(Order)

WEEKDAY = re.compile(
    r"\b(?:mon|tues?|wed(?:nes|s)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b", re.IGNORECASE
)
_OPEN_DATE = re.compile(
    r"(?<![\d/])(?:0?[1-9]|1[0-2])(?:/(?:0?[1-9]|1[0-2])|-(?:0?[1-9]|1[0-2])-\d{4})(?!\d)"
)
_WEEKDAY_STARTS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")

# The United States, its territories, and the few countries that write dates as it does.
_MONTH_FIRST_ZONES = re.compile(
    r"US/.*|Navajo|Asia/Manila"
    r"|America/(?:(?:Indiana|Kentucky|North_Dakota)/.*|New_York|Chicago|Denver|Los_Angeles|Phoenix"
    r"|Anchorage|Detroit|Boise|Adak|Atka|Juneau|Menominee|Metlakatla|Nome|Sitka|Yakutat|Shiprock"
    r"|Indianapolis|Fort_Wayne|Knox_IN|Louisville|Puerto_Rico|St_Thomas|Virgin)"
    r"|Pacific/(?:Honolulu|Johnston|Guam|Saipan|Pago_Pago|Samoa|Midway|Wake)"
)
# Both orders are in use there, or the year comes first.
_UNDECIDED_ZONES = re.compile(
    r"America/(?:Toronto|Montreal|Vancouver|Edmonton|Winnipeg|Halifax|St_Johns|Regina|Moncton"
    r"|Atikokan|Blanc-Sablon|Cambridge_Bay|Creston|Dawson|Dawson_Creek|Fort_Nelson|Glace_Bay"
    r"|Goose_Bay|Inuvik|Iqaluit|Rankin_Inlet|Resolute|Swift_Current|Thunder_Bay|Whitehorse"
    r"|Yellowknife|Panama|Belize|Cayman)"
    r"|Asia/(?:Shanghai|Chongqing|Harbin|Urumqi|Taipei|Tokyo|Seoul|Pyongyang|Ulaanbaatar|Hovd"
    r"|Tehran|Kabul|Kathmandu|Katmandu|Thimphu)"
    r"|Europe/(?:Budapest|Vilnius)|Pacific/(?:Majuro|Kwajalein|Chuuk|Pohnpei|Kosrae|Palau)"
)
_DAY_FIRST_ZONES = re.compile(
    r"(?:Africa|America|Asia|Atlantic|Australia|Brazil|Chile|Europe|Indian|Mexico|Pacific)/.*"
    r"|GB|Eire|NZ|Israel|Poland|Portugal|Singapore|Turkey"
)


class Figures(NamedTuple):
    """A date in figures as it was written, such as "Tue 3/4/25"."""

    parts: tuple[str, str, str]
    has_stops: bool = False
    weekday: int | None = None

    def day(self, order: Order) -> date | None:
        """Return the day that the figures name in this order, if there is such a day."""
        parts = dict(zip(order, self.parts, strict=True))
        if len(parts["y"]) < 2 or len(parts["d"]) > 2:
            return None
        year = full_year(int(parts["y"])) if len(parts["y"]) == 2 else int(parts["y"])
        try:
            return date(year, int(parts["m"]), int(parts["d"]))
        except ValueError:
            return None


class Evidence:
    """What some dates by one writer show of their order."""

    def __init__(self, orders: tuple[Order, ...] = ("dmy", "mdy")) -> None:
        self.possible = list(orders)
        self._going_back = set[Order]()
        self._on_wrong_weekdays = set[Order]()
        self._lead = 0
        """How much more often the last figure changes than the first."""
        self._last: Figures | None = None

    def add(self, figures: Figures, *, is_later: bool = False) -> None:
        """Weigh one more date. `is_later` says that it cannot be before the previous one."""
        last, self._last = self._last, figures
        if figures == last:
            return
        days = {order: day for order in self.possible if (day := figures.day(order))}
        self.possible = list(days) or self.possible
        for order, day in days.items():
            if figures.weekday not in (None, day.weekday()):
                self._on_wrong_weekdays.add(order)
            if last and is_later and day < (last.day(order) or day):
                self._going_back.add(order)
        if last:
            self._lead += (last.parts[2] != figures.parts[2]) - (last.parts[0] != figures.parts[0])

    def likely(self, usual: Order | None = None) -> list[Order]:
        """Return the orders that remain. `usual` is the custom of the time zone, if it has one."""
        has_stops = self._last is not None and self._last.has_stops
        tests: list[Callable[[Order], bool]] = [
            lambda order: order != "mdy" or not has_stops,  # nobody writes 12.31.2025
            lambda order: order != "ymd" or self._lead > 0,  # a short year seldom comes first
            lambda order: order not in self._going_back,
            lambda order: order not in self._on_wrong_weekdays,
            lambda order: order == usual,
        ]
        orders = self.possible
        for holds in tests:
            orders = list(filter(holds, orders)) or orders
        return orders


def order_of(figures: Figures, usual: Order | None = None) -> Order | None:
    """Return the order of one date by itself, or None if either figure could be the month."""
    evidence = Evidence()
    evidence.add(figures)
    first, *others = evidence.likely(usual)
    return None if others else first


def usual_in(zone: tzinfo) -> Order | None:
    """Return the order that people write in a time zone. UTC and bare offsets have none."""
    name = str(zone)
    if _MONTH_FIRST_ZONES.fullmatch(name):
        return "mdy"
    if _DAY_FIRST_ZONES.fullmatch(name) and not _UNDECIDED_ZONES.fullmatch(name):
        return "dmy"
    return None


def has_open_date(text: str) -> bool:
    """Return whether the text may have a date in which either figure could be the month."""
    return _OPEN_DATE.search(text) is not None


def weekday_in(text: str) -> int | None:
    """Return the first weekday that the text names in English, with Monday as 0."""
    found = WEEKDAY.search(text)
    return _WEEKDAY_STARTS.index(found[0][:3].casefold()) if found and found[0].isascii() else None


def full_year(short: int) -> int:
    """Return the year that two figures stand for, as POSIX reads them."""
    return short + (2000 if short < 69 else 1900)


def checked(order: object) -> Order:
    """Return the order that a user named."""
    if known := next((each for each in ORDERS if each == str(order).lower()), None):
        return known
    raise InputError(f"{order!r:.40} is no order of a date. Use dmy, mdy or ymd.")
