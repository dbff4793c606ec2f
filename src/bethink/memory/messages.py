"""The verbs that store, find and revise messages."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, Unpack

from bethink.extraction import given_claims
from bethink.memory import erasure
from bethink.memory.base import Handle
from bethink.memory.erasure.receipts import Receipt
from bethink.nlp.dates.timestamps import Moment
from bethink.retrieval.records import Context, Hit
from bethink.storage.ledger import validation
from bethink.storage.ledger.filters import Filter, Filters
from bethink.storage.ledger.records import Message, Page, Ref, StoredMessage
from bethink.tracing import traced
from bethink.transfer.importers.importer import ImportSummary

# MERGED memory/messages: The verbs that store, find and revise messages.


@traced("bethink")
class MessageVerbs(Handle):
    def add(
        self,
        text: str,
        *,
        id: str | None = None,
        speaker: str | None = None,
        role: str | None = None,
        actor: str | None = None,
        session: str | None = None,
        at: Moment | None = None,
        metadata: Mapping[str, Any] | None = None,
        claims: Iterable[Mapping[str, Any]] | None = None,
    ) -> StoredMessage:
        """Store one message, without its secrets. It is durable and searchable on return.

        Args:
            id: Adding an id again does nothing; with other text it raises `ConflictError`.
            speaker: Who said it. By default the role.
            role: "user" (the default), "assistant", "tool" or "system".
            actor: The agent or person on whose part it is recorded. By default the speaker.
            session: Its conversation. By default the last unnamed one, if within an hour of it.
            at: When it was said. By default now.
            metadata: JSON values to filter by.
            claims: What an agent has read out of the text, each with `entity`, `attribute` and
                `value`. Those that the text does not support are kept as `rejections`.
        """
        message = Message(
            text,
            id=id,
            speaker=speaker,
            role=role,
            actor=actor,
            session=session,
            at=at,
            metadata=metadata,
        )
        drafts = validation.drafts(message, self._engine.zone)
        if claims is None:
            return self._ledger.append(drafts).messages[0]
        return given_claims.append(self._ledger, drafts[0], claims)

    def add_many(
        self, messages: Iterable[Message | Mapping[str, Any] | object]
    ) -> list[StoredMessage]:
        """Store all or none: `Message`s, dicts of their fields, or OpenAI or Anthropic messages."""
        return self._ledger.add_many(messages)

    def import_files(
        self,
        *paths: str | os.PathLike[str],
        user: str | None = None,
        date_order: str | None = None,
        encoding: str | None = None,
        dry_run: bool = False,
    ) -> ImportSummary:
        """Add what is new in files, folders and zips. If any is broken, nothing changes.

        Args:
            user: The speaker who is the user, in a chat between people.
            date_order: "dmy", "mdy" or "ymd", where a file's own dates do not tell.
            encoding: That of the files with no byte order mark. By default UTF-8.
            dry_run: Say what would be done, and change nothing.
        """
        from bethink.transfer.importers.importer import Import  # late: no hook needs the formats

        asked = Import(self._ledger, self._engine.progress, user, date_order, encoding)
        return asked.run(paths, dry_run=dry_run)

    def get(self, id: Ref) -> StoredMessage:
        """A message in full, by its id or by the number that a context cites."""
        return self._ledger.get(id)

    def messages(
        self, *, limit: int = 100, cursor: str | None = None, **filters: Unpack[Filters]
    ) -> Page[StoredMessage]:
        """The messages in the order in which they were added."""
        return self._ledger.page(
            Filter(filters, self._engine.zone), cursor, validation.page_size(limit)
        )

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
        """The best `k` messages, best first. The other arguments are those of `recall`."""
        request = self._request(query, now, as_of, also, filters)
        k = validation.whole_number("k", k, 0)
        return self._engine.retriever.search(self._engine.prepare(request, wait=wait), k)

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
        """What bears on the query, as dated and cited text of at most `budget` tokens.

        Args:
            now: The clock that "last week" is counted from. It hides nothing.
            as_of: Quote nothing later, and give what was true then by all that is known now.
            also: Further scopes to read, within the same budget.
            wait: If false, neither load the encoder nor finish pending work first.
            filters: `since`, `until`, `speaker`, `role`, `actor`, `session`, `kind` and `metadata`.
        """
        request = self._request(query, now, as_of, also, filters)
        most = validation.whole_number("budget", budget, 0)
        request = self._engine.prepare(request, wait=wait)
        return self._placed(self._engine.retriever.recall(request, most))

    def correct(self, id: Ref, text: str) -> StoredMessage:
        """Give a message new text. It keeps its id and its time, and the ledger keeps the old."""
        self._engine.extract(self._scope)  # so that `known_at` has what the old text said
        return self._ledger.correct(id, text)

    def retract(self, id: Ref) -> StoredMessage:
        """Take a message out of search, recall and beliefs. The ledger keeps it."""
        self._engine.extract(self._scope)
        return self._ledger.retract(id)


# MERGED memory/forgetting: The verbs that destroy.


@traced("bethink")
class ErasureVerbs(Handle):
    def forget(
        self,
        id: Ref | list[str] | list[int] | tuple[Ref, ...] | None = None,
        *,
        all_scopes: bool = False,
        dry_run: bool = False,
        **filters: Unpack[erasure.ForgetFilters],
    ) -> Receipt:
        """Destroy messages, by id or by filters, and all that came of them.

        A direct reply that repeats their words is retracted. Adding their ids again revives
        nothing.

        Args:
            id: One message or several. If any is not found, none is forgotten.
            all_scopes: Apply the filters to every scope of the store.
            dry_run: Give the receipt, and change nothing.
            filters: Those of `recall`, and `older_than`. All that are given must hold. Names must
                match exactly, and a filter that is None is refused.
            older_than: Those said longer ago than this, such as "36h", "90d", "6w" or "2y", and
                not used since.
        """
        from bethink.memory import erasure  # late: no hook needs it

        choice = erasure.chosen(id, filters, self._engine.zone, all_scopes=all_scopes)
        return erasure.forget(self._engine, self._scope, choice, dry_run=dry_run)

    def erase(self) -> Receipt:
        """Destroy the whole scope."""
        from bethink.memory import erasure

        return erasure.erase(self._engine, self._scope)
