"""What an agent left unfinished, and what it has decided, newest first."""

from collections.abc import Iterator

from sqlalchemy import true

from bethink.episodic import journal
from bethink.episodic.journal import SUCCESS, JournalEntry
from bethink.language.terms import fold
from bethink.ledger import kinds, links, messages
from bethink.ledger.links import Relation
from bethink.storage import schema
from bethink.storage.transaction import Condition, Transaction

_KNOWN = schema.messages.c
_RECENT = 200  # actions, beyond which a failure is taken as got over


def open_work(tx: Transaction, actor: str | None, most: int) -> list[JournalEntry]:
    """Actions with no result yet, then recent failures that nothing has made good."""
    answered = tx.select(schema.links, "target").where(
        schema.links.c.relation == Relation.RESULT, schema.links.c.stands == true()
    )
    is_open = _KNOWN.outcome.is_(None) & _KNOWN.seq.not_in(answered)
    unfinished = _latest(tx, kinds.ACTION, most, *_by(actor), is_open)
    return [*unfinished, *_failed(tx, actor)][:most]


def decisions(tx: Transaction, actor: str | None, most: int) -> list[JournalEntry]:
    """Those that no later one replaces. The user's bind every actor."""
    whose = [each | (_KNOWN.role == "user") for each in _by(actor)]
    found = _latest(tx, kinds.DECISION, 2 * most, *whose, _KNOWN.role != "tool")
    replacing = links.leading_to(tx, (each.seq for each in found), Relation.REPLACES)
    over = {link.target for link in replacing}
    own = (each for each in found if not any(links.of(each, Relation.APPROVES)))
    return [each for each in own if each.seq not in over][:most]


def _failed(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """A failure is made good by a later success of the same action, or of one that rests on it."""
    recent = _latest(tx, kinds.ACTION, _RECENT)
    results = links.leading_to(tx, (each.seq for each in recent), Relation.RESULT)
    action_of = {link.seq: link.target for link in results}
    tried_again, followed_up = set[str](), set[int]()
    for each in recent:
        deed = repr((each.text, each.details.get("tool"), each.details.get("arguments")))
        is_ours = actor is None or fold(each.actor) == fold(actor)
        is_over = deed in tried_again or each.seq in followed_up
        if is_ours and journal.is_failure(each) and not is_over:
            yield each
        tried_again.add(deed)
        if each.outcome == SUCCESS or is_over:
            followed_up |= {action_of.get(seq, seq) for seq in each.based_on}


def _by(actor: str | None) -> list[Condition]:
    return [] if actor is None else [_KNOWN.actor == fold(actor)]


def _latest(tx: Transaction, kind: str, most: int, *conditions: Condition) -> list[JournalEntry]:
    statement = tx.select(schema.messages, "seq").where(_KNOWN.kind == kind, *conditions)
    rows = tx.all(statement.order_by(_KNOWN.at.desc(), _KNOWN.seq.desc()).limit(most))
    stored = messages.load_all(tx, {row.seq for row in rows})
    return journal.entries(tx, [stored[r.seq] for r in rows if stored[r.seq].state != "retracted"])
