"""Whose records a rollout of Codex has. A fork begins with a copy of its parent's, newly dated."""

import re
from datetime import UTC, date
from typing import NamedTuple

from bethink.importers.transcripts.logs import Record
from bethink.importers.transcripts.recording import Thread
from bethink.importers.turns import fingerprint, optional
from bethink.language import times
from bethink.ledger import intake

_TIMED_ID = re.compile(r"([0-9a-f]{8})-([0-9a-f]{4})-7[0-9a-f]{3}-")  # a UUID of version 7
_LONGEST_PAUSE_IN_A_COPY = 1  # seconds
_CHORES = ("compact", "memory_consolidation", "guardian")
"""Subagents that Codex shows a whole conversation to, for its own ends."""


class _Link(NamedTuple):
    thread: Thread
    began: float


class Threads:
    """The file's own thread, then those that it was forked from while their copy lasts."""

    def __init__(self) -> None:
        self._chain: list[_Link] = []
        self._is_fresh = False
        self._last = 0.0

    @property
    def current(self) -> Thread:
        return self._chain[-1].thread

    @property
    def is_only_a_copy(self) -> bool:
        """Where a subagent's copy ends is not always marked, and its prompt is not the user's."""
        own = self._chain[0].thread
        return own.subagent_kind in _CHORES or bool(own.subagent and len(self._chain) > 1)

    def begin(self, meta: Record, at: date | None) -> None:
        link = _Link(_thread(meta), _seconds(at))
        known = [each.thread.session for each in self._chain]
        if link.thread.session not in known:
            # After anything was said, it is that of another file that was joined to this one.
            is_copied = self._is_fresh or len(self._chain) > 1
            self._chain = [*self._chain, link] if is_copied else [link]
            self._is_fresh = True
        elif self._is_fresh:  # of a parent that was known only by its id
            self._chain[known.index(link.thread.session) :] = [link]
        if self._is_fresh and (parent := _name(meta, "forked_from_id")):
            self._chain.append(_Link(Thread(parent, self.current.project), link.began))

    def note_record(self, record: Record, at: date | None) -> None:
        """A copy is written at one go, so a pause ends it."""
        if not self._chain:
            self._chain = [_Link(Thread(fingerprint(record)), _seconds(at))]
        now = _seconds(at)
        if now > max(self._last, self._chain[0].began) + _LONGEST_PAUSE_IN_A_COPY:
            del self._chain[1:]
        self._last = now

    def note_turn(self, id: str) -> None:
        """A turn's id tells when it was really taken: a fork's own are younger than the fork."""
        while len(self._chain) > 1 and 0 < _made(self._chain[-2].thread.session) <= _made(id):
            self._chain.pop()

    def note_speech(self) -> None:
        self._is_fresh = False

    def note_project(self, folder: str) -> None:
        if not self.current.project:
            thread = self.current._replace(project=folder)
            self._chain[-1] = self._chain[-1]._replace(thread=thread)


def _thread(meta: Record) -> Thread:
    """A subagent's `session_id` is its parent's, and its `id` its own."""
    id = _name(meta, "id") or _name(meta, "session_id") or fingerprint(meta)
    thread, source = Thread(id, optional(meta, "cwd", str)), optional(meta, "source", dict)
    if "subagent" not in source and meta.get("thread_source") != "subagent":
        return thread
    kind = _name(source, "subagent") or _name(source.get("subagent"), "other")
    return thread._replace(subagent=id, subagent_kind=kind or _name(meta, "agent_role"))


def _name(record: object, key: str) -> str:
    return intake.name(key, optional(record, key, str))


def _made(id: str) -> int:
    return int(found[1] + found[2], 16) if (found := _TIMED_ID.match(id)) else 0


def _seconds(at: date | None) -> float:
    return times.aware(at, UTC).timestamp() if at else 0.0
