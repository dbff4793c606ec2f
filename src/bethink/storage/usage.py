"""What a scope has spent on models, by day, purpose and model. No prompt or reply is kept."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime

from bethink.errors import LLMError
from bethink.llm import requests
from bethink.llm.protocol import LLM, Completion, Prompt
from bethink.llm.providers import name_of
from bethink.nlp.embeddings.tokens import CountTokens
from bethink.storage.db.database import Database
from bethink.storage.db.schema import usage
from bethink.storage.db.transaction import Transaction

# MERGED storage/db/usage: What a scope has spent on models, by day, purpose and model. No prompt or reply is kept.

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


def clear(tx: Transaction) -> int:
    """Delete the scope's record of usage, and return the number of rows."""
    return tx.delete(usage)


def totals(tx: Transaction, since: date | None = None) -> list[Usage]:
    days = defaultdict(list)
    for row in tx.all(tx.select(usage).where(usage.c.day >= (since or date.min).toordinal())):
        days[row.purpose, row.model].append([getattr(row, name) for name in _COUNTS])
    return [Usage(*key, *map(sum, zip(*days[key], strict=True))) for key in sorted(days)]


# MERGED llm/meter: The one way from a store to its model: each request is held to the cap, and recorded.


@dataclass(frozen=True)
class Meter:
    database: Database
    llm: LLM
    count: CountTokens
    window: int
    cap: int | None

    @property
    def name(self) -> str:
        return name_of(self.llm)

    def complete(self, scope: str, prompt: Prompt) -> Completion:
        prompt = requests.within(self.window, prompt, self.count)
        with self.database.read(scope) as tx:
            had_entries = bool(tx.head.seq)
            self._hold_to_cap(tx, prompt)

        def account_for(completion: Completion) -> None:
            with self.database.write(scope) as tx:
                # If it was erased while the model worked, its name must not come back.
                if tx.head.seq or not had_entries:
                    record(tx, prompt.purpose, self.name, completion)

        try:
            completion = requests.send(self.llm, prompt, self.count)
        except LLMError as error:
            if error.kind != "deferred":
                account_for(Completion(""))
            raise
        account_for(completion)
        return completion

    def _hold_to_cap(self, tx: Transaction, prompt: Prompt) -> None:
        if self.cap is None:
            return
        spent = sum(each.tokens for each in totals(tx))
        if spent + (most := requests.size(prompt, self.count) + prompt.max_tokens) > self.cap:
            raise LLMError(
                f"The token cap is reached: {spent:,} of {self.cap:,} are spent, and the next "
                f"request may take {most:,}. Raise the cap to go on.",
                "cap",
            )
