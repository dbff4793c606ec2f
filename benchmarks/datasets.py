"""LoCoMo, LongMemEval and BEAM as histories with labelled questions.

The labels are their authors'. They stay in this folder: the product never reads one.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bethink import Message
from bethink.importers import locomo, longmemeval
from bethink.importers.sources import Source
from bethink.language.times import aware

# BEAM's other kinds ask for a summary or an ordering of the whole chat.
_BEAM_SKIPPED = {"summarization", "event_ordering"}


@dataclass(frozen=True)
class Question:
    text: str
    asked_at: datetime
    evidence: frozenset[str]
    """Message ids. There are none when the history does not hold the answer."""
    answer: str = ""


@dataclass(frozen=True)
class History:
    suite: str
    name: str
    fold: int
    messages: list[Message]
    questions: list[Question]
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
        with Source(path).open() as file:
            records = json.load(file)
        for number, record in enumerate(records):
            histories.append(History(suite, *SUITES[suite](record, number % FOLDS), record))
    return histories


Parts = tuple[str, int, list[Message], list[Question]]


def turn_ids(mentions: object) -> frozenset[str]:
    """LoCoMo's references to turns, of which some are malformed."""
    return frozenset(f"D{int(a)}:{int(b)}" for a, b in re.findall(r"D:?(\d+):(\d+)", str(mentions)))


def _locomo(record: dict[str, Any], fold: int) -> Parts:
    messages = [Message(**turn.fields) for turn in locomo.turns(record)]
    ids, end = {m.id for m in messages}, max(aware(m.at, UTC) for m in messages)
    questions = []
    for item in record["qa"]:
        evidence = frozenset(id for id in turn_ids(item.get("evidence")) if id in ids)
        if item["category"] == 5:  # asks one speaker about what the other did
            questions.append(Question(item["question"], end, frozenset()))
        elif evidence:
            questions.append(Question(item["question"], end, evidence, str(item["answer"])))
    return record["sample_id"], fold, messages, questions


def _longmemeval(record: dict[str, Any], fold: int) -> Parts:
    labelled = (turn for session in record["haystack_sessions"] for turn in session)
    messages, evidence = [], set()
    for number, (turn, labels) in enumerate(zip(longmemeval.turns(record), labelled, strict=True)):
        if turn.fields["text"].strip():
            messages.append(Message(**{**turn.fields, "id": str(number)}))
            evidence |= {str(number)} if labels.get("has_answer") else set()
    name, asked_at = record["question_id"], aware(record["question_date"], UTC)
    if name.endswith("_abs"):
        return name, fold, messages, [Question(record["question"], asked_at, frozenset())]
    question = Question(record["question"], asked_at, frozenset(evidence), str(record["answer"]))
    return name, fold, messages, [question] if evidence else []


def _beam(record: dict[str, Any], fold: int) -> Parts:
    messages, at = [], datetime(2024, 1, 1, tzinfo=UTC)
    for batch in record["chat"]:
        for exchange in batch["turns"]:
            for turn in exchange:
                at = aware(turn.get("time_anchor") or at, UTC)
                text, _, _label = turn["content"].partition("->->")
                where = {"session": str(batch["batch_number"]), "role": turn["role"]}
                messages.append(Message(text.strip(), id=str(turn["id"]), at=at, **where))
    ids, questions = {m.id for m in messages}, []
    for kind, probes in record["probing_questions"].items():
        for probe in probes:
            evidence = frozenset(id for id in _leaves(probe.get("source_chat_ids")) if id in ids)
            if kind == "abstention":
                questions.append(Question(probe["question"], at, frozenset()))
            elif evidence and kind not in _BEAM_SKIPPED:
                questions.append(Question(probe["question"], at, evidence))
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
    "locomo": _locomo,
    "longmemeval": _longmemeval,
    "beam": _beam,
}
