"""The projection that makes a message searchable at once: its passages and their terms."""

import re
import zlib
from collections.abc import Mapping, Sequence

import numpy as np
from sqlalchemy import Table

from bethink.language.caches import remembering
from bethink.language.lexicon import word_set
from bethink.language.passages import Span, passages
from bethink.language.terms import stem, words
from bethink.ledger.projection import Rows, Tabular
from bethink.ledger.records import StoredMessage
from bethink.storage.schema import keywords
from bethink.storage.transaction import Transaction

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


@remembering(1 << 16)
def term(word: str) -> int:
    """A word's stem as a number. It needs no shared vocabulary, and a rare clash does no harm."""
    return zlib.crc32(stem(word).encode())


def spans(tx: Transaction, seqs: Sequence[int]) -> dict[int, list[tuple[int, int]]]:
    """Where each passage of these messages starts and ends."""
    rows = tx.among(tx.select(keywords, "seq", "passages"), keywords.c.seq, seqs)
    return {r.seq: np.frombuffer(r.passages, PASSAGE)[["start", "end"]].tolist() for r in rows}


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
