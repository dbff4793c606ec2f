"""One encoder for all the systems of a run."""

from collections.abc import Sequence

import numpy as np

from bethink import settings
from bethink.language.encoder import EncoderChoice, LazyEncoder, Vectors


class SharedEncoder:
    """Loaded at once, or not at all: a run must not fall back on keywords halfway."""

    def __init__(self, choice: EncoderChoice) -> None:
        self._ready = LazyEncoder(choice).load()
        self.name = self._ready.name

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._ready.encode(texts)

    def encode_query(self, texts: Sequence[str]) -> Vectors:
        return np.stack([self._ready.encode_query(text) for text in texts])


def shared(choice: EncoderChoice | None) -> SharedEncoder | None:
    if choice == "auto":
        choice = settings.default_encoder()
    return None if choice is None or str(choice).lower() == "none" else SharedEncoder(choice)
