"""Several processes, or several threads, use one store at once."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from staging import HashEncoder, ids

from bethink import Memory

WRITER = """
import sys
from bethink import Memory

def meet():
    print("here", flush=True)
    input()

meet()
with Memory(sys.argv[1], encoder=None) as memory:
    for n in range(50):
        memory.add(f"note {sys.argv[2]}x{n}", speaker="Kestrel")
        if n == 25:
            memory.search("note")
    meet()
    print(memory.status().messages, len(memory.search("note", k=999)), memory.verify().ok)
"""


def test_processes_that_start_together_on_a_new_store_lose_nothing(unmade_store):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    command = [sys.executable, "-c", WRITER, unmade_store]
    writers = [subprocess.Popen([*command, name], **pipes) for name in "abcd"]
    try:
        for _ in range(2):
            assert [writer.stdout.readline() for writer in writers] == ["here\n"] * 4
            for writer in writers:
                print(file=writer.stdin, flush=True)
        assert [writer.communicate()[0] for writer in writers] == ["200 200 True\n"] * 4
    finally:
        for writer in writers:
            writer.kill()


def test_threads_that_share_a_memory_each_read_their_own_writes(store):
    def work(n):
        memory.add(f"word{n}", id=f"m{n}")
        if n % 5 == 0:
            memory.correct(f"m{n}", f"word{n} again")
        return ids(memory.search(f"word{n}", k=1))

    with (
        Memory(store, encoder=HashEncoder(dimensions=512)) as memory,
        ThreadPoolExecutor(6) as pool,
    ):
        assert list(pool.map(work, range(60))) == [[f"m{n}"] for n in range(60)]
        assert (memory.status().pending, memory.status().messages) == (0, 60)
        assert memory.verify()
