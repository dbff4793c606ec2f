"""Write a file so that no reader ever sees half of it."""

import os
import shutil
import tempfile
from pathlib import Path


def replace(path: Path, content: bytes) -> None:
    """A link stays a link, and a file keeps its mode. A new one is private."""
    real = Path(os.path.realpath(path))
    real.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    descriptor, name = tempfile.mkstemp(dir=real.parent, prefix=f".{real.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        if real.exists():
            shutil.copymode(real, name)
        Path(name).replace(real)
    finally:
        Path(name).unlink(missing_ok=True)
