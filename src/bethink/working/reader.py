"""From a request to hits or a context: shortlist, rank, fetch, brief, pack."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from bethink.language.terms import stem
from bethink.language.tokens import CountTokens
from bethink.procedural.records import Procedure
from bethink.semantic.knowledge import Knowledge
from bethink.semantic.records import Belief
from bethink.storage.database import Database
from bethink.working import lines, offers, resuming
from bethink.working.arrays import Ints
from bethink.working.briefing import Briefing, backlog
from bethink.working.cache import IndexCache
from bethink.working.embedder import Embedder
from bethink.working.lines import Excerpt
from bethink.working.meanings import Meanings
from bethink.working.overtaking import Overtaking
from bethink.working.packing import pack
from bethink.working.ranker import Ranking, Weights, shipped
from bethink.working.reasons import Reason, explain
from bethink.working.records import Citation, Context, Hit
from bethink.working.requests import Request
from bethink.working.shortlist import Shortlist, Shortlister
from bethink.working.topics import Topic, relevant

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


class Reader:
    def __init__(
        self,
        database: Database,
        embedder: Embedder,
        count: CountTokens,
        extract: Callable[[str], object],
        weights: Weights | None = None,
    ) -> None:
        self._meanings = Meanings()
        self._database = database
        self._count = count
        self._weights = weights
        self.indexes = IndexCache(database)
        self.shortlist = Shortlister(self.indexes, embedder, extract)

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
            return offers.fitting(tx, matched.procedures, offers.FOUND)[:k]

    def resume(self, request: Request, actor: str | None, budget: int) -> Context:
        gathered, notices = [], list[str]()
        for scope in request.scopes:
            if request.wait:
                self.shortlist.extract(scope)
            with self._database.read(scope) as tx:
                gathered.append(
                    resuming.gather(Knowledge(tx), request.clock, actor, request.scopes[0])
                )
                notices = notices or backlog(tx)
        return resuming.pack(gathered, budget, self._count, notices)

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
                for best in offers.fitting(tx, matched.procedures, offers.OFFERED)[:1]:
                    fits = offers.within_share(budget, self._count)
                    briefing.lines.append(offers.line(best, scope, briefing.home, fits))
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
