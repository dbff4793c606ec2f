"""Start writers, listen to them, and kill one."""

import multiprocessing
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from ctypes import c_int

from benchmarks.kills import writer
from benchmarks.kills.checks import Breach
from benchmarks.kills.writer import Deed, Orders

_PATIENCE = 120  # seconds
forks = multiprocessing.get_context("forkserver")
forks.set_forkserver_preload([writer.__name__, f"{__package__}.warming"])


class Child:
    def __init__(self, orders: Orders) -> None:
        self.done: list[Deed] = []
        self.open: Deed | None = None
        """Begun, and not acknowledged."""
        self.costs: dict[str, tuple[int, float]] = {}
        """The steps and the seconds of the last of each operation."""
        self.uncommitted = forks.RawValue(c_int)
        self._pipe, theirs = forks.Pipe()
        self._process = forks.Process(target=writer.run, args=(orders, theirs, self.uncommitted))
        self._process.start()
        theirs.close()

    def go(self) -> None:
        self._pipe.send("go")

    def until_cue_or(self, operation: str, times: int) -> bool:
        """Listen until it asks to be killed, or has done this so often. True if it asked."""
        while sum(each.operation == operation for each in self.done) < times:
            told = self._listen()
            if told is None:
                raise Breach("A writer ended by itself. Its error is above.")
            if told == writer.CUE:
                return True
        return False

    def kill(self, after: float = 0) -> None:
        time.sleep(after)
        if self._process.is_alive():
            self._process.kill()
        self._hear_out()

    def stop(self) -> None:
        with suppress(BrokenPipeError):  # its exit code tells of that
            self._pipe.send("stop")
        self._hear_out()
        if self._process.exitcode:
            raise Breach("A writer that was not killed failed. Its error is above.")

    def _hear_out(self) -> None:
        while self._listen():
            pass
        self._process.join()

    def _listen(self) -> str | None:
        if not self._pipe.poll(_PATIENCE):
            raise Breach(f"A writer hangs in {self.open}.")
        try:
            told, detail = self._pipe.recv()
        except (EOFError, ConnectionResetError):
            return None
        if told == writer.BEGUN:
            self.open = detail
        elif told == writer.DONE and self.open:
            self.done.append(self.open)
            self.costs[self.open.operation], self.open = detail, None
        return str(told)


@contextmanager
def started(orders: Sequence[Orders]) -> Iterator[list[Child]]:
    """They wait for `go`, and none outlives the block."""
    children: list[Child] = []
    try:
        children.extend(map(Child, orders))
        yield children
    finally:
        for child in children:
            child.kill()
