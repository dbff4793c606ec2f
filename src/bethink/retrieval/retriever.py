"""Run a read from request to result: shortlist, rank, load the passages, add beliefs and pack."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from bethink.errors import EncoderError, InputError
from bethink.knowledge.beliefs.knowledge import Knowledge
from bethink.knowledge.beliefs.records import Belief
from bethink.knowledge.procedures.records import Procedure
from bethink.nlp.dates.timestamps import DateOrder, to_microseconds
from bethink.nlp.embeddings.encoder import ReadyEncoder, Vectors
from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.nlp.text.terms import stem
from bethink.retrieval.context import lines, resume
from bethink.retrieval.context.beliefs import ContextDraft, FindUpdates, backlog_notices
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.context.outdated import EmbeddedPassages, UpdateFinder
from bethink.retrieval.context.packing import pack_context
from bethink.retrieval.context.procedures import (
    MIN_SCORE_TO_FIND,
    MIN_SCORE_TO_OFFER,
    fits_procedure_share,
    matching_procedures,
    procedure_line,
    score_procedures,
)
from bethink.retrieval.context.topics import AttributeVectors, QueryTime, QueryTopic, select_topics
from bethink.retrieval.index import vectors
from bethink.retrieval.index.arrays import Bools, Ints
from bethink.retrieval.index.scope_index import IndexCache, ScopeIndex
from bethink.retrieval.index.vectors import EncoderReadiness, FallbackWarning
from bethink.retrieval.ranking import query
from bethink.retrieval.ranking.ranker import Ranking, Weights, load_weights
from bethink.retrieval.ranking.scan import Scan
from bethink.retrieval.ranking.signals import Signals, gather_signals
from bethink.retrieval.records import Context, Hit
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger.filters import MessageFilter

_MIN_SHORTLIST = 800  # passages ranked in full for each scope; a large budget gets more
_MAX_BELIEF_MESSAGES = 50  # the best messages, whose claims may answer a query for beliefs

Rearrange = Callable[[list[Excerpt]], list[Excerpt]]
"""Takes the passages in ranked order, and returns those that are to be packed, best first."""


@dataclass(frozen=True)
class RetrievalRequest:
    """A query, with the scopes, filter and time that decide which messages it may see."""

    text: str
    scopes: Sequence[str]
    """The scopes to read. The caller's own scope, called `home` elsewhere, comes first."""
    filter: MessageFilter
    now: datetime
    as_of: datetime | None = None
    without: frozenset[str] = frozenset()
    """Features to turn off to measure their worth, out of "beliefs", "decay" and "coupling"."""
    date_order: DateOrder | None = None
    """The order of day and month, where the text does not show one."""
    encoders: Mapping[str, EncoderReadiness] = field(default_factory=dict)
    """The encoder that each scope can be searched with. A scope without one uses keywords only."""

    def __post_init__(self) -> None:
        if not isinstance(self.text, str) or not self.text.strip():
            raise InputError("The query is empty. Ask a question, or give some keywords.")

    @property
    def time(self) -> QueryTime:
        """Return the time at which beliefs are evaluated."""
        return QueryTime(
            to_microseconds(self.as_of or self.now), hides_later=self.as_of is not None
        )

    def allowed_messages(self, tx: Transaction, index: ScopeIndex) -> Bools:
        """Return whether the request may see each message of the index.

        System messages are hidden unless the filter asks for them by role.
        """
        indexed = index.messages.values
        allowed: Bools = ~indexed["by_system"] | self.filter.has_role_filter
        if self.filter:
            allowed &= np.isin(indexed["seq"], list(self.filter.seqs(tx)))
        if self.as_of:
            allowed &= indexed["at"] <= to_microseconds(self.as_of)
        return allowed

    def open_knowledge(
        self, tx: Transaction, index: ScopeIndex
    ) -> AbstractContextManager[Knowledge]:
        """Open the beliefs from the messages that the request may see, cached if it sees all."""
        if not self.filter and not self.without:
            return index.records.knowledge(tx)
        among = set(self.filter.seqs(tx)) if self.filter else None
        return nullcontext(Knowledge(tx, among=among, without=self.without))


