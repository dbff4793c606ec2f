"""Timestamps as programs and people write them."""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from typing import Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from bethink.errors import InputError
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import rows

# MERGED language/date_order: Which figure of 3/4/2025 is the month: one policy for arguments, files, messages and queries.
#
# An order is ruled out by a date that it cannot read. Among those that are left, full stops, the flow
# of a chat, a weekday and last the custom of the time zone decide. Nothing else is guessed.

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


# MERGED language/times: Timestamps as programs and people write them.

Moment = datetime | date | str

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MIN_UNIX_SECONDS = 10**8  # March 1973. Below it only whole days, such as 0, are taken for one
_DAY_SECONDS = 86_400
_YEARS = range(1000, 9000)  # leaves room for any arithmetic on dates
_COMPACT = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")  # as Unix time, none is near today
_CLOCK = re.compile(
    r"(?<![\d:+])(?P<hour>\d{1,2}):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r"\s*(?:(?P<half>[ap])\.?m\b\.?)?"
    r"\s*(?P<utc>(?:z|utc|gmt)\b)?\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?\b)?"
)
_BARE_HOUR = re.compile(r"(?<![\d:.])(\d\d?)(?= ?[ap]\.?m\b)")
_OTHER_CLOCK = re.compile(r"(?<=\s)(\d\d?)[.h](\d\d)(?:\.(\d\d))?(?= ?(?:[ap]\.?m\.?|uhr)?$)")
_FILLER = {"on", "at", "of", "t", "st", "nd", "rd", "th", *WEEKDAYS, *(d[:3] for d in WEEKDAYS)}
_FILLER |= {"de", "del", "er", "um", "uhr", "a", "à", "às", "las", "om", "alle", *"年月日년월일"}
_FILLER |= {"tues", "weds", "thur", "thurs"}
_RESPELLINGS = [
    (re.compile(pattern), respelled)
    for pattern, respelled in {
        "\u2212": "-",
        r"(?<![a-z])([ap])\.\s?m\b\.?": r"\1m",
        r"(?<=[+-]\d\d)(:?\d\d) ?(?:\([^()]*\)|\[[^\[\]]*\]|[a-z]{3,4})$": r"\1",  # its zone's name
        r"(?<=\d{4}):(?=\d\d:\d\d:\d\d\b(?: ?[+-]\d{4})?$)": " ",  # a web server's log
        r"(?<=\d{4}-\d\d-\d\d)[t_ ](\d\d)-(\d\d)-(\d\d)": r" \1:\2:\3",  # a file's name
        r"(\d\d?)[時时시] ?(\d\d)[分분]": r"\1:\2",
        r"(?:上午|午前|오전) ?([\d:]+)": r" \1 am",
        r"(?:下午|午後|오후) ?([\d:]+)": r" \1 pm",
    }.items()
]
# Hours from UTC. CST, IST, BST and others each stand for several zones.
_OFFSETS = {"est": -5, "edt": -4, "mdt": -6, "pst": -8, "pdt": -7, "cet": 1, "cest": 2, "eet": 2}
_OFFSETS |= {"eest": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
_ZONE = re.compile(rf"(?<=[\dm]) \(?({'|'.join(_OFFSETS)})\b\)?")


def month_number(word: str) -> int | None:
    """For a month's English name in lower case, whole or cut to three letters or more."""
    found = (n for n, name in enumerate(MONTHS, 1) if len(word) >= 3 and name.startswith(word))
    return next(found, None)


def zone(name: tzinfo | str) -> tzinfo:
    if isinstance(name, tzinfo):
        return name
    try:
        return UTC if name in ("UTC", "utc") else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise InputError(f"{name!r} is no time zone. Use a name such as Europe/Lisbon.") from None


def microseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1)


def from_microseconds(count: int) -> datetime:
    return _EPOCH + timedelta(microseconds=count)


def from_unix(count: float) -> datetime:
    """Return the moment of a Unix time in seconds, or in a finer unit."""
    while 1e11 <= abs(count) < 1e20:  # as seconds, past the year 5000
        count /= 1000
    try:
        return _EPOCH + timedelta(seconds=count)
    except (ValueError, OverflowError) as error:
        raise _unreadable(count) from error


def aware(value: object, default: tzinfo, *, end_of_day: bool = False) -> datetime:
    """Return the moment with a fixed UTC offset, which decides the day that it falls on.

    A time that names no zone is in `default`. Unix time and UTC say nothing of where the speaker
    was, so they are moved to that zone. Any other offset is kept. A bare day means its start, or
    its end if `end_of_day` is set.
    """
    moment = parse(value, usual_in(default))
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.max if end_of_day else time.min)
    if moment.utcoffset() is None:
        moment = moment.replace(tzinfo=default)
    elif _is_utc(moment):
        moment = moment.astimezone(default)
    if moment.year not in _YEARS:
        raise _unreadable(value)
    return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta()), fold=0)


