"""The hooks' encoder. A model that is missing or damaged stops nothing else."""

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from bethink import settings
from bethink.errors import InputError
from bethink.nlp.embeddings import encoder
from bethink.nlp.embeddings.encoder import LazyEncoder, Vectors


class Loading:
    """An encoder that loads on another core from the start. Any use waits for it."""

    def __init__(self, folder: Path, name: str) -> None:
        self._model = ThreadPoolExecutor(1).submit(encoder.OnnxEncoder, folder, name)

    @property
    def name(self) -> str:
        return self._model.result().name

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._model.result().encode(texts)

    def encode_query(self, texts: Sequence[str]) -> Vectors:
        return self._model.result().encode_query(texts)

    def sound(self) -> encoder.OnnxEncoder | None:
        return None if self._model.exception() else self._model.result()


def chosen(choice: str | None) -> str | None:
    """None for keywords only, which a name that cannot be one gives too."""
    named = settings.default_encoder() if choice is None or choice == "auto" else choice
    try:
        return named if LazyEncoder.chosen(named) else None
    except InputError as error:
        logging.getLogger("bethink").warning("Using keywords only. %s", error)
        return None


@cache
def without_download(choice: str | None) -> Loading | None:
    named = chosen(choice)
    found = encoder.on_disk(named) if named else None
    return Loading(*found) if found else None
