"""No connection crosses a fork. Two processes would talk on one socket, or trust one file lock."""

import os
from weakref import WeakSet

from sqlalchemy import Engine

_engines = WeakSet[Engine]()


def guard(engine: Engine) -> None:
    _engines.add(engine)


def _close_idle() -> None:
    """In the parent, because SQLite does not let a child so much as close a connection."""
    for engine in list(_engines):
        engine.dispose()


def _abandon_the_rest() -> None:
    for engine in list(_engines):
        engine.dispose(close=False)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_idle, after_in_child=_abandon_the_rest)
