"""Days written out as briefly as a reader can take them in."""

from datetime import date

from bethink.language.dates.spans import Days, months
from bethink.language.times import MONTHS


def spell(days: Days, today: date | None = None) -> str:
    """Such as "21-27 Jul 2025" or "Jun-Aug 2023". Today's year is left out after a month."""
    first, last = days
    whole_months = first.day == 1 and last == months(last.year, last.month).last
    if whole_months and (first.month, last.month) == (1, 12):
        return str(first.year) if first.year == last.year else f"{first.year}-{last.year}"
    opening, closing = (
        [
            *([] if whole_months else [str(day.day)]),
            MONTHS[day.month - 1][:3].title(),
            str(day.year),
        ]
        for day in days
    )
    for part in reversed(closing):
        if opening[-1] != part:
            break
        opening.pop()
    if today is not None and first.year == last.year == today.year:
        closing.pop()
    return "-".join(" ".join(parts) for parts in (opening, closing) if parts)
