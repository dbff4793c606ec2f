"""Run the reader's model, which ships in `weights/`, on the CPU.

Each window is run alone on one thread. A quantized model scales its activations over a whole batch,
so only then does the same text always give the same marks.
"""

import json
import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from bethink.extraction.reader.marks import (
    FLAGS,
    LAYERS,
    NEW_FACT_KINDS,
    Mark,
    Scores,
    Words,
    decode_marks,
)
from bethink.extraction.reader.windows import Context, split_windows
from bethink.nlp.embeddings.encoder import open_session

WEIGHTS = Path(__file__).with_name("weights")


@dataclass(frozen=True)
class Marking:
    """Everything that the model marked in one text."""

    marks: Sequence[Mark]
    tokens: Sequence[Words]
    flags: Scores
    """For each token, the chance of each of `FLAGS`."""

    def covers(self, words: Words) -> bool:
        """Return whether the model has read any of these words."""
        return len(self._flags_of(words)) > 0

    def flag(self, name: str, words: Words) -> float:
        """Return the mean chance of a flag over some words, or 0 if they are in the context."""
        chances = self._flags_of(words)[:, FLAGS.index(name)]
        return float(chances.mean()) if len(chances) else 0.0

    def flagged(self, name: str) -> list[Words]:
        """Return each run of tokens for which a flag is more likely than not."""
        is_set = np.pad(self.flags[:, FLAGS.index(name)] > 0.5, 1)
        bounds = np.flatnonzero(is_set[1:] != is_set[:-1]).reshape(-1, 2)
        return [Words(self.tokens[first].start, self.tokens[end - 1].end) for first, end in bounds]

    def _flags_of(self, words: Words) -> Scores:
        first = bisect_right(self.tokens, words.start, key=lambda each: each.end)
        return self.flags[first : bisect_left(self.tokens, words.end, key=lambda e: e.start)]


@dataclass(frozen=True)
class Calibration:
    """A logistic map from the model's own estimate to the chance that a fact was read right."""

    slope: float = 1.0
    offsets: Mapping[str, float] = field(default_factory=dict)
    """The log odds to add, by attribute."""

    def apply(self, mark: Mark) -> Mark:
        """Return the mark with its chance calibrated. Only new facts are, and no other marks."""
        if mark.attribute not in self.offsets or mark.kind not in NEW_FACT_KINDS:
            return mark
        adjusted = self.slope * log_odds(mark.chance) + self.offsets[mark.attribute]
        return replace(mark, chance=1 / (1 + math.exp(-adjusted)))


class ReaderModel:
    """The model in a folder, with its tokenizer and its calibration."""

    def __init__(self, folder: Path) -> None:
        self._session = open_session(folder / "reader.onnx")
        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self.calibration = Calibration(**json.loads((folder / "calibration.json").read_bytes()))

    def mark(self, text: str, context: Context) -> Marking:
        """Return the marks and flags of a text. This may be called from several threads."""
        marks, tokens, flags = list[Mark](), list[Words](), [np.zeros((0, len(FLAGS)), np.float32)]
        for window in split_windows(self._tokenizer, text, context):
            ids, _, _, features = np.array(window.tokens, np.int64).T
            chances, *outputs = self._session.run(None, {"ids": ids, "features": features})
            own = [Words(each.start, each.end) for each in window.tokens[window.first :]]
            for layer, classes, pointers in zip(LAYERS, outputs[::2], outputs[1::2], strict=True):
                found = decode_marks(layer, window, classes, pointers)
                # What a later window sees of the earlier ones has been read already.
                marks += (e for e in found if not 0 <= e.value.start < own[0].start)
            tokens += own
            flags.append(chances[window.first :])
        calibrated = sorted(map(self.calibration.apply, marks), key=lambda each: each.value)
        return Marking(calibrated, tokens, np.concatenate(flags))


@cache
def shipped_model() -> ReaderModel:
    """Return the model that comes with the package, loading it on first use."""
    return ReaderModel(WEIGHTS)


def log_odds(chance: float) -> float:
    """Return the log odds of a chance, kept finite."""
    bounded = min(max(chance, 1e-4), 1 - 1e-4)
    return math.log(bounded / (1 - bounded))
