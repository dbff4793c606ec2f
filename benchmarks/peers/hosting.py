"""A peer in a process of its own, which sees none of the user's keys, endpoints or files."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

from huggingface_hub import constants

from benchmarks.peers.environments import CACHE, ROOT, python_of
from benchmarks.peers.peers import Peer

_PASSED_ON = ("PATH", "LANG", "OMP_NUM_THREADS")
_SECLUDED = {
    "CUDA_VISIBLE_DEVICES": "",
    "DO_NOT_TRACK": "1",
    "HF_HUB_CACHE": constants.HF_HUB_CACHE,
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "OPENAI_API_KEY": "dummy",
    "OPENAI_BASE_URL": "http://127.0.0.1:9/v1",
    "ORT_DISABLE_TELEMETRY": "1",
    "PYTHONPATH": str(ROOT),
}


class Guest:
    """Our end of the pipe to an adapter in `guests`."""

    def __init__(self, process: "subprocess.Popen[str]", home: Path, log: Path) -> None:
        self._process, self._home, self._log = process, home, log

    def open(self) -> None:
        self.call("open", folder=mkdtemp(dir=self._home))

    def call(self, method: str, **arguments: object) -> tuple[Any, float]:
        """What the adapter's method gave, and the seconds that it took there."""
        assert self._process.stdin
        assert self._process.stdout
        print(json.dumps([method, arguments]), file=self._process.stdin, flush=True)
        if not (reply := self._process.stdout.readline()):
            raise RuntimeError(f"The peer's process has ended. See {self._log}.")
        result, seconds = json.loads(reply)
        return result, seconds


def variables(peer: Peer, home: str) -> dict[str, str]:
    passed_on = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
    # MemPalace reads a name of its own. With 0 it takes every core, like the others.
    threads = {"MEMPALACE_EMBEDDING_THREADS": passed_on.get("OMP_NUM_THREADS", "0")}
    return passed_on | threads | _SECLUDED | peer.variables | {"HOME": home}


@contextmanager
def running(peer: Peer) -> Iterator[Guest]:
    module, log = f"benchmarks.peers.guests.{peer.name}", CACHE / f"{peer.name}.log"
    command = [str(python_of(peer)), "-m", module, json.dumps(peer.options)]
    with (
        TemporaryDirectory(prefix="peer-") as home,
        log.open("a") as errors,
        subprocess.Popen(
            command,
            cwd=home,  # some read a .env in their working folder
            env=variables(peer, home),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
        ) as process,
    ):
        yield Guest(process, Path(home), log)
