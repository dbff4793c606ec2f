"""From a query to hits or a context: prepare, match, rank, fetch, pack."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from bethink.errors import EncoderError, InputError
from bethink.language import tokens
from bethink.language.terms import stem
from bethink.ledger import messages
from bethink.ledger.filters import Filter
from bethink.storage.database import Database
from bethink.storage.transaction import Transaction
from bethink.working import lines, query, vectors
from bethink.working.arrays import Bools, Ints
from bethink.working.cache import IndexCache
from bethink.working.embedder import Embedder
from bethink.working.index import Index
from bethink.working.lines import Excerpt
from bethink.working.packing import pack
from bethink.working.ranker import Ranking, Weights, shipped
from bethink.working.records import Citation, Context, Hit
from bethink.working.signals import Signals, gather

_SHORTLIST = 1500  # passages of a scope that are ranked in full, unless more could be shown


@dataclass(frozen=True)
class Request:
    text: str
    scopes: Sequence[str]
    """The reader's own scope comes first."""
    filter: Filter
    now: datetime
    wait: bool

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError("The query is empty. Ask a question, or give some keywords.")


@dataclass(frozen=True)
class Shortlist:
    signals: Signals | None
    query: query.Query
    epochs: dict[str, str]
    notices: list[str]


class Reader:
    def __init__(
        self,
        database: Database,
        embedder: Embedder,
        count_tokens: tokens.CountTokens | None,
        weights: Weights | None = None,
    ) -> None:
        self._database = database
        self._embedder = embedder
        self._count_tokens = count_tokens
        self._weights = weights
        self.indexes = IndexCache(database)

    def search(self, request: Request, k: int) -> list[Hit]:
        while True:
            found = self.shortlist(request, 10 * k)
            if found.signals is None:
                return []
            ranking = self._rank(found.signals, found)
            best = ranking.best_of_each_message()[:k]
            if (excerpts := self._fetch(found.signals, best, found)) is not None:
                break
        scores = ranking.relevance()[best]
        return [_hit(*pair) for pair in zip(excerpts, scores.tolist(), strict=True)]

    def recall(self, request: Request, budget: int) -> Context:
        while True:
            found = self.shortlist(request, budget // 4)
            if found.signals is None:
                return Context("", 0, [], 0.0, False, found.notices)
            ranking = self._rank(found.signals, found)
            reach, more = ranking.worth_showing(budget * 3 // 2 + 1000)
            if (excerpts := self._fetch(found.signals, reach, found)) is not None:
                break
        packed = pack(
            excerpts,
            budget=budget,
            count=self._count,
            home=request.scopes[0],
            wanted={stem(word) for word in found.query.weights},
            more=more,
        )
        cited = [group[0] for group in lines.by_message(packed.chosen.values())]
        return Context(
            text=packed.text,
            tokens=packed.tokens,
            citations=[Citation(*each.source, each.message.id) for each in cited],
            sufficiency=ranking.sufficiency(reach[np.fromiter(packed.chosen, int)]),
            truncated=packed.truncated,
            notices=found.notices,
        )

    def shortlist(self, request: Request, at_least: int = 0) -> Shortlist:
        parts, queries, epochs, notices = [], [], {}, []
        for scope in request.scopes:
            encoder, notice = self._embedder.prepare(scope, wait=request.wait)
            with self.indexes.open(scope) as (tx, index):
                asked, vector = query.read(request.text, request.now, index.named_speakers), None
                if encoder and len(index.vectors):
                    try:
                        vectors.require_match(tx.head, encoder)
                        vector = encoder.encode_query(asked.text_to_embed)
                    except EncoderError as error:
                        notice = self._embedder.warn(error)
                allowed = _allowed(tx, index, request.filter)
                signals = gather(scope, index, asked, vector, allowed, max(at_least, _SHORTLIST))
                epochs[scope] = tx.head.epoch
            queries.append(asked)
            parts += [signals] if signals else []
            notices += [notice] if notice and notice not in notices else []
        return Shortlist(Signals.join(parts) if parts else None, queries[0], epochs, notices)

    @cached_property
    def _count(self) -> tokens.CountTokens:
        return self._count_tokens or tokens.default_counter()

    def _rank(self, signals: Signals, found: Shortlist) -> Ranking:
        weights = self._weights or shipped(bool(signals.has_vector.any()))
        return Ranking(signals, found.query, weights)

    def _fetch(self, signals: Signals, chosen: Ints, found: Shortlist) -> list[Excerpt] | None:
        """None if a message was revised or forgotten since it was ranked: then rank again."""
        scopes, seqs = signals.scope[chosen].tolist(), signals.seq[chosen].tolist()
        stored = {}
        for scope in set(scopes):
            with self._database.read(scope) as tx:
                if tx.head.epoch != found.epochs[scope]:
                    return None
                stored[scope] = messages.load_all(
                    tx, {seq for owner, seq in zip(scopes, seqs, strict=True) if owner == scope}
                )
        spans = signals.passage[chosen][["start", "end"]].tolist()
        return [
            Excerpt(scope, stored[scope][seq], *span)
            for scope, seq, span in zip(scopes, seqs, spans, strict=True)
        ]


def _allowed(tx: Transaction, index: Index, filter: Filter) -> Bools:
    """System messages are never evidence, unless a filter asks for them by role."""
    known = index.messages.values
    allowed: Bools = ~known["by_system"] | filter.names_roles
    if filter:
        allowed &= np.isin(known["seq"], list(filter.seqs(tx)))
    return allowed


def _hit(excerpt: Excerpt, score: float) -> Hit:
    message = excerpt.message
    return Hit(
        message_id=message.id,
        scope=excerpt.scope,
        seq=message.seq,
        text=lines.quote([excerpt]),
        speaker=message.speaker,
        role=message.role,
        session=message.session,
        at=message.at,
        score=score,
    )
