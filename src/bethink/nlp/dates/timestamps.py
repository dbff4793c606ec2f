"""Parse timestamps, and decide which number of a date such as 3/4/2025 is the month.

Unix time and ISO 8601 are parsed by the standard library. Other spellings go to dateutil, which is
imported only when one is met. Left to itself, dateutil guesses the order of day and month, fills in
missing fields and ignores unknown time zones, so it is given only text that has been checked to
hold a whole date and at most one time.

One policy for the order of day and month serves arguments, files, messages and queries. An order is
ruled out by any date that is impossible in it. Among the orders that remain, these decide in turn:
full stops between the numbers, the sequence of a chat's messages, a weekday, and the custom of the
time zone. If none of them does, the date is ambiguous.
"""

import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from bethink.errors import InputError
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import word_rows

if TYPE_CHECKING:
    from dateutil.parser import parser

Moment = datetime | date | str
DateOrder = Literal["dmy", "mdy", "ymd"]
DATE_ORDERS: tuple[DateOrder, ...] = get_args(DateOrder)

MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
WEEKDAY_PATTERN = re.compile(
    r"\b(?:mon|tues?|wed(?:nes|s)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b", re.IGNORECASE
)
_WEEKDAY_PREFIXES = tuple(name[:3] for name in WEEKDAYS)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MIN_UNIX_SECONDS = 10**8  # March 1973. A smaller number must be a whole day, such as 0.
_SECONDS_PER_DAY = 86_400
_VALID_YEARS = range(1000, 9000)  # This leaves room for any arithmetic on dates.
_MAX_TIMESTAMP_CHARS = 100
# YYYYMMDD, with or without a time. Read as Unix time, no such number is near the present.
_COMPACT_DATE = re.compile(r"((?:19|20)\d{6})(\d{4}|\d{6})?")

# Hours from UTC. CST, IST, BST and others are left out because each stands for several zones.
_ZONE_OFFSETS = {"est": -5, "edt": -4, "mdt": -6, "pst": -8, "pdt": -7, "cet": 1, "cest": 2}
_ZONE_OFFSETS |= {"eet": 2, "eest": 3, "jst": 9, "kst": 9, "aest": 10, "aedt": 11}
# This separates the time from the date. An unknown zone stays behind, and makes the date invalid.
_CLOCK = re.compile(
    rf"""(?<![\d:+])(?P<time>\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?)
        (?:\s*(?P<am_pm>[ap]m)\b\.?)?
        (?: (?<!\.)[ ]\(?(?P<zone>{"|".join(_ZONE_OFFSETS)})\b
          | \s*(?P<utc>(?:z|utc|gmt)\b)?\s*(?P<offset>[+-]\d\d?(?::?\d\d)?\b)?
        )""",
    re.VERBOSE,
)
# A time such as 19.30 or 19h30 at the end of the text.
_DOTTED_CLOCK = re.compile(r"(?<=\s)(\d\d?)[.h](\d\d)(?:\.(\d\d))?(?= ?(?:[ap]\.?m\.?|uhr)?$)")
# The name of a zone after its offset, as in "+0100 (CET)".
_TRAILING_NAME = re.compile(r"(?<=[+-]\d\d)(:?\d\d) ?(?P<name>\([^()]*\)|\[[^\[\]]*\]|[a-z]{3,4})$")
_DOTTED_AM_PM = re.compile(r"(?<![a-z])([ap])\.\s?m\b\.?")
# These put other ways of writing a time into the form that `_CLOCK` finds.
_CLOCK_RESPELLINGS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in {
        r"(?<=\d{4}):(?=\d\d:\d\d:\d\d\b(?: ?[+-]\d{4})?$)": " ",  # in a web server's log
        r"(?<=\d{4}-\d\d-\d\d)[t_ ](\d\d)-(\d\d)-(\d\d)": r" \1:\2:\3",  # in a file's name
        r"(\d\d?)[時时시] ?(\d\d)[分분]": r"\1:\2",
        r"(?:上午|午前|오전) ?([\d:]+)": r" \1 am",
        r"(?:下午|午後|오후) ?([\d:]+)": r" \1 pm",
        r"(?<![\d:.])(\d\d?)(?= ?[ap]m\b)": r"\1:00",
    }.items()
]
_FILLER_WORDS = {"on", "at", "of", "t", "st", "nd", "rd", "th", *"年月日년월일"}
_FILLER_WORDS |= {"de", "del", "er", "um", "uhr", "a", "à", "às", "las", "om", "alle"}
_FILLER_WORDS |= {*WEEKDAYS, *_WEEKDAY_PREFIXES, "tues", "weds", "thur", "thurs"}

