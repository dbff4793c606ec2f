"""The methods of `Memory` that retrieve: `recall`, `search`, `resume` and `ask`.

Each has the engine finish pending work, and then has `bethink.retrieval` read.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import Unpack

from bethink.memory.base import MemoryBase
from bethink.nlp.dates.timestamps import Moment
from bethink.retrieval.ask import MAX_RUNG, Answer, Ladder
from bethink.retrieval.records import Context, Hit
from bethink.storage.ledger import validation
from bethink.storage.ledger.filters import Filters
from bethink.tracing import traced


@traced("bethink")
class RecallMethods(MemoryBase):
    """Retrieves what a scope holds, for a query or for the start of a conversation."""

    def recall(
        self,
        query: str,
        *,
        budget: int = 2000,
        now: Moment | None = None,
        as_of: Moment | None = None,
        also: Iterable[str] = (),
        wait: bool = True,
        **filters: Unpack[Filters],
    ) -> Context:
        """Return the messages and beliefs that are relevant to a query, as text for a prompt.

        Every line is dated and cites its message. The text is empty if nothing was found.

        Args:
            query: A question, a message or some keywords.
            budget: The maximum number of tokens in the text.
            now: The current time, for resolving "last week" and ageing beliefs. It hides nothing.
            as_of: Quote no later message, and show what was true at this time.
            also: More scopes to read within the same budget.
            wait: If false, do not load the encoder or finish pending work first.
            filters: `since`, `until`, `speaker`, `role`, `actor`, `session`, `kind` and `metadata`.
        """
        request = self._request(query, now, as_of, also, filters)
        budget = validation.check_whole_number("budget", budget, 0)
        request = self._engine.prepare(request, wait=wait)
        return self._with_origin(self._engine.retriever.recall(request, budget))

    def search(
        self,
        query: str,
        *,
        k: int = 10,
        now: Moment | None = None,
        as_of: Moment | None = None,
        also: Iterable[str] = (),
        wait: bool = True,
        **filters: Unpack[Filters],
    ) -> list[Hit]:
        """Return the messages that best match a query, best first.

        Args:
            query: A question, a message or some keywords.
            k: The maximum number of messages.
            now: The current time, for resolving "last week". It hides nothing.
            as_of: Return no message that is later than this time.
            also: More scopes to search.
            wait: If false, do not load the encoder or finish pending work first.
            filters: `since`, `until`, `speaker`, `role`, `actor`, `session`, `kind` and `metadata`.
        """
        request = self._request(query, now, as_of, also, filters)
        k = validation.check_whole_number("k", k, 0)
        return self._engine.retriever.search(self._engine.prepare(request, wait=wait), k)

    def resume(
        self,
        *,
        budget: int = 1000,
        actor: str | None = None,
        now: Moment | None = None,
        also: Iterable[str] = (),
        wait: bool = True,
    ) -> Context:
        """Return what an agent needs at the start of a conversation, before there is a question.

        The context lists standing instructions, open work, recent decisions, current beliefs and
        trusted procedures.

        Args:
            budget: The maximum number of tokens in the text.
            actor: List only this actor's open work and decisions, and the user's decisions.
            now: The current time, for ageing beliefs.
            also: More scopes to read within the same budget.
            wait: If false, do not finish pending extraction first.
        """
        # A request needs some text, although nothing is searched for.
        request = self._request("resume", now, as_of=None, also=also, filters={})
        actor = validation.clean_label("actor", actor)
        budget = validation.check_whole_number("budget", budget, 0)
        request = self._engine.prepare(request, wait=wait, embed=False)
        return self._with_origin(self._engine.retriever.resume(request, actor, budget))

    def ask(
        self,
        question: str,
        *,
        now: Moment | None = None,
        as_of: Moment | None = None,
        also: Iterable[str] = (),
        max_rung: int = MAX_RUNG,
        **filters: Unpack[Filters],
    ) -> Answer:
        """Have the LLM answer a question from memory, with citations.

        The model is shown a small context first, and a larger one only if it needs more. The
        answer's text is None if the memory does not hold an answer.

        Args:
            question: The question to answer.
            now: The current time, for resolving "last week" and ageing beliefs.
            as_of: Show the model no later message, and what was true at this time.
            also: More scopes to read.
            max_rung: 1 keeps each prompt within 4,000 tokens, 2 within 12,000, and 3 within the
                model's window.
            filters: `since`, `until`, `speaker`, `role`, `actor`, `session`, `kind` and `metadata`.

        Raises:
            LLMError: No LLM is configured, or a request failed.
        """
        max_rung = validation.check_whole_number("max_rung", max_rung, 1)
        request = self._request(question, now, as_of, also, filters)
        meter = self._engine.require_llm("ask")
        return Ladder(meter, self._engine.retriever, self._engine.prepare(request)).climb(max_rung)

    def _with_origin(self, context: Context) -> Context:
        return replace(context, store=self._engine.database.location, scope=self._scope)
