"""Which of a file's questions a run asks."""

import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bethink.errors import InputError
from bethink.evaluation.suites import History
from bethink.importers.turns import fingerprint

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
