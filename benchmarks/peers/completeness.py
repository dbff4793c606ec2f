"""Each system's contexts for each history, through the evaluation, and which were complete."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.peers import systems
from benchmarks.peers.contests import BUDGETS
from bethink.evaluation.files import RecordLog
from bethink.evaluation.plan import EvalOptions
from bethink.evaluation.runner import evaluate
from bethink.evaluation.suites import LabelledHistory
from bethink.nlp.embeddings.encoder import Encoder

Outcomes = dict[str, dict[int, list[bool]]]
"""By system and budget, whether each question's context was complete."""


class Runs:
    """A folder for each system and history, so that none is measured twice."""

    def __init__(self, folder: Path) -> None:
        self._root = folder

    def run(self, system: str, history: LabelledHistory, data: Path, encoder: Encoder) -> None:
        if self._is_finished(system, history):
            return
        print(f"{systems.TITLES[system]}: {history.suite} {history.name}", file=sys.stderr)
        options = EvalOptions(
            file=next(data.glob(f"{history.suite}*.json*")),
            out=self._folder(system, history),
            retrieval_only=True,
            arms=["none"],
            systems=[systems.factory(system)],
            budgets=BUDGETS,
            encoder=encoder,
        )
        evaluate(options, read=lambda _: [history])

    def discard(self, system: str) -> None:
        if (self._root / system).exists():
            shutil.rmtree(self._root / system)

    def outcomes(self, names: Sequence[str], histories: Sequence[LabelledHistory]) -> Outcomes:
        """Only of the systems that have finished every history, so that all rows compare."""
        found: Outcomes = {}
        for system in names:
            if all(self._is_finished(system, history) for history in histories):
                found[system] = {budget: [] for budget in BUDGETS}
                for history in histories:
                    for record in RecordLog(self._folder(system, history) / "records.jsonl"):
                        found[system][record.budget].append(bool(record.evidence_complete))
        return found

    def _is_finished(self, system: str, history: LabelledHistory) -> bool:
        return (self._folder(system, history) / "report.json").exists()

    def _folder(self, system: str, history: LabelledHistory) -> Path:
        return self._root / system / history.suite / history.alias
