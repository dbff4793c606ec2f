"""One encoder for all the systems of a run."""

from collections.abc import Sequence

import numpy as np

from bethink.language.encoder import EncoderChoice, LazyEncoder, Vectors


class SharedEncoder:
    """Loaded at once, or not at all: a run must not fall back on keywords halfway."""

    def __init__(self, encoder: LazyEncoder) -> None:
        self._ready = encoder.load()
        self.name = self._ready.name

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._ready.encode(texts)

    def encode_query(self, texts: Sequence[str]) -> Vectors:
        return np.stack([self._ready.encode_query(text) for text in texts])


def shared(choice: EncoderChoice | None) -> SharedEncoder | None:
    encoder = LazyEncoder.chosen(choice)
    return SharedEncoder(encoder) if encoder else None
