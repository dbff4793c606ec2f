"""LoCoMo's token F1, by the rules of its authors' scoring code."""

import re
import string
from collections import Counter
from statistics import fmean

import Stemmer

from bethink.evaluation.suites import Question

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_IGNORED = re.compile(r"\b(?:an?|and|the)\b")
_DECLINES = re.compile("no information available|not mentioned", re.IGNORECASE)


def score(question: Question, answer: str | None) -> float:
    """From 0 to 1. An answer of None is an abstention."""
    if not question.answerable:
        return float(answer is None or bool(_DECLINES.search(answer)))
    if answer is None:
        return 0.0
    if question.category == "multi-hop":  # a list, of which each item finds its best match
        given, wanted = answer.split(","), question.answer.split(",")
        return fmean(max(_overlap(part, item) for part in given) for item in wanted)
    if question.category == "open-domain":  # after a semicolon comes the reasoning
        return _overlap(answer, question.answer.partition(";")[0])
    return _overlap(answer, question.answer)


def _overlap(answer: str, reference: str) -> float:
    given, wanted = _stems(answer), _stems(reference)
    shared = (given & wanted).total()
    return 2 * shared / (given.total() + wanted.total()) if shared else 0.0


def _stems(text: str) -> Counter[str]:
    words = _IGNORED.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()
    stemmer = Stemmer.Stemmer("porter")
    # NLTK, whose variant of Porter's stemmer the authors use, leaves the shortest words alone.
    return Counter(stemmer.stemWord(word) if len(word) > 2 else word for word in words)
