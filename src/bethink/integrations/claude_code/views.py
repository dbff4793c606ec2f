"""Since when the agent has its session in view: from the start, or from the last compaction."""

import hashlib
import logging
import math
import time
from pathlib import Path

from bethink import settings

_KEPT_FOR = 30 * 86_400  # seconds, which is how long Claude Code keeps a session


def begin(session: str) -> None:
    mark = _mark(session)
    try:
        mark.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        mark.parent.mkdir(mode=0o700, exist_ok=True)
        mark.touch(0o600)
        for other in mark.parent.iterdir():
            if time.time() - _written(other) > _KEPT_FOR:
                other.unlink(missing_ok=True)
    except OSError as error:
        logging.getLogger("bethink").warning("The session's start could not be noted. %s", error)


def began(session: str) -> float:
    """A timestamp. Where no start was noted, nothing is taken to be in view."""
    return _written(_mark(session))


def _mark(session: str) -> Path:
    name = hashlib.sha256(session.encode(errors="replace")).hexdigest()[:24]
    return settings.state_folder() / "sessions" / name


def _written(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return math.inf
