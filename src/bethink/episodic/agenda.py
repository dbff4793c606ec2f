"""What an agent left unfinished, and what it has decided, newest first."""

from collections.abc import Iterator
from itertools import islice

from sqlalchemy import true

from bethink.episodic import journal
from bethink.episodic.journal import SUCCESS, JournalEntry
from bethink.language.terms import fold
from bethink.ledger import kinds, links, messages
from bethink.ledger.links import Relation
from bethink.storage import schema
from bethink.storage.transaction import Condition, Select, Transaction, batches

_KNOWN = schema.messages.c
_RECENT = 200  # actions, beyond which a failure is taken as got over


def open_work(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """Actions with no result yet, then recent failures that nothing has made good."""
    is_open = _KNOWN.outcome.is_(None) & _KNOWN.seq.not_in(_targets(tx, Relation.RESULT))
    yield from _latest(tx, kinds.ACTION, *_by(actor), is_open)
    yield from _failed(tx, actor)


def decisions(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """Those that no later one replaces or undoes. The user's bind every actor."""
    whose = [each | (_KNOWN.role == "user") for each in _by(actor)]
    stands = _KNOWN.seq.not_in(_targets(tx, Relation.REPLACES))
    for each in _latest(tx, kinds.DECISION, *whose, stands):
        if not any(links.of(each, Relation.APPROVES)) and not _is_undone(tx, each):
            yield each


def _is_undone(tx: Transaction, decision: JournalEntry) -> bool:
    """It retired a procedure that was approved again."""
    retired = [link.target for link in links.of(decision, Relation.RETIRES)]
    return any(e.seq > decision.seq for e in links.leading_to(tx, retired, Relation.APPROVES))


def _failed(tx: Transaction, actor: str | None) -> Iterator[JournalEntry]:
    """A failure is made good by a later success of the same action, or of one that rests on it."""
    recent = list(islice(_latest(tx, kinds.ACTION), _RECENT))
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


def _targets(tx: Transaction, relation: Relation) -> Select:
    link = schema.links.c
    return tx.select(schema.links, "target").where(link.relation == relation, link.stands == true())


def _latest(tx: Transaction, kind: str, *conditions: Condition) -> Iterator[JournalEntry]:
    """A tool's text may be a stranger's, so it neither sets a task nor ends one."""
    statement = tx.select(schema.messages, "seq").where(_KNOWN.kind == kind, _KNOWN.role != "tool")
    rows = tx.all(statement.where(*conditions).order_by(_KNOWN.at.desc(), _KNOWN.seq.desc()))
    for seqs in batches((row.seq for row in rows), 100):
        stored = messages.load_all(tx, set(seqs))
        yield from journal.entries(tx, [stored[n] for n in seqs if stored[n].state != "retracted"])
