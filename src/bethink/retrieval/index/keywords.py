"""The keyword index: each message's passages and terms, and the lookup of passages by term."""

import re
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Table

from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.passages import Span, split_passages
from bethink.nlp.text.terms import split_words, stem
from bethink.retrieval.index.arrays import GrowingArray, Ints
from bethink.storage.db.schema import keywords
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.projection import Rows, TableProjection
from bethink.storage.ledger.records import StoredMessage

TERM_DTYPE = np.dtype("<u4")
PASSAGE_DTYPE = np.dtype(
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
"""Everything that ranking needs to know about a passage, so that it never reads the text."""

# Each pattern begins with its rarest character, so that the search can skip ahead to it.
_NAME = re.compile(r"[A-Z](?<=[a-z,] .)[a-z]")
_NUMBER = re.compile(r"\d(?<!\w.)")

_SCANS_PER_SORT = 60  # Sorting the terms costs about as much as this many scans.
_TERM_SHIFT = np.uint64(32)

Occurrences = tuple[Ints, Ints]
"""The passages or sessions that contain a term, in ascending order, and how often each does."""


class KeywordProjection(TableProjection):
    """Stores a message's passages and terms as it is added, so that it is searchable at once."""

    tables = (keywords,)

    def rows(self, tx: Transaction, stored: Sequence[StoredMessage]) -> Mapping[Table, Rows]:
        """Return a row for each message that has text and has not been retracted."""
        searchable = (message for message in stored if message.state != "retracted")
        return {keywords: [row for message in searchable if (row := _keyword_row(message))]}


@cached(1 << 16)
def term_id(word: str) -> int:
    """Return the hash of a word's stem.

    A hash needs no shared vocabulary, and a rare collision does no harm.
    """
    return zlib.crc32(stem(word).encode())


def load_passage_spans(tx: Transaction, seqs: Sequence[int]) -> dict[int, list[tuple[int, int]]]:
    """Return the start and end of each passage, by message."""
    rows = tx.where_in(tx.select(keywords, "seq", "passages"), keywords.c.seq, seqs)
    return {
        r.seq: np.frombuffer(r.passages, PASSAGE_DTYPE)[["start", "end"]].tolist() for r in rows
    }


def latest_terms(
    tx: Transaction, *, before: int, limit: int
) -> list[tuple[int, NDArray[np.uint32]]]:
    """Return the terms of the last messages before a sequence number, latest first."""
    earlier = tx.select(keywords, "seq", "terms").where(keywords.c.seq < before)
    rows = tx.all(earlier.order_by(keywords.c.seq.desc()).limit(limit))
    return [(row.seq, np.frombuffer(row.terms, TERM_DTYPE)) for row in rows]


class Postings:
    """Finds the passages that contain a term.

    It holds all the scope's terms in one array, and a sorted copy of the older ones. The newer ones
    are scanned, until the scans have cost as much as sorting would. So a process that makes one
    query never sorts, and one that keeps adding messages seldom does.
    """

    def __init__(self) -> None:
        self.terms = GrowingArray(TERM_DTYPE)
        self.ends = GrowingArray(np.int64)
        """Where the terms of each passage end."""
        self._sorted = np.empty(0, np.uint64)  # a term in the upper half, its passage in the lower
        self._scanned = 0

    @property
    def nbytes(self) -> int:
        """Return the memory in use."""
        return self.terms.nbytes + self.ends.nbytes + self._sorted.nbytes

    def extend(self, terms: NDArray[np.uint32], lengths: Ints) -> None:
        """Append passages, given all their terms and the number of terms in each."""
        self.ends.extend(len(self.terms) + lengths.cumsum(dtype=np.int64))
        self.terms.extend(terms)

    def find(self, term: int) -> Occurrences:
        """Return the passages that contain a term, and how often each does."""
        terms = self.terms.values
        self._scanned += len(terms) - len(self._sorted)
        if self._scanned > _SCANS_PER_SORT * len(terms):
            self._sort()
        first = np.uint64(term) << _TERM_SHIFT
        start, end = self._sorted.searchsorted([first, first | np.uint64(0xFFFFFFFF)])
        known = (self._sorted[start:end] - first).astype(np.intp)
        recent = np.flatnonzero(terms[len(self._sorted) :] == TERM_DTYPE.type(term)) + len(
            self._sorted
        )
        passages = np.concatenate([known, self.ends.values.searchsorted(recent, "right")])
        starts = np.flatnonzero(np.diff(passages, prepend=-1))
        return passages[starts], np.diff(starts, append=len(passages))

    def _sort(self) -> None:
        lengths = np.diff(self.ends.values, prepend=0)
        keys = self.terms.values.astype(np.uint64)
        keys <<= _TERM_SHIFT
        keys |= np.repeat(np.arange(len(lengths), dtype=np.uint32), lengths)
        keys.sort()
        self._sorted, self._scanned = keys, 0


def _keyword_row(message: StoredMessage) -> dict[str, object] | None:
    described, terms = [], list[int]()
    for span in split_passages(message.text):
        text = message.text[span.start : span.end]
        found = split_words(text)
        described.append(_describe_passage(span, text, found))
        terms += map(term_id, found)
    if not described:
        return None
    return {
        "seq": message.seq,
        "passages": np.array(described, PASSAGE_DTYPE).tobytes(),
        "terms": np.array(terms, TERM_DTYPE).tobytes(),
    }


def _describe_passage(span: Span, text: str, found: list[str]) -> tuple[int, ...]:
    """Return the fields of `PASSAGE_DTYPE` for a passage, in order."""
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
