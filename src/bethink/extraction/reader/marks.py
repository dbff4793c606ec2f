"""What the reader's model marks in a message, and how its output is decoded.

The model has two layers of marks, facts and events, which may share words. In each layer, every
token of a value says which attribute it belongs to, and points at the tokens where the value, its
subject, its qualifier and its date are. Each token also has the chances in `FLAGS`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bethink.extraction.reader.windows import Window

Scores = NDArray[np.float32]


class Kind(StrEnum):
    """What a mark says of its value. The values are the letters of `training/LABELS.md`."""

    HOLDS = "s"
    NEW = "c"
    ENDED = "e"
    ALL_ENDED = "a"
    HEDGED = "h"
    CORRECTION = "x"
    BARE_CORRECTION = "b"
    WRONG = "w"


NEW_FACT_KINDS = (Kind.HOLDS, Kind.NEW, Kind.HEDGED)
NEGATIVE_KINDS = (Kind.ENDED, Kind.ALL_ENDED, Kind.WRONG)

LAYERS = {
    "fact": (
        *("name", "age", "birthday", "hometown", "job", "school", "studies", "diet", "commute"),
        *("speaks", "email", "phone_number", "lives_in", "address", "employer", "runs"),
        *("relation", "partner", "manager", "pets", "owns", "uses", "likes", "dislikes"),
        *("practices", "allergic_to", "health", "traits", "plans", "instructions", "decided"),
        "other",
    ),
    "event": ("event", "occasion"),
}
"""The attributes of each layer. The model's first class, before these, means "no mark"."""

KINDS = tuple(Kind)
SUBJECTS = ("speaker", "project", "named")
POINTERS = ("start", "end", "subject", "subject_end", "qualifier", "qualifier_end", "date")
FLAGS = ("quoted", "person", "note", "todo", "reason")

_CORRECTIONS = (Kind.CORRECTION, Kind.BARE_CORRECTION)
_MIN_TOKEN_CHANCE = 0.15
# A value of one of these is a phrase, in which the value of another attribute may stand.
_PHRASES = {"plans", "address", "instructions", "decided"}
_ALIKE = (
    {"likes", "practices"},
    {"owns", "uses"},
    {"health", "allergic_to"},
    {"health", "traits"},
    {"job", "runs"},
    {"instructions", "decided"},
    {"decided", "uses"},
    {"relation", "partner", "manager"},
)


class Words(NamedTuple):
    """The offsets of some words in a message. They are negative for words of its context."""

    start: int
    end: int

    def overlaps(self, other: "Words") -> bool:
        """Return whether the two have a character in common."""
        return self.start < other.end and other.start < self.end


@dataclass(frozen=True)
class Mark:
    """A fact or an event, as the places of its words."""

    attribute: str
    value: Words
    kind: Kind
    subject: Words | str
    """The words that name the subject, or else "speaker" or "project"."""
    qualifier: Words | None = None
    """The words that say what the value is: "sister" for Ines, or "port" for 8080."""
    date: Words | None = None
    is_future: bool = False
    chance: float = 1.0
    """The model's own estimate that the mark is right, before calibration."""
    alternatives: Mapping[str, float] | None = None
    """The chance of each attribute, given that there is a mark here."""


