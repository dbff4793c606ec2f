"""LoCoMo, LongMemEval and BEAM as histories with labelled questions.

The labels are their authors'. Of the product, only `bethink eval` reads any.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from bethink import Message
from bethink.evaluation.suites import SUITE_PARSERS, LabelledQuestion
from bethink.nlp.dates.timestamps import to_aware_datetime
from bethink.transfer.importers.sources import SourceFile

# BEAM's other kinds ask for a summary or an ordering of the whole chat.
_BEAM_SKIPPED = {"summarization", "event_ordering"}


@dataclass(frozen=True)
class History:
    suite: str
    name: str
    fold: int
    messages: list[Message]
    questions: list[LabelledQuestion]
    record: Any = None

    @property
    def scope(self) -> str:
        return f"{self.suite}/{self.name}"


FOLDS = 5


def load(folder: Path, suites: Iterable[str]) -> list[History]:
    """From the file in the folder whose name starts with each suite's, compressed or not."""
    histories = []
    for suite in suites:
        path = next(folder.glob(f"{suite}*.json*"), None)
        if path is None:
            raise SystemExit(f"{folder} has no {suite}*.json. See docs/benchmarks.md.")
        with SourceFile(path).open() as file:
            records = json.load(file)
        for number, record in enumerate(records):
            histories.append(History(suite, *SUITES[suite](record, number % FOLDS), record))
    return histories


Parts = tuple[str, int, list[Message], list[LabelledQuestion]]


def _official(suite: str, record: dict[str, Any], fold: int) -> Parts:
    """Here a question without evidence is one without an answer, so the unlabelled are left out."""
    history = SUITE_PARSERS[suite](record)
    questions = [each for each in history.questions if each.evidence or not each.answerable]
    return history.name, fold, history.messages, questions


def _beam(record: dict[str, Any], fold: int) -> Parts:
    messages, at = [], datetime(2024, 1, 1, tzinfo=UTC)
    for batch in record["chat"]:
        for exchange in batch["turns"]:
            for turn in exchange:
                at = to_aware_datetime(turn.get("time_anchor") or at, UTC)
                text, _, _label = turn["content"].partition("->->")
                where = {"session": str(batch["batch_number"]), "role": turn["role"]}
                messages.append(Message(text.strip(), id=str(turn["id"]), at=at, **where))
    ids, questions = {m.id for m in messages}, []
    for kind, probes in record["probing_questions"].items():
        for probe in probes:
            evidence = frozenset(id for id in _leaves(probe.get("source_chat_ids")) if id in ids)
            if kind == "abstention":
                questions.append(LabelledQuestion(probe["question"], at, frozenset()))
            elif evidence and kind not in _BEAM_SKIPPED:
                questions.append(LabelledQuestion(probe["question"], at, evidence))
    return str(record["id"]), fold, messages, questions


def _leaves(tree: object) -> Iterator[str]:
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list):
        for branch in tree:
            yield from _leaves(branch)
    else:
        yield str(tree)


SUITES: dict[str, Callable[[dict[str, Any], int], Parts]] = {
    **{suite: partial(_official, suite) for suite in SUITE_PARSERS},
    "beam": _beam,
}
