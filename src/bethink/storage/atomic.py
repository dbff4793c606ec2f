"""Write a file so that no reader sees half of it, and an interruption leaves the old one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing_file(path: Path, *, keep_mode: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file, which replaces `path` if the block ends without an error.

    The file is private to its owner, unless `keep_mode` gives it the mode of the one it replaces.
    If `path` is a symbolic link, its target is replaced and the link stays.
    """
    target = Path(os.path.realpath(path))
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name[:40]}.")
    temporary = Path(name)
    try:
        with os.fdopen(descriptor, "wb"):
            yield temporary
            os.fsync(descriptor)
        if keep_mode and target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    """Replace a file's content atomically. It keeps its mode, or is private if it is new."""
    with replacing_file(path, keep_mode=True) as temporary:
        temporary.write_bytes(content)
