"""Find the surviving messages of a scope that repeat what is forgotten, at a bounded cost."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain as chained

import numpy as np

from bethink.forgetting.receipts import MOST_NAMED
from bethink.forgetting.wording import Marks, Wording, numbered, runs
from bethink.language.terms import words
from bethink.ledger import chain
from bethink.ledger.chain import Kind
from bethink.storage import schema
from bethink.storage.schema import entries, keywords
from bethink.storage.transaction import Transaction, batches
from bethink.working.keywords import TERM
from bethink.working.records import Citation

_MOST_READ = 500_000  # characters of the forgotten texts, and again of the revised ones
_MOST_SEARCHED = 100_000  # messages, the newest first
_COMMONPLACE = 50  # survivors. A word that more of them have is not rare.
_LOT = 500  # messages

Said = tuple[int, Marks]
"""A message's number, and the terms of one of its texts."""


class Repeats:
    def __init__(self) -> None:
        self.truncated = False
        self._wording = Wording()
        self._room = _MOST_READ

    def note(self, tx: Transaction, seqs: Sequence[int]) -> None:
        """Take in the words of these entries, while they are there to be read."""
        for _, text in self._texts(tx, seqs):
            self._wording.take(text)

    def find(self, tx: Transaction, is_going: Callable[[int], bool]) -> list[Citation]:
        if not self._wording.marks:
            return []
        self._room = _MOST_READ
        survivors = (s for s in chained(self._revised(tx), self._indexed(tx)) if not is_going(s[0]))
        scores = Counter[int]()
        for (length, _), holders in self._holders(survivors).items():
            self.truncated |= len(holders) > _COMMONPLACE
            if length > 1 or len(holders) <= _COMMONPLACE:
                for seq in holders:
                    scores[seq] += _COMMONPLACE * 10 // len(holders)
        self.truncated |= len(scores) > MOST_NAMED
        closest = sorted(scores, key=lambda seq: (-scores[seq], seq))[:MOST_NAMED]
        catalogue = tx.select(schema.messages, "seq", "id")
        ids = {row.seq: row.id for row in tx.among(catalogue, schema.messages.c.seq, closest)}
        return [Citation(tx.scope, seq, ids[seq]) for seq in closest if seq in ids]

    def _holders(self, survivors: Iterable[Said]) -> dict[tuple[int, int], set[int]]:
        """The messages that have each mark. A mark is let go once it has proved commonplace."""
        sought = {n: np.array(list(marks), np.uint64) for n, marks in self._wording.marks.items()}
        holders: dict[tuple[int, int], set[int]] = {}
        for lot in batches(survivors, _LOT):
            terms = np.concatenate([each for _, each in lot])
            owners = np.repeat([seq for seq, _ in lot], [len(each) for _, each in lot])
            for length, marks in sought.items():
                found, spent = runs(terms, length), []
                is_whole = owners[: len(found)] == owners[length - 1 :]
                at = np.flatnonzero(np.isin(found, marks) & is_whole)
                for mark, seq in zip(found[at].tolist(), owners[at].tolist(), strict=True):
                    if len(known := holders.setdefault((length, mark), set())) > _COMMONPLACE:
                        spent.append(mark)
                    else:
                        known.add(seq)
                if spent:
                    sought[length] = np.setdiff1d(marks, np.array(spent, np.uint64))
        return holders

    def _indexed(self, tx: Transaction) -> Iterator[Said]:
        newest = tx.select(keywords, "seq", "terms").order_by(keywords.c.seq.desc()).limit(_LOT)
        before = tx.head.seq + 1
        for _ in range(_MOST_SEARCHED // _LOT):
            if not (rows := tx.all(newest.where(keywords.c.seq < before))):
                return
            yield from ((r.seq, np.frombuffer(r.terms, TERM).astype(np.uint64)) for r in rows)
            before = rows[-1].seq
        self.truncated = True

    def _revised(self, tx: Transaction) -> Iterator[Said]:
        """The index lacks what was retracted or corrected, and the ledger has it still."""
        revisions = tx.select(entries, "seq", "target").where(
            entries.c.kind.in_([Kind.CORRECTION, Kind.RETRACTION]), chain.KEPT
        )
        rows = tx.all(revisions.order_by(entries.c.seq.desc()).limit(_MOST_SEARCHED))
        seqs = sorted({seq for row in rows for seq in row}, reverse=True)
        return ((seq, numbered(words(text))) for seq, text in self._texts(tx, seqs))

    def _texts(self, tx: Transaction, seqs: Sequence[int]) -> Iterator[tuple[int, str]]:
        """A damaged entry is passed over, since it must not keep anything from being forgotten."""
        worded = tx.select(entries).where(entries.c.kind.in_([Kind.MESSAGE, Kind.CORRECTION]))
        for some in batches(seqs, 32):  # a message may have megabytes
            if not self._room:
                self.truncated = True
                return
            for row in tx.among(worded.where(chain.KEPT), entries.c.seq, some):
                if not chain.is_intact(row):
                    self.truncated = True
                    continue
                whole = chain.decode(row).payload["text"]
                text = whole[: self._room]
                self._room -= len(text)
                self.truncated |= len(text) < len(whole)
                yield row.target or row.seq, text
