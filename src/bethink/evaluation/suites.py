"""LoCoMo and LongMemEval as histories with labelled questions. The labels are their authors'."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

from bethink.errors import InputError, at_place
from bethink.evaluation import files
from bethink.llm.requests import encodable
from bethink.nlp.dates.timestamps import aware
from bethink.storage.ledger.records import Message
from bethink.transfer.importers.formats import locomo, longmemeval
from bethink.transfer.importers.turns import field, fingerprint

# MERGED evaluation/suites: LoCoMo and LongMemEval as histories with labelled questions. The labels are their authors'.

# As LoCoMo's scoring code numbers them. Its paper lists them in another order.
_CATEGORIES = {1: "multi-hop", 2: "temporal", 3: "open-domain", 4: "single-hop", 5: "adversarial"}


@dataclass(frozen=True)
class Question:
    text: str
    asked_at: datetime
    evidence: frozenset[str]
    """Message ids. There are none if it is not answerable, or if its labels name no message."""
    answer: str = ""
    """Or a rubric, or why there is no answer."""
    _: KW_ONLY
    id: str = ""
    category: str = ""
    answerable: bool = True


@dataclass(frozen=True)
class History:
    suite: str
    name: str
    messages: list[Message]
    questions: list[Question]

    @property
    def alias(self) -> str:
        """The name that systems see. LongMemEval's own tells whether there is an answer."""
        return fingerprint(self.name)

    def unlabelled(self) -> list[Message]:
        """The messages as systems get them: no field is left to a default, or names the history."""
        return [
            Message(
                encodable(message.text),
                id=message.id,
                speaker=encodable(message.speaker or str(message.role)),
                role=message.role or "user",
                session=str(message.session).removeprefix(f"{self.name}/"),
                at=aware(message.at, UTC),
            )
            for message in self.messages
        ]


def read(path: Path) -> Iterator[History]:
    """One history at a time, since LongMemEval_M takes gigabytes."""
    suite, names = None, set()
    for record, place in files.values(path):
        with at_place(place):
            suite = suite or _detect(record)
            history = READERS[suite](record)
            if history.name in names:
                raise InputError(f"an earlier history is called {history.name!r} too. Remove one.")
        names.add(history.name)
        yield history
    if not names:
        raise InputError(f"{path} holds no histories. Check that it is the right file.")


def turn_ids(mentions: object) -> frozenset[str]:
    """LoCoMo's references to turns, of which some are malformed."""
    found = re.findall(r"D:?(\d{1,9}):(\d{1,9})", str(mentions))
    return frozenset(f"D{int(session)}:{int(turn)}" for session, turn in found)


def _detect(record: object) -> str:
    for suite, importer in {"locomo": locomo, "longmemeval": longmemeval}.items():
        if isinstance(record, Mapping) and importer.is_record(record):
            return suite
    raise InputError(
        "this is neither LoCoMo nor LongMemEval. "
        "Give an official file, such as locomo10.json or longmemeval_s.json."
    )


def _locomo(record: Mapping[str, Any]) -> History:
    messages = [Message(**turn.fields) for turn in locomo.turns(record) if turn.fields["text"]]
    name, ids, end = record["sample_id"], {message.id for message in messages}, _end(messages)
    questions = []
    for number, item in enumerate(field(record, "qa", list), 1):
        with at_place(f"question {number}"):
            category = _CATEGORIES.get(field(item, "category", int))
            if category is None:
                raise InputError("its category is not from 1 to 5. Download the file again.")
            answerable = category != "adversarial"  # those ask one speaker about the other's life
            evidence = turn_ids(item.get("evidence")) if answerable else frozenset()
            question = Question(
                _text(item, "question"),
                end,
                frozenset(id for id in evidence if id in ids),
                _text(item, "answer") if answerable or item.get("answer") else "",
                id=f"{name}/{number}",
                category=category,
                answerable=answerable,
            )
        questions.append(question)
    return History("locomo", name, messages, questions)


