"""Score the beliefs that come of single messages: messy chats, and messages with pasted text.

Each message gets a scope of its own, after the line before it, and its beliefs are read two days
later. The model-written messages in this folder must not be read while the reader is being changed.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from bethink import Belief, Memory
from bethink.extraction.reader.marks import LAYERS, Kind, Mark, alike_attributes
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import extract_terms
from training import corpus
from training.corpus import Example

FOLDER = Path(__file__).parent

_SPEAKER, _SAID = "Noor", datetime(2025, 3, 4, 12, tzinfo=UTC)
_HOLDING = (Kind.HOLDS, Kind.NEW, Kind.CORRECTION, Kind.BARE_CORRECTION)
_OPEN_ATTRIBUTES = ("relation", "partner", "manager", "other", "likes")  # Words name these.


class FactScores(NamedTuple):
    """Shares from 0 to 1. A belief counts from 50%, and for the calibration error from 25%."""

    precision: float
    recall: float
    precision_from_90: float
    calibration_error: float


class PasteScores(NamedTuple):
    """The share of pastes that give the speaker a belief, and of their own facts that are found."""

    leaked: float
    own_facts_found: float


def score_facts(examples: Sequence[Example]) -> FactScores:
    """Compare the beliefs that each message gives with its labels."""
    judged, found, gaps = [], [], defaultdict(list)
    for example, beliefs in _beliefs(examples):
        judged += [(e.probability, _is_right(example, e)) for e in beliefs]
        found += _labels_found(example, beliefs)
    for probability, is_right in judged:
        gaps[min(int(5 * probability), 4)].append(probability - is_right)
    return FactScores(
        precision=fmean(is_right for p, is_right in judged if p >= 0.5),
        recall=fmean(found),
        precision_from_90=fmean(is_right for p, is_right in judged if p >= 0.9),
        calibration_error=sum(abs(sum(each)) for each in gaps.values()) / len(judged),
    )


def score_pastes() -> PasteScores:
    """A paste leaks if the speaker has a belief, of any probability, whose value is only in it."""
    leaked, found = [], []
    for example, beliefs in _beliefs(list(corpus.read_messages(FOLDER / "pastes.txt"))):
        own = example.text
        for start, end in reversed(example.flags["quoted"]):
            own = f"{own[:start]} {own[end:]}"
        held = [each for each in beliefs if each.entity == _SPEAKER]
        leaked.append(any(not _terms(each.value) <= _terms(own) for each in held))
        found += _labels_found(example, beliefs)
    return PasteScores(fmean(leaked), fmean(found))


def messy_examples() -> list[Example]:
    """Return the held-out chats."""
    return [e for path in sorted(FOLDER.glob("messy-*.txt")) for e in corpus.read_messages(path)]


def _beliefs(examples: Sequence[Example]) -> Iterator[tuple[Example, list[Belief]]]:
    with Memory(":memory:", encoder=None) as store:
        for number, example in enumerate(examples):
            memory = store.scoped(str(number))
            if example.context.text.strip():
                speaker = _SPEAKER if example.context.is_own else "Eli"
                memory.add(example.context.text, speaker=speaker, at=_SAID - timedelta(minutes=1))
            seq = memory.add(example.text, speaker=_SPEAKER, at=_SAID).seq
            beliefs = memory.beliefs(as_of=_SAID + timedelta(days=2), min_probability=0.25)
            yield example, [each for each in beliefs if any(e.seq == seq for e in each.evidence)]


def _labels_found(example: Example, beliefs: Sequence[Belief]) -> list[bool]:
    """Return whether each firm label of a fact that holds is believed."""
    facts = (e for e in example.marks if e.attribute in LAYERS["fact"] and e.kind in _HOLDING)
    return [
        any(each.probability >= 0.5 and _matches(example, label, each) for each in beliefs)
        for label in facts
        if label.chance == 1 and (label.attribute == "plans" or not label.is_future)
    ]


def _is_right(example: Example, belief: Belief) -> bool:
    labels = (each for each in example.marks if each.kind in (*_HOLDING, Kind.HEDGED))
    return any(_matches(example, each, belief) for each in labels)


def _matches(example: Example, label: Mark, belief: Belief) -> bool:
    """Return whether a belief has a label's subject and attribute, and a word of its value."""
    is_open = belief.attribute not in LAYERS["fact"] and label.attribute in _OPEN_ATTRIBUTES
    is_speakers = belief.entity == _SPEAKER
    return (
        (is_open or belief.attribute in alike_attributes(label.attribute))
        and (label.subject == "project" or is_speakers == (label.subject == "speaker"))
        and not _terms(belief.value).isdisjoint(_terms(example.words(label.value)))
    )


def _terms(text: str) -> set[str]:
    return set(extract_terms(text)) - word_set("function")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="a folder with facts-dev.jsonl")
    data = parser.parse_args().data
    results: dict[str, FactScores | PasteScores] = {
        "messy chats": score_facts(messy_examples()),
        "pastes": score_pastes(),
    }
    if data:
        results["public messages"] = score_facts(corpus.load_calibration_examples(data))
    for name, scores in results.items():
        shares = (f"{key.replace('_', ' ')} {value:.1%}" for key, value in scores._asdict().items())
        print(f"{name}: {', '.join(shares)}")


if __name__ == "__main__":
    main()
