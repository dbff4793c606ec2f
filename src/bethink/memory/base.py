"""Opening and closing a store, and choosing a scope in it."""

import copy
import os
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import replace
from datetime import UTC, datetime, tzinfo
from types import EllipsisType
from typing import Self

from bethink import limits
from bethink.llm.protocol import LLM
from bethink.memory import worker
from bethink.memory.engine import Engine, Options
from bethink.memory.keys import Keys
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import Moment
from bethink.nlp.embeddings.encoder import EncoderChoice
from bethink.nlp.embeddings.tokens import CountTokens
from bethink.progress import Progress, silent
from bethink.retrieval.records import Context
from bethink.retrieval.retriever import Request
from bethink.settings import DEFAULT_WINDOW, default_scope
from bethink.storage.ledger import validation
from bethink.storage.ledger.filters import Filter, Filters
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import Page


class Handle:
    def __init__(
        self,
        store: str | os.PathLike[str] | None = None,
        *,
        scope: str | EllipsisType = ...,
        encoder: EncoderChoice | None = "auto",
        count_tokens: CountTokens | None = None,
        timezone: tzinfo | str = UTC,
        progress: Progress | None = None,
        create: bool = True,
        llm: LLM | str | None = None,
        llm_window: int = DEFAULT_WINDOW,
        token_cap: int | None = None,
    ) -> None:
        self._scope = validation.scope(default_scope() if scope is ... else scope)
        options = Options(
            encoder=encoder,
            count_tokens=count_tokens,
            zone=timestamps.zone(timezone),
            progress=progress or silent,
            create=create,
            llm=llm,
            llm_window=validation.whole_number("llm_window", llm_window, 1),
            token_cap=None
            if token_cap is None
            else validation.whole_number("token_cap", token_cap, 0),
        )
        self._engine = Engine(store, options)
        self._owner = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Memory({self._engine.database.location!r}, scope={self._scope!r})"

    def close(self) -> None:
        """Release the store. Pending work stays queued. On a handle from `scoped`, do nothing."""
        if self._owner:
            self._engine.close()

    @property
    def scope(self) -> str:
        return self._scope

    def scoped(self, name: str) -> Self:
        """A cheap handle on another scope, which shares this one's connections and encoder."""
        handle = copy.copy(self)
        handle._scope, handle._owner = validation.scope(name), False
        return handle

    def scopes(self, *, limit: int = 100, cursor: str | None = None) -> Page[str]:
        """The names of the store's scopes, in order."""
        limit = validation.page_size(limit)
        names = self._engine.database.scopes(validation.scope(cursor) if cursor else "", limit + 1)
        return Page(names[:limit], names[limit - 1] if len(names) > limit else None)

    @property
    def keys(self) -> Keys:
        return Keys(self._engine.database, self._scope)

    def background(self, scopes: Iterable[str] | None = None) -> AbstractContextManager[None]:
        """Within the block a thread does the pending work of these scopes, or of all.

        Reads then wait neither for the encoder nor for a backlog, and their `notices` say so.
        """
        return worker.running(self._engine, None if scopes is None else _scopes(scopes))

    @property
    def _ledger(self) -> Ledger:
        return self._engine.ledger(self._scope)

    def _request(
        self,
        query: str,
        now: Moment | None,
        as_of: Moment | None,
        also: Iterable[str],
        filters: Filters,
    ) -> Request:
        zone = self._engine.zone
        scopes = list(dict.fromkeys([self._scope, *_scopes(also)]))
        return Request(
            text=query,
            scopes=scopes,
            filter=Filter(filters, zone),
            now=timestamps.aware(now or as_of or datetime.now(zone), zone),
            as_of=None if as_of is None else timestamps.aware(as_of, zone, end_of_day=True),
            date_order=timestamps.usual_in(zone),
        )

    def _placed(self, context: Context) -> Context:
        return replace(context, store=self._engine.database.location, scope=self._scope)


def _scopes(given: Iterable[str]) -> list[str]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    names = given if several else [given] if given else []
    return list(map(validation.scope, limits.bounded("scopes", names)))
