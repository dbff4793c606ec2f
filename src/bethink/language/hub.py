"""Model files from the Hugging Face hub: the one connection that bethink makes unasked."""

import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

from bethink.errors import EncoderError


def cached(repository: str, filename: str) -> Path | None:
    """The file if it was downloaded before. Never connects."""
    path = _client().try_to_load_from_cache(repository, filename)
    return Path(path) if isinstance(path, str) else None


def download(repository: str, filenames: Sequence[str]) -> Path | None:
    """The first of these files that the repository has. The client shows a progress bar."""
    client = _client()
    for filename in filenames:
        try:
            return Path(client.hf_hub_download(repository, filename))
        except client.errors.RemoteEntryNotFoundError:
            continue
        except Exception as error:  # the client's own, its HTTP library's or its file system's
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise EncoderError(
                f"{repository} could not be downloaded ({cause}). "
                "Check its name and the connection, or name a folder that holds the model."
            ) from error
    return None


def _client() -> ModuleType:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # read once, at import
    import huggingface_hub.errors

    return huggingface_hub
