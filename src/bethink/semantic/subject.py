"""One attribute of one entity through time, and the records that callers get of it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from functools import cached_property

from bethink.language.times import from_microseconds
from bethink.semantic.attributes import Attribute
from bethink.semantic.claims import Heard
from bethink.semantic.distribution import Distribution
from bethink.semantic.records import OTHER, Belief, Conflict, Delta, Evidence
from bethink.semantic.timeline import RETRACTED, Step
from bethink.semantic.track import State, Track, Update


class Subject:
    def __init__(
        self, entity: str, attribute: Attribute, tracks: Sequence[Track], labels: Mapping[str, str]
    ) -> None:
        self.entity = entity
        self.attribute = attribute
        self.tracks = tracks
        self.updates = sorted(
            (update for track in tracks for update in track.updates), key=lambda u: u.step.order
        )
        self._labels = labels

    def label(self, step: Step) -> str:
        """A value as it was first written in full, or as it was put right."""
        return self._labels.get(step.value, step.heard.claim.value)

    def told_in(self, seqs: Iterable[int]) -> dict[Track, list[Step]]:
        """The steps that these messages made, in the order of the tracks and of their steps."""
        found: dict[Track, list[Step]] = {}
        for number, at in sorted(place for seq in seqs for place in self._places.get(seq, ())):
            track = self.tracks[number]
            found.setdefault(track, []).append(track.updates[at].step)
        return found

    def beliefs(self, moment: int) -> list[Belief]:
        """Each value that is still open, likeliest first."""
        states = (track.at(moment) for track in self.tracks)
        found = [self.belief(state, value) for state in states for value in state.support]
        return sorted(found, key=lambda belief: (belief.probability, belief.since), reverse=True)

    def belief(self, state: State, value: str) -> Belief:
        steps = state.support[value]
        contending = [state.leader, *state.rivals]
        rivals = [state.support[each][0] for each in contending if each and each != value]
        return Belief(
            entity=self.entity,
            attribute=self.attribute.name,
            value=self.label(steps[0]),
            probability=state.distribution[value],
            distribution=self._labelled(state.distribution),
            entropy=state.distribution.entropy,
            since=_when(steps[0]),
            evidence=list({step.heard.seq: _evidence(step.heard) for step in steps}.values()),
            rivals=list(map(self.label, rivals)) if value in contending else [],
        )

    def history(self) -> list[Delta]:
        """The steps that moved the belief, and the claims that a correction retracted."""
        return [self.delta(u) for u in self.updates if u.moved or u.step.kind == RETRACTED]

    def delta(self, update: Update) -> Delta:
        step = update.step
        after = update.state.distribution if update.moved else update.prior
        return Delta(
            entity=self.entity,
            attribute=self.attribute.name,
            value=self.label(step),
            kind=str(step.kind),
            at=_when(step),
            prior=self._labelled(update.prior),
            posterior=self._labelled(after),
            surprise=update.surprise,
            reliability=step.reliability,
            evidence=_evidence(step.heard),
        )

    def conflicts(self, moment: int, *, resolved: bool) -> Iterator[Conflict]:
        """Yield the open conflicts, oldest first, and the closed ones too if `resolved`."""
        for track in self.tracks:
            began, latest = None, State()
            for update in (each for each in track.updates if each.step.at <= moment):
                if update.state.rivals:
                    began, latest = began or update, update.state
                elif began:
                    if resolved:
                        yield self._conflict(latest, began, self.delta(update))
                    began = None
            if began:
                yield self._conflict(track.at(moment), began, None)

    @cached_property
    def _places(self) -> dict[int, list[tuple[int, int]]]:
        """By message, the number of each track that it made a step in, and of that step."""
        places: dict[int, list[tuple[int, int]]] = {}
        for number, track in enumerate(self.tracks):
            for at, update in enumerate(track.updates):
                places.setdefault(update.step.heard.seq, []).append((number, at))
        return places

    def _conflict(self, state: State, began: Update, resolved_by: Delta | None) -> Conflict:
        beliefs = [self.belief(state, value) for value in (state.leader, *state.rivals) if value]
        return Conflict(self.entity, self.attribute.name, beliefs, _when(began.step), resolved_by)

    def _labelled(self, distribution: Distribution) -> dict[str, float]:
        labelled = {OTHER: distribution.other}
        for value, p in distribution.values.items():
            label = self._labels.get(value, value)
            labelled[label] = labelled.get(label, 0.0) + p
        return dict(sorted(labelled.items(), key=lambda item: -item[1]))


def _when(step: Step) -> datetime:
    return from_microseconds(step.at).astimezone(step.heard.said.tzinfo)


def _evidence(heard: Heard) -> Evidence:
    source = (heard.speaker, heard.role, heard.said, heard.extractor)
    return Evidence(heard.message_id, heard.seq, heard.claim.quote, *source)
