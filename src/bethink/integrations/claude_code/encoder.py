"""Load the hooks' encoder early, and fall back to keywords if its model is missing or damaged.

This is apart from `events`, so that the model can start loading before that module is imported.
"""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from bethink import settings
from bethink.errors import InputError
from bethink.nlp.embeddings import encoder
from bethink.nlp.embeddings.encoder import LazyEncoder, Vectors


class PreloadedEncoder:
    """An encoder that starts loading at once, in another thread. Any use of it waits for that."""

    def __init__(self, folder: Path, name: str) -> None:
        self._model = ThreadPoolExecutor(1).submit(encoder.OnnxEncoder, folder, name)

    @property
    def name(self) -> str:
        """The model's name."""
        return self._model.result().name

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return a vector for each passage."""
        return self._model.result().encode(texts)

    def encode_query(self, texts: Sequence[str]) -> Vectors:
        """Return a vector for each query."""
        return self._model.result().encode_query(texts)

    def wait_for_model(self) -> encoder.OnnxEncoder | None:
        """Return the loaded model, or None if it failed to load."""
        return None if self._model.exception() else self._model.result()


@cache
def preload_encoder(choice: str | None) -> PreloadedEncoder | None:
    """Start loading the chosen encoder, once. Return None if it is not on disk.

    This never downloads a model, because the user is waiting.
    """
    name = resolve_encoder_name(choice)
    location = encoder.find_local_model(name) if name else None
    return PreloadedEncoder(*location) if location else None


def resolve_encoder_name(choice: str | None) -> str | None:
    """Return the model name or folder that `--encoder` selects, or None for keywords only.

    An invalid name logs a warning, and also returns None.
    """
    name = settings.default_encoder() if choice is None or choice == "auto" else choice
    try:
        return name if LazyEncoder.from_choice(name) else None
    except InputError as error:
        logging.getLogger("bethink").warning("Using keywords only. %s", error)
        return None
