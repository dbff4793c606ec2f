"""Choose the lines that fit in a context's budget.

The whole text counts against the budget, including its frame, headings and labels.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from bethink.nlp.embeddings.tokens import TokenCounter
from bethink.nlp.text.terms import WORD, extract_terms
from bethink.retrieval.context import lines
from bethink.retrieval.context.beliefs import LeadLine
from bethink.retrieval.context.lines import Excerpt
from bethink.retrieval.records import ContextLine

_MIN_LINE_TOKENS = 8  # With less room than this, it is not worth looking further.
_BASE_BELIEF_TOKENS = 50  # Beliefs get this many tokens, plus a fortieth of the room.
_BELIEF_SHARE_DIVISOR = 40


class PackedContext(NamedTuple):
    """The text of a context, and what was chosen for it."""

    text: str
    tokens: int
    lines: list[ContextLine]
    chosen: dict[int, Excerpt]
    """The quoted excerpts, by their positions among the candidates."""
    beliefs: list[LeadLine]
    truncated: bool


def pack_context(
    beliefs: Sequence[LeadLine],
    candidates: Sequence[Excerpt],
    *,
    budget: int,
    count: TokenCounter,
    home: str,
    wanted: Collection[str],
    more: bool,
) -> PackedContext:
    """Fit leading lines and excerpts into a budget of tokens.

    The candidates come best first, and `more` says that there are others beyond them. If even the
    best one does not fit, it is cut down to the part around the `wanted` terms.
    """
    room = budget - count(lines.render_context([], truncated=True))
    best = _choose_excerpts(dict(enumerate(candidates[:1])), room, count, home).values()
    best_tokens = count(lines.render_context(lines.arrange_lines(best, home), truncated=False))
    leading = _choose_leading(beliefs, room, best_tokens, count)
    restated = {source for each in leading for source in each.restated_by}
    eligible = {at: each for at, each in enumerate(candidates) if each.source not in restated}

    def assemble(chosen: dict[int, Excerpt]) -> PackedContext:
        truncated = more or chosen != eligible or len(leading) < sum(b.is_asked for b in beliefs)
        shown = [each.line for each in leading] + lines.arrange_lines(chosen.values(), home)
        text = lines.render_context(shown, truncated=truncated) if shown else ""
        return PackedContext(text, count(text) if text else 0, shown, chosen, leading, truncated)

    room = budget - count(lines.render_context((each.line for each in leading), truncated=more))
    chosen = _choose_excerpts(eligible, room, count, home)
    packed = assemble(chosen)
    while packed.tokens > budget:  # A text may have more tokens than the sum of its lines.
        if chosen:
            chosen.popitem()
        else:
            leading.pop()
        packed = assemble(chosen)
    if 0 in chosen or 0 not in eligible:
        return packed
    # The best passage did not fit, so search for the longest part of it that does.
    low, snippets = 0, _snippets(candidates[0], wanted)
    high = len(snippets)
    while low < high:
        middle = (low + high) // 2
        trial = assemble({0: snippets[middle]})
        if trial.tokens <= budget:
            packed, low = trial, middle + 1
        else:
            high = middle
    return packed


def _choose_leading(
    beliefs: Sequence[LeadLine], room: int, best_tokens: int, count: TokenCounter
) -> list[LeadLine]:
    """Choose the leading lines. Beliefs get a small share, because quotations are the evidence.

    The first belief may exceed that share. One that the query does not ask for must leave room for
    the best passage.
    """
    leading: list[LeadLine] = []
    share, spent = _BASE_BELIEF_TOKENS + room // _BELIEF_SHARE_DIVISOR, 0
    for belief in beliefs:
        total = spent + count(belief.line.text + "\n")
        limit = room if belief.is_asked else room - best_tokens
        is_first = all(each.is_procedure for each in leading)
        if total <= limit and (total <= share or is_first or belief.is_procedure):
            leading.append(belief)
            if belief.is_procedure:
                share += total - spent
            spent = total
    return leading


def _choose_excerpts(
    candidates: Mapping[int, Excerpt], room: int, count: TokenCounter, home: str
) -> dict[int, Excerpt]:
    """Take each candidate in turn if it fits in the room that is left."""
    chosen: dict[int, Excerpt] = {}
    days: set[date] = set()
    sources: set[tuple[str, int]] = set()
    too_long = math.inf  # characters
    for position, excerpt in candidates.items():
        if room < _MIN_LINE_TOKENS and chosen:
            break
        if len(excerpt.text) > too_long:
            continue
        day = excerpt.message.at.date()
        if excerpt.source in sources:  # A message has its citation and its speaker only once.
            text = lines.message_body([excerpt], home)[1:] + "\n"
        else:
            text = lines.message_line([excerpt], home).text + "\n"
            if day not in days:
                text += lines.day_heading(day) + "\n"
        if (cost := count(text)) <= room:
            chosen[position] = excerpt
            room -= cost
            days.add(day)
            sources.add(excerpt.source)
        else:
            # Avoid counting the tokens of excerpts that cannot fit. Another text may have twice as
            # many characters per token as this one, but seldom more.
            too_long = min(too_long, 2 * len(excerpt.text) * room / cost + _MIN_LINE_TOKENS)
    return chosen


def _snippets(excerpt: Excerpt, wanted: Collection[str]) -> list[Excerpt]:
    """Return ever longer parts of the excerpt, around the densest group of wanted terms."""
    words = list(WORD.finditer(excerpt.message.text, excerpt.start, excerpt.end))
    hits = [set(extract_terms(word[0])).intersection(wanted) for word in words]
    anchors = [position for position, hit in enumerate(hits) if hit]
    centre = max(anchors, key=lambda at: len(set().union(*hits[at : at + 12])), default=0)
    snippets = []
    for length in range(min(3, len(words)) or 1, len(words) + 1):
        first = max(0, min(centre - length // 3, len(words) - length))
        snippets.append(
            replace(excerpt, start=words[first].start(), end=words[first + length - 1].end())
        )
    return snippets
