"""Put two servers and two workers under load, and measure what other scopes cost a recall.

Two `bethink serve --no-work` and two `bethink worker` share 1,000 scopes, each a copy of the sample
history. Eight clients call a random server about a random scope for 30 seconds of each mix, so most
recalls load their index afresh. The cost of other scopes is the median of 200 recalls, made in
turns in the two stores.
"""

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import chain
from statistics import median

import numpy as np

from benchmarks import stores
from benchmarks.load import filling, fleet
from benchmarks.load.traffic import Traffic
from bethink import Memory, NotFoundError
from bethink.cli.demo import QUESTIONS
from bethink.memory.internal import count_backlog_jobs
from bethink.nlp.embeddings.encoder import OnnxEncoder
from bethink.settings import DEFAULT_ENCODER

_MIXES = {"recalls": 0.0, "adds": 1.0, "half and half": 0.5}


def load(server: str | None, scopes: int, clients: int, duration: float) -> Iterator[str]:
    with ExitStack() as stack:
        source, store = (stack.enter_context(stores.fresh(each)) for each in (None, server))
        messages = filling.ingest(source, 1) * scopes
        filling.multiply(source, store, scopes)
        yield f"{messages:,} messages, {filling.size(store) / messages:,.0f} bytes each"
        servers, workers = (
            [stack.enter_context(fleet.running(name, store)) for _ in range(2)]
            for name in (fleet.SERVER, fleet.WORKER)
        )
        memory = stack.enter_context(Memory(store, encoder=None))
        Traffic(servers, scopes, 0).run(clients, 5, seed=0)  # the encoders load meanwhile
        for seed, (name, share) in enumerate(_MIXES.items(), 1):
            yield name
            before, traffic = (_cpu(servers), _cpu(workers)), Traffic(servers, scopes, share)
            rate, drained = traffic.run(clients, duration, seed), _time_to_drain(memory)
            requests = sum(map(len, traffic.seconds.values()))
            lost = sum(not _is_stored(memory.scoped(s), id) for s, id in traffic.added)
            yield f"  {rate:.0f} requests a second; the workers were done {drained:.0f} s later"
            for name, seconds in sorted(traffic.seconds.items()):
                middle, tail = np.percentile(seconds, [50, 99]) * 1000
                yield f"  {name}: median {middle:.0f} ms, 99th percentile {tail:.0f} ms"
            each = (_cpu(servers) - before[0]) / requests
            yield f"  servers' CPU: {each * 1000:.1f} ms a request"
            if traffic.added:
                each = (_cpu(workers) - before[1]) / len(traffic.added)
                yield f"  workers' CPU: {each * 1000:.1f} ms a message"
            yield f"  {len(traffic.errors)} errors, {lost} lost, {len(traffic.degraded)} degraded"
            yield from traffic.errors[:3]
        for name, processes in {"servers": servers, "workers": workers}.items():
            resident = [round(p.metric("process_resident_memory_bytes") / 1e6) for p in processes]
            complaints = [line for each in processes for line in each.complaints]
            yield f"{name}: {resident} MB, {len(complaints)} lines logged {complaints[:3]}"
        failed = sum(each.failed for each in count_backlog_jobs(memory))
        yield f"{failed} failed jobs; the audit holds: {bool(memory.audit(all_scopes=True))}"


def isolation(server: str | None) -> Iterator[str]:
    """The same scope in two stores, alone and among a hundred more, asked in turns."""
    encoder = OnnxEncoder.from_hub(DEFAULT_ENCODER)
    with ExitStack() as stack:
        source, *both = (stack.enter_context(stores.fresh(e)) for e in (None, server, server))
        messages = filling.ingest(source, 10)
        for store, scopes in zip(both, (1, 101), strict=True):
            filling.multiply(source, store, scopes)
        memories = [
            stack.enter_context(Memory(each, scope=filling.scope(0), encoder=encoder))
            for each in both
        ]
        for name, is_cold in {"warm": False, "with its index read anew": True}.items():
            rounds = [[_recall(m, q, is_cold) for m in memories] for q in QUESTIONS * 40]
            alone, among = (median(each) * 1000 for each in zip(*rounds, strict=True))
            yield (
                f"recall in {messages:,} messages, {name}: {among / alone:.2f} times as long "
                f"beside 100 times the data ({alone:.1f} ms, {among:.1f} ms)"
            )


def _recall(memory: Memory, question: str, is_cold: bool) -> float:
    if is_cold:
        memory._engine.retriever.drop_caches(memory.scope)
    start = time.perf_counter()
    memory.recall(question)
    return time.perf_counter() - start


def _cpu(processes: Sequence[fleet.Process]) -> float:
    return sum(each.metric("process_cpu_seconds_total") for each in processes)


def _time_to_drain(memory: Memory) -> float:
    start = time.monotonic()
    while any(each.pending for each in count_backlog_jobs(memory)):
        time.sleep(0.5)
    return time.monotonic() - start


def _is_stored(memory: Memory, id: str) -> bool:
    try:
        return memory.get(id).id == id
    except NotFoundError:
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="sqlite, or a postgresql:// URL")
    parser.add_argument("--scopes", type=int, default=1000)
    parser.add_argument("--clients", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=30, help="of each mix of requests")
    arguments = parser.parse_args()
    server = None if arguments.store == "sqlite" else arguments.store
    loaded = load(server, arguments.scopes, arguments.clients, arguments.seconds)
    for line in chain(isolation(server), loaded):
        print(line, flush=True)


if __name__ == "__main__":
    main()
