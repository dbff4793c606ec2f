"""A store that holds every history, kept between runs so that each is embedded once."""

import argparse
import sys
from collections.abc import Iterable
from datetime import UTC
from pathlib import Path

from benchmarks.datasets import History
from bethink.evaluation.suites import Question
from bethink.memory.engine import Engine, Options
from bethink.retrieval.retriever import Request
from bethink.settings import DEFAULT_ENCODER
from bethink.storage.ledger.filters import Filter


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
    engine = Engine(store, Options(encoder=DEFAULT_ENCODER if with_vectors else None))
    for history in histories:
        status = engine.status(history.scope)
        if not status.messages or status.pending:
            print(f"Adding {history.scope}", file=sys.stderr)
            engine.ledger(history.scope).add_many(history.messages)
            if engine.settle(history.scope).pending:
                raise SystemExit("The encoder is needed, and could not be loaded.")
    return engine


def request(
    engine: Engine, history: History, question: Question, sessions: list[str] | None = None
) -> Request:
    only = Filter({"session": sessions}, UTC)
    return engine.prepare(Request(question.text, [history.scope], only, question.asked_at))
