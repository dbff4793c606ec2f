"""A sentence encoder that runs on ONNX Runtime, from a folder or from the hub."""

import json
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bethink import settings
from bethink.errors import EncoderError
from bethink.language import hub, tokens

_MODELS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"
_MOST_TOKENS = 256
_MOST_THREADS = 8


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
        self._tokenizer.enable_truncation(_MOST_TOKENS)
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
        pool = ThreadPoolExecutor(min(os.cpu_count() or 1, _MOST_THREADS))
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
