"""Encoders, which turn texts into vectors.

`Encoder` is the protocol that a user's own encoder follows, and `OnnxEncoder` is the built-in one.
`LazyEncoder` loads either kind when it is first needed, and wraps it in a `ReadyEncoder`, which
checks and normalises its output.
"""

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

Vectors = NDArray[np.float32]

_MODEL_FILES = (
    "onnx/model_quantized.onnx",
    "model_quantized.onnx",
    "onnx/model.onnx",
    "model.onnx",
)
_TOKENIZER_FILE = "tokenizer.json"
_POOLING_FILE = "1_Pooling/config.json"
_PROMPTS_FILE = "config_sentence_transformers.json"
_MAX_TOKENS = 256
MODEL_THREADS = min(os.cpu_count() or 1, 8)
"""How many texts a model works on at once, each on one thread."""

# Stores identify their encoder by its vector for this text, so the text must never change.
_PROBE_TEXT = "On Tuesday my sister moved the old piano to Lisbon, and we fixed the server."
# After a failure to load an encoder, each wait before the next attempt is twice the last.
_FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS = 5, 600


class Encoder(Protocol):
    """Turns texts into vectors. It may also have a `name`, and an `encode_query` for queries."""

    def encode(self, texts: list[str], /) -> ArrayLike:
        """Return one vector for each text, all of the same length."""


EncoderChoice = Encoder | str | os.PathLike[str]


class ReadyEncoder:
    """A loaded encoder whose methods return unit vectors or raise `EncoderError`.

    It is identified by its name and by `probe`, its vector for a fixed text.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self.name = str(getattr(encoder, "name", type(encoder).__name__))
        probe = self._encode_normalized(encoder.encode, [_PROBE_TEXT])[0]
        self.dimensions = len(probe)
        self.probe = probe.astype("<f4").tobytes()

    def is_compatible_with(self, name: str | None, probe: bytes | None) -> bool:
        """Return whether vectors stored under this name and probe are comparable with ours."""
        if name != self.name or probe is None or len(probe) != len(self.probe):
            return False
        gap = np.frombuffer(probe, "<f4") - np.frombuffer(self.probe, "<f4")
        return bool(gap @ gap < 0.1)  # A model's output varies a little between processors.

    def check(self) -> None:
        """Raise `EncoderError` if the encoder fails even on a plain text.

        The text is new each time, so that no cache can answer for the encoder.
        """
        self.encode([f"{_PROBE_TEXT} {secrets.token_hex(4)}"])

    def encode(self, texts: Sequence[str]) -> Vectors:
        """Return a matrix with one unit vector for each text."""
        return self._check_dimensions(self._encode_normalized(self._encoder.encode, texts))

    def encode_query(self, text: str) -> Vectors:
        """Return the unit vector of a query, using the encoder's `encode_query` if it has one."""
        encode = getattr(self._encoder, "encode_query", self._encoder.encode)
        return self._check_dimensions(self._encode_normalized(encode, [text])).reshape(-1)

    def _encode_normalized(
        self, encode: Callable[[list[str]], Any], texts: Sequence[str]
    ) -> Vectors:
        try:
            vectors = np.asarray(encode(list(texts)), dtype=np.float32)
        except Exception as error:  # This is the user's code, and may raise anything.
            raise EncoderError(f"The encoder {self.name} failed: {error!r:.200}.") from error
        has_right_shape = vectors.ndim == 2 and len(vectors) == len(texts) and vectors.size
        if not has_right_shape or not np.isfinite(vectors).all():
            raise EncoderError(
                f"The encoder {self.name} must return one finite vector for each text."
            )
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return np.asarray(vectors / np.maximum(lengths, 1e-12), dtype=np.float32)

    def _check_dimensions(self, vectors: Vectors) -> Vectors:
        if vectors.shape[1] != self.dimensions:
            raise EncoderError(f"The encoder {self.name} must return vectors of one length.")
        return vectors


class LazyEncoder:
    """Loads an encoder on first use. A failure is remembered for a while, so reads stay fast."""

    def __init__(self, choice: EncoderChoice) -> None:
        self._load = _make_loader(choice)
        self._lock = threading.Lock()
        self._failure: tuple[float, str] | None = None
        self._backoff = 0
        self.loaded: ReadyEncoder | None = None

    @classmethod
    def from_choice(cls, choice: EncoderChoice | None) -> "LazyEncoder | None":
        """Return a lazy encoder for a choice. "auto" means the default, and "none" gives None."""
        if isinstance(choice, str) and choice == "auto":
            choice = settings.default_encoder()
        if choice is None or (isinstance(choice, str) and choice.lower() == "none"):
            return None
        return cls(choice)

    @property
    def failure(self) -> str | None:
        """Return the reason why the last attempt to load failed, or None."""
        return self._failure[1] if self._failure and self.loaded is None else None

    def load(self, *, retry: bool = False) -> ReadyEncoder:
        """Return the encoder, loading it if necessary, or raise `EncoderError`.

        A recent failure is raised again without a new attempt, unless `retry` is set.
        """
        with self._lock:
            if self.loaded is None:
                if self._failure and not retry and time.monotonic() < self._failure[0]:
                    raise EncoderError(self._failure[1])
                try:
                    self.loaded = ReadyEncoder(self._load())
                except EncoderError as error:
                    self._backoff = min(
                        2 * self._backoff or _FIRST_RETRY_SECONDS, _MAX_RETRY_SECONDS
                    )
                    self._failure = (time.monotonic() + self._backoff, str(error))
                    raise
            return self.loaded


