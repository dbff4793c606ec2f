"""From a query to hits or a context: prepare, match, rank, fetch, pack."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from bethink.errors import EncoderError, InputError
from bethink.language.encoder import ReadyEncoder, Vectors
from bethink.language.terms import stem
from bethink.language.times import microseconds
from bethink.language.tokens import CountTokens
from bethink.ledger import messages
from bethink.ledger.filters import Filter
from bethink.semantic.knowledge import Knowledge
from bethink.semantic.records import Belief
from bethink.storage.database import Database
from bethink.storage.transaction import Transaction
from bethink.working import lines, query, vectors
from bethink.working.arrays import Bools, Ints
from bethink.working.briefing import Briefing
from bethink.working.cache import IndexCache
from bethink.working.embedder import Embedder
from bethink.working.index import Index
from bethink.working.lines import Excerpt
from bethink.working.packing import pack
from bethink.working.ranker import Ranking, Weights, shipped
from bethink.working.records import Citation, Context, Hit
from bethink.working.signals import Signals, gather
from bethink.working.topics import Clock, Meanings, Topic, relevant

Arrange = Callable[[list[Excerpt]], list[Excerpt]]
"""From the passages as they ranked, to those that are to be packed, best first."""

_SHORTLIST = 1500  # passages of a scope that are ranked in full, unless more could be shown
_LEADS = 50  # messages whose claims may answer a query for beliefs


@dataclass(frozen=True)
class Request:
    text: str
    scopes: Sequence[str]
    """The reader's own scope comes first."""
    filter: Filter
    now: datetime
    wait: bool
    as_of: datetime | None = None
    without: frozenset[str] = frozenset()
    """Any of "beliefs", "decay" and "coupling", for measuring what each is worth."""

    @property
    def clock(self) -> Clock:
        return Clock(microseconds(self.as_of or self.now), hides=self.as_of is not None)

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError("The query is empty. Ask a question, or give some keywords.")


@dataclass(frozen=True)
class Shortlist:
    signals: Signals | None
    query: query.Query
    epochs: dict[str, str]
    notices: list[str]
    vectors: dict[str, tuple[ReadyEncoder, Vectors]]
    """By scope, the query as its encoder has it."""


class Recalled(NamedTuple):
    context: Context
    excerpts: list[Excerpt]
    """Those that it quotes."""


