"""Token counts for budgets, where the caller brings no counter."""

import logging
import math
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from bethink.errors import EncoderError
from bethink.nlp.embeddings import hub
from bethink.nlp.text import caches

CountTokens = Callable[[str], int]

_GPT2 = ("openai-community/gpt2", "tokenizer.json")
_PIECE = re.compile(r" ?(?:([A-Z]?[a-z]+)|([A-Z]+|[0-9]+)|(.))", re.DOTALL)
# None of GPT-2's tokens runs on into a space. To it, the four separators are no spaces.
_SPACED = re.compile(r"[^\S\x1c-\x1f]*[\S\x1c-\x1f]+|\s+")
_SPACE = "\u0120"  # as GPT-2's vocabulary spells it
_STOPS = tuple(".,:;!?")
_MAX_KEPT = 1 << 16
_LONGEST_KEPT = 64  # characters


class _Counts(dict[str, int]):
    """By word. To look one up takes a hundredth of the time of tokenizing it."""

    def __init__(self, count: CountTokens) -> None:
        self._count = count

    def __missing__(self, word: str) -> int:
        if word.endswith(_STOPS) and word[-2:-1].isalpha():  # no token joins a letter to a stop
            count = self[word[:-1]] + self[word[-1]]
        else:
            count = self._count(word)
        if len(self) >= _MAX_KEPT:
            self.clear()
        if len(word) <= _LONGEST_KEPT:
            self[word] = count
        return count


def download() -> None:
    repository, filename = _GPT2
    if hub.cached(repository, filename):
        return
    try:
        hub.download(repository, lambda available: [filename])
    except EncoderError as error:
        logging.getLogger("bethink").warning("Token counts will be estimates. %s", error)


def default_counter() -> CountTokens:
    """GPT-2's tokenizer, which is downloaded with the encoder, or else an estimate."""
    path = hub.cached(*_GPT2)
    return _counter(path) if path else estimate


def estimate(text: str) -> int:
    """A count that errs high: a context that is too short does less harm than one too long."""
    return sum(
        math.ceil(len(word) / 3) + math.ceil(len(code) * 2 / 3) + len(other.encode())
        for word, code, other in _PIECE.findall(text)
    )


@cache
def _counter(path: Path) -> CountTokens:
    from tokenizers import Tokenizer

    try:
        tokenizer = Tokenizer.from_file(str(path))
    except Exception as error:  # the library raises nothing narrower
        raise EncoderError(f"The tokenizer {path} is damaged ({error}). Delete it.") from error
    if clear := getattr(tokenizer.model, "_clear_cache", None):  # it keeps the words it has split
        caches.enrol(clear)

    def count(word: str) -> int:
        is_plain = word.startswith(" ") and word.isascii() and word[1:].isalpha()
        if is_plain and tokenizer.token_to_id(_SPACE + word[1:]) is not None:
            return 1
        return len(tokenizer.encode(word))

    counts = _Counts(count)
    caches.enrol(counts.clear)
    return lambda text: sum(map(counts.__getitem__, _SPACED.findall(text)))
