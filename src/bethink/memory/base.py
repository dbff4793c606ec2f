"""The base of `Memory`: opening and closing a store, and choosing a scope in it."""

import copy
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from datetime import UTC, datetime, tzinfo
from types import EllipsisType
from typing import Self

from bethink import limits
from bethink.llm.protocol import LLM
from bethink.memory import worker
from bethink.memory.engine import Engine, EngineOptions
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import Moment
from bethink.nlp.embeddings.encoder import EncoderChoice
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.progress import Progress, silent
from bethink.retrieval.retriever import RetrievalRequest
from bethink.settings import DEFAULT_WINDOW, default_scope
from bethink.storage.ledger import validation
from bethink.storage.ledger.filters import Filters, MessageFilter
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import Page


class MemoryBase:
    """A store's engine and one of its scopes. `Memory` documents the arguments."""

    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        scope: str | EllipsisType = ...,
        encoder: EncoderChoice | None = "auto",
        count_tokens: TokenCounter | None = None,
        timezone: tzinfo | str = UTC,
        progress: Progress | None = None,
        create: bool = True,
        llm: LLM | str | None = None,
        llm_window: int = DEFAULT_WINDOW,
        token_cap: int | None = None,
    ) -> None:
        self._scope = validation.check_scope(default_scope() if scope is ... else scope)
        options = EngineOptions(
            encoder=encoder,
            count_tokens=count_tokens,
            zone=timestamps.parse_timezone(timezone),
            progress=progress or silent,
            create=create,
            llm=llm,
            llm_window=validation.check_whole_number("llm_window", llm_window, 1),
            token_cap=None
            if token_cap is None
            else validation.check_whole_number("token_cap", token_cap, 0),
        )
        self._engine = Engine(store, options)
        self._owns_engine = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Memory({self._engine.database.location!r}, scope={self._scope!r})"

    def close(self) -> None:
        """Close the store. Pending work stays queued.

        On a `Memory` that `scoped` returned, this does nothing.
        """
        if self._owns_engine:
            self._engine.close()

    @property
    def scope(self) -> str:
        """The name of the scope that this `Memory` reads and writes."""
        return self._scope

    def scoped(self, name: str) -> Self:
        """Return a `Memory` for another scope of the same store.

        It shares this one's connections and encoder, so it is cheap and needs no closing.
        """
        return self._in_scope(validation.check_scope(name))

    def scopes(self, *, limit: int = 100, cursor: str | None = None) -> Page[str]:
        """Return a page of the names of the store's scopes, in sorted order.

        Args:
            limit: The maximum number of names on the page.
            cursor: The `cursor` of the previous page.
        """
        limit = validation.check_page_size(limit)
        names = self._engine.database.scopes(
            validation.check_scope(cursor) if cursor else "", limit + 1
        )
        return Page(names[:limit], names[limit - 1] if len(names) > limit else None)

    def background(self, scopes: Iterable[str] | None = None) -> AbstractContextManager[None]:
        """Return a context manager in which threads do the pending work of these scopes, or all.

        Inside it, reads wait neither for a backlog nor for the encoder to load, and say so in
        their `notices`.
        """
        return worker.run_workers(self._engine, None if scopes is None else _scope_names(scopes))

    @property
    def _ledger(self) -> Ledger:
        return self._engine.ledger(self._scope)

    def _in_scope(self, name: str) -> Self:
        other = copy.copy(self)
        other._scope, other._owns_engine = name, False
        return other

    def _request(
        self,
        query: str,
        now: Moment | None,
        as_of: Moment | None,
        also: Iterable[str],
        filters: Filters,
    ) -> RetrievalRequest:
        """Check the arguments that all reads share, and return them as a request."""
        zone = self._engine.zone
        scopes = list(dict.fromkeys([self._scope, *_scope_names(also)]))
        return RetrievalRequest(
            text=query,
            scopes=scopes,
            filter=MessageFilter(filters, zone),
            now=timestamps.to_aware_datetime(now or as_of or datetime.now(zone), zone),
            as_of=None
            if as_of is None
            else timestamps.to_aware_datetime(as_of, zone, end_of_day=True),
            date_order=timestamps.customary_date_order(zone),
        )


def _scope_names(given: Iterable[str]) -> list[str]:
    """Check the names of some scopes. A single name counts as a list of one."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = [given] if given else []
    return [validation.check_scope(name) for name in limits.limit_items("scopes", given)]
