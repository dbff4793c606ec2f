"""Runs of days."""

from calendar import monthrange
from datetime import date
from typing import NamedTuple


class Days(NamedTuple):
    """Both ends are included."""

    first: date
    last: date


def months(year: int, month: int, length: int = 1) -> Days:
    """The month may lie outside 1 to 12, and then counts on into other years."""
    first_year, first = divmod(12 * year + month - 1, 12)
    last_year, last = divmod(12 * year + month + length - 2, 12)
    end = date(last_year, last + 1, monthrange(last_year, last + 1)[1])
    return Days(date(first_year, first + 1, 1), end)
