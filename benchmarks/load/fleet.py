"""Real servers and workers, each in a process of its own on a loopback port."""

import re
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import httpx2
from prometheus_client.parser import text_string_to_metric_families

SERVER = ("serve", "--port", "0", "--no-work", "--rate-limit", "0")
WORKER = ("worker", "--metrics-port", "0")


@dataclass
class Process:
    client: httpx2.Client
    complaints: list[str] = field(default_factory=list)
    """All that it wrote after its greeting."""

    def metric(self, name: str, **labels: str) -> float:
        page = self.client.get("/metrics").raise_for_status().text
        samples = (s for each in text_string_to_metric_families(page) for s in each.samples)
        return sum(
            s.value for s in samples if s.name == name and labels.items() <= s.labels.items()
        )


@contextmanager
def running(arguments: tuple[str, ...], store: str) -> Iterator[Process]:
    command = [sys.executable, "-m", "bethink", *arguments, "--store", store, "--llm", "none"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        assert child.stderr
        try:
            greeting = child.stderr.readline()
            if not (address := re.search(r"http://127\.0\.0\.1:\d+", greeting)):
                raise SystemExit(f"`bethink {arguments[0]}` did not start: {greeting}")
            with httpx2.Client(base_url=address[0], timeout=120, trust_env=False) as client:
                process = Process(client)
                threading.Thread(target=process.complaints.extend, args=(child.stderr,)).start()
                yield process
        finally:
            child.terminate()
            child.wait()
