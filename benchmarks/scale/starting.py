"""A new process that opens a store and recalls. It prints what that took, as JSON."""

import json
import os
import sys
import time
from pathlib import Path

from bethink import Memory


def resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def main(store: str, question: str) -> None:
    with Memory(store) as memory:
        small = memory.scoped("small")  # loads the encoder, which no scope's size bears on
        small.add("I live in Leith.")
        small.recall("Where do I live?")
        before, start = resident(), time.perf_counter()
        memory.recall(question)
        seconds = time.perf_counter() - start
        print(json.dumps({"seconds": seconds, "bytes": resident() - before}))


if __name__ == "__main__":
    main(*sys.argv[1:])
