"""Read LoCoMo and LongMemEval as histories with labelled questions, and sample the questions.

The labels are the work of the benchmarks' authors.
"""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any

from bethink.errors import InputError, prefix_errors
from bethink.evaluation.files import read_json_items
from bethink.nlp.dates.timestamps import to_aware_datetime
from bethink.nlp.text.decoding import replace_surrogates
from bethink.storage.ledger.records import Message
from bethink.transfer.importers.formats import locomo, longmemeval
from bethink.transfer.importers.turns import field, fingerprint

FITTED_HISTORIES_PATH = Path(__file__).with_name("fitted.json")
"""The file that lists, by suite, the histories that the shipped ranker was fitted on."""

LONGMEMEVAL_S = "LongMemEval_S"

# LongMemEval's oracle file has a handful of sessions in each history, and its M file has 500.
_LONGMEMEVAL_S_SESSIONS = range(25, 150)

# These are the numbers in LoCoMo's scoring code. Its paper lists the categories in another order.
_LOCOMO_CATEGORIES = {
    1: "multi-hop",
    2: "temporal",
    3: "open-domain",
    4: "single-hop",
    5: "adversarial",
}


@dataclass(frozen=True)
class LabelledQuestion:
    """A benchmark's question, with its labels."""

    text: str
    asked_at: datetime
    evidence: frozenset[str]
    """The ids of the messages that hold the answer.

    It is empty if the question is unanswerable, or if its labels name no message.
    """
    answer: str = ""
    """The reference answer. It may instead be a rubric, or the reason why there is no answer."""
    _: KW_ONLY
    id: str = ""
    category: str = ""
    answerable: bool = True


@dataclass(frozen=True)
class LabelledHistory:
    """One history from a benchmark, with the questions about it."""

    suite: str
    name: str
    messages: list[Message]
    questions: list[LabelledQuestion]

    @property
    def alias(self) -> str:
        """The name that systems see, since LongMemEval's own reveals whether there is an answer."""
        return fingerprint(self.name)

    def unlabelled_messages(self) -> list[Message]:
        """Return the messages as systems receive them.

        Their speakers, roles, sessions and times are all set, and none reveals the history's name.
        """
        return [
            Message(
                replace_surrogates(message.text),
                id=message.id,
                speaker=replace_surrogates(message.speaker or str(message.role)),
                role=message.role or "user",
                session=str(message.session).removeprefix(f"{self.name}/"),
                at=to_aware_datetime(message.at, UTC),
            )
            for message in self.messages
        ]


@dataclass(frozen=True)
class QuestionSample:
    """The questions that a run asks, and how they relate to the whole file."""

    suite: str
    title: str
    """The suite's name for a report, with its variant."""
    questions: list[str]
    """The questions' ids, in the file's order."""
    in_file: int
    """The number of questions in the file."""
    excluded: int
    """The number of the file's questions that `--exclude` or `--exclude-fitted` ruled out."""
    histories: int
    """The number of histories that the questions are about."""
    fitted: int
    """The number of questions about a history that the ranker was fitted on."""


def read_histories(path: Path) -> Iterator[LabelledHistory]:
    """Yield the histories in a LoCoMo or LongMemEval file.

    They are read one at a time, because LongMemEval_M takes gigabytes.
    """
    suite, names = None, set()
    for record, place in read_json_items(path):
        with prefix_errors(place):
            suite = suite or _detect_suite(record)
            history = SUITE_PARSERS[suite](record)
            if history.name in names:
                raise InputError(f"an earlier history is called {history.name!r} too. Remove one.")
        names.add(history.name)
        yield history
    if not names:
        raise InputError(f"{path} holds no histories. Check that it is the right file.")


def draw_sample(
    histories: Iterable[LabelledHistory],
    *,
    size: int | None,
    seed: int,
    excluded: Mapping[Path, Collection[str]],
    exclude_fitted: bool,
    need_evidence: bool,
) -> QuestionSample:
    """Choose the questions of a run.

    Questions are ranked by a hash, so a larger sample with the same seed includes the smaller.

    Args:
        size: The number of questions to draw, or None for all that are eligible.
        excluded: The ids of the questions to leave out, by the folder of the run that asked them.
        exclude_fitted: Whether to leave out the histories that the ranker was fitted on.
        need_evidence: Whether to leave out the questions that have no evidence.
    """
    fitted = json.loads(FITTED_HISTORIES_PATH.read_bytes())
    suite, session_counts = "", []
    all_ids: set[str] = set()
    excluded_ids = {id for ids in excluded.values() for id in ids}
    eligible: dict[str, str] = {}  # The name of each eligible question's history, by question id.
    for history in histories:
        suite, question_ids = history.suite, {question.id for question in history.questions}
        all_ids |= question_ids
        session_counts.append(len({message.session for message in history.messages}))
        if exclude_fitted and history.name in fitted.get(suite, ()):
            excluded_ids |= question_ids
        for question in history.questions:
            if question.id not in excluded_ids and (question.evidence or not need_evidence):
                eligible[question.id] = history.name
    for folder, ids in excluded.items():
        if all_ids.isdisjoint(ids):
            raise InputError(
                f"The run in {folder} asked no question from this file. Check --exclude."
            )
    if len(eligible) < (size or 1):
        raise InputError(
            f"Of the file's {len(all_ids):,} questions, {len(eligible):,} are left to ask. "
            "Pass a smaller --sample, or exclude fewer."
        )
    drawn = set(sorted(eligible, key=lambda id: fingerprint(seed, id))[:size])
    return QuestionSample(
        suite=suite,
        title=_suite_title(suite, int(median(session_counts))),
        questions=[id for id in eligible if id in drawn],
        in_file=len(all_ids),
        excluded=len(all_ids & excluded_ids),
        histories=len({eligible[id] for id in drawn}),
        fitted=sum(eligible[id] in fitted.get(suite, ()) for id in drawn),
    )