class OnnxEncoder:
    """A sentence encoder that runs a model from a folder or the hub on ONNX Runtime.

    Each text is encoded alone, one on each core. A quantized model scales its activations over a
    whole batch, so in batches a text's vector would depend on its neighbours, and a rebuild would
    not give the same vectors.
    """

    def __init__(self, folder: Path, name: str) -> None:
        try:
            _import_onnxruntime()
            from tokenizers import Tokenizer
        except (ImportError, OSError) as error:
            raise EncoderError(
                f"The encoder's libraries cannot be loaded ({error}). "
                "Install onnxruntime and tokenizers again."
            ) from error

        model = _find_model_file(folder)
        if model is None or not (folder / _TOKENIZER_FILE).is_file():
            raise _incomplete_model_error(str(folder))
        try:
            self._session = open_session(folder / model)
            self._tokenizer = Tokenizer.from_file(str(folder / _TOKENIZER_FILE))
            self._pools_first_token = _read_config(folder / _POOLING_FILE).get(
                "pooling_mode_cls_token", False
            )
            prompts = _read_config(folder / _PROMPTS_FILE).get("prompts", {})
        except Exception as error:  # Neither library has a base class for its errors.
            raise EncoderError(
                f"The model in {folder} is damaged ({error}). Delete it and fetch it again."
            ) from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_MAX_TOKENS)
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._query_prompt: str = prompts.get("query", "")
        self._text_prompt: str = prompts.get("document") or prompts.get("passage", "")
        self.name = name

    @classmethod
    def from_hub(cls, repository: str) -> "OnnxEncoder":
        """Load a model from the Hugging Face cache, and download it first if it is not there."""
        return cls(_find_cached_folder(repository) or _download(repository), repository)

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one vector for each text, using the model's prompt for documents."""
        prompted = [self._text_prompt + text for text in texts]
        if len(prompted) == 1:
            return self._encode_one(prompted[0])[np.newaxis]
        pool = ThreadPoolExecutor(MODEL_THREADS)
        try:
            return np.stack(list(pool.map(self._encode_one, prompted)))
        finally:
            pool.shutdown(cancel_futures=True)  # Otherwise Ctrl-C would wait for the other texts.

    def encode_query(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one vector for each query, using the model's prompt for queries."""
        return np.stack([self._encode_one(self._query_prompt + text) for text in texts])

    def _encode_one(self, text: str) -> NDArray[np.float32]:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        known = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        feed = {name: known.get(name, np.zeros_like(ids)) for name in self._inputs}
        states: NDArray[np.float32] = self._session.run(None, feed)[0][0]
        if states.ndim == 1:  # The model does its own pooling.
            return states
        return np.asarray(states[0] if self._pools_first_token else states.mean(axis=0))


def open_session(model: Path) -> Any:
    """Load an ONNX model that runs each call on the caller's thread alone."""
    onnxruntime = _import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])


def is_outage(error: EncoderError) -> bool:
    """Return whether the encoder was unreachable or overloaded, so the text is not to blame."""
    status = errors.http_status(error)
    return status in (408, 429, 502, 503, 504) if status else errors.is_network_failure(error)


def find_local_model(choice: str) -> tuple[Path, str] | None:
    """Return the folder and name of the chosen model, or None if it would need a download."""
    if (folder := settings.absolute_path(choice)).is_dir():
        return folder, folder.name
    cached = _find_cached_folder(choice)
    return (cached, choice) if cached else None


def _import_onnxruntime() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # It is read once, at import.
    import onnxruntime

    return onnxruntime


def _make_loader(choice: EncoderChoice) -> Callable[[], Encoder]:
    """Validate a choice of encoder, and return the function that will load it."""
    if not isinstance(choice, str | os.PathLike):
        if not callable(getattr(choice, "encode", None)):
            raise InputError("An encoder must have a method encode(texts) that returns vectors.")
        return lambda: choice
    folder = settings.absolute_path(choice)
    if folder.is_dir():
        return lambda: OnnxEncoder(folder, folder.name)
    if isinstance(choice, str) and re.fullmatch(r"\w[\w.-]{0,94}/\w([\w.-]{0,94}\w)?", choice):
        return lambda: OnnxEncoder.from_hub(choice)
    raise InputError(
        f"The encoder {os.fspath(choice)!r} is neither a folder nor a hub name such as "
        "Xenova/all-MiniLM-L6-v2. For keywords alone, choose 'none'."
    )


def _read_config(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.is_file() else {}


def _find_model_file(folder: Path) -> str | None:
    return next((file for file in _MODEL_FILES if (folder / file).is_file()), None)


def _find_cached_folder(repository: str) -> Path | None:
    for folder in hub.snapshot_folders(repository):
        model = _find_model_file(folder)
        if model and all(
            hub.has_valid_file(repository, folder, file) for file in (_TOKENIZER_FILE, model)
        ):
            return folder
    return None


def _download(repository: str) -> Path:
    def choose(available: set[str]) -> list[str]:
        """List the files to fetch. The model is last, because it marks a complete download."""
        model = next((file for file in _MODEL_FILES if file in available), None)
        if model is None or _TOKENIZER_FILE not in available:
            raise _incomplete_model_error(repository)
        logging.getLogger("bethink").info("Downloading %s. This happens once.", repository)
        weights = f"{model}_data"  # A large model has its weights in a second file.
        return [
            f
            for f in (_TOKENIZER_FILE, _POOLING_FILE, _PROMPTS_FILE, weights, model)
            if f in available
        ]

    hub.download(repository, choose)
    tokens.download_tokenizer()
    if folder := _find_cached_folder(repository):
        return folder
    raise _incomplete_model_error(repository)


def _incomplete_model_error(place: str) -> EncoderError:
    return EncoderError(
        f"{place} contains no ONNX encoder. "
        f"Choose one with {_TOKENIZER_FILE}, and with model.onnx or onnx/model.onnx."
    )
