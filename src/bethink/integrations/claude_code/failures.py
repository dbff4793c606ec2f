"""Keep the hooks' latest failure, for `bethink status` to show.

It is kept in a file outside the store, because the store may be what is broken.
"""

import json
import sys
import traceback
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from bethink import settings
from bethink.errors import BethinkError
from bethink.storage import atomic

UNKNOWN_HOOK = "unknown"
"""The hook's name in a failure that happened before the input named an event."""

_SHOW_AFTER_RECOVERY = timedelta(days=1)
_MAX_CAUSE_CHARS = 1000


@dataclass(frozen=True)
class HookFailure:
    """When a hook failed, and why."""

    at: datetime
    hook: str
    cause: str
    works_since: datetime | None
    """When the same hook next succeeded, or None if it has not yet."""

    def __str__(self) -> str:
        text = f"{self.hook}, {_format_local_time(self.at)}: {self.cause}"
        if self.works_since:
            text += f" It has worked since {_format_local_time(self.works_since)}."
        return text


def record(hook: str, cause: str) -> None:
    """Save a failure, replacing any earlier one."""
    _recovery_path().unlink(missing_ok=True)
    content = json.dumps({"hook": hook, "cause": cause[:_MAX_CAUSE_CHARS]})
    atomic.write_bytes(_failure_path(), content.encode())


def record_success(hook: str) -> None:
    """Note that a hook worked. Its failure stays for another day, so there is time to see it."""
    failure = latest()
    if failure is None or failure.hook not in (hook, UNKNOWN_HOOK):
        return
    if failure.works_since is None:
        _recovery_path().touch(0o600)
    elif datetime.now(UTC) - failure.works_since > _SHOW_AFTER_RECOVERY:
        clear()


def latest() -> HookFailure | None:
    """Return the latest failure, or None if there is none."""
    if (at := _modified_at(_failure_path())) is None:
        return None
    try:
        saved = json.loads(_failure_path().read_bytes())
        hook, cause = str(saved["hook"]), str(saved["cause"])
    except (OSError, ValueError, LookupError, TypeError):
        hook, cause = UNKNOWN_HOOK, f"A hook failed, and {_failure_path()} cannot be read."
    return HookFailure(at, hook, cause, _modified_at(_recovery_path()))


def clear() -> None:
    """Delete the saved failure, if there is one."""
    _failure_path().unlink(missing_ok=True)
    _recovery_path().unlink(missing_ok=True)


def describe_error(error: BaseException) -> str:
    """Return a description of an error that is safe to save.

    The message of an unexpected error may quote what the user said, so only its type and location
    are included.
    """
    if isinstance(error, BethinkError | OSError):
        return str(error)
    if isinstance(error, ImportError):  # The remedy comes first, as numpy's message fills a page.
        return f"An import failed. Install bethink again for {sys.executable}. {error}"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    place = f"{Path(frame.filename).name}, line {frame.lineno}"
    return f"{type(error).__name__} in {place}. This is a bug in bethink; please report it."


def _failure_path() -> Path:
    return settings.state_folder() / "hook-failure.json"


def _recovery_path() -> Path:
    # This is a separate file, so that a success never overwrites a failure at the same moment.
    return _failure_path().with_name("hook-recovery")


def _modified_at(path: Path) -> datetime | None:
    try:
        return datetime.fromtimestamp(int(path.stat().st_mtime), UTC)
    except OSError:
        return None


def _format_local_time(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"
