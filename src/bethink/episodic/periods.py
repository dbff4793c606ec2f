"""Days that are named in words, as filters."""

from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any

from bethink.errors import InputError
from bethink.language import date_order, times
from bethink.language.dates import mentions


def narrowed(filters: Mapping[str, Any], when: object, now: object, zone: tzinfo) -> dict[str, Any]:
    if when is None:
        return dict(filters)
    if filters.get("since") or filters.get("until"):
        raise InputError("Name the days in words, or give since and until, but not both.")
    today = times.aware(now or datetime.now(zone), zone).astimezone(zone).date()
    usual = date_order.usual_in(zone)
    found = []
    if isinstance(when, str):
        found = mentions(when, today, usual) or mentions(f"in {when}", today, usual)
    if len(found) != 1 or found[0].bound in ("before", "after"):
        raise InputError(
            f"{when!r:.60} names no span of days. Write it as in yesterday, last week, since "
            "Monday or 2025-03-04."
        )
    if found[0].is_ambiguous:
        raise times.ambiguous(str(when))
    (first, last), bound = found[0].past, found[0].bound
    since, until = (None if bound == "until" else first), (None if bound == "since" else last)
    return {**filters, "since": since, "until": until}
