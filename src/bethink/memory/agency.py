"""The verbs for an agent that works for days: its procedures, and its own past."""

from collections.abc import Iterable

from bethink.language.times import Moment
from bethink.ledger import intake
from bethink.memory.handle import Handle
from bethink.memory.journal import Journal
from bethink.memory.procedures import Procedures
from bethink.practising import Practising
from bethink.tracing import traced
from bethink.working.records import Context


@traced("bethink")
class AgentVerbs(Handle):
    @property
    def journal(self) -> Journal:
        return Journal(self._ledger)

    @property
    def procedures(self) -> Procedures:
        return Procedures(Practising(self._engine, self._scope))

    def resume(
        self,
        *,
        budget: int = 1000,
        actor: str | None = None,
        now: Moment | None = None,
        also: Iterable[str] = (),
        wait: bool = True,
    ) -> Context:
        """Standing instructions, open work, recent decisions, firm beliefs and trusted procedures.

        Args:
            actor: Only this one's open work and decisions, and the user's decisions.
        """
        request = self._request("resume", now, None, also, wait, {})
        whose = intake.label("actor", actor)
        most = intake.whole_number("budget", budget, 0)
        return self._placed(self._engine.reader.resume(request, whose, most))
