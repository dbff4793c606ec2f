"""Let journal entries share their match with what they rest on, and with what came of them.

"Why did we drop Redis?" matches the decision. Its answer is in words that match nothing.
"""

import numpy as np

from bethink.ledger.links import Relation
from bethink.working.arrays import Floats, Ints

RELATIONS = (Relation.REPLACES, Relation.RESULT, Relation.GROUNDS)

_SHARE = 0.7  # of a message's odds, that pass along one link
_STEPS = 3


def inherited(odds: Floats, links: Ints) -> Floats:
    """What each message gets from those before and after it in its threads.

    `links` has a row of two positions for each: the later message, and the earlier. One that has
    many links gives and gets less by each, so that it neither floods nor tops every ranking.
    """
    later, earlier = links.T
    share = _SHARE / np.sqrt(np.bincount(later)[later] * np.bincount(earlier)[earlier])
    total = np.zeros(len(odds))
    for source, target in ((later, earlier), (earlier, later)):
        passing = odds
        for _ in range(_STEPS):
            passing = np.bincount(target, share * passing[source], len(odds)).astype(float)
            total += passing
    return total


def among(seqs: Ints, links: Ints) -> Ints:
    """The links whose ends are both in the sorted `seqs`, as the first positions of those."""
    return seqs.searchsorted(links[np.isin(links, seqs).all(axis=1)])
