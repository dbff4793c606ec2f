"""Meter a store's LLM requests: enforce the token cap, and record what each scope spends.

Usage is recorded by day, purpose and model. No prompt or reply is stored.
"""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime

from bethink.errors import LLMError
from bethink.llm import requests
from bethink.llm.protocol import LLM, Completion, Prompt
from bethink.llm.providers import get_llm_name
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.storage.db.database import Database
from bethink.storage.db.schema import usage
from bethink.storage.db.transaction import Transaction


@dataclass(frozen=True)
class Usage:
    """What a scope has spent on one model for one purpose."""

    purpose: str
    model: str
    requests: int
    """The number of requests, including those that failed."""
    input_tokens: int
    output_tokens: int

    @property
    def tokens(self) -> int:
        """Return the input and output tokens together."""
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class MeteredLLM:
    """An LLM whose requests are checked against the token cap and recorded.

    Every request that a store makes goes through this class.
    """

    database: Database
    llm: LLM
    count_tokens: TokenCounter
    window: int
    """The size of the model's context window, in tokens."""
    cap: int | None
    """The most tokens that a scope may spend in all, or None for no limit."""

    @property
    def name(self) -> str:
        """Return the model's name, as usage and findings record it."""
        return get_llm_name(self.llm)

    def complete(self, scope: str, prompt: Prompt) -> Completion:
        """Send a prompt on behalf of a scope, record its usage, and return the reply.

        Raises `LLMError` if the request fails, or if it could take the scope over the cap.
        """
        prompt = requests.fit_to_window(self.window, prompt, self.count_tokens)
        with self.database.read(scope) as tx:
            had_entries = bool(tx.head.seq)
            self._check_cap(tx, prompt)

        def record(completion: Completion) -> None:
            with self.database.write(scope) as tx:
                # If the scope was erased during the request, its name must not be stored again.
                if tx.head.seq or not had_entries:
                    _record_request(tx, prompt.purpose, self.name, completion)

        try:
            completion = requests.send_prompt(self.llm, prompt, self.count_tokens)
        except LLMError as error:
            if error.kind != "deferred":
                record(Completion(""))
            raise
        record(completion)
        return completion

    def _check_cap(self, tx: Transaction, prompt: Prompt) -> None:
        if self.cap is None:
            return
        spent = sum(total.tokens for total in totals(tx))
        max_cost = requests.count_prompt_tokens(prompt, self.count_tokens) + prompt.max_tokens
        if spent + max_cost > self.cap:
            raise LLMError(
                f"The token cap is reached: {spent:,} of {self.cap:,} are spent, and the next "
                f"request may take {max_cost:,}. Raise the cap to go on.",
                "cap",
            )


def totals(tx: Transaction, since: date | None = None) -> list[Usage]:
    """Return the scope's usage for each purpose and model, in all or from a day in UTC onwards."""
    first_day = (since or date.min).toordinal()
    rows_by_key = defaultdict(list)
    for row in tx.all(tx.select(usage).where(usage.c.day >= first_day)):
        rows_by_key[row.purpose, row.model].append(row)
    return [
        Usage(
            purpose,
            model,
            requests=sum(row.requests for row in rows),
            input_tokens=sum(row.input_tokens for row in rows),
            output_tokens=sum(row.output_tokens for row in rows),
        )
        for (purpose, model), rows in sorted(rows_by_key.items())
    ]


def clear(tx: Transaction) -> int:
    """Delete the scope's record of usage, and return the number of rows."""
    return tx.delete(usage)


def _record_request(tx: Transaction, purpose: str, model: str, completion: Completion) -> None:
    key = {"day": datetime.now(UTC).toordinal(), "purpose": purpose, "model": model}
    spent = {
        "requests": 1,
        "input_tokens": completion.input_tokens,
        "output_tokens": completion.output_tokens,
    }
    has_key = (usage.c[name] == value for name, value in key.items())
    increased = {name: usage.c[name] + amount for name, amount in spent.items()}
    if not tx.update(usage, *has_key, **increased):
        tx.insert(usage, [key | spent])
