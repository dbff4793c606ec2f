"""A message in its conversation."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from bethink.nlp.dates import Days, Mention, order_shown
from bethink.nlp.dates.timestamps import Order, has_open_date
from bethink.storage.ledger.findings import Claim, Findings
from bethink.storage.ledger.records import StoredMessage

# MERGED extraction/turns: A message in its conversation.


@dataclass(frozen=True)
class Turn:
    message: StoredMessage
    findings: Findings | None = None
    observed: Sequence[Claim] = ()
    """What its caller said that it means, even if it has been corrected since."""


# MERGED extraction/dating: The days on which something happened, from the words that date it.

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
