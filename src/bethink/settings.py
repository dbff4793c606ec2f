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
DIRECTORY_SCOPE = "mem0:directory"
"""Its messages name other scopes. The actor of each is the `directory_digest` of that name."""
MEM0_COLLECTION_KEY = "mem0_collection"
MEM0_EXPIRY_KEY = "expiration_date"
DEFAULT_ENCODER = "Xenova/all-MiniLM-L6-v2"
DEFAULT_WINDOW = 128_000


def absolute(path: str | os.PathLike[str]) -> Path:
    """`Path.expanduser` would raise on a name such as "~backup.db"."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111


def url_scheme(store: str) -> str | None:
    """None for a path. A single letter before the colon is a drive."""
    url = re.match(r"(\w{2,})(?:\+\w+)?://", store)
    return url[1] if url else None


def directory_digest(name: str) -> str:
    return hashlib.sha256(name.encode()).hexdigest()[:32]


def expiration_date(metadata: Mapping[str, object]) -> date | None:
    """Return a mem0 memory's last day. As in mem0, a date that cannot be read is no date."""
    try:
        return date.fromisoformat(str(metadata.get(MEM0_EXPIRY_KEY)))
    except ValueError:
        return None


def state_folder() -> Path:
    return user_state_path("bethink", False)


def default_store() -> str | Path:
    return os.environ.get("BETHINK_STORE") or user_data_path("bethink", False) / "memory.db"


def default_scope() -> str:
    return os.environ.get("BETHINK_SCOPE") or DEFAULT_SCOPE


def default_encoder() -> str:
    return os.environ.get("BETHINK_ENCODER") or DEFAULT_ENCODER
