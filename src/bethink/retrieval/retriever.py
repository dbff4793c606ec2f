"""From a request to hits or a context: shortlist, rank, fetch, brief, pack."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from bethink.errors import EncoderError, InputError
from bethink.knowledge.beliefs.records import Belief
from bethink.knowledge.beliefs.state import Knowledge
from bethink.knowledge.procedures.records import Procedure
from bethink.nlp.dates.timestamps import Order, microseconds
from bethink.nlp.embeddings.encoder import ReadyEncoder, Vectors
from bethink.nlp.embeddings.tokens import CountTokens
from bethink.nlp.text.terms import stem
from bethink.retrieval.context import lines, resume
from bethink.retrieval.context.beliefs import Briefing, Clock, Meanings, Topic, backlog, relevant
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.context.outdated import Near, Overtaking
from bethink.retrieval.context.packing import Reason, explain, pack
from bethink.retrieval.index import vectors
from bethink.retrieval.index.arrays import Bools, Ints
from bethink.retrieval.index.scope_index import Index, IndexCache
from bethink.retrieval.index.vectors import FallbackWarning, Readiness
from bethink.retrieval.ranking import query
from bethink.retrieval.ranking.ranker import Ranking, Weights, shipped
from bethink.retrieval.ranking.scan import Scan
from bethink.retrieval.ranking.signals import Signals, gather
from bethink.retrieval.records import Context, Hit
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.filters import Filter

# MERGED working/requests: What a read asks for, and which messages it may see.


@dataclass(frozen=True)
class Request:
    text: str
    scopes: Sequence[str]
    """The reader's own scope comes first."""
    filter: Filter
    now: datetime
    as_of: datetime | None = None
    without: frozenset[str] = frozenset()
    """Any of "beliefs", "decay" and "coupling", for measuring what each is worth."""
    date_order: Order | None = None
    """The order of day and month, where the text does not show one."""
    encoders: Mapping[str, Readiness] = field(default_factory=dict)
    """The encoder that each scope can be searched with. A scope without one uses keywords only."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError("The query is empty. Ask a question, or give some keywords.")

    @property
    def clock(self) -> Clock:
        return Clock(microseconds(self.as_of or self.now), hides=self.as_of is not None)

    def allowed(self, tx: Transaction, index: Index) -> Bools:
        """System messages are never evidence, unless a filter asks for them by role."""
        known = index.messages.values
        allowed: Bools = ~known["by_system"] | self.filter.names_roles
        if self.filter:
            allowed &= np.isin(known["seq"], list(self.filter.seqs(tx)))
        if self.as_of:
            allowed &= known["at"] <= microseconds(self.as_of)
        return allowed

    def knowledge(self, tx: Transaction, index: Index) -> AbstractContextManager[Knowledge]:
        """From the messages that it may see."""
        if not self.filter and not self.without:
            return index.kept.knowledge(tx)
        among = set(self.filter.seqs(tx)) if self.filter else None
        return nullcontext(Knowledge(tx, among=among, without=self.without))


# MERGED working/shortlist: From a request to its candidates in every scope: prepare, then match.

_LEAST = 800  # passages of a scope that are ranked in full, unless more could be shown


@dataclass(frozen=True)
class Matched:
    """What was found in one scope, beside its passages."""

    epoch: str
    encoded: tuple[ReadyEncoder, Vectors] | None
    """The query as the scope's encoder has it."""
    procedures: dict[int, float]
    """How well each fits."""
    links: Ints
    """As `Index.links`."""


@dataclass
class Shortlist:
    query: query.Query
    signals: Signals | None = None
    scopes: dict[str, Matched] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def near(self, scope: str) -> Near | None:
        if (signals := self.signals) is None:
            return None
        own = signals.has_vector & (signals.scope == scope)
        return Near(signals.position[own], signals.closeness[own]) if own.any() else None


