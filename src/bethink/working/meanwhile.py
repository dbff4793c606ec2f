"""Do other work while the encoder, which does not need the interpreter, is busy."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

Steps = Iterator[object]
"""Work that can be left after any step, and taken up again by another thread."""


@contextmanager
def advancing(steps: Steps | None) -> Iterator[None]:
    """Take steps in another thread until the block ends.

    They must rest while the store is read or written: SQLite gives up the interpreter for every
    row, and beside a busy thread it takes milliseconds to get it back.
    """
    if steps is None:
        yield
        return
    is_over = threading.Event()

    def advance() -> None:
        for _ in steps:
            if is_over.is_set():
                return

    with ThreadPoolExecutor(1, "bethink meanwhile") as pool:
        try:
            advanced = pool.submit(advance)
            yield
        finally:
            is_over.set()
    advanced.result()
