"""A store that holds every history, kept between runs so that each is embedded once."""

import argparse
import sys
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path

from benchmarks.datasets import History
from bethink.evaluation.suites import LabelledQuestion
from bethink.memory.engine import Engine, EngineOptions
from bethink.retrieval.retriever import RetrievalRequest
from bethink.settings import DEFAULT_ENCODER
from bethink.storage.ledger.filters import MessageFilter


def parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder with the benchmarks' files")
    parser.add_argument(
        "--store",
        type=Path,
        default=Path(".cache/benchmarks.db"),
        help="delete it after a change to passages, terms, extraction or what is embedded",
    )
    return parser


def filled(store: Path, histories: Iterable[History], *, with_vectors: bool) -> Engine:
    engine = Engine(store, EngineOptions(encoder=DEFAULT_ENCODER if with_vectors else None))
    for history in histories:
        status = engine.status(history.scope)
        if not status.messages or status.pending:
            print(f"Adding {history.scope}", file=sys.stderr)
            engine.ledger(history.scope).add_many(history.messages)
            if engine.settle(history.scope).pending:
                raise SystemExit("The encoder is needed, and could not be loaded.")
    return engine


def request(
    engine: Engine, history: History, question: LabelledQuestion, sessions: list[str] | None = None
) -> RetrievalRequest:
    only = MessageFilter({"session": sessions}, UTC)
    return engine.prepare(RetrievalRequest(question.text, [history.scope], only, question.asked_at))
