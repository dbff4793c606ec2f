"""The one way from a store to its model: each request is held to the cap, and recorded."""

from dataclasses import dataclass

from bethink.errors import LLMError
from bethink.llm import requests
from bethink.llm.protocol import LLM, Completion, Prompt
from bethink.llm.providers import name_of
from bethink.nlp.embeddings.tokens import CountTokens
from bethink.storage.db import usage
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Transaction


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

        def record(completion: Completion) -> None:
            with self.database.write(scope) as tx:
                # If it was erased while the model worked, its name must not come back.
                if tx.head.seq or not had_entries:
                    usage.record(tx, prompt.purpose, self.name, completion)

        try:
            completion = requests.send(self.llm, prompt, self.count)
        except LLMError as error:
            if error.kind != "deferred":
                record(Completion(""))
            raise
        record(completion)
        return completion

    def _hold_to_cap(self, tx: Transaction, prompt: Prompt) -> None:
        if self.cap is None:
            return
        spent = sum(each.tokens for each in usage.totals(tx))
        if spent + (most := requests.size(prompt, self.count) + prompt.max_tokens) > self.cap:
            raise LLMError(
                f"The token cap is reached: {spent:,} of {self.cap:,} are spent, and the next "
                f"request may take {most:,}. Raise the cap to go on.",
                "cap",
            )
