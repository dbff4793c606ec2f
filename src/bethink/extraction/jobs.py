"""Work through a scope's queue: read each message, check what was found, and record it."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from bethink.extraction import grounding, merging
from bethink.extraction.projection import EVIDENCE, Facts, is_evidence
from bethink.extraction.turns import Turn
from bethink.ledger import findings, messages
from bethink.ledger.findings import CALLER, ENGLISH, Findings, Reading, plain
from bethink.ledger.kinds import MESSAGE
from bethink.progress import Progress
from bethink.semantic import observations
from bethink.storage import schema
from bethink.storage.database import Database
from bethink.storage.jobs import EXTRACTION, Queue
from bethink.storage.transaction import Transaction

logger = logging.getLogger("bethink")

_BATCH = 256  # messages in one transaction: the most that an interruption loses
_LOOKBACK = 12  # messages that an answer, a pronoun or a correction can reach back


def extract_pending(
    database: Database,
    scope: str,
    progress: Progress,
    limit: int = sys.maxsize,
    queue: Queue = EXTRACTION,
) -> int:
    """Gives the number of messages whose findings changed."""
    done, total, changed = 0, 0, 0
    while True:
        with database.read(scope) as tx:
            if not (queued := queue.next(tx, min(_BATCH, limit - done))):
                return changed
            epoch, total = tx.head.epoch, max(total, done + queue.pending(tx))
            turns, standing = _stretch(tx, queued)
        progress("Reading", done, total)
        found, errors = _read(turns, set(queued))
        with database.write(scope) as tx:
            # In a new epoch these texts may have been corrected or forgotten.
            if tx.head.epoch == epoch:
                passed = [s for s in queued if s <= max(turns, default=s) and s not in errors]
                ours = [seq for seq in EXTRACTION.remove(tx, passed) if seq in found]
                news = (s for s in ours if plain(found[s]) != plain(standing.get(s)))
                changed += commit(tx, {seq: found[seq] for seq in news})
                for seq, error in errors.items():
                    EXTRACTION.fail(tx, seq, error)
                done += len(passed)
        progress("Reading", done, total)


def commit(tx: Transaction, found: Mapping[int, Findings]) -> int:
    findings.append(tx, found)
    Facts().refresh(tx, found)
    merging.merge_the_certain(tx, found)
    return len(found)


def queue_all(tx: Transaction) -> None:
    EXTRACTION.clear(tx)
    read = tx.select(schema.messages, "seq").where(schema.messages.c.role.in_(EVIDENCE))
    EXTRACTION.add(tx, (row.seq for row in tx.all(read)))


def _stretch(tx: Transaction, queued: Sequence[int]) -> tuple[dict[int, Turn], dict[int, Findings]]:
    """The messages from a little before the first that is queued, and their built-in findings."""
    seq, catalogue = schema.messages.c.seq, tx.select(schema.messages, "seq")
    before = catalogue.where(seq < queued[0]).order_by(seq.desc()).limit(_LOOKBACK)
    onward = catalogue.where(seq.between(queued[0], queued[-1])).order_by(seq).limit(2 * _BATCH)
    stored = messages.load(tx, (row.seq for some in (before, onward) for row in tx.all(some)))
    every = findings.load(tx, list(stored.values()))
    readings = [each for each in every if each.known_until is None]
    own, given = (_by_message(readings, name) for name in (ENGLISH, CALLER))
    observed = {seq: found.claims for seq, found in _by_message(every, CALLER).items()}
    turns = {
        n: Turn(message, given.get(n) or own.get(n), observed.get(n, ()))
        for n, message in stored.items()
    }
    return (turns if max(turns, default=0) >= queued[0] else {}), own


def _by_message(readings: Sequence[Reading], extractor: str) -> dict[int, Findings]:
    return {r.message.seq: r.findings for r in readings if r.findings.extractor == extractor}


def _read(
    turns: Mapping[int, Turn], queued: set[int]
) -> tuple[dict[int, Findings], dict[int, str]]:
    found, errors, so_far = {}, {}, list[Turn]()
    for seq, turn in turns.items():
        is_given = turn.findings is not None and turn.findings.extractor == CALLER
        if seq in queued and is_evidence(turn.message) and not is_given:
            try:
                found[seq] = _findings(turn, list(_audible(so_far[-_LOOKBACK:], turn)))
            except Exception as error:  # one message must not bar every read of its scope
                logger.exception("The extractor failed on message [%d].", seq)
                errors[seq] = f"The extractor failed with {type(error).__name__}."
        so_far.append(replace(turn, findings=found[seq]) if seq in found else turn)
    return found, errors


def _audible(earlier: Sequence[Turn], turn: Turn) -> Iterator[Turn]:
    for each in earlier:
        said = each.message
        if (
            said.state != "retracted"
            and said.role != "system"
            and said.kind == MESSAGE
            and said.at <= turn.message.at
        ):
            yield each


def _findings(turn: Turn, earlier: Sequence[Turn]) -> Findings:
    restated = (observations.reworded(each, turn.message.text) for each in turn.observed)
    if claims := list(filter(None, restated)):
        return Findings(ENGLISH, claims=claims)
    from bethink.extraction import english  # late, since a process that only reads never needs it

    found = english.read(turn.message, earlier)
    premises = [each.message for each in earlier if each.message.seq in found.premises]
    return grounding.checked(found, turn.message, lambda _: premises, premises)
