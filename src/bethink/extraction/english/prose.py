"""Which of a message's sentences are its speaker's own English."""

import re
from collections.abc import Iterator

from bethink.extraction.english import words
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.passages import Span, split_sentences
from bethink.nlp.text.terms import split_words

BLANK = "¤"
_LONGEST_TITLE = 6  # words; a longer quotation is somebody's speech

_BORROWED = re.compile(
    r"```.*?(?:```|\Z)|^[ \t]*>[^\n]*|\[(?:recalled memory removed|photo:[^\]\n]{0,500})\]"
    r"|^-{2,}[ \t]*(?:forwarded|original) message.*",
    re.DOTALL | re.MULTILINE | re.IGNORECASE,
)
_QUOTED = re.compile(
    r'"[^"]{1,3000}"|“[^“”]{1,3000}”|«[^«»]{1,3000}»'
    r"|(?<![\w'’])['‘](?:[^'‘’\n]|(?<=\w)['’](?=\w)){1,500}+['’](?!\w)"
)
_WRAPPED = re.compile(r"(?=[\r\n])(?<=[^\r\n]{40}[\w,])\r?\n(?=[a-z]{2})")
_CODE = re.compile(r"[{}<>=;|\\]")


def own_words(text: str) -> str:
    """The text at its own offsets, with code, pasted lines and quoted speech blanked out."""

    def blanked(match: re.Match[str]) -> str:
        return BLANK.ljust(len(match[0]))

    def unless_a_title(match: re.Match[str]) -> str:
        inside = split_words(match[0])
        speaks = not word_set("first_person").isdisjoint(inside) and not match[0][1:-1].istitle()
        if speaks or len(inside) > _LONGEST_TITLE:
            return blanked(match)
        return f"`{match[0][1:-1].rstrip(',.')}`".ljust(len(match[0]), match[0][-2])

    own = _QUOTED.sub(unless_a_title, _BORROWED.sub(blanked, text))
    return _WRAPPED.sub(lambda match: " " * len(match[0]), own)


def readable(text: str, most: int) -> Iterator[tuple[Span, bool]]:
    """Each sentence, and whether it is English. Of a very long text, the start and the end."""
    cuts = (
        [(0, len(text))] if len(text) <= most else [(0, most // 2), (len(text) - most // 2, None)]
    )
    for start, end in cuts:
        for span in split_sentences(text[start:end]):
            sentence = text[start + span.start : start + span.end]
            if span.words and len(_CODE.findall(sentence)) < 3:
                yield Span(start + span.start, start + span.end, span.words), _is_english(sentence)


def _is_english(sentence: str) -> bool:
    found = list(filter(str.isalpha, split_words(sentence)))
    ours, foreign = sum(map(_englishness, found)), sum(map(_is_foreign, found))
    return ours >= 1.5 * foreign and (len(found) < 6 or ours >= len(found) / 5)


@cached(1 << 15)
def _englishness(word: str) -> int:
    return (word in word_set("function") and len(word) > 1) + words.is_ordinary(word)


@cached(1 << 15)
def _is_foreign(word: str) -> bool:
    return word in word_set("foreign") or not word.isascii()
