"""Choose excerpts until the budget is spent. The whole text counts, frame and labels too."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from typing import NamedTuple

import numpy as np

from bethink.nlp.embeddings.tokens import CountTokens
from bethink.nlp.text.terms import WORD, terms
from bethink.retrieval.context import lines
from bethink.retrieval.context.beliefs import LeadLine
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.ranking.ranker import Ranking
from bethink.retrieval.records import ContextLine

# MERGED working/packing: Choose excerpts until the budget is spent. The whole text counts, frame and labels too.

_SHORTEST_LINE = 8  # tokens; with less room than this, looking further is not worth the time
_MIN_FOR_BELIEFS = 50
_BELIEFS_SHARE = 40  # and one token in so many


class Packed(NamedTuple):
    text: str
    tokens: int
    lines: list[ContextLine]
    chosen: dict[int, Excerpt]
    """By their positions among the candidates."""
    beliefs: list[LeadLine]
    truncated: bool


def pack(
    beliefs: Sequence[LeadLine],
    candidates: Sequence[Excerpt],
    *,
    budget: int,
    count: CountTokens,
    home: str,
    wanted: Collection[str],
    more: bool,
) -> Packed:
    """Candidates come best first, and `more` says that there are others beyond them.

    If even the best does not fit, it is cut down around the `wanted` terms.
    """
    room = budget - count(lines.render([], truncated=True))
    best = _fill(dict(enumerate(candidates[:1])), room, count, home).values()
    best_tokens = count(lines.render(lines.arrange(best, home), truncated=False))
    leading = _lead(beliefs, room, best_tokens, count)
    said = {source for each in leading for source in each.says_all_of}
    open_to = {at: each for at, each in enumerate(candidates) if each.source not in said}

    def finish(chosen: dict[int, Excerpt]) -> Packed:
        truncated = more or chosen != open_to or len(leading) < sum(b.is_asked for b in beliefs)
        shown = [each.line for each in leading] + lines.arrange(chosen.values(), home)
        text = lines.render(shown, truncated=truncated) if shown else ""
        return Packed(text, count(text) if text else 0, shown, chosen, leading, truncated)

    room = budget - count(lines.render((each.line for each in leading), truncated=more))
    chosen = _fill(open_to, room, count, home)
    packed = finish(chosen)
    while packed.tokens > budget:  # a text's tokens are not quite the sum of its lines' tokens
        if chosen:
            chosen.popitem()
        else:
            leading.pop()
        packed = finish(chosen)
    if 0 in chosen or 0 not in open_to:
        return packed
    low, snippets = 0, _snippets(candidates[0], wanted)
    high = len(snippets)
    while low < high:
        middle = (low + high) // 2
        trial = finish({0: snippets[middle]})
        if trial.tokens <= budget:
            packed, low = trial, middle + 1
        else:
            high = middle
    return packed


def _lead(beliefs: Sequence[LeadLine], room: int, best: int, count: CountTokens) -> list[LeadLine]:
    """Beliefs get a small share, since the words are the evidence.

    One that the query does not ask for must also leave room for the `best` passage.
    """
    leading: list[LeadLine] = []
    share, spent = _MIN_FOR_BELIEFS + room // _BELIEFS_SHARE, 0
    for belief in beliefs:
        total = spent + count(belief.line.text + "\n")
        is_first = all(each.is_offer for each in leading)
        is_due = total <= share or is_first or belief.is_offer
        if total <= room - best * (not belief.is_asked) and is_due:
            leading.append(belief)
            share, spent = share + (total - spent) * belief.is_offer, total
    return leading


def _fill(
    candidates: Mapping[int, Excerpt], room: int, count: CountTokens, home: str
) -> dict[int, Excerpt]:
    chosen: dict[int, Excerpt] = {}
    days: set[date] = set()
    sources: set[tuple[str, int]] = set()
    too_long = math.inf  # characters
    for position, excerpt in candidates.items():
        if room < _SHORTEST_LINE and chosen:
            break
        if len(excerpt.text) > too_long:
            continue
        day = excerpt.message.at.date()
        if excerpt.source in sources:  # A message has its citation and its speaker only once.
            text = lines.message_body([excerpt], home)[1:] + "\n"
        else:
            text = lines.message_line([excerpt], home).text + "\n"
            if day not in days:
                text += lines.heading(day) + "\n"
        if (cost := count(text)) <= room:
            chosen[position] = excerpt
            room -= cost
            days.add(day)
            sources.add(excerpt.source)
        else:  # others may be written in tokens half as dear, but seldom in cheaper ones
            too_long = min(too_long, 2 * len(excerpt.text) * room / cost + _SHORTEST_LINE)
    return chosen


def _snippets(excerpt: Excerpt, wanted: Collection[str]) -> list[Excerpt]:
    """Ever longer parts of the excerpt, around where most of the wanted terms are."""
    words = list(WORD.finditer(excerpt.message.text, excerpt.start, excerpt.end))
    hits = [set(terms(word[0])).intersection(wanted) for word in words]
    anchors = [position for position, hit in enumerate(hits) if hit]
    centre = max(anchors, key=lambda at: len(set().union(*hits[at : at + 12])), default=0)
    snippets = []
    for length in range(min(3, len(words)) or 1, len(words) + 1):
        first = max(0, min(centre - length // 3, len(words) - length))
        snippets.append(
            replace(excerpt, start=words[first].start(), end=words[first + length - 1].end())
        )
    return snippets


# MERGED working/reasons: Why a passage ranked where it did.


@dataclass(frozen=True)
class Reason:
    rank: int
    """1 for the best passage."""
    score: float
    """As `Hit.score`."""
    parts: dict[str, float]
    """By feature, the log odds that it adds beyond the average candidate's. The greatest leads."""


def explain(ranking: Ranking, excerpt: Excerpt) -> Reason | None:
    """None for a passage that was no candidate, and that a belief led to."""
    signals = ranking.signals
    start, end = signals.passage["start"], signals.passage["end"]
    is_source = (signals.seq == excerpt.message.seq) & (signals.scope == excerpt.scope)
    found = np.flatnonzero(is_source & (start <= excerpt.start) & (excerpt.start < end))
    if not len(found):
        return None
    at = found[0]
    parts = {  # to lack a feature counts too, since the average candidate has some of it
        name if part[at] else f"lacks: {name}": float(part[at] - part.mean())
        for name, part in ranking.parts.items()
    }
    return Reason(
        rank=int(np.flatnonzero(ranking.best_first() == at)[0]) + 1,
        score=float(ranking.relevance()[at]),
        parts=dict(sorted(parts.items(), key=lambda pair: -pair[1])),
    )
