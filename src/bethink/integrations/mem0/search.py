"""Rank memories with bethink, score them on mem0's scale, and put current ones before outdated."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from bethink import Hit, Memory
from bethink.integrations.mem0.filters import Mem0Filter
from bethink.integrations.mem0.records import Mem0Record, fetch_record, list_records
from bethink.integrations.mem0.scopes import Mem0Collection
from bethink.memory.internal import open_scratch_memory

_OUTDATED_CHECK_TOKENS = 4000  # The budget of the context in which outdated messages are sought.
_OUTDATED_SCORE_FACTOR = 0.9  # This ranks an outdated memory just after its replacement.
_MAX_HITS_FETCHED_SINGLY = 500  # For more hits, it is quicker to page through all the messages.

# Stored text cannot imitate a citation, so a match is always the context's own annotation.
_OUTDATED_LINE = re.compile(r"^\[(\d+)\] .*(?:outdated|retracted), see \[(\d+)\]", re.MULTILINE)


@dataclass(frozen=True)
class ScoredRecord:
    """A memory that a search found."""

    record: Mem0Record
    score: float
    outdated_by: str | None = None
    """The id of the memory that replaced this one, if any."""

    def to_result(self, *, explain: bool, threshold: float) -> dict[str, Any]:
        """Return the memory as mem0's `search` returns it, with `score_details` if `explain`."""
        result = {**self.record.to_result(), "score": self.score}
        if self.outdated_by:
            result["outdated_by"] = self.outdated_by
        if explain:
            result["score_details"] = {"final_score": self.score, "threshold": threshold}
        return result


