"""What a caller is told after `forget` and `erase`."""

from dataclasses import dataclass

from bethink.retrieval.records import Citation

MAX_NAMED = 20


@dataclass(frozen=True)
class Receipt:
    """What `forget` or `erase` destroyed, or in a dry run would. It quotes no message."""

    messages: int
    entries: int
    """The messages, and the entries about them, such as corrections."""
    derived: int
    """Rows of keywords, vectors and the like."""
    repeats: tuple[Citation, ...] = ()
    """Surviving messages that repeat words of the forgotten ones, closest first."""
    truncated: bool = False
    """Whether the search for those met one of its limits, so that there may be more."""
    key_ids: tuple[str, ...] = ()
    """After `erase`, the servers' keys that are in force and still name the scope."""
    retracted: tuple[Citation, ...] = ()
    """Direct replies that repeated the forgotten words. They have left recall, not the ledger."""


def joined(first: Receipt, second: Receipt) -> Receipt:
    repeats = first.repeats + second.repeats
    return Receipt(
        first.messages + second.messages,
        first.entries + second.entries,
        first.derived + second.derived,
        repeats[:MAX_NAMED],
        first.truncated or second.truncated or len(repeats) > MAX_NAMED,
        retracted=first.retracted + second.retracted,
    )
