"""The filters of `forget`. One that came out empty by mistake must not widen what is destroyed."""

import re
from collections.abc import Mapping, Sized
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

from bethink.errors import InputError
from bethink.language.times import microseconds
from bethink.ledger.filters import Filter

_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "y": 365 * 24}  # no "m", which is minutes or months
_DURATION = re.compile(r"([0-9]{1,6}) ?([hdwy])")
_LONGEST = timedelta(days=10_000 * 365)  # no message is older, and a database can hold the number


def chosen(older_than: object, filters: Mapping[str, Any], zone: tzinfo) -> Filter:
    """False if nothing was given."""
    before = None if older_than is None else _cut_off(_duration(older_than))
    filter = Filter(filters, zone, before=before)
    for name, value in filters.items():
        if isinstance(value, Sized) and not len(value):
            raise InputError(f"The filter {name} is empty. Give it a value, or leave it out.")
    for key, wanted in (filters.get("metadata") or {}).items():
        if wanted is None:
            raise InputError(
                f"The filter on {key!r:.40} is None, which matches every message without that "
                'key. If you mean that, write {"eq": None}.'
            )
    return filter


def _duration(given: object) -> timedelta:
    if isinstance(given, str) and (match := _DURATION.fullmatch(given.strip())):
        span: object = timedelta(hours=int(match[1]) * _HOURS[match[2]])
    else:
        span = given
    if not isinstance(span, timedelta) or span <= timedelta():
        raise InputError(
            f"{given!r:.40} is no age. Give more than zero hours, days, weeks or years: "
            "36h, 90d, 6w or 2y."
        )
    return span


def _cut_off(age: timedelta) -> int:
    return microseconds(datetime.now(UTC)) - min(age, _LONGEST) // timedelta(microseconds=1)
