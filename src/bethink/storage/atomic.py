"""Write a file so that no reader sees half of it, and an interruption leaves the old one."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def drafting(path: Path, *, keep_mode: bool = False) -> Iterator[Path]:
    """An empty, private file that takes the path's place if the block ends well.

    A link stays a link.
    """
    real = Path(os.path.realpath(path))
    real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=real.parent, prefix=f".{real.name[:40]}.")
    draft = Path(name)
    try:
        with os.fdopen(descriptor, "wb"):
            yield draft
            os.fsync(descriptor)
        if keep_mode and real.exists():
            shutil.copymode(real, draft)
        draft.replace(real)
    finally:
        draft.unlink(missing_ok=True)


def replace(path: Path, content: bytes) -> None:
    """A file keeps its mode. A new one is private."""
    with drafting(path, keep_mode=True) as draft:
        draft.write_bytes(content)
