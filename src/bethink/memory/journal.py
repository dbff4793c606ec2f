"""`Memory.journal`: the methods that record and list an agent's own actions and decisions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

from bethink.errors import InputError
from bethink.knowledge import events
from bethink.knowledge.events import journal
from bethink.knowledge.events.journal import SUCCESS, JournalEntry, Source
from bethink.nlp.dates.timestamps import Moment
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import links, records, validation
from bethink.storage.ledger.filters import Filters, MessageFilter
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import Page
from bethink.storage.ledger.validation import MessageDraft
from bethink.tracing import traced


@traced("bethink.journal")
@dataclass(frozen=True)
class Journal:
    """An agent's record of what it did and decided, and on what grounds.

    Where a method takes an entry, pass the entry, its id or its number, or a belief or a context
    that cites it.
    """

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
        """Record an action, and return its entry.

        Args:
            text: What was done.
            tool: The name of the tool that was called.
            arguments: The tool's arguments, as JSON values.
            outcome: "success", or a word for the kind of failure. Without one, the action is open
                work until it has a `result`.
            based_on: The messages, entries, beliefs or contexts that led to the action.
            source: `actor`, `role`, `at`, `session`, `id` and `metadata`, as in `Memory.add`.
        """
        details = {
            "tool": validation.clean_label("tool", tool),
            "arguments": validation.clean_json_object("arguments", arguments),
            "outcome": None if outcome is None else validation.clean_outcome(outcome),
        }
        draft = journal.draft_entry(records.ACTION, text, source, self._ledger.zone, details)
        with self._ledger.write() as tx:
            return self._record(
                tx, journal.with_links(draft, grounds=links.resolve_refs(tx, based_on))
            )

    def result(
        self, action: object, text: str, *, outcome: str = SUCCESS, **source: Unpack[Source]
    ) -> JournalEntry:
        """Record the result of an action, and return the new entry.

        Args:
            action: The action's entry.
            text: What happened.
            outcome: "success", or a word for the kind of failure.
            source: `actor`, `role`, `at`, `session`, `id` and `metadata`, as in `Memory.add`.
                The default role is "tool".
        """
        given = {**source, "role": source.get("role") or "tool"}
        details = {"outcome": validation.clean_outcome(outcome)}
        draft = journal.draft_entry(records.RESULT, text, given, self._ledger.zone, details)
        with self._ledger.write() as tx:
            entry = journal.load_entry(tx, action, records.ACTION)
            draft = journal.attach_result(entry, draft, has_actor=bool(source.get("actor")))
            return self._record(tx, journal.with_links(draft, result=[entry.seq]))

    def decide(
        self,
        text: str,
        *,
        based_on: object = None,
        replaces: object = None,
        **source: Unpack[Source],
    ) -> JournalEntry:
        """Record a decision, and return its entry.

        Args:
            text: What was decided.
            based_on: The messages, entries, beliefs or contexts that the decision rests on.
            replaces: An earlier decision, which contexts will mark as outdated.
            source: `actor`, `role`, `at`, `session`, `id` and `metadata`, as in `Memory.add`.
        """
        draft = journal.draft_entry(records.DECISION, text, source, self._ledger.zone, {})
        if draft.role == "tool" and replaces is not None:
            raise InputError("A tool cannot replace a decision. Use the role user or assistant.")
        with self._ledger.write() as tx:
            old = (
                [] if replaces is None else [journal.load_entry(tx, replaces, records.DECISION).seq]
            )
            grounds = links.resolve_refs(tx, based_on)
            return self._record(tx, journal.with_links(draft, grounds=grounds, replaces=old))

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
        """Return a page of actions, results, decisions and runs, in the order they were recorded.

        Args:
            when: A period in words, such as "yesterday" or "last week".
            now: The time that `when` is counted from.
            except_actor: Leave out this actor's entries.
            limit: The maximum number of entries on the page.
            cursor: The `cursor` of the previous page.
            filters: `since`, `until`, `speaker`, `role`, `actor`, `session`, `kind` and `metadata`.
        """
        zone = self._ledger.zone
        wanted = {**filters, "kind": filters.get("kind") or records.JOURNAL_KINDS}
        filter = MessageFilter(
            events.add_date_filters(wanted, when, now, zone), zone, except_actor=except_actor
        )
        page = self._ledger.page(filter, cursor, validation.check_page_size(limit))
        with self._ledger.read() as tx:
            return Page(journal.build_entries(tx, page.items), page.cursor)

    def grounds(self, entry: object) -> list[JournalEntry]:
        """Return everything that an entry is based on, directly or indirectly, nearest first."""
        with self._ledger.read() as tx:
            return journal.load_grounds(tx, entry)

    def _record(self, tx: Transaction, draft: MessageDraft) -> JournalEntry:
        return journal.build_entries(tx, self._ledger.append_in(tx, [draft]).messages)[0]
