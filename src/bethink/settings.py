"""Defaults, and the environment variables that change them."""

import hashlib
import os
import re
from collections.abc import Mapping
from datetime import date
from pathlib import Path

from platformdirs import user_data_path, user_state_path

DEFAULT_SCOPE = "default"
PERSONAL_SCOPE = "personal"
MEM0_DIRECTORY_SCOPE = "mem0:directory"
"""The mem0 adapter's list of scopes. Each message's actor is a scope's `mem0_directory_digest`."""
MEM0_COLLECTION_KEY = "mem0_collection"
MEM0_EXPIRY_KEY = "expiration_date"
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_WINDOW = 128_000


def absolute_path(path: str | os.PathLike[str]) -> Path:
    """Return an absolute path with `~` expanded. Unlike `Path.expanduser`, it accepts "~old.db"."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def url_scheme(store: str) -> str | None:
    """Return the scheme of a store's URL, or None for a path. A single letter is a drive."""
    url = re.match(r"(\w{2,})(?:\+\w+)?://", store)
    return url[1] if url else None


def mem0_directory_digest(name: str) -> str:
    """Return the digest under which a scope is listed in `MEM0_DIRECTORY_SCOPE`."""
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def expiration_date(metadata: Mapping[str, object]) -> date | None:
    """Return a mem0 memory's last day. As in mem0, a date that cannot be read is no date."""
    try:
        return date.fromisoformat(str(metadata.get(MEM0_EXPIRY_KEY)))
    except ValueError:
        return None


def state_folder() -> Path:
    """Return the folder for bethink's own state, such as the hooks' last failure."""
    return user_state_path("bethink", False)


def default_store() -> str | Path:
    """Return `BETHINK_STORE`, or else a file in the user's data folder."""
    return os.environ.get("BETHINK_STORE") or user_data_path("bethink", False) / "memory.db"


def default_scope() -> str:
    """Return `BETHINK_SCOPE`, or else the default scope."""
    return os.environ.get("BETHINK_SCOPE") or DEFAULT_SCOPE


def default_encoder() -> str:
    """Return `BETHINK_ENCODER`, or else the default model's name."""
    return os.environ.get("BETHINK_ENCODER") or DEFAULT_ENCODER