@dataclass(frozen=True)
class Shortlister:
    indexes: IndexCache
    warning: FallbackWarning = field(default_factory=FallbackWarning)

    def __call__(self, request: Request, at_least: int = 0) -> Shortlist:
        parts, queries, scopes, notices = [], [], {}, []
        for scope in request.scopes:
            encoder, notice = request.encoders.get(scope, Readiness(None))
            with self.indexes.open(scope) as (tx, index):
                speakers, encoded = index.named_speakers, None
                asked = query.read(request.text, request.now, speakers, request.date_order)
                if encoder and len(index.vectors):
                    try:
                        vectors.require_match(tx.head, encoder)
                        encoded = (encoder, encoder.encode_query(asked.text_to_embed))
                    except EncoderError as error:
                        notice = self.warning.log(error)
                vector, allowed = encoded and encoded[1], request.allowed(tx, index)
                signals = None
                if allowed.any():
                    scan = Scan(index, asked, vector)
                    signals = gather(scope, scan, allowed, max(at_least, _LEAST))
                fits = resume.fits(signals) if signals else {}
                scopes[scope] = Matched(tx.head.epoch, encoded, fits, index.links.values)
            if signals and not request.filter.names_kinds:  # they are offered, and not quoted
                signals = signals.where(~signals.is_procedure)
            queries.append(asked)
            parts += [signals] if signals else []
            notices += [notice] if notice and notice not in notices else []
        return Shortlist(queries[0], Signals.join(parts) if parts else None, scopes, notices)


# MERGED working/reader: From a request to hits or a context: shortlist, rank, fetch, brief, pack.

Arrange = Callable[[list[Excerpt]], list[Excerpt]]
"""From the passages as they ranked, to those that are to be packed, best first."""

_LEADS = 50  # messages whose claims may answer a query for beliefs


class Recalled(NamedTuple):
    context: Context
    excerpts: list[Excerpt]
    """Those that it quotes."""
    ranking: Ranking | None

    @property
    def reasons(self) -> list[Reason | None]:
        """One for each excerpt. None where a belief led to it, and no match."""
        return [explain(self.ranking, each) if self.ranking else None for each in self.excerpts]


