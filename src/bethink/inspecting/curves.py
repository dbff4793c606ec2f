"""The values of one attribute, and how likely each was through time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from bethink.language.times import from_microseconds
from bethink.semantic.records import Belief
from bethink.semantic.subject import Subject
from bethink.semantic.track import Track

_MOST_JUMPS = 100  # earlier steps show only as the even samples catch them


class Point(NamedTuple):
    at: datetime
    probability: float


@dataclass(frozen=True)
class Value:
    """One that was held at some time up to a moment."""

    label: str
    belief: Belief | None
    """None if it had ended, or given way to another."""
    last_held: int
    _key: str
    _track: Track

    def curve(self, start: int, end: int, samples: int) -> list[Point]:
        """Sampled evenly, and on both sides of each step, so that a jump is upright."""
        moments = {start + (end - start) * number // samples for number in range(samples + 1)}
        steps = [u.step.at for u in self._track.updates if u.moved and start <= u.step.at <= end]
        moments.update(side for at in steps[-_MOST_JUMPS:] for side in (at - 1, at))
        return [
            Point(from_microseconds(moment), self._track.at(moment).distribution[self._key])
            for moment in sorted(moments)
        ]


def values(subject: Subject, moment: int) -> list[Value]:
    """Those that hold come first, by their probability; then the others, latest first."""

    def rank(value: Value) -> tuple[float, int]:
        return value.belief.probability if value.belief else -1, value.last_held

    found = (value for track in subject.tracks for value in _on(track, subject, moment))
    return sorted(found, key=rank, reverse=True)


def _on(track: Track, subject: Subject, moment: int) -> Iterator[Value]:
    state = track.at(moment)
    held = {
        key: (steps[0], update.step.at)
        for update in track.updates
        if update.step.at <= moment
        for key, steps in update.state.support.items()
    }
    for key, (first, last_held) in held.items():
        belief = subject.belief(state, key) if key in state.support else None
        yield Value(subject.label(first), belief, last_held, key, track)
