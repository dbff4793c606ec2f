"""What `forget` is to destroy. An argument that came out empty by mistake must not widen it."""

import re
from collections.abc import Mapping, Sequence, Sized
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, NamedTuple

from bethink.errors import InputError
from bethink.language.times import microseconds
from bethink.ledger.filters import Filter, Filters
from bethink.ledger.records import Ref

_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "y": 365 * 24}  # no "m", which is minutes or months
_DURATION = re.compile(r"([0-9]{1,6}) ?([hdwy])")
_LONGEST = timedelta(days=10_000 * 365)  # no message is older, and a database can hold the number


class ForgetFilters(Filters, total=False):
    older_than: timedelta | str | None


class Named(NamedTuple):
    refs: Sequence[Ref]


class Matching(NamedTuple):
    filter: Filter
    all_scopes: bool = False
    spares_used_since: int | None = None
    """With an age, the microsecond from which any use of an old message keeps it."""


def chosen(
    id: Ref | list[Any] | tuple[Ref, ...] | None,
    given: Mapping[str, Any],
    zone: tzinfo,
    *,
    all_scopes: object,
) -> Named | Matching:
    filters = dict(given)
    age = filters.pop("older_than", None)
    before = None if age is None else _cut_off(_duration(age))
    filter = Filter(filters, zone, before=before, exact=True)
    if not isinstance(all_scopes, bool):  # "false" is true
        raise InputError(f"all_scopes must be True or False, not {all_scopes!r:.40}.")
    _refuse_empty(given)
    if id is not None:
        if filter or all_scopes:
            raise InputError("Ids take no filter, and belong to one scope. Give them alone.")
        return Named(id if isinstance(id, list | tuple) else [id])
    if not filter:
        raise InputError(
            "Nothing was named to forget. Give an id, or a filter such as an age or a session. "
            "For a whole scope, use `erase`."
        )
    return Matching(filter, all_scopes, before)


def _refuse_empty(filters: Mapping[str, Any]) -> None:
    for name, value in filters.items():
        if value is None or (isinstance(value, Sized) and not len(value)):
            state = "None" if value is None else "empty"
            raise InputError(f"The filter {name} is {state}. Give it a value, or leave it out.")
    for key, wanted in filters.get("metadata", {}).items():
        if wanted is None:
            raise InputError(
                f"The filter on {key!r:.40} is None, which matches every message without that "
                'key. If you mean that, write {"eq": None}.'
            )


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
