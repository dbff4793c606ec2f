"""Model files from the Hugging Face hub: the one connection that bethink makes unasked."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from bethink import settings
from bethink.errors import EncoderError


def cached(repository: str, filename: str) -> Path | None:
    """The file if it was downloaded before. Never connects.

    It follows the cache's documented layout, since the client takes a tenth of a second to import.
    """
    folder = _cache() / f"models--{repository.replace('/', '--')}"
    try:
        path = folder / "snapshots" / (folder / "refs" / "main").read_text("utf-8") / filename
        return path if path.is_file() else None
    except (OSError, ValueError):  # what cannot be read is as good as absent, and is fetched again
        return None


def download(repository: str, choose: Callable[[set[str]], list[str]]) -> None:
    """Fetch, in order, the files that `choose` picks from those that the repository has.

    Asking for the list first fails at once without a network, where a download would keep trying.
    The client shows a progress bar.
    """
    client = _client()
    with _explaining(repository):
        available = {file.rfilename for file in client.model_info(repository, timeout=10).siblings}
    for filename in choose(available):
        with _explaining(repository):
            client.hf_hub_download(repository, filename, cache_dir=_cache())


@contextmanager
def _explaining(repository: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the client's own, its HTTP library's or its file system's
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise EncoderError(
            f"{repository} could not be downloaded ({cause}). "
            "Check its name and the connection, or name a folder that holds the model."
        ) from error


def _cache() -> Path:
    variable = os.environ.get
    home = variable("HF_HOME") or f"{variable('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    named = variable("HF_HUB_CACHE") or variable("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    return settings.absolute(os.path.expandvars(named))


def _client() -> ModuleType:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read once, at import
    import huggingface_hub

    return huggingface_hub