@dataclass
class Mem0Search:
    """One search of a collection. It caches the messages that it reads, so run it only once."""

    collection: Mem0Collection
    query: str
    selection: Mem0Filter
    show_expired: bool
    now: str | date | None
    _records: dict[tuple[str, int], Mem0Record | None] = field(default_factory=dict)
    """The messages read so far, by position, with None for those that cannot be results."""
    _saw_other_collection: bool = False
    _collection_filters: dict[str, Any] = field(default_factory=dict)

    def run(self, scopes: Sequence[str], top_k: int, threshold: float) -> list[ScoredRecord]:
        """Return the best `top_k` memories in these scopes that score at least `threshold`."""
        if not scopes or not top_k:
            return []
        found = self._search_unexpired(scopes, top_k, threshold)
        # A filter on metadata is slow, so it is added only if another collection got in the way.
        if self._saw_other_collection:
            self._collection_filters = self.collection.store_filters
            found = self._search_unexpired(scopes, top_k, threshold)
        if self.show_expired:
            found += self._search_expired(scopes, top_k)
        ordered = sorted(found, key=lambda each: -each.score)
        return [each for each in ordered if each.score >= threshold][:top_k]

    @property
    def _store(self) -> Memory:
        return self.collection.store

    @property
    def _options(self) -> dict[str, Any]:
        return {**self.selection.store_filters, **self._collection_filters, "now": self.now}

    def _search_unexpired(
        self, scopes: Sequence[str], top_k: int, threshold: float
    ) -> list[ScoredRecord]:
        found = {each.record.position: each for each in self._rank(scopes, top_k, threshold)}
        for scope in {scope for scope, _ in found}:
            self._promote_replacements(found, scope)
        return list(found.values())

    def _search_expired(self, scopes: Sequence[str], top_k: int) -> list[ScoredRecord]:
        """Rank the expired memories in a temporary store, because they have left the index."""
        records = [
            record
            for scope in scopes
            for record in list_records(self._store.scoped(scope), **self.selection.store_filters)
            if record.message.expired and self._is_selected(record)
        ]
        if not records:
            return []
        by_id = {}
        with open_scratch_memory(self._store) as memory:
            for record in records:
                source = record.message
                copy = memory.add(
                    source.text, speaker=source.speaker, role=source.role, at=source.at
                )
                by_id[copy.id] = record
            hits = memory.search(self.query, k=top_k, now=self.now)
        return [ScoredRecord(by_id[hit.message_id], _scale_score(hit, hits[0])) for hit in hits]

    def _rank(self, scopes: Sequence[str], top_k: int, threshold: float) -> list[ScoredRecord]:
        """Ask for more and more hits, until enough pass the filters that bethink cannot apply."""
        memory = self._store.scoped(scopes[0])
        k = 2 * top_k
        has_loaded_all = False
        while True:
            hits = memory.search(self.query, k=k, also=scopes[1:], **self._options)
            found: list[ScoredRecord] = []
            for hit in hits:
                record = self._fetch_if_selected(hit.scope, hit.seq)
                if (score := _scale_score(hit, hits[0])) < threshold:
                    return found
                if record:
                    found.append(ScoredRecord(record, score))
                if len(found) == top_k:
                    return found
            if len(hits) < k:
                return found
            k *= 10
            if k > _MAX_HITS_FETCHED_SINGLY and not has_loaded_all:
                top_k = min(top_k, self._load_all(scopes))
                has_loaded_all = True
                if not top_k:
                    return []

    def _promote_replacements(self, found: dict[tuple[str, int], ScoredRecord], scope: str) -> None:
        """Mark a scope's outdated results in `found`, and rank their replacements above them."""
        memory = self._store.scoped(scope)
        context = memory.recall(self.query, budget=_OUTDATED_CHECK_TOKENS, **self._options)
        successors = {int(old): int(new) for old, new in _OUTDATED_LINE.findall(context.text)}
        if successors:  # A replacement may itself be outdated, and be missing from the context.
            successors = dict(_find_belief_successors(memory, self.query)) | successors
        for seq in [seq for owner, seq in found if owner == scope]:
            visited = {seq}
            while (later := successors.get(seq)) and later not in visited:
                if not (record := self._fetch_if_selected(scope, later)):
                    break
                old, new = found[scope, seq], found.get((scope, later), ScoredRecord(record, 0))
                if new.score <= old.score:
                    found[scope, later] = replace(new, score=old.score)
                    old = replace(old, score=old.score * _OUTDATED_SCORE_FACTOR)
                found[scope, seq] = replace(old, outdated_by=record.message.id)
                seq = later
                visited.add(seq)

    def _load_all(self, scopes: Sequence[str]) -> int:
        """Cache every message in these scopes, and return how many of them are selected."""
        for scope in scopes:
            for record in list_records(self._store.scoped(scope), **self.selection.store_filters):
                self._cache(record.position, record)
        return sum(record is not None for record in self._records.values())

    def _fetch_if_selected(self, scope: str, seq: int) -> Mem0Record | None:
        if (scope, seq) not in self._records:
            self._cache((scope, seq), fetch_record(self._store.scoped(scope), seq))
        return self._records[scope, seq]

    def _cache(self, position: tuple[str, int], record: Mem0Record | None) -> None:
        if record and self.collection.is_foreign(record):
            self._saw_other_collection = True
        self._records[position] = record if record and self._is_selected(record) else None

    def _is_selected(self, record: Mem0Record) -> bool:
        passes_filter = self.selection.selects(record, show_expired=self.show_expired)
        return passes_filter and self.collection.includes(record)


def _scale_score(hit: Hit, best: Hit) -> float:
    """Return a hit's score on a scale like that of cosines, for which mem0's thresholds are meant.

    Cosines fall off slowly. In contrast, bethink's best score is a probability, near 0.25 when
    nothing matches, and the other scores are odds against the best, so the second of two good
    answers may have a twentieth of the first one's score.
    """
    top = max(1 + math.log(max(best.score, 1e-9)) / 1.5, 0.05)
    return float(top * (hit.score / best.score) ** 0.3) if best.score else top


def _find_belief_successors(memory: Memory, query: str) -> Iterator[tuple[int, int]]:
    """Yield `(old, new)` entry numbers for the beliefs that a query is about.

    `old` is a message that stated a former value, and `new` is the latest for the current value.
    """
    for belief in memory.beliefs(about=query):
        deltas = memory.history(belief.entity, belief.attribute)
        # Values that do not replace each other, such as two pets, never share a distribution.
        former_values = {
            value
            for delta in deltas
            for value in (*delta.prior, *delta.posterior)
            if delta.value == belief.value and value not in (belief.value, *belief.rivals)
        }
        latest = belief.evidence[-1].seq
        yield from ((each.evidence.seq, latest) for each in deltas if each.value in former_values)
