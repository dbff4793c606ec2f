"""`Memory.journal`: the agent's own past."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from bethink.episodic import journal, periods
from bethink.episodic.journal import SUCCESS, JournalEntry, Source
from bethink.errors import InputError
from bethink.language.times import Moment
from bethink.ledger import intake, kinds, links
from bethink.ledger.filters import Filter, Filters
from bethink.ledger.intake import Draft
from bethink.ledger.ledger import Ledger
from bethink.ledger.records import Page
from bethink.storage.transaction import Transaction
from bethink.tracing import traced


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
            "tool": intake.label("tool", tool),
            "arguments": intake.json_object("arguments", arguments),
            "outcome": None if outcome is None else intake.outcome(outcome),
        }
        draft = journal.draft(kinds.ACTION, text, source, self._ledger.zone, details)
        with self._ledger.writing() as tx:
            return self._record(tx, journal.linked(draft, grounds=links.resolve(tx, based_on)))

    def result(
        self, action: object, text: str, *, outcome: str = SUCCESS, **source: Unpack[Source]
    ) -> JournalEntry:
        """Record what came of an action. Its role is "tool" unless you say otherwise."""
        given = {**source, "role": source.get("role") or "tool"}
        details = {"outcome": intake.outcome(outcome)}
        draft = journal.draft(kinds.RESULT, text, given, self._ledger.zone, details)
        with self._ledger.writing() as tx:
            done = journal.one(tx, action, kinds.ACTION)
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
        draft = journal.draft(kinds.DECISION, text, source, self._ledger.zone, {})
        if draft.role == "tool" and replaces is not None:
            raise InputError("A tool's word replaces no decision. Use the role user or assistant.")
        with self._ledger.writing() as tx:
            old = [] if replaces is None else [journal.one(tx, replaces, kinds.DECISION).seq]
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
        chosen = {**filters, "kind": filters.get("kind") or kinds.JOURNAL}
        filter = Filter(periods.narrowed(chosen, when, now, zone), zone, except_actor=except_actor)
        page = self._ledger.page(filter, cursor, intake.page_size(limit))
        with self._ledger.reading() as tx:
            return Page(journal.entries(tx, page.items), page.cursor)

    def grounds(self, entry: object) -> list[JournalEntry]:
        """All that an entry rests on, directly or through others, nearest first."""
        with self._ledger.reading() as tx:
            return journal.grounds(tx, entry)

    def _record(self, tx: Transaction, draft: Draft) -> JournalEntry:
        return journal.entries(tx, self._ledger.append_in(tx, [draft]).messages)[0]
