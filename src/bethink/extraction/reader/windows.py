"""Cut a message into the windows of tokens that the reader's model takes as input.

Training uses the same functions, so the model always sees text in the form that it learned from.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from tokenizers import Tokenizer

from bethink.nlp.text.passages import split_sentences

MAX_WINDOW_TOKENS = 128
_MAX_PART_TOKENS = 72  # With its context, a part of a long message must not exceed a whole one.
_MAX_CONTEXT_TOKENS = 40
_MAX_CONTEXT_CHARS = 300
_MAX_SHORT_REPLY_WORDS = 10
_PRONOUN = re.compile(r"\b(?:s?he|shes|hes|him|his|her)\b", re.IGNORECASE)
# The tokenizer would drop line breaks, which show where pasted text begins and ends.
_PLAIN_CHARS = str.maketrans("\n\r’‘“”", "¶ ''\"\"")


class Source(IntEnum):
    """Where a token of a window comes from."""

    MESSAGE = 0
    OTHER_SPEAKER = 1
    SAME_SPEAKER = 2
    EARLIER_IN_MESSAGE = 3


FEATURE_COUNT = 3 * len(Source)
"""A token's feature is its source and its case: lower case, capitalised or all capitals."""


class Context(NamedTuple):
    """The end of an earlier message, which a reply or a pronoun may refer to."""

    text: str = ""
    is_own: bool = False


class Token(NamedTuple):
    """A token, with its offsets in the message. Those of the context count back from its start."""

    id: int
    start: int
    end: int
    feature: int


@dataclass(frozen=True)
class Window:
    """One input to the model: a start token, the context, a separator, and part of the message."""

    tokens: Sequence[Token]
    first: int
    """The position of the first token that is to be read, after the separator."""


def choose_context(text: str, previous: Context) -> Context:
    """Return the end of the previous message if a text may depend on it, or else no context.

    Context costs as much to read as the message, so it is given only to an answer, to a short
    remark and to a text with "he" or "she" in it.
    """
    tail = previous.text[-_MAX_CONTEXT_CHARS:]
    if len(text.split()) <= _MAX_SHORT_REPLY_WORDS or _PRONOUN.search(text):
        return previous._replace(text=tail)
    questions = [each for each in split_sentences(tail)[-2:] if "?" in tail[each.start : each.end]]
    return Context(tail[questions[0].start :]) if questions and not previous.is_own else Context()


def split_windows(
    tokenizer: Tokenizer, text: str, context: Context, max_tokens: int = MAX_WINDOW_TOKENS
) -> Iterator[Window]:
    """Yield windows of whole sentences that together cover a text.

    The context of each later window is the message's opening, which may introduce pasted text, and
    the words just before the window.
    """
    source = Source.SAME_SPEAKER if context.is_own else Source.OTHER_SPEAKER
    before = _tokenize(tokenizer, context.text, source, -len(context.text) - 1)
    before = before[-_MAX_CONTEXT_TOKENS:]
    tokens = _tokenize(tokenizer, text, Source.MESSAGE, 0)
    opening, separator = (
        Token(tokenizer.token_to_id(name) or 0, 0, 0, 0) for name in ("[CLS]", "[SEP]")
    )
    for start, end in _window_bounds(text, tokens, max_tokens):
        if start:
            half = _MAX_CONTEXT_TOKENS // 2
            kept = [*tokens[: min(half, start)], *tokens[max(half, start - half) : start]]
            shift = 3 * Source.EARLIER_IN_MESSAGE
            before = [each._replace(feature=each.feature + shift) for each in kept]
        yield Window([opening, *before, separator, *tokens[start:end]], len(before) + 2)


def _tokenize(tokenizer: Tokenizer, text: str, source: Source, shift: int) -> list[Token]:
    encoded = tokenizer.encode(text.translate(_PLAIN_CHARS), add_special_tokens=False)
    tokens = []
    for token_id, (start, end) in zip(encoded.ids, encoded.offsets, strict=True):
        word = text[start:end].lstrip(" ")
        case = word[:1].isupper() + (len(word) > 1 and word.isupper())
        tokens.append(Token(token_id, end - len(word) + shift, end + shift, 3 * source + case))
    return tokens


def _window_bounds(
    text: str, tokens: Sequence[Token], max_tokens: int
) -> Iterator[tuple[int, int]]:
    """Yield the first position and the end of each window, cutting between sentences if it can."""
    starts = [each.start for each in tokens]
    sentences = split_sentences(text) if len(tokens) > max_tokens else []
    cuts = [*(bisect_left(starts, each.start) for each in sentences), len(tokens)]
    if len(tokens) > max_tokens:
        max_tokens = min(max_tokens, _MAX_PART_TOKENS)
    start = 0
    while start < len(tokens):
        fitting = (cut for cut in cuts if start < cut <= start + max_tokens)
        end = max(fitting, default=start + max_tokens)
        yield start, end
        start = end