_AMBIGUOUS_DATE = re.compile(
    r"(?<![\d/])(?:0?[1-9]|1[0-2])(?:/(?:0?[1-9]|1[0-2])|-(?:0?[1-9]|1[0-2])-\d{4})(?!\d)"
)
# The United States, its territories, and the few countries that write dates as it does.
_MONTH_FIRST_ZONES = re.compile(
    r"US/.*|Navajo|Asia/Manila"
    r"|America/(?:(?:Indiana|Kentucky|North_Dakota)/.*|New_York|Chicago|Denver|Los_Angeles|Phoenix"
    r"|Anchorage|Detroit|Boise|Adak|Atka|Juneau|Menominee|Metlakatla|Nome|Sitka|Yakutat|Shiprock"
    r"|Indianapolis|Fort_Wayne|Knox_IN|Louisville|Puerto_Rico|St_Thomas|Virgin)"
    r"|Pacific/(?:Honolulu|Johnston|Guam|Saipan|Pago_Pago|Samoa|Midway|Wake)"
)
# In these zones both orders are in use, or the year comes first.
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


def to_aware_datetime(value: object, default: tzinfo, *, end_of_day: bool = False) -> datetime:
    """Parse a timestamp into a datetime with a fixed UTC offset, which decides its calendar day.

    A time without a zone is taken to be in `default`. Unix time and UTC do not say where the
    speaker was, so they are converted to that zone. Any other offset is preserved. A date without a
    time means the start of that day, or its end if `end_of_day` is set.
    """
    moment = parse_timestamp(value, customary_date_order(default))
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.max if end_of_day else time.min)
    if moment.utcoffset() is None:
        moment = moment.replace(tzinfo=default)
    elif _is_utc(moment):
        moment = moment.astimezone(default)
    if moment.year not in _VALID_YEARS:
        raise _unreadable_error(value)
    return moment.replace(tzinfo=timezone(moment.utcoffset() or timedelta()), fold=0)


def parse_timestamp(value: object, default_order: DateOrder | None = None) -> datetime | date:
    """Parse a datetime, a date, Unix time, ISO 8601, or text such as "4 March 2025, 9:00".

    Args:
        default_order: The order of day and month in a date that does not show its own.

    Raises:
        InputError: The value is not a whole date, or either number could be the month.
    """
    try:
        moment = _parse_value(value, default_order)
        if moment.year in _VALID_YEARS:
            return moment
    except InputError:
        raise
    except (ValueError, OverflowError) as error:
        raise _unreadable_error(value) from error
    raise _unreadable_error(value)


def parse_timezone(name: tzinfo | str) -> tzinfo:
    """Return the time zone with this IANA name. A `tzinfo` is returned unchanged."""
    if isinstance(name, tzinfo):
        return name
    try:
        return UTC if name in ("UTC", "utc") else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, TypeError, OSError):
        raise InputError(
            f"There is no time zone named {name!r}. Use a name such as Europe/Lisbon."
        ) from None


def to_microseconds(moment: datetime) -> int:
    """Return the number of microseconds from the Unix epoch to an aware datetime."""
    return (moment - _EPOCH) // timedelta(microseconds=1)


def from_microseconds(count: int) -> datetime:
    """Return the UTC datetime that is this many microseconds after the Unix epoch."""
    return _EPOCH + timedelta(microseconds=count)


