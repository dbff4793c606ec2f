"""Any encoder, behind one face: loaded late, checked, and known by what it computes."""

import json
import logging
import os
import re
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bethink import errors, settings
from bethink.errors import EncoderError, InputError
from bethink.nlp.embeddings import hub, tokens

# MERGED language/onnx: A sentence encoder that runs on ONNX Runtime, from a folder or from the hub.

_MODELS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"
_MAX_TOKENS = 256
_MAX_THREADS = 8


class OnnxEncoder:
    """Runs each text alone, one on each core.

    A quantized model scales its activations over a whole batch, so in batches a text's vector
    would depend on its neighbours, and a rebuild would not give the same vectors.
    """

    def __init__(self, folder: Path, name: str) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # read once, at import
        try:
            import onnxruntime
            from tokenizers import Tokenizer
        except (ImportError, OSError) as error:
            raise EncoderError(
                f"The encoder's libraries cannot be loaded ({error}). "
                "Install onnxruntime and tokenizers again."
            ) from error

        model = _model_file(folder)
        if model is None or not (folder / _TOKENIZER).is_file():
            raise _incomplete(str(folder))
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            self._session = onnxruntime.InferenceSession(
                folder / model, options, ["CPUExecutionProvider"]
            )
            self._tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER))
            self._first_token = _settings(folder / _POOLING).get("pooling_mode_cls_token", False)
            prompts = _settings(folder / _PROMPTS).get("prompts", {})
        except Exception as error:  # neither library has a root for its errors
            raise EncoderError(
                f"The model in {folder} is damaged ({error}). Delete it and fetch it again."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._inputs = [given.name for given in self._session.get_inputs()]
        self._query_prompt: str = prompts.get("query", "")
        self._text_prompt: str = prompts.get("document") or prompts.get("passage", "")
        self.name = name

    @classmethod
    def from_hub(cls, repository: str) -> "OnnxEncoder":
        return cls(_cached_folder(repository) or _download(repository), repository)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        prompted = [self._text_prompt + text for text in texts]
        if len(prompted) == 1:
            return self._vector(prompted[0])[np.newaxis]
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
        try:
            return np.stack(list(pool.map(self._vector, prompted)))
        finally:
            pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the rest

    def encode_query(self, texts: Sequence[str]) -> NDArray[np.float32]:
        return np.stack([self._vector(self._query_prompt + text) for text in texts])

    def _vector(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        feed = {name: known.get(name, np.zeros_like(ids)) for name in self._inputs}
        states: NDArray[np.float32] = self._session.run(None, feed)[0][0]
        if states.ndim == 1:  # the model pools for itself
            return states
        return np.asarray(states[0] if self._first_token else states.mean(axis=0))


def on_disk(choice: str) -> tuple[Path, str] | None:
    """The folder and the name of a model that needs no download."""
    if (folder := settings.absolute(choice)).is_dir():
        return folder, folder.name
    cached = _cached_folder(choice)
    return (cached, choice) if cached else None


def _settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _model_file(folder: Path) -> str | None:
    return next((file for file in _MODELS if (folder / file).is_file()), None)


def _cached_folder(repository: str) -> Path | None:
    for folder in hub.snapshots(repository):
        model = _model_file(folder)
        if model and all(hub.holds(repository, folder, file) for file in (_TOKENIZER, model)):
            return folder
    return None


def _download(repository: str) -> Path:
    def choose(available: set[str]) -> list[str]:
        """The model comes last: once it is in the cache, the encoder counts as complete."""
        model = next((file for file in _MODELS if file in available), None)
        if model is None or _TOKENIZER not in available:
            raise _incomplete(repository)
        logging.getLogger("bethink").info("Downloading %s. This happens once.", repository)
        weights = f"{model}_data"  # a large model keeps them in a second file
        return [f for f in (_TOKENIZER, _POOLING, _PROMPTS, weights, model) if f in available]

    hub.download(repository, choose)
    tokens.download()
    if folder := _cached_folder(repository):
        return folder
    raise _incomplete(repository)


def _incomplete(place: str) -> EncoderError:
    return EncoderError(
        f"{place} holds no ONNX encoder. "
        f"Choose one with {_TOKENIZER}, and with model.onnx or onnx/model.onnx."
    )


# MERGED language/encoder: Any encoder, behind one face: loaded late, checked, and known by what it computes.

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
    status = errors.http_status(error)
    return status in (408, 429, 502, 503, 504) if status else errors.is_network_failure(error)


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
