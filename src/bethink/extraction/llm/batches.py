"""Which messages go to the model together, and how much of each it is shown."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from bethink.language.passages import passages
from bethink.ledger import kinds, messages
from bethink.ledger.records import StoredMessage
from bethink.storage import schema
from bethink.storage.transaction import Transaction

_SIZES = (24, 6, 2, 1, 1)
"""Messages in a batch, by their failures so far. One that always fails ends up alone."""
_CHARACTERS = 6000  # at which a batch is full
_SHOWN = {"user": 10_000, "tool": 2000}  # characters of a message, from its start and its end
_SHOWN_BEFORE = 300
_GAP = " […] "


@dataclass(frozen=True)
class Line:
    message: StoredMessage
    text: str
    """As much as is shown."""
    is_read: bool
    """If not, it is there for the next to be understood."""

    @property
    def shown(self) -> StoredMessage:
        return replace(self.message, text=self.text)


@dataclass(frozen=True)
class Batch:
    lines: Sequence[Line]
    failures: int = 0

    @property
    def seqs(self) -> list[int]:
        return [line.message.seq for line in self.lines if line.is_read]

    def stands(self, tx: Transaction) -> bool:
        """False if any of it was revised or forgotten since it was put together."""
        now = messages.load(tx, (line.message.seq for line in self.lines))
        return all(now.get(line.message.seq) == line.message for line in self.lines)


def first_batch(tx: Transaction, seqs: Sequence[int], failures: int = 0) -> Batch:
    """As many of the first messages as fill a request.

    Its end does not depend on the message after it, so that a batch whose reply is deferred is
    the same in the next run, whichever others were finished meanwhile.
    """
    most = _SIZES[failures]
    room, lines = _CHARACTERS * most // _SIZES[0], list[Line]()
    for message in messages.load_all(tx, set(seqs[:most])).values():
        more = list(_lines(tx, message, lines[-1].message.seq if lines else 0))
        if failures == len(_SIZES) - 1:  # it may be the turn before that the model refuses
            more = more[-1:]
        lines += more
        if (room := room - sum(len(line.text) for line in more)) <= 0:
            break
    return Batch(lines, failures)


def _lines(tx: Transaction, message: StoredMessage, last_shown: int) -> Iterator[Line]:
    before = _spoken_before(tx, message) if message.role == "user" else None
    if before and before.seq > last_shown:
        ending = _readable(before.text[-2 * _SHOWN_BEFORE :], 2 * _SHOWN_BEFORE)[-_SHOWN_BEFORE:]
        if before.role == "user" or "?" in ending:
            yield Line(before, ending, is_read=False)
    yield Line(message, _readable(message.text, _SHOWN[message.role]), is_read=True)


def _spoken_before(tx: Transaction, message: StoredMessage) -> StoredMessage | None:
    known = schema.messages.c
    earlier = tx.select(schema.messages, "seq", "session").where(
        known.seq < message.seq, known.kind == kinds.MESSAGE, known.role.in_(["user", "assistant"])
    )
    row = tx.first(earlier.order_by(known.seq.desc()))
    if row is None or row.session != message.session:
        return None
    before = messages.load_all(tx, {row.seq})[row.seq]
    return None if before.state == "retracted" else before


def _readable(text: str, most: int) -> str:
    """Without encoded data, and without the middle of what is too long."""
    parts = [text] if len(text) <= most else [text[: most // 2], text[-most // 2 :]]
    pieces = []
    for part in parts:
        position = 0
        for span in passages(part):
            between = part[position : span.start]
            pieces += [_GAP if between.strip() else between, part[span.start : span.end]]
            position = span.end
        pieces.append(_GAP)
    return "".join(pieces[:-1]).strip()
