"""The days on which something happened, from the words that date it."""

from datetime import date

from bethink.language.dates import Days, Mention


def days_of(mention: Mention, today: date, *, is_over: bool) -> Days | None:
    """What happened "this week" did not happen tomorrow, and "before May" names no span."""
    if mention.bound in ("before", "after"):
        return None
    if mention.bound == "since":
        return Days(min(mention.past.first, today), today)
    first, last = mention.past if is_over else mention.future
    return Days(first, today if is_over and first <= today < last else last)
