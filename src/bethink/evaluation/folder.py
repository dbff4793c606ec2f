"""A run's folder, and the plan that binds it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from bethink.errors import InputError
from bethink.evaluation import files
from bethink.evaluation.sampling import Sample
from bethink.evaluation.systems import Recalled
from bethink.importers.turns import fingerprint

_PLAN = "plan.json"


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that results depend on. It is written before the first question, and never changes."""

    file_sha256: str
    claims_sha256: str | None
    reader: str | None
    """None where only retrieval is measured."""
    judge: str | None
    systems: list[str]
    budgets: list[int]
    window: int
    llm_extraction: bool
    encoder: str | None
    tokenizer: str
    seed: int
    sample: Sample
    version: str
    prompts: dict[str, str]

    @property
    def records(self) -> int:
        return len(self.sample.questions) * len(self.systems) * len(self.budgets)

    def name(self, system: str, budget: int) -> str:
        """In a report. Only retrieval can have several budgets."""
        return system if self.reader else f"{system} at {budget:,}"


class Folder:
    def __init__(self, path: Path, plan: Plan) -> None:
        self.path, self.plan = path, plan
        with files.writing(path / _PLAN):
            is_new = not any(path.glob("[!.]*"))
        if is_new:
            files.replace(path / _PLAN, json.dumps(asdict(plan), indent=2) + "\n")
        _require_same(path, plan)

    def store(self, module: str) -> Path:
        path = self.path / "stores" / module
        with files.writing(path):
            path.mkdir(exist_ok=True)
        return path

    def hold(self, key: object, recalled: Recalled) -> None:
        """Keep what a waiting prompt was made of: another round's recall might not repeat it."""
        files.replace(self._held(key), files.line_of(asdict(recalled)))

    def held(self, key: object) -> Recalled | None:
        for value, place in files.journal(self._held(key)):
            with files.own_format(place):
                return Recalled(**value)
        return None

    def release(self, key: object) -> None:
        self._held(key).unlink(missing_ok=True)

    def _held(self, key: object) -> Path:
        return self.path / "contexts" / f"{fingerprint(key)}.json"


def questions_of(path: Path) -> list[str]:
    """The ids that an earlier run drew."""
    if not (path / _PLAN).is_file():
        raise InputError(f"{path} holds no run. Give the --out folder of an earlier one.")
    with files.own_format(str(path / _PLAN)):
        return list(json.loads((path / _PLAN).read_bytes())["sample"]["questions"])


def _require_same(path: Path, plan: Plan) -> None:
    if not (path / _PLAN).is_file():
        raise InputError(f"{path} holds other files. Give a new or empty folder as --out.")
    with files.own_format(str(path / _PLAN)):
        earlier = dict(json.loads((path / _PLAN).read_bytes()))
    changes = [
        name if isinstance(now, dict) else f"{name} (was {earlier.get(name)}, is {now})"
        for name, now in asdict(plan).items()
        if earlier.get(name) != now
    ]
    if changes:
        raise InputError(
            f"{path} holds a run that differs in {'; '.join(changes)}. "
            "Repeat that run's command to go on with it, or give another --out."
        )