class Reader:
    def __init__(
        self,
        database: Database,
        embedder: Embedder,
        count: CountTokens,
        extract: Callable[[str], object],
        weights: Weights | None = None,
    ) -> None:
        """`extract` finishes a scope's pending extraction."""
        self._extract = extract
        self._meanings = Meanings()
        self._database = database
        self._embedder = embedder
        self._count = count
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
        return self.compose(request, budget).context

    def compose(self, request: Request, budget: int, arrange: Arrange | None = None) -> Recalled:
        while True:
            found = self.shortlist(request, budget // 4)
            ranking, reach, more = self._worth_showing(found, budget)
            excerpts = self._fetch(ranking.signals, reach, found) if ranking else []
            if excerpts is None:
                continue
            if briefing := self._brief(request, found, arrange(excerpts) if arrange else excerpts):
                break
        packed = pack(
            briefing.lines,
            briefing.excerpts,
            budget=budget,
            count=self._count,
            home=request.scopes[0],
            wanted={stem(word) for word in found.query.weights},
            more=more,
        )
        quoted = (group[0] for group in lines.by_message(packed.chosen.values()))
        citations = [Citation(*each.source, each.message.id) for each in quoted]
        citations += (citation for belief in packed.beliefs for citation in belief.citations)
        said = {source for belief in packed.beliefs for source in belief.says_all_of}
        said |= {each.source for each in packed.chosen.values()}
        shown = [at for at, each in enumerate(excerpts) if each.source in said]
        context = Context(
            text=packed.text,
            tokens=packed.tokens,
            citations=list(dict.fromkeys(citations)),
            sufficiency=ranking.sufficiency(reach[shown]) if ranking else 0.0,
            truncated=packed.truncated,
            notices=found.notices + briefing.notices,
        )
        return Recalled(context, list(packed.chosen.values()))

    def beliefs(self, request: Request, known_at: int | None) -> list[Belief]:
        """Those of the first scope that bear on the query, best first."""
        found = self.shortlist(request)
        ranking = None if found.signals is None else self._rank(found.signals, found)
        seqs = ranking.signals.seq[ranking.best_of_each_message()].tolist() if ranking else []
        with self._database.read(request.scopes[0]) as tx:
            topics = self._topics(Knowledge(tx, known_at), request, found, seqs[:_LEADS])
        return [belief for topic in topics for belief in topic.beliefs]

    def forget(self, scope: str) -> None:
        """Drop all that is held in memory of a scope."""
        self.indexes.drop(scope)
        self._meanings = Meanings()

    def shortlist(self, request: Request, at_least: int = 0) -> Shortlist:
        parts, queries, epochs, notices, encoded = [], [], {}, [], {}
        for scope in request.scopes:
            if request.wait:
                self._extract(scope)
            encoder, notice = self._embedder.prepare(scope, wait=request.wait)
            with self.indexes.open(scope) as (tx, index):
                asked, vector = query.read(request.text, request.now, index.named_speakers), None
                if encoder and len(index.vectors):
                    try:
                        vectors.require_match(tx.head, encoder)
                        vector = encoder.encode_query(asked.text_to_embed)
                        encoded[scope] = (encoder, vector)
                    except EncoderError as error:
                        notice = self._embedder.warn(error)
                allowed = _allowed(tx, index, request)
                signals = gather(scope, index, asked, vector, allowed, max(at_least, _SHORTLIST))
                epochs[scope] = tx.head.epoch
            queries.append(asked)
            parts += [signals] if signals else []
            notices += [notice] if notice and notice not in notices else []
        joined = Signals.join(parts) if parts else None
        return Shortlist(joined, queries[0], epochs, notices, encoded)

    def _rank(self, signals: Signals, found: Shortlist) -> Ranking:
        weights = self._weights or shipped(bool(signals.has_vector.any()))
        return Ranking(signals, found.query, weights)

    def _worth_showing(self, found: Shortlist, budget: int) -> tuple[Ranking | None, Ints, bool]:
        """With no passage at all, a belief may still answer."""
        if found.signals is None:
            return None, np.zeros(0, np.intp), False
        ranking = self._rank(found.signals, found)
        return ranking, *ranking.worth_showing(budget * 3 // 2 + 1000)

    def _brief(
        self, request: Request, found: Shortlist, excerpts: list[Excerpt]
    ) -> Briefing | None:
        """None if a message was revised or forgotten since it was ranked."""
        briefing = Briefing(excerpts, home=request.scopes[0])
        for scope in request.scopes:
            with self._database.read(scope) as tx:
                if tx.head.epoch != found.epochs[scope] and tx.head.seq:
                    return None
                if "beliefs" in request.without:
                    continue
                among = set(request.filter.seqs(tx)) if request.filter else None
                knowledge = Knowledge(tx, among=among, without=request.without)
                seqs = list(dict.fromkeys(e.message.seq for e in excerpts if e.scope == scope))
                topics = self._topics(knowledge, request, found, seqs)
                briefing.add(knowledge, topics, request.clock)
        return briefing

    def _topics(
        self, knowledge: Knowledge, request: Request, found: Shortlist, seqs: list[int]
    ) -> list[Topic]:
        encoded = found.vectors.get(knowledge.tx.scope)
        likeness = partial(self._meanings.likeness, *encoded) if encoded else None
        return relevant(knowledge, found.query, request.clock, seqs, likeness)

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


def _allowed(tx: Transaction, index: Index, request: Request) -> Bools:
    """System messages are never evidence, unless a filter asks for them by role."""
    known, filter = index.messages.values, request.filter
    allowed: Bools = ~known["by_system"] | filter.names_roles
    if filter:
        allowed &= np.isin(known["seq"], list(filter.seqs(tx)))
    if request.as_of:
        allowed &= known["at"] <= microseconds(request.as_of)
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
