"""Progress on standard error: a bar on a terminal, and now and then a line anywhere else."""

import sys
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID

_QUIET_START = 0.5  # seconds; work that is quicker than this shows nothing
_BETWEEN_LINES = 5.0


class Bars:
    def __init__(self) -> None:
        self._due: float | None = None
        self._live: tuple[Progress, TaskID] | None = None
        self._stage = ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._live:
            self._live[0].stop()

    def update(self, stage: str, done: int, total: int | None) -> None:
        self._due = self._due or time.monotonic() + _QUIET_START
        tells_nothing = total in (done, 1)  # loading the encoder makes even one `add` slow enough
        if time.monotonic() < self._due or (tells_nothing and not self._live):
            return
        if not sys.stderr.isatty():
            sys.stderr.write(f"{stage}: {done:,}{f' of {total:,}' if total else ''}\n")
            self._due = time.monotonic() + _BETWEEN_LINES
            return
        bar, task = self._live = self._live or _start()
        if stage != self._stage:
            bar.reset(task, description=stage)
            self._stage = stage
        bar.update(task, completed=done, total=total)


def _start() -> "tuple[Progress, TaskID]":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        "{task.description}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
    bar.start()
    return bar, bar.add_task("", total=None)
