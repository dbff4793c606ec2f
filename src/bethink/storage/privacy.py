"""A store that was copied, unpacked or made with `touch` is often open to every user."""

import logging
import os
import stat
from collections.abc import Sequence
from pathlib import Path

logger = logging.getLogger("bethink")


def restrict(files: Sequence[Path]) -> None:
    """Make such files private. Sharing that no umask gives was someone's choice, and stays."""
    if os.name != "posix":
        return
    for file in files:
        try:
            mode = stat.S_IMODE(file.stat().st_mode)
            if mode & stat.S_IROTH and not mode & stat.S_IWOTH:
                file.chmod(mode & stat.S_IRWXU)
                told = "Every user of this machine could read %s. It is now private to its owner."
            elif mode & stat.S_IWOTH:
                told = "Every user of this machine can change %s. Run `chmod o-rw` on it."
            else:
                continue
        except FileNotFoundError:  # side files come and go
            continue
        except OSError:
            told = "Every user of this machine may read %s. Have its owner run `chmod o-r` on it."
        if file == files[0]:
            logger.warning(told, file)
