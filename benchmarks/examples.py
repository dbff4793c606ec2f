"""Questions put to the index, with the passages that answer them marked."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from benchmarks import variations, workspace
from benchmarks.datasets import History
from bethink.evaluation.scores import quotes_evidence
from bethink.evaluation.suites import LabelledQuestion
from bethink.memory.engine import Engine
from bethink.retrieval.index.arrays import Ints
from bethink.retrieval.ranking.query import Query
from bethink.retrieval.ranking.signals import Signals

# Each kind's part in the fit, however many questions it has, with an answer or without one.
_SHARES = {
    "locomo": 1.5,
    "longmemeval": 1.0,
    "beam": 1.0,
    "notes": 0.6,
    "keywords": 0.6,
    "lookups": 0.4,
    "reworded": 0.6,
    "diaries": 0.2,
    "beginnings": 0.6,
    "strangers": 1.0,
    "swapped": 0.8,
    "withheld": 0.8,
}
_FEW = 100  # questions, under which a kind gets less than its part
_BEGINNINGS = 12  # of each history that has more questions than this
_QUESTIONS_IN_A_SUITE = 200  # of each variation, so that no suite's style dominates


@dataclass
class Example:
    kind: str
    fold: int
    signals: Signals
    query: Query
    evidence: list[Ints]
    """For each message of the evidence, the passages of which any one would do."""
    weight: float = 0.0


def varied(histories: list[History]) -> list[History]:
    """With those that are made of them."""
    notes = [variations.as_notes(each) for each in histories if each.suite == "locomo"]
    asked_often = [each for each in histories if len(each.questions) > _BEGINNINGS]
    begun = [made for each in asked_often for made in variations.as_beginnings(each, _BEGINNINGS)]
    return [*histories, *notes, *begun]


def collect(engine: Engine, histories: list[History]) -> list[Example]:
    found = [
        example
        for history in histories
        for kind, question in _questions(history, histories)
        if (example := _example(engine, history, kind, question))
    ]
    sizes = Counter((example.kind, bool(example.evidence)) for example in found)
    for example in found:
        size = max(sizes[example.kind, bool(example.evidence)], _FEW)
        example.weight = _SHARES[example.kind] / size
    return found


def _questions(
    history: History, histories: list[History]
) -> Iterator[tuple[str, LabelledQuestion]]:
    few = max(_QUESTIONS_IN_A_SUITE // sum(h.suite == history.suite for h in histories), 1)
    peers = [
        each
        for each in histories
        if each.fold == history.fold and each.name != history.name and each.suite != "beginnings"
    ]
    yield from ((history.suite, question) for question in history.questions)
    if peers:
        other = peers[histories.index(history) % len(peers)]
        yield from (
            ("strangers", question) for question in variations.strangers(history, other, few)
        )
    if history.suite == "beginnings":
        yield from ((history.suite, question) for question in variations.swapped(history))
        return
    yield from (("keywords", question) for question in list(variations.as_keywords(history))[:few])
    yield from (("lookups", question) for question in variations.lookups(history, few))
    yield from (("reworded", question) for question in variations.reworded(history))
    yield from (("diaries", question) for question in variations.diaries(history, few))
    yield from (("swapped", question) for question in islice(variations.swapped(history), few))
    yield from (("withheld", question) for question in history.questions[:few] if question.evidence)


def _example(
    engine: Engine, history: History, kind: str, question: LabelledQuestion
) -> Example | None:
    sessions = None
    if kind == "withheld":
        sessions = variations.without_its_sessions(history, question)
        question = replace(question, evidence=frozenset())
    shortlist = engine.retriever.shortlist(workspace.request(engine, history, question, sessions))
    if (signals := shortlist.signals) is None:
        return None
    evidence = []
    for id in sorted(question.evidence):
        message = engine.ledger(history.scope).get(id)
        own = np.flatnonzero(signals.seq == message.seq)
        texts = (message.text[a:b] for a, b in signals.passage[own][["start", "end"]].tolist())
        enough = [quotes_evidence(text, message.text, question.answer) for text in texts]
        evidence.append(own[enough] if any(enough) else own)
    if kind == "diaries":  # any line of the day will do
        evidence = [np.concatenate(evidence)]
    return Example(kind, history.fold, signals, shortlist.query, evidence)