def from_unix(count: float) -> datetime:
    """Convert Unix time to a UTC datetime. Its size shows whether it is in seconds or finer."""
    while 1e11 <= abs(count) < 1e20:  # In seconds, this would be after the year 5000.
        count /= 1000
    try:
        return _EPOCH + timedelta(seconds=count)
    except (ValueError, OverflowError) as error:
        raise _unreadable_error(count) from error


class NumericDate(NamedTuple):
    """A date written in numbers, such as "Tue 3/4/25", before its order has been decided."""

    parts: tuple[str, str, str]
    has_full_stops: bool = False
    weekday: int | None = None

    def to_date(self, order: DateOrder) -> date | None:
        """Return the date that the numbers make in this order, or None if there is no such day."""
        parts = dict(zip(order, self.parts, strict=True))
        if len(parts["y"]) < 2 or len(parts["d"]) > 2:
            return None
        year = _expand_year(int(parts["y"])) if len(parts["y"]) == 2 else int(parts["y"])
        try:
            return date(year, int(parts["m"]), int(parts["d"]))
        except ValueError:
            return None


class DateOrderEvidence:
    """Collects what one writer's dates show about the order of day, month and year."""

    def __init__(self, orders: tuple[DateOrder, ...] = ("dmy", "mdy")) -> None:
        self.possible = list(orders)
        self._out_of_sequence = set[DateOrder]()
        self._on_wrong_weekday = set[DateOrder]()
        self._extra_last_changes = 0
        """How many more times the last number has changed than the first."""
        self._previous: NumericDate | None = None

    def add(self, written: NumericDate, *, is_later: bool = False) -> None:
        """Take one more date into account. Set `is_later` if it cannot precede the previous one."""
        previous, self._previous = self._previous, written
        if written == previous:
            return
        days = {order: day for order in self.possible if (day := written.to_date(order))}
        self.possible = list(days) or self.possible
        for order, day in days.items():
            if written.weekday not in (None, day.weekday()):
                self._on_wrong_weekday.add(order)
            if previous and is_later and day < (previous.to_date(order) or day):
                self._out_of_sequence.add(order)
        if previous and previous.parts[2] != written.parts[2]:
            self._extra_last_changes += 1
        if previous and previous.parts[0] != written.parts[0]:
            self._extra_last_changes -= 1

    def likely_orders(self, default_order: DateOrder | None = None) -> list[DateOrder]:
        """Return the orders that best fit the dates so far. `default_order` breaks a tie."""
        has_full_stops = self._previous is not None and self._previous.has_full_stops
        preferences: list[Callable[[DateOrder], bool]] = [
            # Nobody writes 12.31.2025.
            lambda order: order != "mdy" or not has_full_stops,
            # A two-digit year seldom comes first, and the day changes more often than the year.
            lambda order: order != "ymd" or self._extra_last_changes > 0,
            lambda order: order not in self._out_of_sequence,
            lambda order: order not in self._on_wrong_weekday,
            lambda order: order == default_order,
        ]
        orders = self.possible
        for is_preferred in preferences:
            orders = list(filter(is_preferred, orders)) or orders
        return orders


def infer_date_order(
    written: NumericDate, default_order: DateOrder | None = None
) -> DateOrder | None:
    """Return the order of a single date, or None if either number could be the month."""
    evidence = DateOrderEvidence()
    evidence.add(written)
    first, *others = evidence.likely_orders(default_order)
    return None if others else first


def customary_date_order(zone: tzinfo) -> DateOrder | None:
    """Return the date order that is customary in a time zone. UTC and bare offsets have none."""
    name = str(zone)
    if _MONTH_FIRST_ZONES.fullmatch(name):
        return "mdy"
    if _DAY_FIRST_ZONES.fullmatch(name) and not _UNDECIDED_ZONES.fullmatch(name):
        return "dmy"
    return None


def parse_date_order(order: object) -> DateOrder:
    """Return the date order that a user named, in lower case, or raise `InputError`."""
    if known := next((each for each in DATE_ORDERS if each == str(order).lower()), None):
        return known
    raise InputError(f"{order!r:.40} is not a date order. Use dmy, mdy or ymd.")


