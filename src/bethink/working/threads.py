"""Bring along what the best journal entries rest on, and what came of them.

"Why did we drop Redis?" matches the decision. Its answer is in words that match nothing.
"""

from collections.abc import Callable, Sequence

from bethink.language.passages import passages
from bethink.ledger import links, messages
from bethink.ledger.links import Relation
from bethink.storage.transaction import Transaction
from bethink.working.lines import Excerpt

_FOLLOWED = 3  # of the best excerpts
_MOST_LINKED = 3
_RELATIONS = (Relation.REPLACES, Relation.RESULT, Relation.GROUNDS)


def followed(
    tx: Transaction, ranked: Sequence[Excerpt], is_allowed: Callable[[int], bool]
) -> list[Excerpt]:
    """Each linked message comes right after the one that led to it, unless it was higher."""
    best = {each.source: each for each in reversed(ranked)}
    ordered: list[Excerpt] = []
    for each in ranked[:_FOLLOWED]:
        ordered.append(each)
        if each.scope == tx.scope:
            seqs = list(filter(is_allowed, _linked(tx, each)))[:_MOST_LINKED]
            stored = messages.load(tx, seqs)
            for message in (stored[seq] for seq in seqs if seq in stored):
                span = passages(message.text[:5000])[:1]
                opening = [Excerpt(tx.scope, message, s.start, s.end) for s in span]
                ordered += (
                    [best[tx.scope, message.seq]] if (tx.scope, message.seq) in best else opening
                )
    return list({each.place: each for each in (*ordered, *ranked)}.values())


def _linked(tx: Transaction, excerpt: Excerpt) -> list[int]:
    later = links.leading_to(tx, [excerpt.message.seq], *_RELATIONS)[::-1]
    earlier = links.of(excerpt.message, Relation.RESULT, Relation.GROUNDS)
    outcomes = (link.seq for link in later if link.relation != Relation.GROUNDS)
    consequences = (link.seq for link in later if link.relation == Relation.GROUNDS)
    return list(dict.fromkeys([*outcomes, *(link.target for link in earlier), *consequences]))
