"""The hooks' latest failure. It is kept outside the store, which may be what is broken."""

import json
import sys
import traceback
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bethink import settings
from bethink.errors import BethinkError
from bethink.storage import atomic

ANY_HOOK = "unknown"
"""In place of the event, where the input did not get as far as naming one."""

_SHOWN_FOR = timedelta(days=1)
_LONGEST = 1000  # characters


@dataclass(frozen=True)
class Failure:
    at: datetime
    hook: str
    cause: str
    works_since: datetime | None
    """When that hook next ran well."""

    def __str__(self) -> str:
        since = f" It has worked since {_spelled(self.works_since)}." if self.works_since else ""
        return f"{self.hook}, {_spelled(self.at)}: {self.cause}{since}"


def cause_of(error: BaseException) -> str:
    """Another library's message may quote what the user said, so only its place is given."""
    if isinstance(error, BethinkError | OSError):
        return str(error)
    if isinstance(error, ImportError):  # the remedy comes first, as numpy's message fills a page
        return f"An import failed. Install bethink again for {sys.executable}. {error}"
    *_, last = traceback.extract_tb(error.__traceback__)
    place = f"{Path(last.filename).name}, line {last.lineno}"
    return f"{type(error).__name__} in {place}. This is a fault in bethink; please report it."


def record(hook: str, cause: str) -> None:
    _recovery().unlink(missing_ok=True)
    atomic.replace(_failure(), json.dumps({"hook": hook, "cause": cause[:_LONGEST]}).encode())


def note_success(hook: str) -> None:
    """A failure is dropped once its hook has worked for a day, so that there is time to see it."""
    if (failure := latest()) is None or failure.hook not in (hook, ANY_HOOK):
        return
    if failure.works_since is None:
        _recovery().touch(0o600)
    elif datetime.now(UTC) - failure.works_since > _SHOWN_FOR:
        clear()


def latest() -> Failure | None:
    if (at := _written(_failure())) is None:
        return None
    try:
        kept = json.loads(_failure().read_bytes())
        hook, cause = str(kept["hook"]), str(kept["cause"])
    except (OSError, ValueError, LookupError, TypeError):
        hook, cause = ANY_HOOK, f"A hook failed, and {_failure()} cannot be read."
    return Failure(at, hook, cause, _written(_recovery()))


def clear() -> None:
    _failure().unlink(missing_ok=True)
    _recovery().unlink(missing_ok=True)


def _failure() -> Path:
    return settings.state_folder() / "hook-failure.json"


def _recovery() -> Path:
    """A file of its own, so that a success never writes over a failure of the same moment."""
    return _failure().with_name("hook-recovery")


def _written(path: Path) -> datetime | None:
    try:
        return datetime.fromtimestamp(int(path.stat().st_mtime), UTC)
    except OSError:
        return None


def _spelled(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