def _longmemeval(record: Mapping[str, Any]) -> History:
    turns = list(longmemeval.turns(record))
    labels = (turn for session in record["haystack_sessions"] for turn in session)
    messages, evidence = [], set()
    for number, (turn, label) in enumerate(zip(turns, labels, strict=True)):
        if turn.fields["text"].strip():
            messages.append(Message(**{**turn.fields, "id": str(number)}))
            evidence |= {str(number)} if label.get("has_answer") else set()
    _end(messages)  # so that a bad date shows now, and not hours into a run
    name = record["question_id"]
    answerable = not name.endswith("_abs")
    question = Question(
        _text(record, "question"),
        aware(field(record, "question_date", str), UTC),
        frozenset(evidence if answerable else ()),
        _text(record, "answer"),
        id=name,
        category=field(record, "question_type", str),
        answerable=answerable,
    )
    return History("longmemeval", name, messages, [question])


def _end(messages: list[Message]) -> datetime:
    if not messages:
        raise InputError("this history has no messages. Download the file again.")
    return max(aware(at, UTC) for at in {message.at for message in messages})


def _text(record: Mapping[str, Any], key: str) -> str:
    """Some answers are numbers."""
    value = record.get(key)
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise InputError(f"{key!r} is missing or empty. Download the file again.")
    return encodable(str(value))


READERS = {"locomo": _locomo, "longmemeval": _longmemeval}


# MERGED evaluation/sampling: Which of a file's questions a run asks.

FITTED = Path(__file__).with_name("fitted.json")
"""By suite, the names of the histories that the shipped ranker was fitted on."""

LONGMEMEVAL_S = "LongMemEval_S"

_SESSIONS_IN_S = range(25, 150)  # LongMemEval's oracle file has a handful, and its M file 500


@dataclass(frozen=True)
class Sample:
    suite: str
    title: str
    """The suite's name, with its variant."""
    questions: list[str]
    """Their ids, in the file's order."""
    in_file: int
    excluded: int
    """How many of the file's questions an earlier run or the ranker's fitting ruled out."""
    histories: int
    fitted: int
    """How many of the questions are about a history that the ranker was fitted on."""


def draw(
    histories: Iterable[History],
    *,
    size: int | None,
    seed: int,
    excluded: Mapping[Path, Collection[str]],
    exclude_fitted: bool,
    need_evidence: bool,
) -> Sample:
    """Questions are ranked by a hash, so a larger sample of one seed holds the smaller."""
    fitted = json.loads(FITTED.read_bytes())
    history_of: dict[str, str] = {}
    suite, sessions = "", []
    in_file: set[str] = set()
    barred = {id for ids in excluded.values() for id in ids}
    for history in histories:
        suite, own = history.suite, {question.id for question in history.questions}
        in_file |= own
        sessions.append(len({message.session for message in history.messages}))
        if exclude_fitted and history.name in fitted.get(suite, ()):
            barred |= own
        history_of |= {
            question.id: history.name
            for question in history.questions
            if question.id not in barred and (question.evidence or not need_evidence)
        }
    for folder, ids in excluded.items():
        if in_file.isdisjoint(ids):
            raise InputError(
                f"The run in {folder} asked no question of this file. Check --exclude."
            )
    if len(history_of) < (size or 1):
        raise InputError(
            f"Of the file's {len(in_file):,} questions, {len(history_of):,} are left to ask. "
            "Take a smaller --sample, or exclude fewer."
        )
    drawn = set(sorted(history_of, key=lambda id: fingerprint(seed, id))[:size])
    return Sample(
        suite=suite,
        title=_title(suite, int(median(sessions))),
        questions=[id for id in history_of if id in drawn],
        in_file=len(in_file),
        excluded=len(in_file & barred),
        histories=len({history_of[id] for id in drawn}),
        fitted=sum(history_of[id] in fitted.get(suite, ()) for id in drawn),
    )


def _title(suite: str, sessions: int) -> str:
    if suite == "longmemeval" and sessions in _SESSIONS_IN_S:
        return LONGMEMEVAL_S
    return {"locomo": "LoCoMo", "longmemeval": "LongMemEval"}.get(suite, suite)
