"""The one way from a store to its model: each request is held to the cap, and recorded."""

from dataclasses import dataclass

from bethink.errors import LLMError
from bethink.language.tokens import CountTokens
from bethink.llm import requests, usage
from bethink.llm.choice import name_of
from bethink.llm.protocol import LLM, Completion, Prompt
from bethink.storage.database import Database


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
        self._hold_to_cap(scope, prompt)
        try:
            completion = requests.send(self.llm, prompt, self.count)
        except LLMError as error:
            if error.kind != "deferred":
                self._record(scope, prompt, Completion(""))
            raise
        self._record(scope, prompt, completion)
        return completion

    def _hold_to_cap(self, scope: str, prompt: Prompt) -> None:
        if self.cap is None:
            return
        with self.database.read(scope) as tx:
            spent = sum(each.tokens for each in usage.totals(tx))
        if spent + (most := requests.size(prompt, self.count) + prompt.max_tokens) > self.cap:
            raise LLMError(
                f"The token cap is reached: {spent:,} of {self.cap:,} are spent, and the next "
                f"request may take {most:,}. Raise the cap to go on.",
                "cap",
            )

    def _record(self, scope: str, prompt: Prompt, completion: Completion) -> None:
        with self.database.write(scope) as tx:
            usage.record(tx, prompt.purpose, self.name, completion)
