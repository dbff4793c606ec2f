"""Sessions for messages that name none."""

import re
from datetime import datetime, timedelta

from bethink.language.times import from_microseconds
from bethink.storage.schema import messages
from bethink.storage.transaction import Transaction

_LONGEST_PAUSE = timedelta(hours=1)


def is_unnamed(session: str) -> bool:
    return re.fullmatch(r"~\d+", session) is not None


class UnnamedSessions:
    """A message continues the last unnamed session if it comes within an hour of it."""

    def __init__(self, tx: Transaction) -> None:
        unnamed = tx.select(messages, "session", "at").where(messages.c.unnamed)
        row = tx.first(unnamed.order_by(messages.c.seq.desc()))
        self._last = (row.session, from_microseconds(row.at)) if row else None

    def place(self, seq: int, at: datetime) -> str:
        if self._last and abs(at - self._last[1]) <= _LONGEST_PAUSE:
            session: str = self._last[0]
        else:
            session = f"~{seq}"
        self._last = (session, at)
        return session