def decode_marks(layer: str, window: Window, classes: Scores, pointers: Scores) -> Iterator[Mark]:
    """Yield the marks in one layer of the model's output, likeliest first.

    Args:
        classes: For each token, the logits of the attribute, the kind, the subject and the tense.
        pointers: For each pointer and token, the logits of the token that it points at.
    """
    names = LAYERS[layer]
    bounds = np.cumsum([len(names) + 1, len(KINDS), len(SUBJECTS)])
    attributes, kinds, subjects, tenses = map(_softmax, np.split(classes, bounds, axis=1))
    marked = 1 - attributes[:, 0]
    marked[[0, window.first - 1]] = 0
    found: list[Mark] = []
    for at in np.argsort(-marked, kind="stable")[: (marked >= _MIN_TOKEN_CHANCE).sum()]:
        chances = dict(zip(names, attributes[at, 1:].tolist(), strict=True))
        attribute = max(chances, key=chances.__getitem__)
        value = _value_words(window, int(at), pointers[0, at], pointers[1, at])
        if any(_repeats(each, attribute, value) for each in found):
            continue
        kind, kind_chance = _choose_kind(kinds[at])
        subject = SUBJECTS[int(subjects[at].argmax())]
        named = _pointed_words(window, pointers[2, at], pointers[3, at], may_be_absent=False)
        alike = alike_attributes(attribute)
        # An ending or a bare value is matched to what was said before, whatever its attribute.
        is_loose = kind in (Kind.ENDED, Kind.WRONG, Kind.BARE_CORRECTION)
        is_there = float(marked[at]) if is_loose else sum(chances[e] for e in sorted(alike))
        mark = Mark(
            attribute,
            value,
            kind,
            named if named and subject == "named" else subject,
            qualifier=_pointed_words(window, pointers[4, at], pointers[5, at]),
            date=_pointed_words(window, pointers[6, at], pointers[6, at]),
            is_future=bool(tenses[at].argmax()),
            chance=is_there * kind_chance * float(subjects[at].max()),
            alternatives={name: chance / float(marked[at]) for name, chance in chances.items()},
        )
        found.append(mark)
        yield mark


def alike_attributes(attribute: str) -> set[str]:
    """Return an attribute, and the others that are often as fair a reading of the same words."""
    return set.union({attribute}, *(each for each in _ALIKE if attribute in each))


def rounded(chance: float) -> float:
    """Return a chance to the nearest twentieth, which is as exact as the model is."""
    return round(20 * chance) / 20


def _softmax(logits: Scores) -> Scores:
    powers = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))


def _choose_kind(chances: Scores) -> tuple[Kind, float]:
    """Return the likeliest kind, with the chance that it is on the right side of true and false."""
    by_kind = dict(zip(KINDS, chances.tolist(), strict=True))
    negative = sum(by_kind[each] for each in NEGATIVE_KINDS)
    # The two kinds of correction are one reading, so neither may lose for being split.
    by_kind[max(_CORRECTIONS, key=by_kind.__getitem__)] = sum(by_kind[e] for e in _CORRECTIONS)
    same_side = [each for each in KINDS if (each in NEGATIVE_KINDS) == (negative > 0.5)]
    return max(same_side, key=by_kind.__getitem__), max(negative, 1 - negative)


def _repeats(earlier: Mark, attribute: str, value: Words) -> bool:
    """Return whether a new mark would only be another reading of an earlier one."""
    is_nested = (earlier.attribute in _PHRASES) != (attribute in _PHRASES)
    return earlier.value.overlaps(value) and (not is_nested or earlier.value == value)


def _value_words(window: Window, at: int, starts: Scores, ends: Scores) -> Words:
    """Return the value around a token. It lies wholly in the context or wholly in the message."""
    low, high = (1, window.first - 1) if at < window.first else (window.first, len(window.tokens))
    first, last = low + int(starts[low : at + 1].argmax()), at + int(ends[at:high].argmax())
    return Words(window.tokens[first].start, window.tokens[last].end)


def _pointed_words(
    window: Window, starts: Scores, ends: Scores, *, may_be_absent: bool = True
) -> Words | None:
    """Return the words that two pointers enclose. Pointing at the start token means none."""
    if may_be_absent and _softmax(starts)[0] > 0.5:
        return None
    positions: Sequence[int] = [at for at in range(1, len(starts)) if at != window.first - 1]
    first = max(positions, key=starts.__getitem__)
    high = window.first - 1 if first < window.first else len(ends)
    last = first + int(ends[first : min(high, first + 8)].argmax())
    return Words(window.tokens[first].start, window.tokens[last].end)