def parse(value: object, usual: Order | None = None) -> datetime | date:
    """Read a datetime, a date, Unix time, ISO 8601, or a spelling such as "4 March 2025, 9:00".

    `usual` is the order of day and month in a date that does not show its own.
    """
    try:
        moment = _parse(value, usual)
        if moment.year in _YEARS:
            return moment
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise _unreadable(value) from error
    raise _unreadable(value)


def ambiguous(text: str) -> InputError:
    """Return the error for a date whose order of day and month nothing settles."""
    return InputError(
        f"In {text!r:.100} either number could be the month. Write the date as YYYY-MM-DD."
    )


def _is_utc(moment: datetime) -> bool:
    """London's winter has no offset either, but it is the time of a place."""
    return not moment.utcoffset() and moment.tzname() not in ("GMT", "WET")


def _parse(value: object, usual: Order | None) -> datetime | date:
    if isinstance(value, date):
        return value
    if compact := _COMPACT.fullmatch(str(value).strip()):
        day, clock = compact.groups()
        return datetime.fromisoformat(f"{day}T{clock}") if clock else date.fromisoformat(day)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _unix(value)
    if not isinstance(value, str) or len(value) > 100:
        raise _unreadable(value)
    text = value.strip()
    if re.fullmatch(r"\d{9,}(\.\d+)?", text):
        return _unix(float(text))
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return date.fromisoformat(text)
    if _OTHER_CLOCK.search(text):  # to `fromisoformat`, 19.30 is just past seven
        return _spelled(text, usual)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _spelled(text, usual)


def _unix(count: float) -> datetime:
    """Read a bare number, which may have been meant as something else, such as the year 2025."""
    if abs(count) < _MIN_UNIX_SECONDS and count % _DAY_SECONDS:
        raise InputError(
            f"{count!r} is too small to be a Unix time. "
            "Write the day as 2025-03-04, or the time as 2025-03-04T09:00+01:00."
        )
    return from_unix(count)


@cached(64)  # the messages of one conversation often share a time
def _spelled(text: str, usual: Order | None) -> datetime | date:
    lowered = text.lower()
    for pattern, respelled in _RESPELLINGS:
        lowered = pattern.sub(respelled, lowered)
    lowered = _BARE_HOUR.sub(r"\1:00", lowered)
    lowered = _ZONE.sub(lambda found: f" {_OFFSETS[found[1]]:+03}:00", lowered)
    lowered = _OTHER_CLOCK.sub(lambda found: ":".join(found.groups("00")), lowered)
    clock = _CLOCK.search(lowered)
    if clock is None:
        return _day(lowered, text, usual)
    day = _day(f"{lowered[: clock.start()]} {lowered[clock.end() :]}", text, usual)
    hour = int(clock["hour"])
    if clock["half"] and hour <= 12:
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    offset = timedelta(hours=int(clock["hours"] or 0), minutes=int(clock["minutes"] or 0))
    given = timezone(-offset if clock["sign"] == "-" else offset)
    fraction = int((clock["fraction"] or "").ljust(6, "0")[:6])
    clock_time = time(hour, int(clock["minute"]), int(clock["second"] or 0), fraction)
    return datetime.combine(day, clock_time, given if clock["utc"] or clock["sign"] else None)


def _day(text: str, whole: str, usual: Order | None) -> date:
    parts = [part for part in re.findall(r"\d+|[^\W\d]+", text) if part not in _FILLER]
    if re.fullmatch(r"(\d\d? [^\W\d]+|[^\W\d]+ \d\d?) \d\d", " ".join(parts)):
        parts[2] = str(full_year(int(parts[2])))  # 4-Mar-25, as a spreadsheet writes it
    years = [part for part in parts if len(part) == 4 and part.isdigit()]
    if len(parts) != 3 or len(years) != 1:
        raise _unreadable(whole)
    first, second = (part for part in parts if part != years[0])
    if named := _any_month(first):
        month, day = named, int(second)
    elif named := _any_month(second):
        month, day = named, int(first)
    elif parts[0] == years[0]:
        month, day = int(first), int(second)
    else:
        has_stops = re.search(r"\d\. ?\d", text) is not None
        figures = Figures((first, second, years[0]), has_stops, weekday_in(text))
        return _day_in_figures(figures, whole, usual)
    return date(int(years[0]), month, day)


def _day_in_figures(figures: Figures, whole: str, usual: Order | None) -> date:
    order = order_of(figures, usual)
    days = {figures.day(each) for each in ([order] if order else ("dmy", "mdy"))}
    if len(days) > 1:
        raise ambiguous(whole)
    if (day := days.pop()) is None:
        raise _unreadable(whole)
    return day


def _any_month(word: str) -> int | None:
    """Also in other languages, if what there is of the name fits only one."""
    if not word[2:] or word.isdigit():
        return None
    months = enumerate(rows("months"), 1)
    fitting = {n for n, names in months if any(name.startswith(word) for name in names)}
    return month_number(word) or (fitting.pop() if len(fitting) == 1 else None)


def _unreadable(value: object) -> InputError:
    return InputError(
        f"{value!r:.60} cannot be read as a time. Write it as 2025-03-04 or 2025-03-04T09:00+01:00."
    )
