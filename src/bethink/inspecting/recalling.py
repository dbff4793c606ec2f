"""A context, with why each line is in it and what the whole history would have cost."""

import random
from dataclasses import dataclass

from bethink.inspecting import paging
from bethink.language.tokens import CountTokens
from bethink.ledger import messages
from bethink.ledger.records import Page, StoredMessage
from bethink.storage.transaction import Transaction
from bethink.working.lines import Excerpt
from bethink.working.reader import Recalled
from bethink.working.reasons import Reason
from bethink.working.records import Context

_SAMPLED = 400  # entries
_COUNTED = 1000  # characters of each; the rest is taken to be like them


@dataclass(frozen=True)
class Explained:
    context: Context
    lines: Page[tuple[Excerpt, Reason | None]]
    """Best first. One with no reason is there because a belief cites it."""
    history_tokens: int
    is_estimate: bool


def explain(
    tx: Transaction, recalled: Recalled, count: CountTokens, cursor: str | None
) -> Explained:
    pairs = zip(recalled.excerpts, recalled.reasons, strict=True)
    ranked = sorted(pairs, key=lambda pair: pair[1].rank if pair[1] else float("inf"))
    return Explained(recalled.context, paging.cut(ranked, cursor), *_history(tx, count))


def _history(tx: Transaction, count: CountTokens) -> tuple[int, bool]:
    """From a sample of the entries, which is seeded so that the figure holds still."""
    entries = tx.head.seq
    seqs = random.Random(entries).sample(range(1, entries + 1), min(entries, _SAMPLED))
    lines = [_line(m) for m in messages.load(tx, seqs).values() if m.state != "retracted"]
    tokens = sum(count(line[:_COUNTED]) * max(len(line) / _COUNTED, 1) for line in lines)
    is_estimate = entries > _SAMPLED or any(len(line) > _COUNTED for line in lines)
    return round(tokens * max(entries / _SAMPLED, 1)), is_estimate


def _line(message: StoredMessage) -> str:
    return f"{message.speaker}: {message.text}\n"