def parse_turn_ids(references: object) -> frozenset[str]:
    """Return the ids, such as "D1:2", in LoCoMo's references to turns. Some are malformed."""
    matches = re.findall(r"D:?(\d{1,9}):(\d{1,9})", str(references))
    return frozenset(f"D{int(session)}:{int(turn)}" for session, turn in matches)


def _detect_suite(record: object) -> str:
    for suite, importer in {"locomo": locomo, "longmemeval": longmemeval}.items():
        if isinstance(record, Mapping) and importer.is_record(record):
            return suite
    raise InputError(
        "this is neither LoCoMo nor LongMemEval. "
        "Pass an official file, such as locomo10.json or longmemeval_s.json."
    )


def _parse_locomo(record: Mapping[str, Any]) -> LabelledHistory:
    messages = [
        Message(**turn.fields) for turn in locomo.parse_turns(record) if turn.fields["text"]
    ]
    name = record["sample_id"]
    message_ids = {message.id for message in messages}
    asked_at = _latest_time(messages)
    questions = []
    for number, item in enumerate(field(record, "qa", list), 1):
        with prefix_errors(f"question {number}"):
            category = _LOCOMO_CATEGORIES.get(field(item, "category", int))
            if category is None:
                raise InputError("its category is not from 1 to 5. Download the file again.")
            # An adversarial question asks about one speaker what is true only of the other.
            answerable = category != "adversarial"
            evidence = parse_turn_ids(item.get("evidence")) if answerable else frozenset()
            question = LabelledQuestion(
                _require_text(item, "question"),
                asked_at,
                frozenset(id for id in evidence if id in message_ids),
                _require_text(item, "answer") if answerable or item.get("answer") else "",
                id=f"{name}/{number}",
                category=category,
                answerable=answerable,
            )
        questions.append(question)
    return LabelledHistory("locomo", name, messages, questions)


def _parse_longmemeval(record: Mapping[str, Any]) -> LabelledHistory:
    turns = list(longmemeval.parse_turns(record))
    labels = (turn for session in record["haystack_sessions"] for turn in session)
    messages, evidence = [], set()
    for number, (turn, label) in enumerate(zip(turns, labels, strict=True)):
        if turn.fields["text"].strip():
            messages.append(Message(**{**turn.fields, "id": str(number)}))
            if label.get("has_answer"):
                evidence.add(str(number))
    _latest_time(
        messages
    )  # Parse every date, so that a bad one fails now and not hours into a run.
    name = record["question_id"]
    answerable = not name.endswith("_abs")
    question = LabelledQuestion(
        _require_text(record, "question"),
        to_aware_datetime(field(record, "question_date", str), UTC),
        frozenset(evidence if answerable else ()),
        _require_text(record, "answer"),
        id=name,
        category=field(record, "question_type", str),
        answerable=answerable,
    )
    return LabelledHistory("longmemeval", name, messages, [question])


SUITE_PARSERS = {"locomo": _parse_locomo, "longmemeval": _parse_longmemeval}
"""For each suite, the function that turns one record of its file into a history."""


def _latest_time(messages: list[Message]) -> datetime:
    if not messages:
        raise InputError("this history has no messages. Download the file again.")
    return max(to_aware_datetime(at, UTC) for at in {message.at for message in messages})


def _require_text(record: Mapping[str, Any], key: str) -> str:
    """Return a field as text. Numbers are accepted, because some answers are numbers."""
    value = record.get(key)
    if not isinstance(value, str | int | float) or not str(value).strip():
        raise InputError(f"{key!r} is missing or empty. Download the file again.")
    return replace_surrogates(str(value))


def _suite_title(suite: str, median_sessions: int) -> str:
    if suite == "longmemeval" and median_sessions in _LONGMEMEVAL_S_SESSIONS:
        return LONGMEMEVAL_S
    return {"locomo": "LoCoMo", "longmemeval": "LongMemEval"}.get(suite, suite)