@dataclass(frozen=True)
class ScopeMatch:
    """What shortlisting found in one scope, apart from its passages."""

    epoch: str
    encoded: tuple[ReadyEncoder, Vectors] | None
    """The scope's encoder and its vector for the query, or None if only keywords are used."""
    procedures: dict[int, float]
    """How well each procedure matches the query, by its sequence number."""
    links: Ints
    """The journal's links, as in `ScopeIndex.links`."""


@dataclass
class Shortlist:
    """The parsed query, and its candidate passages from all of a request's scopes."""

    query: query.Query
    signals: Signals | None = None
    scopes: dict[str, ScopeMatch] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)

    def embedded_passages(self, scope: str) -> EmbeddedPassages | None:
        """Return the scope's candidates that have a vector, or None if there are none."""
        if (signals := self.signals) is None:
            return None
        own = signals.has_vector & (signals.scope == scope)
        if not own.any():
            return None
        return EmbeddedPassages(signals.position[own], signals.closeness[own])


@dataclass(frozen=True)
class RankReason:
    """Why a passage ranked where it did."""

    rank: int
    """Its place in the ranking, where 1 is the best."""
    score: float
    """Its relevance, as in `Hit.score`."""
    parts: dict[str, float]
    """The log odds that each feature adds beyond the average candidate's, greatest first."""


class RecallResult(NamedTuple):
    """A context, with the passages and the ranking behind it."""

    context: Context
    excerpts: list[Excerpt]
    """The passages that the context quotes."""
    ranking: Ranking | None

    @property
    def reasons(self) -> list[RankReason | None]:
        """Return why each excerpt ranked where it did, or None for one that a belief added."""
        return [
            explain_rank(self.ranking, each) if self.ranking else None for each in self.excerpts
        ]


