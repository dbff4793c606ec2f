"""Find the days that English text refers to, such as "in May 2023" or "last Friday"."""

from bethink.nlp.dates.finder import DateMention, detect_date_order, find_dates
from bethink.nlp.dates.spans import Days, format_days

__all__ = ["DateMention", "Days", "detect_date_order", "find_dates", "format_days"]
