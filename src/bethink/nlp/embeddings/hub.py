"""Find model files in the Hugging Face cache, and download them from the hub.

This is the only network connection that bethink makes without being asked to.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from bethink import settings
from bethink.errors import EncoderError


class Pin(NamedTuple):
    """The commit and the files that a repository must have. No other file from it is used."""

    commit: str
    digests: Mapping[str, str]
    """The SHA-256 of each file."""


PINS = {
    settings.DEFAULT_ENCODER: Pin(
        "751bff37182d3f1213fa05d7196b954e230abad9",
        {
            "tokenizer.json": "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
            "onnx/model_quantized.onnx": (
                "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1"
            ),
            # Never downloaded, but used if it is the one that another program left in the cache.
            "onnx/model.onnx": "759c3cd2b7fe7e93933ad23c4c9181b7396442a2ed746ec7c1d46192c469c46e",
        },
    ),
    "openai-community/gpt2": Pin(
        "607a30d783dfa663caf39e06633721c8d4cfcd7e",
        {"tokenizer.json": "8414cab924d8b9b33013f0d221c5862f365ee9be39c5c2bfae8a5a9e970478a6"},
    ),
}


def find_cached_file(repository: str, filename: str) -> Path | None:
    """Return the path of a file that was downloaded before, or None. This never connects."""
    found = (
        each for each in snapshot_folders(repository) if has_valid_file(repository, each, filename)
    )
    return next((folder / filename for folder in found), None)


def snapshot_folders(repository: str) -> Iterator[Path]:
    """Yield the cache folders that may hold a repository: the pinned commit's, then main's.

    This follows the cache's documented layout, because the client takes a tenth of a second to
    import.
    """
    if pin := PINS.get(repository):
        yield _repository_folder(repository) / "snapshots" / pin.commit
    try:
        main = (_repository_folder(repository) / "refs" / "main").read_text("utf-8")
    except (OSError, ValueError):  # An unreadable reference counts as absent, and is fetched again.
        return
    yield _repository_folder(repository) / "snapshots" / main


def has_valid_file(repository: str, snapshot: Path, filename: str) -> bool:
    """Return whether the snapshot has the file, with the pinned content if there is a pin."""
    path, pin = snapshot / filename, PINS.get(repository)
    try:
        return path.is_file() and (pin is None or pin.digests.get(filename) == _digest(path))
    except (OSError, ValueError):
        return False


def download(repository: str, choose: Callable[[set[str]], list[str]]) -> None:
    """Fetch, in order, the files that `choose` picks from those that the repository has.

    The list of files is requested first because that fails at once without a network, whereas a
    download would keep retrying. The client shows a progress bar.
    """
    with _translate_errors(repository):
        listed = _client().model_info(repository, timeout=10).siblings
    pin = PINS.get(repository)
    filenames = choose(set(pin.digests) if pin else {file.rfilename for file in listed})
    if pin:
        with suppress(EncoderError):  # A mirror may serve only main, with the same files.
            return _fetch(repository, pin.commit, filenames)
    return _fetch(repository, "main", filenames)


def _fetch(repository: str, revision: str, filenames: list[str]) -> None:
    for filename in filenames:
        # The client does not check a cached file, so a damaged one has to be replaced by force.
        snapshot = _repository_folder(repository) / "snapshots" / revision
        is_damaged = (snapshot / filename).exists() and not has_valid_file(
            repository, snapshot, filename
        )
        with _translate_errors(repository):
            path = _client().hf_hub_download(
                repository,
                filename,
                revision=revision,
                cache_dir=_cache_folder(),
                force_download=is_damaged,
            )
            pin = PINS.get(repository)
            is_expected = pin is None or pin.digests[filename] == _digest(Path(path))
        if not is_expected:
            raise EncoderError(
                f"The hub's {filename} of {repository} is not the file that bethink expects: its "
                f"SHA-256 differs. Check HF_ENDPOINT and any proxy, and delete "
                f"{_repository_folder(repository)}; or name a folder that holds the model."
            )


def _digest(path: Path) -> str:
    status = path.stat()
    return _read_digest(path, status.st_size, status.st_mtime_ns)


@lru_cache(maxsize=16)
def _read_digest(path: Path, size: int, modified: int) -> str:
    """Return a file's SHA-256. `size` and `modified` only invalidate the cached result."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _translate_errors(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # It may come from the client, its HTTP library or the disk.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise EncoderError(
            f"{repository} could not be downloaded ({cause}). "
            "Check its name and the connection, or name a folder that holds the model."
        ) from error


def _repository_folder(repository: str) -> Path:
    return _cache_folder() / f"models--{repository.replace('/', '--')}"


def _cache_folder() -> Path:
    variable = os.environ.get
    home = variable("HF_HOME") or f"{variable('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    named = variable("HF_HUB_CACHE") or variable("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return settings.absolute_path(os.path.expandvars(named))


def _client() -> ModuleType:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # It is read once, at import.
    import huggingface_hub

    return huggingface_hub
