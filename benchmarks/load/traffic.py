"""Clients that add to and recall from scopes at random, each as fast as it is answered."""

import random
import time
from collections import defaultdict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import httpx2

from benchmarks.load.filling import SAMPLE, scope
from benchmarks.load.fleet import Process
from bethink.cli.demo import QUESTIONS

_SAID = [each["text"] for each in SAMPLE if "role" not in each]


@dataclass
class Traffic:
    servers: Sequence[Process]
    scopes: int
    share_of_adds: float
    seconds: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    errors: list[str] = field(default_factory=list)
    added: list[tuple[str, str]] = field(default_factory=list)
    """The scope and the id of each acknowledged message."""
    degraded: list[str] = field(default_factory=list)

    def run(self, clients: int, duration: float, seed: int) -> float:
        """Gives the requests a second."""
        start = time.monotonic()
        with ThreadPoolExecutor(clients) as pool:
            seeds = [f"{seed} {client}" for client in range(clients)]
            list(pool.map(self._client, seeds, [start + duration] * clients))
        return sum(map(len, self.seconds.values())) / (time.monotonic() - start)

    def _client(self, seed: str, end: float) -> None:
        draw = random.Random(seed)
        while (start := time.monotonic()) < end:
            server, whose = draw.choice(self.servers), scope(draw.randrange(self.scopes))
            if draw.random() < self.share_of_adds:
                call, path, body = (
                    "add",
                    "messages",
                    {"text": draw.choice(_SAID), "speaker": "Ilka"},
                )
            else:
                call, path, body = "recall", "recall", {"query": draw.choice(QUESTIONS)}
            try:
                response = server.client.post(f"/v1/{path}", params={"scope": whose}, json=body)
                reply = response.raise_for_status().json()
            except httpx2.HTTPError as error:
                self.errors.append(f"{call}: {error}")
                continue
            self.seconds[call].append(time.monotonic() - start)
            if call == "add":
                self.added.append((whose, reply["id"]))
            elif not reply["text"]:
                self.errors.append(f"recall: nothing was found in {whose}")
            else:
                self.degraded += reply["notices"][:1]
