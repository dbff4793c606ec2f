"""The paths that a model may name, as the keys of documents."""

import re
from urllib.parse import unquote

from bethink import InputError
from bethink.integrations.documents import Key

ROOT = ("", "memories")
"""Joined with slashes, a key is its path."""

RESERVED = (*ROOT, "bethink")

_CONTINUATION = re.compile(r"/memories/bethink/after/([0-9]{1,9})(/.+)", re.DOTALL)


def key(path: str) -> Key:
    """No path reaches a disk, but one that tries to leave is a mistake worth telling."""
    names = ("", *(name for name in path.split("/") if name not in ("", ".")))
    climbs = ".." in re.split(r"[/\\]", unquote(path))
    if not path.startswith("/") or not is_within(names, ROOT) or climbs:
        raise InputError(f"The path {path} is not allowed. Use one under /memories, without '..'.")
    if not all(map(str.isprintable, re.split("[\u00a0\u200c\u200d\u3000]", path))):
        raise InputError(f"The path {path!r} is not allowed. Use only printable characters.")
    return names


def writable(path: str) -> Key:
    names = key(path)
    if is_within(names, RESERVED):
        raise InputError(f"Error: {spelled(RESERVED)} is read-only. Use another folder.")
    return names


def is_within(key: Key, folder: Key) -> bool:
    return key[: len(folder)] == folder


def spelled(key: Key) -> str:
    return "/".join(key)


def continuation(path: str, offset: int) -> str:
    """Return a path that shows a file from this character on. A range cannot divide a line."""
    return f"{spelled(RESERVED)}/after/{offset}{path}"


def split_continuation(path: str) -> tuple[str, int]:
    """Return the file that a path shows, and the number of characters that it skips."""
    match = _CONTINUATION.fullmatch(path)
    return (match[2], int(match[1])) if match else (path, 0)
