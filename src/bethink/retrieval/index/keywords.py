"""The projection that makes a message searchable at once: its passages and their terms."""

import re
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Table

from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.passages import Span, passages
from bethink.nlp.text.terms import stem, words
from bethink.retrieval.index.arrays import Growing, Ints
from bethink.storage.db.schema import keywords
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.projection import Rows, Tabular
from bethink.storage.ledger.records import StoredMessage

# MERGED working/keywords: The projection that makes a message searchable at once: its passages and their terms.

TERM = np.dtype("<u4")
PASSAGE = np.dtype(
    [
        ("start", "<u4"),
        ("end", "<u4"),
        ("terms", "<u2"),
        ("content_words", "<u2"),
        ("first_person", "<u2"),
        ("has_time", "?"),
        ("has_number", "?"),
        ("has_name", "?"),
        ("has_question", "?"),
        ("ends_in_question", "?"),
    ]
)
"""All that ranking needs to know of a passage, so that it never has to read the text."""

# Each opens with its rarest character, to which a search skips.
_NAME = re.compile(r"[A-Z](?<=[a-z,] .)[a-z]")
_NUMBER = re.compile(r"\d(?<!\w.)")


class Keywords(Tabular):
    tables = (keywords,)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        standing = (message for message in stored if message.state != "retracted")
        return {keywords: [row for message in standing if (row := _row(message))]}


@cached(1 << 16)
def term(word: str) -> int:
    """A word's stem as a number. It needs no shared vocabulary, and a rare clash does no harm."""
    return zlib.crc32(stem(word).encode())


def spans(tx: Transaction, seqs: Sequence[int]) -> dict[int, list[tuple[int, int]]]:
    """Where each passage of these messages starts and ends."""
    rows = tx.among(tx.select(keywords, "seq", "passages"), keywords.c.seq, seqs)
    return {r.seq: np.frombuffer(r.passages, PASSAGE)[["start", "end"]].tolist() for r in rows}


def latest_terms(
    tx: Transaction, *, before: int, limit: int
) -> list[tuple[int, NDArray[np.uint32]]]:
    """Return the terms of the last messages before a sequence number, latest first."""
    earlier = tx.select(keywords, "seq", "terms").where(keywords.c.seq < before)
    rows = tx.all(earlier.order_by(keywords.c.seq.desc()).limit(limit))
    return [(row.seq, np.frombuffer(row.terms, TERM)) for row in rows]


def _row(message: StoredMessage) -> dict[str, object] | None:
    described, terms = [], list[int]()
    for span in passages(message.text):
        text = message.text[span.start : span.end]
        found = words(text)
        described.append(_describe(span, text, found))
        terms += map(term, found)
    if not described:
        return None
    return {
        "seq": message.seq,
        "passages": np.array(described, PASSAGE).tobytes(),
        "terms": np.array(terms, TERM).tobytes(),
    }


def _describe(span: Span, text: str, found: list[str]) -> tuple[int, ...]:
    return (
        span.start,
        span.end,
        len(found),
        len(set(found) - word_set("function")),
        sum(map(word_set("first_person").__contains__, found)),
        not word_set("time").isdisjoint(found),
        _NUMBER.search(text) is not None,
        _NAME.search(text) is not None,
        "?" in text or "？" in text,
        text.endswith(("?", "？")),
    )


# MERGED working/postings: Which of a scope's passages hold each term.

_SCANS_IN_A_SORT = 60
_HALF = np.uint64(32)

Occurrences = tuple[Ints, Ints]
"""The passages or sessions that hold a term, in ascending order, and how often each does."""


class Postings:
    """All the scope's terms in one row, of which a sorted copy covers the start.

    The rest is scanned, until the scans have cost as much as sorting would. So a process that
    asks once never sorts, and one that keeps adding seldom does.
    """

    def __init__(self) -> None:
        self.terms = Growing(TERM)
        self.ends = Growing(np.int64)
        """Where the terms of each passage end."""
        self._sorted = np.empty(0, np.uint64)  # a term in the upper half, its passage in the lower
        self._scanned = 0

    @property
    def nbytes(self) -> int:
        return self.terms.nbytes + self.ends.nbytes + self._sorted.nbytes

    def extend(self, terms: NDArray[np.uint32], lengths: Ints) -> None:
        """With passages of so many terms each."""
        self.ends.extend(len(self.terms) + lengths.cumsum(dtype=np.int64))
        self.terms.extend(terms)

    def find(self, term: int) -> Occurrences:
        terms = self.terms.values
        self._scanned += len(terms) - len(self._sorted)
        if self._scanned > _SCANS_IN_A_SORT * len(terms):
            self._sort()
        first = np.uint64(term) << _HALF
        start, end = self._sorted.searchsorted([first, first | np.uint64(0xFFFFFFFF)])
        known = (self._sorted[start:end] - first).astype(np.intp)
        recent = np.flatnonzero(terms[len(self._sorted) :] == TERM.type(term)) + len(self._sorted)
        passages = np.concatenate([known, self.ends.values.searchsorted(recent, "right")])
        starts = np.flatnonzero(np.diff(passages, prepend=-1))
        return passages[starts], np.diff(starts, append=len(passages))

    def _sort(self) -> None:
        lengths = np.diff(self.ends.values, prepend=0)
        keys = self.terms.values.astype(np.uint64)
        keys <<= _HALF
        keys |= np.repeat(np.arange(len(lengths), dtype=np.uint32), lengths)
        keys.sort()
        self._sorted, self._scanned = keys, 0