def has_ambiguous_date(text: str) -> bool:
    """Return whether the text may contain a date in which either number could be the month."""
    return _AMBIGUOUS_DATE.search(text) is not None


def find_weekday(text: str) -> int | None:
    """Return the first weekday that the text names in English, with Monday as 0."""
    match = WEEKDAY_PATTERN.search(text)
    if match is None or not match[0].isascii():
        return None
    return _WEEKDAY_PREFIXES.index(match[0][:3].casefold())


def ambiguous_date_error(text: str) -> InputError:
    """Return the error for a date whose order of day and month cannot be decided."""
    return InputError(
        f"In {text!r:.100} either number could be the month. Write the date as YYYY-MM-DD."
    )


def _parse_value(value: object, default_order: DateOrder | None) -> datetime | date:
    if isinstance(value, date):
        return value
    if compact := _COMPACT_DATE.fullmatch(str(value).strip()):
        day, clock = compact.groups()
        return datetime.fromisoformat(f"{day}T{clock}") if clock else date.fromisoformat(day)
    if isinstance(value, int | float) and not isinstance(value, bool):
        return _parse_number(value)
    if not isinstance(value, str) or len(value) > _MAX_TIMESTAMP_CHARS:
        raise _unreadable_error(value)
    text = value.strip()
    if re.fullmatch(r"\d{9,}(\.\d+)?", text):
        return _parse_number(float(text))
    if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
        return date.fromisoformat(text)
    if _DOTTED_CLOCK.search(text):  # `fromisoformat` would read 19.30 as just after 19:00.
        return _parse_text(text, default_order)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return _parse_text(text, default_order)


def _parse_number(count: float) -> datetime:
    """Parse Unix time, but refuse a small number, which may be a year or something else."""
    if abs(count) < _MIN_UNIX_SECONDS and count % _SECONDS_PER_DAY:
        raise InputError(
            f"{count!r} is too small to be a Unix time. "
            "Write the day as 2025-03-04, or the time as 2025-03-04T09:00+01:00."
        )
    return from_unix(count)


@cached(64)  # The messages of one conversation often share a timestamp.
def _parse_text(text: str, default_order: DateOrder | None) -> datetime | date:
    """Parse a timestamp that is neither ISO 8601 nor a number."""
    normalized, trailing_name = _normalize(text)
    clock = _CLOCK.search(normalized)
    day = _prepare_date(_CLOCK.sub(" ", normalized, count=1), text, default_order)
    moment = _dateutil_parser().parse(
        f"{day} {_prepare_clock(clock)}" if clock else day,
        default=_EPOCH.replace(tzinfo=None),  # This supplies only the missing parts of the time.
        tzinfos=_fixed_zone,
    )
    if clock is None:
        return moment.date()
    if moment.tzinfo is None and _significant_parts(trailing_name):
        raise _unreadable_error(text)  # In "10:00 24-03-2025 CST", the name follows no offset.
    return moment


def _normalize(text: str) -> tuple[str, str]:
    """Return the text in lower case with its time respelled, and any zone name cut from its end."""
    text = _DOTTED_AM_PM.sub(r"\1m", text.lower().replace("\u2212", "-"))
    trailing_name = ""
    if match := _TRAILING_NAME.search(text):
        text, trailing_name = text[: match.end(1)], match["name"]
    for pattern, replacement in _CLOCK_RESPELLINGS:
        text = pattern.sub(replacement, text)
    return _DOTTED_CLOCK.sub(lambda match: ":".join(match.groups("00")), text), trailing_name


