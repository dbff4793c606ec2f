"""Tell "Yes" to one question from "Yes" to another, in files that have neither ids nor sessions.

Such a row is known by its words, speaker and time. Short replies in two conversations often share
all three, so one that follows something else than the stored reply did gets an id of its own.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from bethink.importers.reading import Item, in_chunks
from bethink.importers.turns import fingerprint
from bethink.ledger import appending, messages
from bethink.ledger.ledger import Ledger
from bethink.storage.scratch import Scratch
from bethink.storage.transaction import Transaction

_MAX_REPLY_WORDS, _MAX_REPLY_CHARACTERS = 4, 40


class _Row(NamedTuple):
    id: str
    speaker: str
    was_known: bool


def is_short(text: str) -> bool:
    """Return whether the same text could well be written in two conversations at once."""
    return len(text) <= _MAX_REPLY_CHARACTERS and len(text.split()) <= _MAX_REPLY_WORDS


def told_apart(ledger: Ledger, scratch: Scratch, items: Iterable[Item]) -> Iterator[Item]:
    """Yield one file's items, with a new id for each reply that only looks like a known one."""
    rows = _Rows(scratch)
    for chunk in in_chunks(items):
        if any(each.has_content_id for each in chunk):
            with ledger.reading() as tx:
                chunk = rows.identify(tx, chunk)
        yield from chunk


class _Rows:
    """The rows of one file, in their order."""

    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._file = scratch.count("files of rows")
        self._before: list[_Row] = []

    def identify(self, tx: Transaction, items: Sequence[Item]) -> list[Item]:
        ids = [str(each.draft.id) for each in items]
        previous = [self._before[-1].id if self._before else "", *ids[:-1]]
        own_ids = [f"{id}~{fingerprint(one)[:8]}" for id, one in zip(ids, previous, strict=True)]
        short = (own for own, e in zip(own_ids, items, strict=True) if is_short(e.draft.text))
        known = appending.Known(tx, {*ids, *short})
        questions = _questions(tx, known)
        return [
            self._identified(*pair, known, questions) for pair in zip(items, own_ids, strict=True)
        ]

    def _identified(
        self, item: Item, own_id: str, known: appending.Known, questions: dict[str, int]
    ) -> Item:
        id, before = str(item.draft.id), self._before
        if not item.has_content_id:
            return item
        is_reply = bool(before) and before[-1].speaker != item.draft.speaker
        question = hash(before[-1].id) if is_reply else 0
        imported = self._scratch.claim(("row", id), question)
        was_known = imported is not None or id in known.kept or id in known.forgotten
        self._scratch.claim(("row", self._file, hash(id)), 1)
        self._before = [*before[-1:], _Row(id, item.draft.speaker, was_known)]
        if not is_reply or not is_short(item.draft.text):
            return item
        if own_id in known.kept or own_id in known.forgotten or self._scratch.has(("row", own_id)):
            return item.with_id(own_id)
        other = questions.get(id) if id in known.kept or id in known.forgotten else imported
        # A file that has the other question too, or known rows just before, is the same talk.
        if not other or self._scratch.has(("row", self._file, other)):
            return item
        if any(row.was_known for row in before):
            return item
        self._scratch.claim(("row", own_id), question)
        return item.with_id(own_id)


def _questions(tx: Transaction, known: appending.Known) -> dict[str, int]:
    """Return for each stored reply the hash of the id of the row that came before it."""
    replies = [each for each in known.kept.values() if is_short(each.text)]
    earlier = messages.load(tx, (each.seq - 1 for each in replies))
    return {
        reply.id: hash(question.id.partition("~")[0])
        for reply in replies
        if (question := earlier.get(reply.seq - 1))
        and question.recorded_at == reply.recorded_at
        and question.speaker != reply.speaker
    }
