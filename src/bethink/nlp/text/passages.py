"""Split text into sentences, and group them into passages, the units that are ranked and quoted."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import WORD, count_words, filter_long_runs

_TARGET_PASSAGE_WORDS = 85
_MAX_PASSAGE_WORDS = 130
_MAX_PASSAGE_CHARS = 1200
_MIN_SENTENCE_WORDS = 6
_MAX_SENTENCE_WORDS = 60

# This begins with a character class, which lets the regex engine skip quickly to each candidate.
_SENTENCE_END = re.compile(
    r"[.!?…。！？।\n](?:(?<=[.!?…])[.!?…]{0,7}[\"'”’)\]*]{0,4}(?=\s)|(?<=[。！？।])|(?<=\n)\s*)"
)
_LAST_WORD = re.compile(r"\w++$")
_MIN_ENCODED_LINE_CHARS = 60
_ENCODED = re.compile(
    rf"(?:[\w+/-]{{{_MIN_ENCODED_LINE_CHARS},}}+={{0,2}}(?:\s{{1,4}}|\\n)?)++"
    r"(?:[\w+/-]*+={1,2})?",
    re.ASCII,
)
_MIN_ENCODED_CHARS = 150  # This is longer than a SHA-512 digest, which people do search for.


class Span(NamedTuple):
    """The offsets of a piece of text, and the number of words in it."""

    start: int
    end: int
    words: int

    def extended_to(self, other: "Span") -> "Span":
        """Return the span that covers this one and the one that follows it."""
        return Span(self.start, other.end, self.words + other.words)


def split_passages(text: str) -> list[Span]:
    """Split text into passages of whole sentences, leaving out encoded data such as base64."""
    return [
        passage
        for start, end in _readable_ranges(text)
        for passage in _group_into_passages(_join_short_sentences(text, start, end))
    ]


def split_sentences(text: str) -> list[Span]:
    """Split text into sentences, however short. A very long sentence is split into pieces."""
    return [
        each for start, end in _readable_ranges(text) for each in _split_range(text, start, end)
    ]


def _readable_ranges(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each part of the text that is not encoded data."""
    start = 0
    for match in _ENCODED.finditer(text) if filter_long_runs(text, _MIN_ENCODED_LINE_CHARS) else ():
        if _is_encoded(match[0][:_MAX_PASSAGE_CHARS]):
            yield start, match.start()
            start = match.end()
    yield start, len(text)


def _is_encoded(run: str) -> bool:
    """Return whether a long run of characters is encoded data.

    A long URL or path is not, because it is made of words. A list of digests has only one case, and
    counts as encoded only when it is very long.
    """
    wordy = sum(map(len, re.findall("[a-z]{4,}", run))) > 0.4 * len(run)
    mixed = run not in (run.lower(), run.upper())
    return not wordy and len(run) >= (_MIN_ENCODED_CHARS if mixed else _MAX_PASSAGE_CHARS)


def _split_range(text: str, start: int, end: int) -> Iterator[Span]:
    for stop in [*_sentence_ends(text, start, end), end]:
        yield from _split_long_sentence(text, start, stop)
        start = stop


def _join_short_sentences(text: str, start: int, end: int) -> list[Span]:
    """Return the sentences, joining very short ones ("Wow!", "1.") to a neighbour."""
    found: list[Span] = []
    for piece in _split_range(text, start, end):
        if (
            found
            and found[-1].words < _MIN_SENTENCE_WORDS
            and _fit_in_one_passage(found[-1], piece)
        ):
            found[-1] = found[-1].extended_to(piece)
        else:
            found.append(piece)
    if (
        len(found) > 1
        and found[-1].words < _MIN_SENTENCE_WORDS
        and _fit_in_one_passage(*found[-2:])
    ):
        found[-2:] = [found[-2].extended_to(found[-1])]
    return found


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    for match in _SENTENCE_END.finditer(text, start, end):
        at = match.start()
        before = match[0] == "." and _LAST_WORD.search(text, max(start, at - 8), at)
        word = before[0].lower() if before else ""
        if word not in word_set("abbreviations") and not (len(word) == 1 and word.isalpha()):
            yield match.end()


def _split_long_sentence(text: str, start: int, end: int) -> Iterator[Span]:
    """Yield a sentence without the space around it, split between words if it is too long."""
    while start < end:
        stop = min(end, start + _MAX_PASSAGE_CHARS)
        count = count_words(text[start:stop])
        if count > _MAX_SENTENCE_WORDS or (stop < end and count > 1):
            count = min(count - 1, _MAX_SENTENCE_WORDS)
            stop = next(islice(WORD.finditer(text, start, stop), count, None)).start()
        piece = text[start:stop]
        if piece.strip():
            yield Span(stop - len(piece.lstrip()), start + len(piece.rstrip()), count)
        start = stop


def _fit_in_one_passage(first: Span, last: Span) -> bool:
    return (
        first.words + last.words <= _MAX_PASSAGE_WORDS
        and last.end - first.start <= _MAX_PASSAGE_CHARS
    )


def _group_into_passages(sentences: list[Span]) -> list[Span]:
    """Group sentences. A passage ends once it has enough words, unless all the rest fits too."""
    gathered: list[Span] = []
    remaining = sum(sentence.words for sentence in sentences)
    for sentence in sentences:
        has_enough = gathered and gathered[-1].words >= _TARGET_PASSAGE_WORDS
        more = Span(sentence.start, sentences[-1].end, remaining) if has_enough else sentence
        if gathered and _fit_in_one_passage(gathered[-1], more):
            gathered[-1] = gathered[-1].extended_to(sentence)
        else:
            gathered.append(sentence)
        remaining -= sentence.words
    return gathered
