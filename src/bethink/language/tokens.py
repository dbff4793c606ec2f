"""Token counts for budgets, where the caller brings no counter."""

import logging
import math
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

from bethink.errors import EncoderError
from bethink.language import caches, hub

CountTokens = Callable[[str], int]

_GPT2 = ("openai-community/gpt2", "tokenizer.json")
_PIECE = re.compile(r" ?(?:([A-Z]?[a-z]+)|([A-Z]+|[0-9]+)|(.))", re.DOTALL)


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
    return lambda text: len(tokenizer.encode(text))
