"""Any encoder, behind one face: loaded late, checked, and known by what it computes."""

import os
import re
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bethink import causes, settings
from bethink.errors import EncoderError, InputError
from bethink.language.onnx import OnnxEncoder

Vectors = NDArray[np.float32]

# Stores keep its vector, so it can never change.
_PROBE = "On Tuesday my sister moved the old piano to Lisbon, and we fixed the server."
_FIRST_RETRY, _MAX_RETRY = 5, 600  # seconds after a failure to load; each wait is twice the last


class Encoder(Protocol):
    """Turns texts into vectors. It may also have a `name`, and an `encode_query` for queries."""

    def encode(self, texts: list[str], /) -> ArrayLike:
        """One vector for each text, all of one length."""


EncoderChoice = Encoder | str | os.PathLike[str]


class ReadyEncoder:
    """Gives unit vectors, or an `EncoderError`."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.name = str(getattr(encoder, "name", type(encoder).__name__))
        probe = self._run(encoder.encode, [_PROBE])[0]
        self.dimensions = len(probe)
        self.probe = probe.astype("<f4").tobytes()

    def made(self, name: str | None, probe: bytes | None) -> bool:
        """Whether vectors that were stored under this name and probe are comparable with ours."""
        if name != self.name or probe is None or len(probe) != len(self.probe):
            return False
        gap = np.frombuffer(probe, "<f4") - np.frombuffer(self.probe, "<f4")
        return bool(gap @ gap < 0.1)  # one model differs a little from processor to processor

    def check(self) -> None:
        """Raise if the encoder fails even on a plain text: a new one, which no cache can hold."""
        self.encode([f"{_PROBE} {secrets.token_hex(4)}"])

    def encode(self, texts: Sequence[str]) -> Vectors:
        return self._sized(self._run(self._encoder.encode, texts))

    def encode_query(self, text: str) -> Vectors:
        encode = getattr(self._encoder, "encode_query", self._encoder.encode)
        return self._sized(self._run(encode, [text])).reshape(-1)

    def _run(self, encode: Callable[[list[str]], Any], texts: Sequence[str]) -> Vectors:
        try:
            vectors = np.asarray(encode(list(texts)), dtype=np.float32)
        except Exception as error:  # it is the user's code, and may raise anything
            raise EncoderError(f"The encoder {self.name} failed: {error!r:.200}.") from error
        shaped = vectors.ndim == 2 and len(vectors) == len(texts) and vectors.size
        if not shaped or not np.isfinite(vectors).all():
            raise EncoderError(
                f"The encoder {self.name} must give one finite vector for each text."
            )
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)

    def _sized(self, vectors: Vectors) -> Vectors:
        if vectors.shape[1] != self.dimensions:
            raise EncoderError(f"The encoder {self.name} must give vectors of one length.")
        return vectors


def is_outage(error: EncoderError) -> bool:
    """Return whether an encoder was out of reach or overloaded, which no short text can cause."""
    status = causes.http_status(error)
    return status in (408, 429, 502, 503, 504) if status else causes.is_network_failure(error)


class LazyEncoder:
    """Loads when first needed. A failure is remembered for a while, so that reads stay quick."""

    def __init__(self, choice: EncoderChoice) -> None:
        self._load = _loader(choice)
        self._lock = threading.Lock()
        self._failure: tuple[float, str] | None = None
        self._backoff = 0
        self.loaded: ReadyEncoder | None = None

    @classmethod
    def chosen(cls, choice: EncoderChoice | None) -> "LazyEncoder | None":
        """Also for "auto", which is the default one, and for "none"."""
        if isinstance(choice, str) and choice == "auto":
            choice = settings.default_encoder()
        if choice is None or (isinstance(choice, str) and choice.lower() == "none"):
            return None
        return cls(choice)

    @property
    def failure(self) -> str | None:
        """Why the last attempt to load it failed."""
        return self._failure[1] if self._failure and self.loaded is None else None

    def load(self, *, retry: bool = False) -> ReadyEncoder:
        with self._lock:
            if self.loaded is None:
                if self._failure and not retry and time.monotonic() < self._failure[0]:
                    raise EncoderError(self._failure[1])
                try:
                    self.loaded = ReadyEncoder(self._load())
                except EncoderError as error:
                    self._backoff = min(2 * self._backoff or _FIRST_RETRY, _MAX_RETRY)
                    self._failure = (time.monotonic() + self._backoff, str(error))
                    raise
            return self.loaded


def _loader(choice: EncoderChoice) -> Callable[[], Encoder]:
    if not isinstance(choice, str | os.PathLike):
        if not callable(getattr(choice, "encode", None)):
            raise InputError("An encoder must have a method encode(texts) that gives vectors.")
        return lambda: choice
    folder = settings.absolute(choice)
    if folder.is_dir():
        return lambda: OnnxEncoder(folder, folder.name)
    if isinstance(choice, str) and re.fullmatch(r"\w[\w.-]{0,94}/\w([\w.-]{0,94}\w)?", choice):
        return lambda: OnnxEncoder.from_hub(choice)
    raise InputError(
        f"The encoder {os.fspath(choice)!r} is neither a folder nor a hub name such as "
        "Xenova/all-MiniLM-L6-v2. For keywords alone, choose 'none'."
    )
