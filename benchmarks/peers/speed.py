"""Ingest and warm recall of every system, in turns, so that all meet the same load.

The run is pinned to one core on Linux. Ingest lasts until everything can be found, and includes
bethink's extraction. Warm recall is the median of 20 questions at 1,000 tokens, with the models
already loaded.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.peers import systems
from benchmarks.peers.visitor import Visitor, dismiss
from bethink import Message
from bethink.evaluation.suites import LabelledHistory
from bethink.evaluation.systems import SystemFactory, SystemSetting
from bethink.nlp.embeddings import tokens
from bethink.nlp.embeddings.encoder import Encoder
from bethink.settings import DEFAULT_WINDOW

TIMED = ("bethink", "mem0", "mem0_by_message", "mempalace", "hindsight", "bm25", "chunk_rag")

_BUDGET = 1000
_WANTED = {"mem0_by_message": 25, "hindsight": 25}
_USUALLY_WANTED = 10  # items, which just fill that budget
_ROUNDS = 2
_QUESTIONS = 20
_WARMING = 5  # messages, and questions


@dataclass(frozen=True)
class Seconds:
    ingest: float
    """For the whole history."""
    recall: float
    """The median."""


def measure(history: LabelledHistory, encoder: Encoder) -> dict[str, Seconds]:
    """Each system's better round, since noise only ever adds."""
    _keep_to_one_core()
    for name in TIMED:
        with _empty(name, encoder) as system:
            _learn(system, history.unlabelled_messages()[:_WARMING])  # which loads its models
    rounds = [{name: _round(name, history, encoder) for name in TIMED} for _ in range(_ROUNDS)]
    return {
        name: Seconds(
            min(each[name].ingest for each in rounds), min(each[name].recall for each in rounds)
        )
        for name in TIMED
    }


def save(file: Path, seconds: dict[str, Seconds]) -> None:
    file.write_text(json.dumps({name: asdict(own) for name, own in seconds.items()}, indent=2))


def load(file: Path) -> dict[str, Seconds]:
    found = json.loads(file.read_text()) if file.exists() else {}
    return {name: Seconds(**each) for name, each in found.items()}


def _keep_to_one_core() -> None:
    """On several threads a peer slows tenfold whenever anything else runs, which flatters us."""
    dismiss()  # so that they start again under these limits
    if sys.platform == "linux":
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
        os.environ["OMP_NUM_THREADS"] = "1"


def _round(name: str, history: LabelledHistory, encoder: Encoder) -> Seconds:
    with _empty(name, encoder) as system:
        ingest = _timed(system, partial(_learn, system, history.unlabelled_messages()))
        recalls = [
            _timed(system, partial(system.recall, each.text, budget=_BUDGET, now=each.asked_at))
            for each in history.questions[: _WARMING + _QUESTIONS]
        ]
    recall = median(recalls[_WARMING:])
    print(f"{systems.TITLES[name]}: {ingest:.2f} s, {1000 * recall:.1f} ms", file=sys.stderr)
    return Seconds(ingest, recall)


@contextmanager
def _empty(name: str, encoder: Encoder) -> Iterator[Any]:
    with ExitStack() as stack:
        setting = SystemSetting(
            history="timed",
            folder=Path(stack.enter_context(TemporaryDirectory())),
            count_tokens=tokens.default_counter(),
            encoder=encoder,
            llm=None,
            window=DEFAULT_WINDOW,
            llm_extraction=False,
        )
        system = SystemFactory.from_name(systems.factory(name)).make(setting)
        if isinstance(system, Visitor):
            system.wanted = _WANTED.get(name, _USUALLY_WANTED)
        if hasattr(system, "close"):
            stack.callback(system.close)
        yield system


def _learn(system: Any, messages: list[Message]) -> None:
    system.add_many(messages)
    if hasattr(system, "settle"):
        system.settle()


def _timed(system: object, work: Callable[[], object]) -> float:
    """For a peer, neither the pipe nor our cutting and packing count."""
    start = time.perf_counter()
    work()
    return system.seconds if isinstance(system, Visitor) else time.perf_counter() - start
