"""bethink's ranking on mem0's scale, with what holds now ahead of what it replaced."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import Any

from bethink import Hit, Memory
from bethink.integrations.mem0.filters import Selection
from bethink.integrations.mem0.records import Record, fetched, listed
from bethink.integrations.mem0.scopes import Collection
from bethink.memory.internal import scratch

_CHECKED = 4000  # tokens of the best messages, in which outdated ones are looked for
_MAX_FETCHED = 500  # hits, one at a time; for more, pages of all the messages are quicker
_OUTDATED = 0.9  # of its score, so that it comes after what replaced it

# Stored text cannot pass for a citation, so this mark is the context's own.
_MARKED = re.compile(r"^\[(\d+)\] .*(?:outdated|retracted), see \[(\d+)\]", re.MULTILINE)


@dataclass(frozen=True)
class Found:
    record: Record
    score: float
    outdated_by: str | None = None

    def shown(self, threshold: float | None) -> dict[str, Any]:
        """With a threshold, also mem0's explanation."""
        shown = {**self.record.shown(), "score": self.score}
        if self.outdated_by:
            shown["outdated_by"] = self.outdated_by
        if threshold is not None:
            shown["score_details"] = {"final_score": self.score, "threshold": threshold}
        return shown


@dataclass
class Search:
    collection: Collection
    query: str
    selection: Selection
    show_expired: bool
    now: str | date | None
    _records: dict[tuple[str, int], Record | None] = field(default_factory=dict)
    _has_met_others: bool = False
    _filters: dict[str, Any] = field(default_factory=dict)

    @property
    def memory(self) -> Memory:
        return self.collection.store

    @property
    def _options(self) -> dict[str, Any]:
        return {**self.selection.narrowing, **self._filters, "now": self.now}

    def best(self, scopes: Sequence[str], most: int, threshold: float) -> list[Found]:
        if not scopes or not most:
            return []
        found = self._current(scopes, most, threshold)
        if self._has_met_others:  # a filter on metadata is slow, so it is used only when needed
            self._filters = self.collection.filters
            found = self._current(scopes, most, threshold)
        if self.show_expired:
            found += self._expired(scopes, most)
        ordered = sorted(found, key=lambda each: -each.score)
        return [each for each in ordered if each.score >= threshold][:most]

    def _current(self, scopes: Sequence[str], most: int, threshold: float) -> list[Found]:
        found = {each.record.place: each for each in self._ranked(scopes, most, threshold)}
        for scope in {scope for scope, _ in found}:
            self._put_current_first(found, scope)
        return list(found.values())

    def _expired(self, scopes: Sequence[str], most: int) -> list[Found]:
        """Expired memories have left the index, so rank them in a temporary store."""
        records = [
            record
            for scope in scopes
            for record in listed(self.memory.scoped(scope), **self.selection.narrowing)
            if record.message.expired and self._passes(record)
        ]
        if not records:
            return []
        by_id = {}
        with scratch(self.memory) as memory:
            for record in records:
                said = record.message
                copy = memory.add(said.text, speaker=said.speaker, role=said.role, at=said.at)
                by_id[copy.id] = record
            hits = memory.search(self.query, k=most, now=self.now)
        return [Found(by_id[hit.message_id], scaled(hit, hits[0])) for hit in hits]

    def _ranked(self, scopes: Sequence[str], most: int, threshold: float) -> list[Found]:
        """Ask for more and more hits, until enough pass the filters that bethink does not have."""
        memory, k, is_listed = self.memory.scoped(scopes[0]), 2 * most, False
        while True:
            hits = memory.search(self.query, k=k, also=scopes[1:], **self._options)
            found: list[Found] = []
            for hit in hits:
                record = self._shown(hit.scope, hit.seq)
                if (score := scaled(hit, hits[0])) < threshold:
                    return found
                if record:
                    found.append(Found(record, score))
                if len(found) == most:
                    return found
            if len(hits) < k:
                return found
            k *= 10
            if k > _MAX_FETCHED and not is_listed:
                most, is_listed = min(most, self._list(scopes)), True
                if not most:
                    return []

    def _put_current_first(self, found: dict[tuple[str, int], Found], scope: str) -> None:
        memory = self.memory.scoped(scope)
        context = memory.recall(self.query, budget=_CHECKED, **self._options)
        successors = {int(old): int(new) for old, new in _MARKED.findall(context.text)}
        if successors:  # one of them may be outdated in turn, and not be in the context
            successors = dict(_displaced(memory, self.query)) | successors
        for seq in [seq for owner, seq in found if owner == scope]:
            passed = {seq}
            while (later := successors.get(seq)) and later not in passed:
                if not (record := self._shown(scope, later)):
                    break
                old, new = found[scope, seq], found.get((scope, later), Found(record, 0))
                if new.score <= old.score:
                    found[scope, later] = replace(new, score=old.score)
                    old = replace(old, score=old.score * _OUTDATED)
                found[scope, seq] = replace(old, outdated_by=record.message.id)
                passed.add(seq := later)

    def _list(self, scopes: Sequence[str]) -> int:
        """Test every message, and count those that pass."""
        for scope in scopes:
            for record in listed(self.memory.scoped(scope), **self.selection.narrowing):
                self._note(record.place, record)
        return sum(record is not None for record in self._records.values())

    def _note(self, place: tuple[str, int], record: Record | None) -> None:
        if record and self.collection.is_foreign(record):
            self._has_met_others = True
        self._records[place] = record if record and self._passes(record) else None

    def _passes(self, record: Record) -> bool:
        is_selected = self.selection.shows(record, expired=self.show_expired)
        return is_selected and self.collection.shows(record)

    def _shown(self, scope: str, seq: int) -> Record | None:
        if (scope, seq) not in self._records:
            self._note((scope, seq), fetched(self.memory.scoped(scope), seq))
        return self._records[scope, seq]


def scaled(hit: Hit, best: Hit) -> float:
    """mem0's thresholds are meant for cosines, which fall off slowly.

    bethink's best score is a probability, near 0.25 when nothing fits, and the others are odds
    against it, so the second of two good answers may have a twentieth of the first's.
    """
    top = max(1 + math.log(max(best.score, 1e-9)) / 1.5, 0.05)
    return float(top * (hit.score / best.score) ** 0.3) if best.score else top


def _displaced(memory: Memory, query: str) -> Iterator[tuple[int, int]]:
    """Each message with a former value of a belief, and the last with its present one."""
    for belief in memory.beliefs(about=query):
        deltas = memory.history(belief.entity, belief.attribute)
        # Where values do not displace each other, no distribution has two of them.
        others = {
            value
            for delta in deltas
            for value in (*delta.prior, *delta.posterior)
            if delta.value == belief.value and value not in (belief.value, *belief.rivals)
        }
        last = belief.evidence[-1].seq
        yield from ((each.evidence.seq, last) for each in deltas if each.value in others)