class Retriever:
    """Answers the reads of one store, and holds the caches that they share.

    A read uses several transactions. If a message is revised or forgotten between them, the scope's
    epoch changes and the read starts again, so that it never quotes text that has gone.
    """

    def __init__(
        self,
        database: Database,
        count: TokenCounter,
        weights: Weights | None = None,
    ) -> None:
        self._attribute_vectors = AttributeVectors()
        self._database = database
        self._count = count
        self._weights = weights
        self.indexes = IndexCache(database)
        self.shortlist = Shortlister(self.indexes)

    def search(self, request: RetrievalRequest, k: int) -> list[Hit]:
        """Return the `k` messages that best match the request, best first."""
        while True:
            shortlist = self.shortlist(request, 10 * k)
            if not (ranking := self._rank(shortlist)):
                return []
            best = ranking.best_of_each_message()[:k]
            if (excerpts := self._load_excerpts(ranking, best, shortlist)) is not None:
                break
        return list(map(_to_hit, excerpts, ranking.relevance()[best].tolist()))

    def recall(self, request: RetrievalRequest, budget: int) -> Context:
        """Return the context for a request, within a budget of tokens."""
        return self.compose(request, budget).context

    def compose(
        self, request: RetrievalRequest, budget: int, arrange: Rearrange | None = None
    ) -> RecallResult:
        """Build the context for a request, and return it with the ranking behind it.

        `arrange` may reorder or replace the ranked passages before they are packed.
        """
        while True:
            shortlist = self.shortlist(request, budget // 4)
            ranking, candidates, more = self._select_candidates(shortlist, budget)
            excerpts = self._load_excerpts(ranking, candidates, shortlist) if ranking else []
            if excerpts is None:
                continue
            ordered = arrange(excerpts) if arrange else excerpts
            if draft := self._draft_context(request, shortlist, ordered, budget):
                break
        packed = pack_context(
            draft.lines,
            draft.excerpts,
            budget=budget,
            count=self._count,
            home=request.scopes[0],
            wanted={stem(word) for word in shortlist.query.weights},
            more=more,
        )
        quotes_first = sorted(packed.lines, key=lambda line: line.kind != "message")
        citations = [citation for line in quotes_first for citation in line.citations]
        covered = {source for belief in packed.beliefs for source in belief.restated_by}
        covered |= {each.source for each in packed.chosen.values()}
        shown = [at for at, each in enumerate(excerpts) if each.source in covered]
        context = Context(
            text=packed.text,
            tokens=packed.tokens,
            citations=list(dict.fromkeys(citations)),
            sufficiency=ranking.sufficiency(candidates[shown]) if ranking else 0.0,
            truncated=packed.truncated,
            notices=shortlist.notices + draft.notices,
            lines=packed.lines,
        )
        return RecallResult(context, list(packed.chosen.values()), ranking)

    def beliefs(self, request: RetrievalRequest, known_at: int | None) -> list[Belief]:
        """Return the first scope's beliefs that bear on the query, best first."""
        shortlist = self.shortlist(request)
        ranking = self._rank(shortlist)
        seqs = ranking.signals.seq[ranking.best_of_each_message()].tolist() if ranking else []
        with self._database.read(request.scopes[0]) as tx:
            topics = self._select_topics(
                Knowledge(tx, known_at), request, shortlist, seqs[:_MAX_BELIEF_MESSAGES]
            )
        return [belief for topic in topics for belief in topic.beliefs]

    def procedures(self, request: RetrievalRequest, k: int) -> list[Procedure]:
        """Return up to `k` procedures that match the query, best first."""
        [(scope, matched)] = self.shortlist(request).scopes.items()
        with self._database.read(scope) as tx:
            return matching_procedures(tx, matched.procedures, MIN_SCORE_TO_FIND)[:k]

    def resume(self, request: RetrievalRequest, actor: str | None, budget: int) -> Context:
        """Return the context for the start of a conversation. The request's text is not used."""
        sections, notices = [], list[str]()
        for scope in request.scopes:
            with self._database.read(scope) as tx:
                sections.append(
                    resume.gather_sections(Knowledge(tx), request.time, actor, request.scopes[0])
                )
                notices = notices or backlog_notices(tx)
        return resume.pack_sections(sections, budget, self._count, notices)

    def drop_caches(self, scope: str) -> None:
        """Drop everything that is cached in memory for a scope."""
        self.indexes.drop(scope)
        self._attribute_vectors = AttributeVectors()

    def _rank(self, shortlist: Shortlist) -> Ranking | None:
        """Score the shortlist, or return None if it is empty."""
        if shortlist.signals is None:
            return None
        weights = self._weights or load_weights(bool(shortlist.signals.has_vector.any()))
        ranking = Ranking(shortlist.signals, shortlist.query, weights)
        for scope, matched in shortlist.scopes.items():
            ranking.follow_links(scope, matched.links)
        return ranking

    def _select_candidates(
        self, shortlist: Shortlist, budget: int
    ) -> tuple[Ranking | None, Ints, bool]:
        """Return the ranking, more passages than the budget holds, and whether others remain.

        There may be no passages, in which case a belief may still answer the query.
        """
        if not (ranking := self._rank(shortlist)):
            return None, np.zeros(0, np.intp), False
        return ranking, *ranking.select_by_odds_per_token(budget * 3 // 2 + 300)

    def _draft_context(
        self, request: RetrievalRequest, shortlist: Shortlist, excerpts: list[Excerpt], budget: int
    ) -> ContextDraft | None:
        """Add each scope's procedure and beliefs. Return None if an epoch has changed."""
        draft = ContextDraft(excerpts, home=request.scopes[0])
        for scope, matched in shortlist.scopes.items():
            with self.indexes.open(scope) as (tx, index):
                if tx.head.epoch != matched.epoch and tx.head.seq:
                    return None
                for best in matching_procedures(tx, matched.procedures, MIN_SCORE_TO_OFFER)[:1]:
                    fits = fits_procedure_share(budget, self._count)
                    draft.lines.append(procedure_line(best, scope, draft.home, fits))
                if "beliefs" in request.without:
                    continue
                seqs = list(dict.fromkeys(e.message.seq for e in excerpts if e.scope == scope))
                with request.open_knowledge(tx, index) as knowledge:
                    topics = self._select_topics(knowledge, request, shortlist, seqs)
                    find_updates = _update_finder(knowledge, index, shortlist)
                    draft.add_beliefs(knowledge, topics, request.time, find_updates)
        return draft

    def _select_topics(
        self, knowledge: Knowledge, request: RetrievalRequest, shortlist: Shortlist, seqs: list[int]
    ) -> list[QueryTopic]:
        encoded = shortlist.scopes[knowledge.tx.scope].encoded
        compare = partial(self._attribute_vectors.similarities, *encoded) if encoded else None
        return select_topics(knowledge, shortlist.query, request.time, seqs, compare)

    def _load_excerpts(
        self, ranking: Ranking, chosen: Ints, shortlist: Shortlist
    ) -> list[Excerpt] | None:
        """Load the text of the chosen passages. Return None if an epoch has changed."""
        signals = ranking.signals
        scopes, seqs = signals.scope[chosen].tolist(), signals.seq[chosen].tolist()
        stored = {}
        for scope in set(scopes):
            with self.indexes.open(scope) as (tx, index):
                if tx.head.epoch != shortlist.scopes[scope].epoch:
                    return None
                stored[scope] = index.records.messages(
                    tx, {seq for owner, seq in zip(scopes, seqs, strict=True) if owner == scope}
                )
        spans = signals.passage[chosen][["start", "end"]].tolist()
        return [
            Excerpt(scope, stored[scope][seq], *span)
            for scope, seq, span in zip(scopes, seqs, spans, strict=True)
        ]


@dataclass(frozen=True)
class Shortlister:
    """Finds a request's candidate passages, and measures the signals of each."""

    indexes: IndexCache
    warning: FallbackWarning = field(default_factory=FallbackWarning)

    def __call__(self, request: RetrievalRequest, at_least: int = 0) -> Shortlist:
        """Return the shortlist, with room for `at_least` passages from each scope."""
        parts, queries, scopes, notices = [], [], {}, []
        for scope in request.scopes:
            encoder, notice = request.encoders.get(scope, EncoderReadiness(None))
            with self.indexes.open(scope) as (tx, index):
                speakers, vector, encoded = index.named_speakers, None, None
                parsed = query.parse_query(request.text, request.now, speakers, request.date_order)
                if encoder and len(index.vectors):
                    try:
                        vectors.require_same_encoder(tx.head, encoder)
                        vector = encoder.encode_query(parsed.text_to_embed)
                        encoded = (encoder, vector)
                    except EncoderError as error:
                        notice = self.warning.log(error)
                allowed, signals = request.allowed_messages(tx, index), None
                if allowed.any():
                    scan = Scan(index, parsed, vector)
                    signals = gather_signals(scope, scan, allowed, max(at_least, _MIN_SHORTLIST))
                scores = score_procedures(signals) if signals else {}
                scopes[scope] = ScopeMatch(tx.head.epoch, encoded, scores, index.links.values)
            # Procedures are offered, and not quoted.
            if signals and not request.filter.has_kind_filter:
                signals = signals.where(~signals.is_procedure)
            queries.append(parsed)
            if signals:
                parts.append(signals)
            if notice and notice not in notices:
                notices.append(notice)
        return Shortlist(queries[0], Signals.join(parts) if parts else None, scopes, notices)


def _update_finder(
    knowledge: Knowledge, index: ScopeIndex, shortlist: Shortlist
) -> FindUpdates | None:
    """Return the search for later updates. It needs vectors, and a query about the present."""
    if not shortlist.query.asks_present:
        return None
    embedded = shortlist.embedded_passages(knowledge.tx.scope)
    return UpdateFinder(knowledge, index, shortlist.query, embedded).find if embedded else None


def _to_hit(excerpt: Excerpt, score: float) -> Hit:
    message = excerpt.message
    return Hit(
        message_id=message.id,
        scope=excerpt.scope,
        seq=message.seq,
        text=lines.quote_excerpts([excerpt]),
        speaker=message.speaker,
        role=message.role,
        session=message.session,
        at=message.at,
        score=score,
    )


def explain_rank(ranking: Ranking, excerpt: Excerpt) -> RankReason | None:
    """Return why an excerpt ranked where it did, or None if it was not in the ranking."""
    signals = ranking.signals
    start, end = signals.passage["start"], signals.passage["end"]
    is_source = (signals.seq == excerpt.message.seq) & (signals.scope == excerpt.scope)
    found = np.flatnonzero(is_source & (start <= excerpt.start) & (excerpt.start < end))
    if not len(found):
        return None
    at = found[0]
    # Lacking a feature counts too, because the average candidate has some of it.
    parts = {
        name if part[at] else f"lacks: {name}": float(part[at] - part.mean())
        for name, part in ranking.parts.items()
    }
    return RankReason(
        rank=int(np.flatnonzero(ranking.best_first() == at)[0]) + 1,
        score=float(ranking.relevance()[at]),
        parts=dict(sorted(parts.items(), key=lambda pair: -pair[1])),
    )
