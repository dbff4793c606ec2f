"""Text to keyword terms, whatever its case, accents or script."""

import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import cache

import Stemmer

from bethink.nlp.text import lexicon
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import rows, word_set

# MERGED language/terms: Text to keyword terms, whatever its case, accents or script.

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, in which no space sets a word apart.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff\U00020000-\U0003134f"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # `\w` leaves out their vowel signs
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_SPACED_WORD = rf"(?:[^\W_{_UNSPACED}]+|[{_INDIC}]+)++"

WORD = re.compile(rf"{_SPACED_WORD}|[{_UNSPACED}]")
"""One word. A character of an unspaced script counts as one."""

_TOKEN = re.compile(rf"({_SPACED_WORD}|[{_EMOJI}])|([{_UNSPACED}]+)")
# Translating and splitting takes a fraction of the time of a pattern.
_ASCII_WORDS = re.sub(b"[^a-z0-9]", b" ", bytes(range(256)).lower())

# Only optional marks go: a kana's voicing mark or an Indic vowel sign makes another word.
_IGNORABLE = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u00ad\u200c\u200d\ufe0f]"
)
_UNACCENTED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
_BASE_FORMS = {form: row[0] for row in rows("irregular") for form in row[1:]}

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()  # a Snowball stemmer keeps state while it works


def fold(text: str) -> str:
    """The text without case, accents and differences of width."""
    if text.isascii():
        return text.lower()
    # The trade mark sign would decompose into letters, and join the name before it.
    bare = _IGNORABLE.sub("", unicodedata.normalize("NFKD", text.replace("\u2122", " ")).casefold())
    return unicodedata.normalize("NFC", bare.translate(_UNACCENTED))


def words(text: str) -> list[str]:
    """The folded words. A run of an unspaced script gives its characters, then their pairs."""
    if text.isascii():
        return _ascii_words(text)
    found: list[str] = []
    for word, run in _TOKEN.findall(fold(text)):
        if word:
            found.append(word)
        else:
            found += run
            found += (run[start : start + 2] for start in range(len(run) - 1))
    return found


def count_words(text: str) -> int:
    """Of the matches of `WORD`."""
    return len(_ascii_words(text) if text.isascii() else WORD.findall(text))


def long_runs(text: str, least: int) -> str:
    """Only what has so many characters between spaces: a quick sieve to put before a pattern."""
    return " ".join([run for run in text.split() if len(run) >= least])


def _ascii_words(text: str) -> list[str]:
    return text.encode().translate(_ASCII_WORDS).decode().split()


@cached(1 << 16)
def stem(word: str) -> str:
    with _stemmer_lock:
        return str(_stemmer.stemWord(_BASE_FORMS.get(word, word)))


def terms(text: str) -> list[str]:
    return [stem(word) for word in words(text)]


# MERGED language/categories: Kinds of things and their members: "What sports does she like?" is answered by "surfing".

_NAMES = ("places", "software", "languages")  # Nice, Reading and Go are mostly no names
_ORDINARY = ("nouns", "verbs", "adjectives", "everyday")


def asked_for(words: Iterable[str]) -> frozenset[str]:
    cues = _cues()
    return frozenset(category for word in words for category in cues.get(stem(word), ()))


@cache
def members(category: str) -> frozenset[str]:
    """Those of one word."""
    name, _, heading = category.partition("/")
    listed = lexicon.part(name, heading.replace("_", " ")) if heading else word_set(name)
    found = {re.sub(r"\*|/.", "", word) for word in listed}  # the marks of relations
    left_out = ("function", *_ORDINARY) if name in _NAMES else ("function",)
    return frozenset(filter(str.isalnum, found)).difference(*map(word_set, left_out))


@cache
def _cues() -> dict[str, tuple[str, ...]]:
    rows = ((row, row.index("=")) for row in lexicon.rows("categories"))
    return {stem(cue): row[at + 1 :] for row, at in rows for cue in row[:at]}
