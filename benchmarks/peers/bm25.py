"""Keyword search alone: Okapi BM25 over stemmed words, without function words."""

import math
from collections import Counter, defaultdict
from datetime import datetime

import numpy as np

from benchmarks.peers.packing import ENOUGH, Passages
from bethink import Message
from bethink.evaluation.systems import SystemSetting
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import split_words, stem

_K1, _B = 1.2, 0.75
_WORDS = 100


class BM25:
    def __init__(self, setting: SystemSetting) -> None:
        self._count = setting.count_tokens

    def add_many(self, messages: list[Message]) -> None:
        self._passages = Passages(messages, words=_WORDS)
        bags = [Counter(_terms(item["text"])) for item in self._passages.items()]
        lengths = np.array([bag.total() for bag in bags])
        self._damping = _K1 * (1 - _B + _B * lengths / lengths.mean())
        self._postings: dict[str, dict[int, int]] = defaultdict(dict)
        for number, bag in enumerate(bags):
            for term, times in bag.items():
                self._postings[term][number] = times

    def recall(self, query: str, *, budget: int, now: datetime) -> str:
        scores = np.zeros(len(self._damping))
        for term in sorted(self._postings.keys() & _terms(query)):
            numbers, times = np.array(list(self._postings[term].items())).T
            rarity = math.log(1 + (len(scores) - len(numbers) + 0.5) / (len(numbers) + 0.5))
            scores[numbers] += rarity * times / (times + self._damping[numbers])
        ranking = np.argsort(-scores, kind="stable")[:ENOUGH].tolist()
        return self._passages.packed(ranking, budget, self._count)


def _terms(text: str) -> list[str]:
    return [stem(word) for word in split_words(text) if word not in word_set("function")]
