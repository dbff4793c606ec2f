"""Count tokens for budgets, when the caller does not supply a counter."""

import logging
import math
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from bethink.errors import EncoderError
from bethink.nlp.embeddings import hub
from bethink.nlp.text import caches

TokenCounter = Callable[[str], int]

_GPT2 = ("openai-community/gpt2", "tokenizer.json")
_PIECE = re.compile(r" ?(?:([A-Z]?[a-z]+)|([A-Z]+|[0-9]+)|(.))", re.DOTALL)
# No GPT-2 token continues into a following space, so text can be counted word by word. GPT-2 does
# not treat the four ASCII separator characters as spaces.
_WORD_WITH_LEADING_SPACE = re.compile(r"[^\S\x1c-\x1f]*[\S\x1c-\x1f]+|\s+")
_SPACE = "\u0120"  # as GPT-2's vocabulary spells it
_PUNCTUATION = tuple(".,:;!?")
_MAX_CACHED_WORDS = 1 << 16
_MAX_CACHED_WORD_CHARS = 64


def download_tokenizer() -> None:
    """Download GPT-2's tokenizer unless it is cached. A failure is only logged as a warning."""
    repository, filename = _GPT2
    if hub.find_cached_file(repository, filename):
        return
    try:
        hub.download(repository, lambda available: [filename])
    except EncoderError as error:
        logging.getLogger("bethink").warning("Token counts will be estimates. %s", error)


def default_counter() -> TokenCounter:
    """Return a counter that uses GPT-2's tokenizer, or an estimate if that is not downloaded.

    The tokenizer is downloaded together with the encoder.
    """
    path = hub.find_cached_file(*_GPT2)
    return _load_counter(path) if path else estimate_tokens


def estimate_tokens(text: str) -> int:
    """Estimate the tokens in a text, erring high because too long a context does more harm."""
    return sum(
        math.ceil(len(word) / 3) + math.ceil(len(code) * 2 / 3) + len(other.encode())
        for word, code, other in _PIECE.findall(text)
    )


class _WordCountCache(dict[str, int]):
    """Token counts by word. A lookup takes a hundredth of the time of tokenising the word."""

    def __init__(self, count: TokenCounter) -> None:
        self._count = count

    def __missing__(self, word: str) -> int:
        if word.endswith(_PUNCTUATION) and word[-2:-1].isalpha():
            # No token joins a letter to the punctuation after it.
            count = self[word[:-1]] + self[word[-1]]
        else:
            count = self._count(word)
        if len(self) >= _MAX_CACHED_WORDS:
            self.clear()
        if len(word) <= _MAX_CACHED_WORD_CHARS:
            self[word] = count
        return count


@cache
def _load_counter(path: Path) -> TokenCounter:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises nothing narrower.
        raise EncoderError(f"The tokenizer {path} is damaged ({error}). Delete it.") from error
    if clear := getattr(tokenizer.model, "_clear_cache", None):
        caches.register(clear)  # The tokenizer caches the words that it has split.

    def count(word: str) -> int:
        is_plain = word.startswith(" ") and word.isascii() and word[1:].isalpha()
        if is_plain and tokenizer.token_to_id(_SPACE + word[1:]) is not None:
            return 1
        return len(tokenizer.encode(word))

    counts = _WordCountCache(count)
    caches.register(counts.clear)
    return lambda text: sum(map(counts.__getitem__, _WORD_WITH_LEADING_SPACE.findall(text)))
