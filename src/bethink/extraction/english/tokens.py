"""Cut a sentence into tokens: contractions come apart, and set phrases and dates come together."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

from bethink.extraction.english import words
from bethink.nlp.dates import DateMention, find_dates
from bethink.nlp.dates.timestamps import DateOrder
from bethink.nlp.text.caches import cached
from bethink.nlp.text.terms import fold

_TOKEN = re.compile(
    r"\w++(?=[ !?])"  # most tokens, which need not try what follows
    r"|(?<!\w)`(?P<title>[^`\n]{1,80})`"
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
    date: DateMention | None = None

    @property
    def is_capital(self) -> bool:
        return self.text != self.text.lower()

    @property
    def is_namelike(self) -> bool:
        """People do not always bother with capitals, so a word that no list has may be a name."""
        return self.tag == "name" or (self.tag == "noun" and not words.is_ordinary(self.word))


def tokenize(text: str, start: int, end: int, today: date, order: DateOrder | None) -> list[Token]:
    """Offsets are those of the whole text."""
    tokens, position = [], start
    for found in find_dates(text[start:end], today, order):
        first, last = start + found.start, start + found.end
        if text.count("`", start, first) % 2 == 0 and first >= position:
            tokens += _joined(_words(text, position, first), text)
            tokens.append(Token(text[first:last], "", first, last, "time", date=found))
            position = last
    return tokens + _joined(_words(text, position, end), text)


def _words(text: str, start: int, end: int) -> list[Token]:
    tokens = []
    for match in _TOKEN.finditer(text, start, end):
        written = match[0]
        if (word := _plain(written)) and not match.lastgroup:
            tokens.append(Token(written, word, match.start(), match.end()))
        else:
            tokens += _parts(match, text, end)
    return tokens


@cached(1 << 15)
def _plain(written: str) -> str | None:
    """Its word, if that is one token wherever it stands."""
    word = _folded(written)
    return None if word == "its" or "'" in word or word in words.grammar()["spellings"] else word


def _parts(match: re.Match[str], text: str, end: int) -> Iterator[Token]:
    written, spellings = match[0], words.grammar()["spellings"]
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


@cached(1 << 15)
def _folded(written: str) -> str:
    return fold(written).replace("’", "'").replace("`", "'")


def _joined(tokens: list[Token], text: str) -> list[Token]:
    said, phrases = [token.word for token in tokens], words.phrases()
    joined, position = list[Token](), 0
    for at, word in enumerate(said[:-1]):
        if word in phrases and at >= position and (run := _phrase_at(said, at)):
            start, end = tokens[at].start, tokens[at + len(run) - 1].end
            joined += [*tokens[position:at], Token(text[start:end], "_".join(run), start, end)]
            position = at + len(run)
    return joined + tokens[position:]


def _phrase_at(said: list[str], at: int) -> list[str]:
    """The longest, with its last word in either number."""
    by_second = words.phrases()[said[at]]
    for second in (said[at + 1], words.singular(said[at + 1])):
        for phrase in by_second.get(second, ()):
            run = said[at : at + len(phrase)]
            if phrase in (run, [*run[:-1], words.singular(run[-1])]):
                return run
    return []
