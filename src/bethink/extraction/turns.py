"""What the extractors share: a message as a turn of its conversation, and how to date its words."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from bethink.nlp.dates import DateMention, Days, detect_date_order
from bethink.nlp.dates.timestamps import DateOrder, has_ambiguous_date
from bethink.storage.ledger.findings import Claim, Findings
from bethink.storage.ledger.records import StoredMessage

_MAX_SEARCHED_CHARS = 40_000  # How much of a message is searched for a date that shows the order.


@dataclass(frozen=True)
class Turn:
    """A message, with what has been found in it so far."""

    message: StoredMessage
    findings: Findings | None = None
    observed: Sequence[Claim] = ()
    """The claims that the caller gave with the message, even if it has been corrected since."""


def message_date_order(
    message: StoredMessage, earlier: Sequence[StoredMessage] = ()
) -> DateOrder | None:
    """Return the order of day and month for a message with an ambiguous date such as 3/4.

    The evidence is, in turn, the message's other dates, its speaker's earlier dates, and the custom
    of the time zone in which it was added. Returns None if no order is needed, or none is known.
    """
    if not has_ambiguous_date(message.text):
        return None
    by_speaker = (each for each in (message, *reversed(earlier)) if each.speaker == message.speaker)
    orders = (
        detect_date_order(each.text[:_MAX_SEARCHED_CHARS], each.at.date()) for each in by_speaker
    )
    return next(filter(None, orders), message.details.get("date_order"))


def event_days(mention: DateMention, today: date, *, is_over: bool) -> Days | None:
    """Return the days on which an event may have happened, given the words that date it.

    The days of a past event end today at the latest: what happened "this week" did not happen
    tomorrow. An open-ended date such as "before May" has no days, so the result is None.
    """
    if mention.bound in ("before", "after"):
        return None
    if mention.bound == "since":
        return Days(min(mention.past.first, today), today)
    first, last = mention.past if is_over else mention.future
    return Days(first, today if is_over and first <= today < last else last)


def claim_days(
    mention: DateMention | None, attribute: str, today: date
) -> tuple[Days | None, Days | None]:
    """Return a claim's `days` and `due`, given the words that date it. Only a plan can be due."""
    if mention and attribute == "plans":
        return None, mention.future if mention.bound in (None, "before", "until") else None
    if mention and mention.bound in (None, "since") and mention.past.first <= today:
        return Days(mention.past.first, min(mention.past.last, today)), None
    return None, None
