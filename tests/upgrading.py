"""Functions that the migration tests run in child processes, on a store of an older format."""

import os
import signal

from benchmarks.kills.processes import forks
from bethink import Memory
from bethink.storage.db import migrations


def exit_codes(target, store, *, together=1):
    """Run a function in `together` child processes at once, and return their exit codes."""
    start = forks.Barrier(together)
    children = [forks.Process(target=target, args=(store, start)) for _ in range(together)]
    for child in children:
        child.start()
    try:
        for child in children:
            child.join(60)
        return [child.exitcode for child in children]
    finally:
        for child in filter(forks.Process.is_alive, children):
            child.kill()


def die_before_the_commit(store, start):
    """Open the store, and get killed after the last migration step."""
    migrations.STEPS.append(lambda connection: os.kill(os.getpid(), signal.SIGKILL))
    Memory(store, encoder=None)


def find_fridays(store, start):
    """Open the store together with the other processes, and find one of the fixture's messages."""
    start.wait()
    with Memory(store, encoder=None) as memory:
        assert memory.search("Fridays", k=1, wait=False)[0].message_id == "teaching"
