"""Compare a query with what attributes are about. Each of those is encoded once."""

from collections.abc import Collection, Sequence

import numpy as np

from bethink.errors import EncoderError
from bethink.language.encoder import ReadyEncoder, Vectors

_MOST_KEPT = 1024


class Meanings:
    def __init__(self) -> None:
        self._kept: dict[str, Vectors] = {}

    def likeness(
        self, encoder: ReadyEncoder, query: Vectors, abouts: Collection[str]
    ) -> dict[str, float]:
        kept = self._kept if len(self._kept) < _MOST_KEPT else {}
        if new := [about for about in abouts if about not in kept]:
            self._kept = kept = kept | dict(zip(new, _encoded(encoder, new), strict=True))
        return {about: float(query @ kept[about]) for about in abouts}


def _encoded(encoder: ReadyEncoder, texts: Sequence[str]) -> Vectors:
    """In one call, which uses every core."""
    try:
        return encoder.encode(texts)
    except EncoderError:
        encoder.check()
    if len(texts) > 1:
        return np.concatenate([_encoded(encoder, [text]) for text in texts])
    return np.zeros((1, encoder.dimensions), np.float32)  # it is then found by its words
