"""Find the days that English text refers to, such as "in May 2023" or "last Friday"."""

from bethink.nlp.dates.finder import Mention, find_dates, order_shown
from bethink.nlp.dates.spans import Days, spell

__all__ = ["Days", "Mention", "find_dates", "order_shown", "spell"]
