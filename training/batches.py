"""Turn labelled messages into padded batches of inputs and targets."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

import numpy as np
import torch
from numpy.typing import NDArray
from tokenizers import Tokenizer

from bethink.extraction.reader.marks import (
    FLAGS,
    KINDS,
    LAYERS,
    NEGATIVE_KINDS,
    POINTERS,
    SUBJECTS,
    Mark,
    Words,
)
from bethink.extraction.reader.windows import MAX_WINDOW_TOKENS, Window, split_windows
from training.corpus import Example

IGNORED = -100
"""The target of anything that is not trained on."""

Arrays = dict[str, NDArray[np.generic]]
Batch = dict[str, torch.Tensor]

_BATCH_TOKENS = 800
# These are short and hard, so they are seen twice in each epoch. So are the first 5,000 messages,
# whose labels set the standard for what counts as a fact.
_REPEATED_SOURCES = ("changes", "contrasts", "replies")
_LOWER_CASE_SHARE = 0.12
_SHORT_WINDOW_SHARE, _SHORT_WINDOW_TOKENS = 0.2, 48  # Few of our messages fill a real window.
_PASTE_SIGN = re.compile(r'[\n:"“]')
_PADDING = {"ids": 0, "features": 0, "mask": 0}


def make_batches(examples: Sequence[Example], tokenizer: Tokenizer, random: Random) -> list[Batch]:
    """Return one epoch's batches in random order. The windows of a batch have similar lengths."""
    repeated = [e for e in examples if e.has_only_facts or e.source.startswith(_REPEATED_SOURCES)]
    rows = [row for each in (*examples, *repeated) for row in _encode(each, tokenizer, random)]
    rows.sort(key=lambda row: len(row["ids"]) * random.uniform(0.93, 1.07))
    batches, start = [], 0
    while start < len(rows):
        count = min(max(_BATCH_TOKENS // len(rows[start]["ids"]), 1), 48)
        batches.append(_pad(rows[start : start + count]))
        start += count
    random.shuffle(batches)
    return batches


def _encode(example: Example, tokenizer: Tokenizer, random: Random) -> Iterator[Arrays]:
    lower = example.text.lower()
    if random.random() < _LOWER_CASE_SHARE and len(lower) == len(example.text):
        example = replace(example, text=lower)
    size = _SHORT_WINDOW_TOKENS if random.random() < _SHORT_WINDOW_SHARE else MAX_WINDOW_TOKENS
    for window in split_windows(tokenizer, example.text, example.context, size):
        row: Arrays = {
            "ids": np.array([each.id for each in window.tokens]),
            "features": np.array([each.feature for each in window.tokens]),
            "mask": np.ones(len(window.tokens), np.int64),
            "flags": _flag_targets(example, window),
        }
        for layer in LAYERS:
            row[f"{layer}_chance"], row[layer] = _layer_targets(example, window, layer)
        yield row


def _positions(window: Window, words: Words | str | None) -> list[int]:
    if not isinstance(words, Words):
        return []
    return [at for at, e in enumerate(window.tokens) if words.overlaps(Words(e.start, e.end))]


def _flag_targets(example: Example, window: Window) -> NDArray[np.float32]:
    targets = np.zeros((len(window.tokens), len(FLAGS)), np.float32)
    for column, name in enumerate(FLAGS):
        for words in example.flags[name]:
            targets[_positions(window, words), column] = 1
    if example.has_only_facts:  # Of its flags, it is known only that plain prose is not quoted.
        targets[:, 0 if _PASTE_SIGN.search(example.text) else 1 :] = IGNORED
    targets[: window.first] = IGNORED
    return targets


def _layer_targets(
    example: Example, window: Window, layer: str
) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Return each token's chance of being marked, and its classes and pointers if it is.

    Where values overlap, the shared tokens go to the shorter one. Quoted words have no labels, so
    they are left out. The flag `quoted` alone says whose words they are.
    """
    chances = np.zeros(len(window.tokens), np.float32)
    targets = np.full((len(window.tokens), 4 + len(POINTERS)), IGNORED)
    marks = [each for each in example.marks if each.attribute in LAYERS[layer]]
    marks.sort(key=lambda e: (e.value.start - e.value.end, e.kind not in NEGATIVE_KINDS, e.chance))
    for mark in marks:
        positions = _positions(window, mark.value)
        if positions and (mark.value.start < 0 or positions[0] >= window.first):
            chances[positions] = mark.chance
            targets[positions] = _mark_targets(example, window, mark, LAYERS[layer])
    for words in example.flags["quoted"]:
        chances[_positions(window, words)] = IGNORED
    if example.has_only_facts and layer != "fact":
        chances[:] = IGNORED
    return chances, targets


def _mark_targets(example: Example, window: Window, mark: Mark, names: Sequence[str]) -> list[int]:
    def ends(words: Words | str | None, absent: int) -> list[int]:
        found = _positions(window, words)
        return [found[0], found[-1]] if found else [absent, IGNORED]

    # The older labels do not say which kind of favourite a liking is, or when anything began.
    is_vague = example.has_only_facts and (mark.attribute == "other" or "favo" in example.text)
    return [
        names.index(mark.attribute) + 1,
        KINDS.index(mark.kind),
        SUBJECTS.index(mark.subject if isinstance(mark.subject, str) else "named"),
        int(mark.is_future),
        *ends(mark.value, IGNORED),
        *ends(mark.subject, IGNORED),
        *ends(mark.qualifier, IGNORED if is_vague else 0),
        ends(mark.date, IGNORED if example.has_only_facts else 0)[0],
    ]


def _pad(rows: Sequence[Arrays]) -> Batch:
    return {
        name: torch.nn.utils.rnn.pad_sequence(
            [torch.from_numpy(row[name]) for row in rows], True, _PADDING.get(name, IGNORED)
        )
        for name in rows[0]
    }
