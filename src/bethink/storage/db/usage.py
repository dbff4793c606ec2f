"""What a scope has spent on models, by day, purpose and model. No prompt or reply is kept."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime

from bethink.llm.protocol import Completion
from bethink.storage.db.schema import usage
from bethink.storage.db.transaction import Transaction

_COUNTS = ("requests", "input_tokens", "output_tokens")


@dataclass(frozen=True)
class Usage:
    purpose: str
    model: str
    requests: int
    """Those that failed are among them."""
    input_tokens: int
    output_tokens: int

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


def record(tx: Transaction, purpose: str, model: str, completion: Completion) -> None:
    key = {"day": datetime.now(UTC).toordinal(), "purpose": purpose, "model": model}
    spent = dict(zip(_COUNTS, (1, completion.input_tokens, completion.output_tokens), strict=True))
    same = (usage.c[name] == value for name, value in key.items())
    if not tx.update(usage, *same, **{name: usage.c[name] + n for name, n in spent.items()}):
        tx.insert(usage, [key | spent])


def totals(tx: Transaction, since: date | None = None) -> list[Usage]:
    days = defaultdict(list)
    for row in tx.all(tx.select(usage).where(usage.c.day >= (since or date.min).toordinal())):
        days[row.purpose, row.model].append([getattr(row, name) for name in _COUNTS])
    return [Usage(*key, *map(sum, zip(*days[key], strict=True))) for key in sorted(days)]