def _prepare_date(text: str, original: str, default_order: DateOrder | None) -> str:
    """Reduce a date to a day, a month and a full year that dateutil can read in only one way."""
    parts = _significant_parts(text)
    if re.fullmatch(r"(\d\d? [^\W\d]+|[^\W\d]+ \d\d?) \d\d", " ".join(parts)):
        parts[2] = str(_expand_year(int(parts[2])))  # Spreadsheets write 4-Mar-25.
    years = [part for part in parts if len(part) == 4 and part.isdigit()]
    if len(parts) != 3 or len(years) != 1:
        raise _unreadable_error(original)
    if parts[0] in years or not "".join(parts).isdigit():
        # dateutil would take a padded day such as 004 for a second year.
        return "-".join(str(int(p)) if p.isdecimal() and p not in years else p for p in parts)
    first, second = (part for part in parts if part not in years)
    has_full_stops = re.search(r"\d\. ?\d", text) is not None
    written = NumericDate((first, second, years[0]), has_full_stops, find_weekday(text))
    return _resolve_numeric_date(written, original, default_order).isoformat()


def _significant_parts(text: str) -> list[str]:
    """Return the numbers and words of the text, without weekdays and other filler."""
    return [part for part in re.findall(r"\d+|[^\W\d]+", text) if part not in _FILLER_WORDS]


def _resolve_numeric_date(
    written: NumericDate, original: str, default_order: DateOrder | None
) -> date:
    order = infer_date_order(written, default_order)
    days = {written.to_date(each) for each in ([order] if order else ("dmy", "mdy"))}
    if len(days) > 1:
        raise ambiguous_date_error(original)
    if (day := days.pop()) is None:
        raise _unreadable_error(original)
    return day


def _prepare_clock(clock: re.Match[str]) -> str:
    """Spell a match of `_CLOCK` so that dateutil reads it as its writer meant it."""
    hour = int(clock["time"].partition(":")[0])
    am_pm = clock["am_pm"] if hour <= 12 else None  # dateutil refuses "13:05 pm".
    # dateutil reverses the sign of "GMT+3", as POSIX does, so an offset goes without the name.
    zone_text = clock["offset"] or clock["zone"] or clock["utc"] or ""
    zone_text = re.sub(r"(?<=[+-])(?=\d{3}$)", "0", zone_text)  # dateutil refuses "+530".
    return " ".join(filter(None, (clock["time"], am_pm, zone_text.upper())))


@cache
def _dateutil_parser() -> "parser":
    from dateutil.parser import parser, parserinfo

    class Vocabulary(parserinfo):
        """Skips no words, so that each part of a date sets a field or is an error."""

        JUMP = [" "]  # noqa: RUF012

        def month(self, name: str) -> int | None:
            """Return the number of the month that a word names."""
            return _month_prefixes().get(name)

    return parser(Vocabulary())


def _fixed_zone(name: str | None, offset_seconds: int | None) -> tzinfo | None:
    """Return the zone that dateutil found. Its own lookup depends on the machine's local zone."""
    if offset_seconds is not None:
        return timezone(timedelta(seconds=offset_seconds))
    return timezone(timedelta(hours=_ZONE_OFFSETS[name.lower()])) if name else None


@cache
def _month_prefixes() -> dict[str, int]:
    """Map each month's names, whole or cut to three letters or more, to its number.

    English comes first. In other languages, a prefix counts only if it fits a single month.
    """
    numbers: dict[str, set[int]] = {}
    for number, names in enumerate(word_rows("months"), 1):
        for name in names:
            for length in range(3, len(name) + 1):
                numbers.setdefault(name[:length], set()).add(number)
    foreign = {prefix: each.pop() for prefix, each in numbers.items() if len(each) == 1}
    return foreign | {
        name[:length]: number
        for number, name in enumerate(MONTHS, 1)
        for length in range(3, len(name) + 1)
    }


def _expand_year(short_year: int) -> int:
    """Expand a two-digit year as POSIX does. dateutil's rule depends on the current year."""
    return short_year + (2000 if short_year < 69 else 1900)


def _is_utc(moment: datetime) -> bool:
    """Return whether the zone is UTC itself, and not a place such as London in winter."""
    return not moment.utcoffset() and moment.tzname() not in ("GMT", "WET")


def _unreadable_error(value: object) -> InputError:
    return InputError(
        f"{value!r:.60} cannot be read as a time. Write it as 2025-03-04 or 2025-03-04T09:00+01:00."
    )
