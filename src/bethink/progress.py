"""The callback through which long work reports its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int | None], None]
"""Called with the name of a stage, the units done, and their total where it is known."""


def silent(stage: str, done: int, total: int | None) -> None:
    """Report nothing."""
