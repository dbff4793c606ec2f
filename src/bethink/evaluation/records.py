"""What happened to each question in each system."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from bethink.evaluation import files


@dataclass(frozen=True, kw_only=True)
class Record:
    question_id: str
    system: str
    budget: int
    history: str
    category: str
    answerable: bool
    question: str
    reference: str

    answered: bool = False
    answer: str | None = None
    """None, if it was answered, is an abstention."""
    rung: int | None = None
    tokens: int | None = None
    """Of every request and reply for the answer. Where only retrieval is measured, of the text."""
    extraction_tokens: int | None = None
    """For the whole history."""
    notices: list[str] = field(default_factory=list)

    judged_correct: bool | None = None
    judge_reason: str | None = None
    judge_tokens: int = 0
    token_f1: float | None = None
    evidence_complete: bool | None = None
    error: str | None = None

    @property
    def key(self) -> tuple[str, str, int]:
        return self.question_id, self.system, self.budget

    @property
    def finished(self) -> bool:
        return self.judged_correct is not None or self.evidence_complete is not None

    @property
    def abstained(self) -> bool:
        return self.answered and self.answer is None


class Records:
    """Each step is appended as it ends, so an interruption loses only the one under way."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._latest: dict[tuple[str, str, int], Record] = {}
        for line, place in files.journal(path):
            with files.own_format(place):
                record = Record(**line)
                self._latest[record.key] = record

    def __iter__(self) -> Iterator[Record]:
        return iter(self._latest.values())

    def latest(self, record: Record) -> Record:
        return self._latest.get(record.key, record)

    def put(self, record: Record) -> Record:
        files.append(self._path, files.line_of(asdict(record)))
        self._latest[record.key] = record
        return record

    def compact(self) -> None:
        """Leave one line for each record."""
        files.replace(self._path, "".join(files.line_of(asdict(record)) for record in self))
