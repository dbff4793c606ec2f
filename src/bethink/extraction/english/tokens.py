"""Cut a sentence into tokens: contractions come apart, and set phrases and dates come together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from bethink.extraction.english import words
from bethink.language.caches import remembering
from bethink.language.dates import Mention, mentions
from bethink.language.terms import fold

_TOKEN = re.compile(
    r"(?<!\w)`(?P<title>[^`\n]{1,80})`"
    r"|(?P<literal>(?:\w{1,20}://|[\w.-]{1,80}\.[a-z]{2,6}/)\S*[\w/]"
    r"|[\w.+-]{1,64}@\w[\w.-]*\w|\+\d[\d -]{6,20}\d)"
    r"|(?:[$€£]|(?<!\w)\.(?=net\b))?\w+(?:(?:[-'’`&.]|(?<=\d)[,:](?=\d)|/(?=\d))\w+)*(?:\+\+|[#%])?"
    r"|\S",
    re.IGNORECASE,
)
_CLITIC = re.compile(r"(.+?)(n't|'m|'re|'ve|'ll|'d|'s)")
_IT_IS = re.compile(r" (?:an?|the|not|my|actually|just|been|\d+|\w+(?=\W*$|,| not))\b")
_IN_FULL = {"n't": "not", "'m": "am", "'re": "are", "'ve": "have", "'ll": "will", "'d": "would"}


@dataclass(slots=True, eq=False)
class Token:
    text: str
    word: str
    """Folded and spelled out, with underscores for spaces."""
    start: int
    end: int
    tag: str = ""
    lemma: str = ""
    form: str = ""
    date: Mention | None = None

    @property
    def is_capital(self) -> bool:
        return self.text != self.text.lower()

    @property
    def is_namelike(self) -> bool:
        """People do not always bother with capitals, so a word that no list has may be a name."""
        return self.tag == "name" or (self.tag == "noun" and not words.is_ordinary(self.word))


def tokenize(text: str, start: int, end: int, today: date) -> list[Token]:
    """Offsets are those of the whole text."""
    tokens, position = [], start
    for found in mentions(text[start:end], today):
        first, last = start + found.start, start + found.end
        if text.count("`", start, first) % 2 == 0 and first >= position:
            tokens += _joined(list(_words(text, position, first)), text)
            tokens.append(Token(text[first:last], "", first, last, "time", date=found))
            position = last
    return tokens + _joined(list(_words(text, position, end)), text)


def _words(text: str, start: int, end: int) -> Iterator[Token]:
    spellings = words.grammar()["spellings"]
    for match in _TOKEN.finditer(text, start, end):
        written = match[0]
        word = _folded(written)
        is_acronym = written.isupper() and len(word) <= 3 and word != "im"
        if match.lastgroup:
            whole = match[match.lastgroup]
            yield Token(whole, fold(whole).replace(" ", "_"), *match.span(match.lastgroup), "name")
        elif word == "its" and _IT_IS.match(text, match.end(), end):
            yield from (Token(written, part, *match.span()) for part in ("it", "is"))
        elif word in spellings and not is_acronym:
            yield from (Token(written, part, *match.span()) for part in spellings[word].split())
        elif "'" in word and word not in words.nouns() and (clitic := _CLITIC.fullmatch(word)):
            cut = match.end() - len(clitic[2])
            host = spellings.get(clitic[1], clitic[1])
            yield Token(text[match.start() : cut], host, match.start(), cut)
            yield Token(text[cut : match.end()], _IN_FULL.get(clitic[2], "'s"), cut, match.end())
        else:
            yield Token(written, word, *match.span())


@remembering(1 << 15)
def _folded(written: str) -> str:
    return fold(written).replace("’", "'").replace("`", "'")


def _joined(tokens: list[Token], text: str) -> list[Token]:
    joined, position = [], 0
    while position < len(tokens):
        token, length = tokens[position], 1
        for phrase in words.phrases().get(token.word, ()):
            run = [each.word for each in tokens[position : position + len(phrase)]]
            if phrase in ((*run,), (*run[:-1], words.singular(run[-1]))):
                length, end = len(phrase), tokens[position + len(phrase) - 1].end
                token = Token(text[token.start : end], "_".join(run), token.start, end)
                break
        joined.append(token)
        position += length
    return joined
