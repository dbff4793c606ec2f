"""The verbs that use a language model, and account for it."""

from collections.abc import Iterable
from datetime import UTC
from typing import Unpack

from bethink.answering.ladder import RUNGS, Answer, Ladder
from bethink.extraction import rejections
from bethink.extraction.llm import jobs
from bethink.extraction.llm.jobs import Estimate
from bethink.extraction.rejections import Rejection
from bethink.language import times
from bethink.language.times import Moment
from bethink.ledger import intake
from bethink.ledger.filters import Filters
from bethink.ledger.records import Ref
from bethink.llm import usage
from bethink.llm.usage import Usage
from bethink.memory.handle import Handle
from bethink.tracing import traced
from bethink.working.records import Status


@traced("bethink")
class ModelVerbs(Handle):
    def ask(
        self,
        question: str,
        *,
        now: Moment | None = None,
        as_of: Moment | None = None,
        also: Iterable[str] = (),
        max_rung: int = RUNGS,
        **filters: Unpack[Filters],
    ) -> Answer:
        """Have the LLM answer from memory, with citations. The arguments are those of `recall`.

        Args:
            max_rung: 1 keeps each prompt within 4,000 tokens, and 2 within 12,000.
        """
        top = intake.whole_number("max_rung", max_rung, 1)
        request = self._request(question, now, as_of, also, True, filters)
        return Ladder(self._engine.model("ask"), self._engine.reader, request).climb(top)

    def estimate(self) -> Estimate:
        """What `enrich` would cost. It needs no LLM."""
        with self._engine.database.read(self._scope) as tx:
            return jobs.estimate(tx, self._engine.count)

    def enrich(self) -> Status:
        """Have the LLM read every message that none has read, such as those added without one."""
        return self._engine.enrich(self._scope)

    def usage(self, *, since: Moment | None = None) -> list[Usage]:
        """The scope's requests and tokens, by purpose and model. Days are those of UTC."""
        moment = None if since is None else times.aware(since, self._engine.zone)
        first = moment.astimezone(UTC).date() if moment else None
        with self._engine.database.read(self._scope) as tx:
            return usage.totals(tx, first)

    def rejections(self, id: Ref | None = None) -> list[Rejection]:
        """The claims and events that their quotes did not support: one message's, or all."""
        if self._engine.waits([self._scope]):
            self._engine.extract(self._scope)
        with self._engine.database.read(self._scope) as tx:
            return rejections.find(tx, id)
