"""The days on which something happened, from the words that date it."""

from collections.abc import Sequence
from datetime import date

from bethink.language.date_order import Order, has_open_date
from bethink.language.dates import Days, Mention, order_shown
from bethink.ledger.records import StoredMessage

_MAX_CHARACTERS = 40_000  # of a message that are searched for its order


def date_order_of(message: StoredMessage, earlier: Sequence[StoredMessage] = ()) -> Order | None:
    """Return the order of day and month in a message, if it needs one and anything tells.

    Its own dates count first, then its speaker's earlier ones, then the zone that it was added in.
    """
    if not has_open_date(message.text):
        return None
    own = (each for each in (message, *reversed(earlier)) if each.speaker == message.speaker)
    shown = (order_shown(each.text[:_MAX_CHARACTERS], each.at.date()) for each in own)
    return next(filter(None, shown), message.details.get("date_order"))


def days_of(mention: Mention, today: date, *, is_over: bool) -> Days | None:
    """What happened "this week" did not happen tomorrow, and "before May" names no span."""
    if mention.bound in ("before", "after"):
        return None
    if mention.bound == "since":
        return Days(min(mention.past.first, today), today)
    first, last = mention.past if is_over else mention.future
    return Days(first, today if is_over and first <= today < last else last)
