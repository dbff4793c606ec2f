"""Text cut into letters, digits and marks, so that "3rd" and "3 rd" are alike to the grammar."""

import re
from typing import NamedTuple

from bethink.language.date_order import WEEKDAY

BREAK = "\n"
"""The word of a token that ends a sentence or a line."""

_TOKEN = re.compile(r"[^\W0-9_]+|[0-9]+|(?<=\w)['’][sS]\b|\n|\S")
_BEFORE_FIGURES = re.compile(r",? ?[0-9]{1,2}[/-][0-9]")
_ALIKE = {"’": "'", "’s": "'s", "–": "-", "~": "-", "!": BREAK, "?": BREAK, ";": BREAK}
_SHORT_MONTHS = {
    "jan",
    "feb",
    "mar",
    "apr",
    "jun",
    "jul",
    "aug",
    "sep",
    "sept",
    "oct",
    "nov",
    "dec",
}


class Token(NamedTuple):
    word: str
    """In lower case."""
    start: int
    end: int


def has_any(text: str, words: frozenset[str]) -> bool:
    """Much cheaper than making the tokens."""
    return not words.isdisjoint(_TOKEN.findall(text.lower()))


def tokens(text: str) -> list[Token]:
    found: list[Token] = []
    for match in _TOKEN.finditer(text):
        word, (start, end) = match[0].lower(), match.span()
        if word == ".":
            previous = found[-1].word if found else ""
            if previous in _SHORT_MONTHS and text[end : end + 2].lstrip(" ")[:1].isdigit():
                continue
            if WEEKDAY.fullmatch(previous) and _BEFORE_FIGURES.match(text, end):  # "Tue., 3/4"
                continue
            if previous != "st" and not text[end : end + 1].isalnum():
                word = BREAK
        found.append(Token(_ALIKE.get(word, word), start, end))
    return found
