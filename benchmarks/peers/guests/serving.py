"""A peer's end of the pipe: one line of JSON in, one out, with the time of the peer's own call."""

import json
import os
import sys
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, Protocol, TypedDict


class Item(TypedDict):
    """One text for a peer to keep."""

    number: int
    text: str
    session: str
    at: str


class Adapter(Protocol):
    def open(self, folder: str) -> None:
        """Start an empty memory."""

    def add(self, items: list[Item]) -> None: ...

    def search(self, query: str, count: int, now: str) -> list[int]:
        """The numbers of the best items, the best first."""

    def close(self) -> None: ...


def serve(make: Callable[..., Adapter]) -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a library prints would pass for a reply
    with closing(make(**json.loads(sys.argv[1]))) as adapter:
        for line in sys.stdin:
            method, arguments = json.loads(line)
            start = time.perf_counter()
            result: Any = getattr(adapter, method)(**arguments)
            print(json.dumps([result, time.perf_counter() - start]), file=replies, flush=True)
