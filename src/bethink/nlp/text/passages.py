"""Cut a text into sentences, and gather those into passages: the unit that is ranked and quoted."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import WORD, count_words, long_runs

_ENOUGH_WORDS = 85
_MAX_WORDS = 130
_MAX_CHARS = 1200
_MIN_SENTENCE_WORDS = 6
_MAX_SENTENCE_WORDS = 60

# A pattern that opens with a set of characters skips to the next of them.
_SENTENCE_END = re.compile(
    r"[.!?…。！？।\n](?:(?<=[.!?…])[.!?…]{0,7}[\"'”’)\]*]{0,4}(?=\s)|(?<=[。！？।])|(?<=\n)\s*)"
)
_LAST_WORD = re.compile(r"\w++$")
_ENCODED_LINE = 60  # characters at least
_ENCODED = re.compile(
    rf"(?:[\w+/-]{{{_ENCODED_LINE},}}+={{0,2}}(?:\s{{1,4}}|\\n)?)++(?:[\w+/-]*+={{1,2}})?", re.ASCII
)
_SHORTEST_ENCODED = 150  # longer than a SHA-512 digest, which people do search for


class Span(NamedTuple):
    start: int
    end: int
    words: int

    def through(self, other: "Span") -> "Span":
        return Span(self.start, other.end, self.words + other.words)


def passages(text: str) -> list[Span]:
    """Runs of whole sentences. Encoded data, such as base64, is in none of them."""
    return [
        passage
        for start, end in _readable(text)
        for passage in _gather(_sentences(text, start, end))
    ]


def sentences(text: str) -> list[Span]:
    """Each sentence by itself, however short. An overlong one comes in pieces."""
    return [each for start, end in _readable(text) for each in _split(text, start, end)]


def _readable(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for match in _ENCODED.finditer(text) if long_runs(text, _ENCODED_LINE) else ():
        if _is_encoded(match[0][:_MAX_CHARS]):
            yield start, match.start()
            start = match.end()
    yield start, len(text)


def _is_encoded(run: str) -> bool:
    """A long URL or path is made of words, and a list of digests has only one case."""
    wordy = sum(map(len, re.findall("[a-z]{4,}", run))) > 0.4 * len(run)
    mixed = run not in (run.lower(), run.upper())
    return not wordy and len(run) >= (_SHORTEST_ENCODED if mixed else _MAX_CHARS)


def _split(text: str, start: int, end: int) -> Iterator[Span]:
    for stop in [*_sentence_ends(text, start, end), end]:
        yield from _pieces(text, start, stop)
        start = stop


def _sentences(text: str, start: int, end: int) -> list[Span]:
    """A very short sentence ("Wow!", "1.") means little alone, and joins its neighbour."""
    found: list[Span] = []
    for piece in _split(text, start, end):
        if found and found[-1].words < _MIN_SENTENCE_WORDS and _fits(found[-1], piece):
            found[-1] = found[-1].through(piece)
        else:
            found.append(piece)
    if len(found) > 1 and found[-1].words < _MIN_SENTENCE_WORDS and _fits(*found[-2:]):
        found[-2:] = [found[-2].through(found[-1])]
    return found


def _sentence_ends(text: str, start: int, end: int) -> Iterator[int]:
    for match in _SENTENCE_END.finditer(text, start, end):
        at = match.start()
        before = match[0] == "." and _LAST_WORD.search(text, max(start, at - 8), at)
        word = before[0].lower() if before else ""
        if word not in word_set("abbreviations") and not (len(word) == 1 and word.isalpha()):
            yield match.end()


def _pieces(text: str, start: int, end: int) -> Iterator[Span]:
    """One sentence without the space around it, cut between words where it is overlong."""
    while start < end:
        stop = min(end, start + _MAX_CHARS)
        count = count_words(text[start:stop])
        if count > _MAX_SENTENCE_WORDS or (stop < end and count > 1):
            count = min(count - 1, _MAX_SENTENCE_WORDS)
            stop = next(islice(WORD.finditer(text, start, stop), count, None)).start()
        piece = text[start:stop]
        if piece.strip():
            yield Span(stop - len(piece.lstrip()), start + len(piece.rstrip()), count)
        start = stop


def _fits(first: Span, last: Span) -> bool:
    return first.words + last.words <= _MAX_WORDS and last.end - first.start <= _MAX_CHARS


def _gather(sentences: list[Span]) -> list[Span]:
    """A passage ends once it has enough words, unless all the rest fits in it too."""
    gathered: list[Span] = []
    remaining = sum(sentence.words for sentence in sentences)
    for sentence in sentences:
        has_enough = gathered and gathered[-1].words >= _ENOUGH_WORDS
        more = Span(sentence.start, sentences[-1].end, remaining) if has_enough else sentence
        if gathered and _fits(gathered[-1], more):
            gathered[-1] = gathered[-1].through(sentence)
        else:
            gathered.append(sentence)
        remaining -= sentence.words
    return gathered
