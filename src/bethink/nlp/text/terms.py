"""Turn text into keyword terms, whatever its case, accents or script.

A query can also be expanded by category: "What sports does she like?" is answered by "surfing".
"""

import re
import threading
import unicodedata
from collections.abc import Iterable
from functools import cache

import Stemmer

from bethink.nlp.text import lexicon
from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import word_rows, word_set

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, in which spaces do not separate words.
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
# For ASCII text, translating and splitting is several times faster than a regular expression.
_ASCII_WORDS = re.sub(b"[^a-z0-9]", b" ", bytes(range(256)).lower())

# Only optional marks are removed. A kana's voicing mark or an Indic vowel sign changes the word.
_IGNORABLE = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670"
    "\u00ad\u200c\u200d\ufe0f]"
)
_UNACCENTED = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th"}
)
_BASE_FORMS = {form: row[0] for row in word_rows("irregular") for form in row[1:]}

# These lists have names such as Nice, Reading and Go, which are usually ordinary words.
_NAME_LISTS = ("places", "software", "languages")
_ORDINARY_WORD_LISTS = ("nouns", "verbs", "adjectives", "everyday")

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()  # A Snowball stemmer keeps state while it works.


def fold(text: str) -> str:
    """Return the text without differences of case, accents and character width."""
    if text.isascii():
        return text.lower()
    # The trade mark sign would decompose into letters, and join the name before it.
    bare = _IGNORABLE.sub("", unicodedata.normalize("NFKD", text.replace("\u2122", " ")).casefold())
    return unicodedata.normalize("NFC", bare.translate(_UNACCENTED))


def split_words(text: str) -> list[str]:
    """Return the folded words of the text.

    A run in a script without spaces yields each of its characters, and then each adjacent pair.
    """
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
    """Return the number of matches of `WORD` in the text."""
    return len(_ascii_words(text) if text.isascii() else WORD.findall(text))


def filter_long_runs(text: str, min_chars: int) -> str:
    """Return only the runs of at least `min_chars` characters between spaces.

    This is a quick filter to apply before a slow regular expression.
    """
    return " ".join([run for run in text.split() if len(run) >= min_chars])


@cached(1 << 16)
def stem(word: str) -> str:
    """Return the English stem of a folded word. Irregular forms share their base form's stem."""
    with _stemmer_lock:
        return str(_stemmer.stemWord(_BASE_FORMS.get(word, word)))


def extract_terms(text: str) -> list[str]:
    """Return the stem of each word in the text, in order."""
    return [stem(word) for word in split_words(text)]


def find_categories(words: Iterable[str]) -> frozenset[str]:
    """Return the categories that a query's words ask about, as named in categories.txt."""
    cues = _categories_by_stem()
    return frozenset(category for word in words for category in cues.get(stem(word), ()))


@cache
def category_members(category: str) -> frozenset[str]:
    """Return the members of a category that are single words."""
    name, _, heading = category.partition("/")
    listed = (
        lexicon.words_under_heading(name, heading.replace("_", " ")) if heading else word_set(name)
    )
    found = {re.sub(r"\*|/.", "", word) for word in listed}  # Remove the marks in relations.txt.
    left_out = ("function", *_ORDINARY_WORD_LISTS) if name in _NAME_LISTS else ("function",)
    return frozenset(filter(str.isalnum, found)).difference(*map(word_set, left_out))


@cache
def _categories_by_stem() -> dict[str, tuple[str, ...]]:
    rows = ((row, row.index("=")) for row in lexicon.word_rows("categories"))
    return {stem(cue): row[at + 1 :] for row, at in rows for cue in row[:at]}


def _ascii_words(text: str) -> list[str]:
    return text.encode().translate(_ASCII_WORDS).decode().split()
