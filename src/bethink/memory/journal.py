"""`Memory.journal`: the agent's own past."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from bethink.errors import InputError
from bethink.knowledge import events
from bethink.knowledge.events import journal
from bethink.knowledge.events.journal import SUCCESS, JournalEntry, Source
from bethink.memory.base import Handle
from bethink.memory.procedures import Practising, Procedures
from bethink.nlp.dates.timestamps import Moment
from bethink.retrieval.records import Context
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import links, records, validation
from bethink.storage.ledger.filters import Filter, Filters
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import Page
from bethink.storage.ledger.validation import Draft
from bethink.tracing import traced

# MERGED memory/journal: `Memory.journal`: the agent's own past.


@traced("bethink.journal")
@dataclass(frozen=True)
class Journal:
    """Where an entry is taken, so is its id or number, or a belief or context that cites it."""

    _ledger: Ledger

    def act(
        self,
        text: str,
        *,
        tool: str | None = None,
        arguments: Mapping[str, Any] | None = None,
        outcome: str | None = None,
        based_on: object = None,
        **source: Unpack[Source],
    ) -> JournalEntry:
        """Record an action. Without an `outcome` it is open work, until it has a result."""
        details = {
            "tool": validation.label("tool", tool),
            "arguments": validation.json_object("arguments", arguments),
            "outcome": None if outcome is None else validation.outcome(outcome),
        }
        draft = journal.draft(records.ACTION, text, source, self._ledger.zone, details)
        with self._ledger.writing() as tx:
            return self._record(tx, journal.linked(draft, grounds=links.resolve(tx, based_on)))

    def result(
        self, action: object, text: str, *, outcome: str = SUCCESS, **source: Unpack[Source]
    ) -> JournalEntry:
        """Record what came of an action. Its role is "tool" unless you say otherwise."""
        given = {**source, "role": source.get("role") or "tool"}
        details = {"outcome": validation.outcome(outcome)}
        draft = journal.draft(records.RESULT, text, given, self._ledger.zone, details)
        with self._ledger.writing() as tx:
            done = journal.one(tx, action, records.ACTION)
            draft = journal.result_of(done, draft, has_actor=bool(source.get("actor")))
            return self._record(tx, journal.linked(draft, result=[done.seq]))

    def decide(
        self,
        text: str,
        *,
        based_on: object = None,
        replaces: object = None,
        **source: Unpack[Source],
    ) -> JournalEntry:
        """Record a decision. One that it `replaces` is from then on shown as outdated."""
        draft = journal.draft(records.DECISION, text, source, self._ledger.zone, {})
        if draft.role == "tool" and replaces is not None:
            raise InputError("A tool's word replaces no decision. Use the role user or assistant.")
        with self._ledger.writing() as tx:
            old = [] if replaces is None else [journal.one(tx, replaces, records.DECISION).seq]
            grounds = links.resolve(tx, based_on)
            return self._record(tx, journal.linked(draft, grounds=grounds, replaces=old))

    def entries(
        self,
        when: str | None = None,
        *,
        now: Moment | None = None,
        except_actor: str | None = None,
        limit: int = 100,
        cursor: str | None = None,
        **filters: Unpack[Filters],
    ) -> Page[JournalEntry]:
        """Actions, results, decisions and runs, in the order of their recording.

        Args:
            when: Days in words, such as "yesterday" or "last week", counted from `now`.
            except_actor: Only what others did.
        """
        zone = self._ledger.zone
        chosen = {**filters, "kind": filters.get("kind") or records.JOURNAL}
        filter = Filter(events.narrowed(chosen, when, now, zone), zone, except_actor=except_actor)
        page = self._ledger.page(filter, cursor, validation.page_size(limit))
        with self._ledger.reading() as tx:
            return Page(journal.entries(tx, page.items), page.cursor)

    def grounds(self, entry: object) -> list[JournalEntry]:
        """All that an entry rests on, directly or through others, nearest first."""
        with self._ledger.reading() as tx:
            return journal.grounds(tx, entry)

    def _record(self, tx: Transaction, draft: Draft) -> JournalEntry:
        return journal.entries(tx, self._ledger.append_in(tx, [draft]).messages)[0]


# MERGED memory/agency: The verbs for an agent that works for days: its procedures, and its own past.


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
        request = self._request("resume", now, None, also, {})
        whose = validation.label("actor", actor)
        most = validation.whole_number("budget", budget, 0)
        request = self._engine.prepare(request, wait=wait, embed=False)
        return self._placed(self._engine.retriever.resume(request, whose, most))