class Retriever:
    def __init__(
        self,
        database: Database,
        count: CountTokens,
        weights: Weights | None = None,
    ) -> None:
        self._meanings = Meanings()
        self._database = database
        self._count = count
        self._weights = weights
        self.indexes = IndexCache(database)
        self.shortlist = Shortlister(self.indexes)

    def search(self, request: Request, k: int) -> list[Hit]:
        while True:
            found = self.shortlist(request, 10 * k)
            if not (ranking := self._rank(found)):
                return []
            best = ranking.best_of_each_message()[:k]
            if (excerpts := self._fetch(ranking, best, found)) is not None:
                break
        return list(map(_hit, excerpts, ranking.relevance()[best].tolist()))

    def recall(self, request: Request, budget: int) -> Context:
        return self.compose(request, budget).context

    def compose(self, request: Request, budget: int, arrange: Arrange | None = None) -> Recalled:
        while True:
            found = self.shortlist(request, budget // 4)
            ranking, reach, more = self._worth_showing(found, budget)
            excerpts = self._fetch(ranking, reach, found) if ranking else []
            if excerpts is None:
                continue
            ordered = arrange(excerpts) if arrange else excerpts
            if briefing := self._brief(request, found, ordered, budget):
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
        quotes_first = sorted(packed.lines, key=lambda line: line.kind != "message")
        citations = [citation for line in quotes_first for citation in line.citations]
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
            lines=packed.lines,
        )
        return Recalled(context, list(packed.chosen.values()), ranking)

    def beliefs(self, request: Request, known_at: int | None) -> list[Belief]:
        """Those of the first scope that bear on the query, best first."""
        found = self.shortlist(request)
        ranking = self._rank(found)
        seqs = ranking.signals.seq[ranking.best_of_each_message()].tolist() if ranking else []
        with self._database.read(request.scopes[0]) as tx:
            topics = self._topics(Knowledge(tx, known_at), request, found, seqs[:_LEADS])
        return [belief for topic in topics for belief in topic.beliefs]

    def procedures(self, request: Request, k: int) -> list[Procedure]:
        [(scope, matched)] = self.shortlist(request).scopes.items()
        with self._database.read(scope) as tx:
            return resume.fitting(tx, matched.procedures, resume.FOUND)[:k]

    def resume(self, request: Request, actor: str | None, budget: int) -> Context:
        gathered, notices = [], list[str]()
        for scope in request.scopes:
            with self._database.read(scope) as tx:
                gathered.append(
                    resume.gather(Knowledge(tx), request.clock, actor, request.scopes[0])
                )
                notices = notices or backlog(tx)
        return resume.pack(gathered, budget, self._count, notices)

    def forget(self, scope: str) -> None:
        """Drop all that is held in memory of a scope."""
        self.indexes.drop(scope)
        self._meanings = Meanings()

    def _rank(self, found: Shortlist) -> Ranking | None:
        if found.signals is None:
            return None
        weights = self._weights or shipped(bool(found.signals.has_vector.any()))
        ranking = Ranking(found.signals, found.query, weights)
        for scope, matched in found.scopes.items():
            ranking.follow(scope, matched.links)
        return ranking

    def _worth_showing(self, found: Shortlist, budget: int) -> tuple[Ranking | None, Ints, bool]:
        """With no passage at all, a belief may still answer."""
        if not (ranking := self._rank(found)):
            return None, np.zeros(0, np.intp), False
        return ranking, *ranking.worth_showing(budget * 3 // 2 + 300)

    def _brief(
        self, request: Request, found: Shortlist, excerpts: list[Excerpt], budget: int
    ) -> Briefing | None:
        """None if a message was revised or forgotten since it was ranked."""
        briefing = Briefing(excerpts, home=request.scopes[0])
        for scope, matched in found.scopes.items():
            with self.indexes.open(scope) as (tx, index):
                if tx.head.epoch != matched.epoch and tx.head.seq:
                    return None
                for best in resume.fitting(tx, matched.procedures, resume.OFFERED)[:1]:
                    fits = resume.within_share(budget, self._count)
                    briefing.lines.append(resume.line(best, scope, briefing.home, fits))
                if "beliefs" in request.without:
                    continue
                seqs = list(dict.fromkeys(e.message.seq for e in excerpts if e.scope == scope))
                with request.knowledge(tx, index) as knowledge:
                    topics = self._topics(knowledge, request, found, seqs)
                    overtake = None
                    if found.query.asks_present and (near := found.near(scope)):
                        overtake = Overtaking(knowledge, index, found.query, near).of
                    briefing.add(knowledge, topics, request.clock, overtake)
        return briefing

    def _topics(
        self, knowledge: Knowledge, request: Request, found: Shortlist, seqs: list[int]
    ) -> list[Topic]:
        encoded = found.scopes[knowledge.tx.scope].encoded
        likeness = partial(self._meanings.likeness, *encoded) if encoded else None
        return relevant(knowledge, found.query, request.clock, seqs, likeness)

    def _fetch(self, ranking: Ranking, chosen: Ints, found: Shortlist) -> list[Excerpt] | None:
        """None if a message was revised or forgotten since it was ranked: then rank again."""
        signals = ranking.signals
        scopes, seqs = signals.scope[chosen].tolist(), signals.seq[chosen].tolist()
        stored = {}
        for scope in set(scopes):
            with self.indexes.open(scope) as (tx, index):
                if tx.head.epoch != found.scopes[scope].epoch:
                    return None
                stored[scope] = index.kept.messages(
                    tx, {seq for owner, seq in zip(scopes, seqs, strict=True) if owner == scope}
                )
        spans = signals.passage[chosen][["start", "end"]].tolist()
        return [
            Excerpt(scope, stored[scope][seq], *span)
            for scope, seq, span in zip(scopes, seqs, spans, strict=True)
        ]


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
