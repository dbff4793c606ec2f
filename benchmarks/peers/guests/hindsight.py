# mypy: disable-error-code="import-not-found"
"""Hindsight's engine with no LLM, on the PostgreSQL that it brings along."""

import asyncio
import os
import shutil
import socket
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from importlib.resources import files
from tempfile import TemporaryDirectory

from hindsight_api import MemoryEngine, RequestContext
from hindsight_api.engine.memory_engine import Budget
from hindsight_api.engine.task_backend import SyncTaskBackend

from benchmarks.peers.guests.serving import Item, serve

_TOKENS_OF_AN_ITEM = 50


class Hindsight:
    def __init__(self, reranking: bool = False) -> None:
        self._reranking = reranking
        with ExitStack() as stack:
            url = stack.enter_context(_database())
            self._loop = stack.enter_context(asyncio.Runner())
            self._engine = MemoryEngine(url, task_backend=SyncTaskBackend())
            self._loop.run(self._engine.initialize())
            self._stack = stack.pop_all()

    def open(self, folder: str) -> None:
        self._bank = uuid.uuid4().hex
        # By text, since not every stage of its search gives the metadata back.
        self._numbers: dict[str, list[int]] = {}

    def add(self, items: list[Item]) -> None:
        for item in items:
            self._numbers.setdefault(item["text"], []).append(item["number"])
        contents = [
            {"content": item["text"], "event_date": datetime.fromisoformat(item["at"])}
            for item in items
        ]
        self._loop.run(
            self._engine.retain_batch_async(self._bank, contents, request_context=RequestContext())
        )

    def search(self, query: str, count: int, now: str) -> list[int]:
        """It gives no more than it has reranked, so the rest follows in the order of fusion."""
        best = (
            self._recall(query, count, now, Budget.LOW, "cross_encoder") if self._reranking else []
        )
        return best + self._recall(query, count, now, Budget.MID, "rrf")

    def _recall(self, query: str, count: int, now: str, effort: Budget, order: str) -> list[int]:
        recalling = self._engine.recall_async(
            self._bank,
            query,
            budget=effort,
            reranking=order,
            max_tokens=count * _TOKENS_OF_AN_ITEM,
            fact_type=["world"],  # with no LLM, there are no others
            question_date=datetime.fromisoformat(now),
            request_context=RequestContext(),
        )
        found = self._loop.run(recalling).results
        return [number for each in found for number in self._numbers[each.text]]

    def close(self) -> None:
        with self._stack:
            self._loop.run(self._engine.close())


@contextmanager
def _database() -> Iterator[str]:
    """Hindsight would start it too, but only as the same user, who may not be root."""
    user = "nobody" if os.geteuid() == 0 else None
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with TemporaryDirectory(prefix="pg0-") as home:
        program = shutil.copy(str(files("pg0") / "bin" / "pg0"), home)
        if user:
            shutil.chown(home, user)

        def pg0(*arguments: str) -> None:
            variables = os.environ | {"HOME": home}
            subprocess.run([program, *arguments], cwd=home, env=variables, user=user, check=True)

        pg0("start", f"--port={port}", "--config=listen_addresses=127.0.0.1")
        try:
            yield f"postgresql://postgres:postgres@127.0.0.1:{port}/postgres"
        finally:
            pg0("stop")


if __name__ == "__main__":
    serve(Hindsight)
