"""What reads have loaded of one scope. It is kept with the index, and holds as long as that."""

from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager

from bethink.ledger import messages
from bethink.ledger.records import StoredMessage
from bethink.semantic.following import Following
from bethink.semantic.knowledge import Knowledge
from bethink.storage.transaction import Transaction

_MOST_BYTES = 1 << 25  # of messages, and again of claims
_BYTES_OF_A_RECORD = 1500  # as Python holds it, beside its text


class Kept:
    def __init__(self) -> None:
        self._messages: OrderedDict[int, StoredMessage] = OrderedDict()
        self._bytes = 0
        self._knowledge: Following | None = None

    @property
    def nbytes(self) -> int:
        return self._bytes + (_BYTES_OF_A_RECORD * self._knowledge.size if self._knowledge else 0)

    def messages(self, tx: Transaction, seqs: set[int]) -> dict[int, StoredMessage]:
        """As `messages.load_all`."""
        kept = self._messages
        new = messages.load_all(tx, {seq for seq in seqs if seq not in kept})
        kept.update(new)
        self._bytes += sum(map(_size, new.values()))
        found = {seq: kept[seq] for seq in seqs}
        for seq in seqs:
            kept.move_to_end(seq)
        while self._bytes > _MOST_BYTES:
            self._bytes -= _size(kept.popitem(last=False)[1])
        return found

    @contextmanager
    def knowledge(self, tx: Transaction) -> Iterator[Knowledge]:
        # Taken out while in use: what was interrupted halfway is not kept.
        known, self._knowledge = self._knowledge, None
        if known is None or not known.follow(tx):
            known = Following(tx)
        yield known
        if _BYTES_OF_A_RECORD * known.size <= _MOST_BYTES:
            self._knowledge = known


def _size(message: StoredMessage) -> int:
    return _BYTES_OF_A_RECORD + len(message.text) + sum(map(len, message.earlier_texts))
