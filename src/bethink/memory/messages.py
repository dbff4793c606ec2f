"""The methods of `Memory` that store, fetch, revise and destroy messages."""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, Unpack

from bethink.extraction import given_claims
from bethink.memory.base import MemoryBase
from bethink.memory.reports import Receipt
from bethink.nlp.dates.timestamps import Moment
from bethink.storage.ledger import validation
from bethink.storage.ledger.filters import Filters, MessageFilter
from bethink.storage.ledger.records import Message, Page, Ref, StoredMessage
from bethink.tracing import traced


class ForgetFilters(Filters, total=False):
    """The filters of `Memory.forget`: those of `recall`, and an age."""

    older_than: timedelta | str | None


@traced("bethink")
class MessageMethods(MemoryBase):
    """Stores, fetches, revises and destroys a scope's messages."""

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
        """Remove any secrets from a message, store it, and return it as stored.

        The message is durable and can be found by its keywords when this returns.

        Args:
            text: What was said.
            id: Your id for the message. Adding the same id and text again does nothing.
            speaker: Who said it. The default is the role.
            role: "user" (the default), "assistant", "tool" or "system".
            actor: The agent or person on whose behalf it is recorded. The default is the speaker.
            session: Its conversation. The default is the last unnamed session, if the message comes
                within an hour of it.
            at: When it was said. The default is now.
            metadata: JSON values to filter by.
            claims: Facts that an agent has extracted from the text, each with `entity`, `attribute`
                and `value`. Those that the text does not support are listed by `rejections`.

        Raises:
            ConflictError: The id is already stored with different text.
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
        drafts = validation.make_drafts(message, self._engine.zone)
        if claims is None:
            return self._ledger.append(drafts).messages[0]
        return given_claims.add_with_claims(self._ledger, drafts[0], claims)

    def add_many(
        self, messages: Iterable[Message | Mapping[str, Any] | object]
    ) -> list[StoredMessage]:
        """Store several messages in one transaction, and return them as stored.

        Each may be a `Message`, a dict of its fields, or an OpenAI, Anthropic or LangChain chat
        message. If any is invalid, none is stored.
        """
        return self._ledger.add_many(messages)

    def get(self, id: Ref) -> StoredMessage:
        """Return a whole message, by its id or by a citation such as "[41]".

        Raises:
            NotFoundError: The scope has no such message, or it has been forgotten.
        """
        return self._ledger.get(id)

    def messages(
        self, *, limit: int = 100, cursor: str | None = None, **filters: Unpack[Filters]
    ) -> Page[StoredMessage]:
        """Return a page of messages, in the order in which they were added.

        Args:
            limit: The maximum number of messages on the page.
            cursor: The `cursor` of the previous page.
            filters: `since`, `until`, `speaker`, `role`, `actor`, `session`, `kind` and `metadata`.
        """
        return self._ledger.page(
            MessageFilter(filters, self._engine.zone), cursor, validation.check_page_size(limit)
        )

    def correct(self, id: Ref, text: str) -> StoredMessage:
        """Replace a message's text, and return the corrected message.

        It keeps its id and its time. The ledger keeps the old text: use `forget` to destroy that.
        """
        self._engine.extract(self._scope)  # `known_at` must find what the old text claimed.
        return self._ledger.correct(id, text)

    def retract(self, id: Ref) -> StoredMessage:
        """Hide a message from search, recall and beliefs, and return it.

        The ledger keeps the message, and `correct` brings it back. Use `forget` to destroy it.
        """
        self._engine.extract(self._scope)
        return self._ledger.retract(id)

    def forget(
        self,
        id: Ref | list[str] | list[int] | tuple[Ref, ...] | None = None,
        *,
        all_scopes: bool = False,
        dry_run: bool = False,
        **filters: Unpack[ForgetFilters],
    ) -> Receipt:
        """Permanently destroy messages and all that was derived from them, and return a receipt.

        A direct reply that repeats their words is retracted. Adding a forgotten id again stores
        nothing.

        Args:
            id: One message or several. If any is not found, none is forgotten.
            all_scopes: Apply the filters to every scope of the store.
            dry_run: Return the receipt, but change nothing.
            filters: `since`, `until`, `speaker`, `role`, `actor`, `session`, `kind` and `metadata`.
                Also `older_than`, such as "36h", "90d", "6w" or "2y", which spares old messages
                that have been used since. A message must match every filter. Names must match
                exactly, and a filter that is None is refused.
        """
        from bethink.memory import erasure  # Late, as no hook needs it.

        selection = erasure.parse_selection(id, filters, self._engine.zone, all_scopes=all_scopes)
        return erasure.forget(self._engine, self._scope, selection, dry_run=dry_run)

    def erase(self) -> Receipt:
        """Permanently destroy everything in the scope, and return a receipt."""
        from bethink.memory import erasure

        return erasure.erase(self._engine, self._scope)
