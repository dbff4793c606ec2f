"""The days that a piece of English names, such as "in May 2023" or "last Friday"."""

from bethink.language.dates.finding import Mention, mentions, order_shown
from bethink.language.dates.spans import Days
from bethink.language.dates.spelling import spell

__all__ = ["Days", "Mention", "mentions", "order_shown", "spell"]
