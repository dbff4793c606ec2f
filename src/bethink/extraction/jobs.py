"""Work through a scope's queue: read each message, check what was found, and record it."""

import logging
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from bethink.extraction import grounding
from bethink.extraction.projection import EVIDENCE, Facts, is_evidence
from bethink.extraction.turns import Turn
from bethink.knowledge.beliefs import attributes, observations
from bethink.knowledge.beliefs.attributes import entity_key
from bethink.knowledge.beliefs.entities import first_mention
from bethink.knowledge.beliefs.identity import Identity
from bethink.knowledge.beliefs.state import Knowledge
from bethink.nlp.dates.timestamps import microseconds
from bethink.progress import Progress
from bethink.storage.db.database import Database
from bethink.storage.db.jobs import EXTRACTION, Queue
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import catalogue, findings, messages
from bethink.storage.ledger.findings import (
    CALLER,
    ENGLISH,
    IDENTITY,
    Alias,
    Effect,
    Findings,
    Reading,
    Tie,
    plain,
)
from bethink.storage.ledger.projection import reproject
from bethink.storage.ledger.records import MESSAGE

# MERGED extraction/merging: Record the merges that new findings put beyond doubt.


def merge_the_certain(tx: Transaction, found: Mapping[int, Findings]) -> Knowledge:
    """Gives the knowledge as it then stands.

    A merge is filed under the message that led to it, with its evidence as premises. So it is
    withdrawn or destroyed with any of them.
    """
    knowledge, now = Knowledge(tx), microseconds(datetime.now(UTC))
    touched = {key: seq for seq, each in found.items() for key in _entities(each)}
    identified = {
        entity_key(claim.entity)
        for each in found.values()
        for claim in each.claims
        if knowledge.vocabulary[claim.attribute].identifying
    }
    knowledge.entities.prefetch(touched)
    identity = Identity(knowledge, now)
    for key, seq in touched.items():
        group = knowledge.entities.group(key)
        if match := identity.certain(group, by_value=key in identified):
            pair = (match.first, match.second)
            premises = {*match.premises, *(first_mention(tx, each.id) for each in pair)} - {seq}
            first, second = map(knowledge.entities.name, pair)
            _record(tx, seq, Alias(first, second, Tie.SAME), premises)
            knowledge = Knowledge(tx)
            identity = Identity(knowledge, now)
    return knowledge


def _entities(found: Findings) -> list[str]:
    asserted = [claim for claim in found.claims if claim.kind != Effect.ENDING]
    named = (c.value for c in asserted if attributes.undeclared(c.attribute).is_of_entities)
    return [entity_key(name) for name in (*(claim.entity for claim in asserted), *named) if name]


def _record(tx: Transaction, seq: int, alias: Alias, premises: set[int]) -> None:
    readings = findings.load(tx, list(messages.load(tx, [seq]).values()))
    standing = (each.findings for each in readings if each.known_until is None)
    so_far = next((each for each in standing if each.extractor == IDENTITY), Findings(IDENTITY))
    premises = {*so_far.premises, *premises} - {0}
    merged = replace(so_far, aliases=[*so_far.aliases, alias], premises=sorted(premises))
    findings.append(tx, {seq: merged})
    reproject(tx, [seq], [Facts()])


# MERGED extraction/jobs: Work through a scope's queue: read each message, check what was found, and record it.

if TYPE_CHECKING:
    from bethink.extraction.english import Reader

logger = logging.getLogger("bethink")

_BATCH = 256  # messages in one transaction: the most that an interruption loses
_LOOKBACK = 12  # messages that an answer, a pronoun or a correction can reach back


class Tally(NamedTuple):
    done: int = 0
    total: int = 0
    changed: int = 0


def extract_pending(
    database: Database,
    scope: str,
    progress: Progress,
    limit: int = sys.maxsize,
    queue: Queue = EXTRACTION,
) -> int:
    """Gives the number of messages whose findings changed."""
    return finish(steps(database, scope, limit, queue), progress)


def steps(
    database: Database, scope: str, limit: int = sys.maxsize, queue: Queue = EXTRACTION
) -> Iterator[Tally]:
    """The work, a message at a time. No transaction is open between two steps."""
    done, total, changed = 0, 0, 0
    while True:
        with database.read(scope) as tx:
            if not (queued := queue.next(tx, min(_BATCH, limit - done))):
                return
            epoch, total = tx.head.epoch, max(total, done + queue.pending(tx))
            turns, standing = _stretch(tx, queued)
        yield (tally := Tally(done, total, changed))
        found, errors = dict[int, Findings](), dict[int, str]()
        for seq, outcome in _read(turns, set(queued)):
            if isinstance(outcome, Findings):
                found[seq] = outcome
            else:
                errors[seq] = outcome
            yield tally
        with database.write(scope) as tx:
            # In a new epoch these texts may have been corrected or forgotten.
            if tx.head.epoch == epoch:
                reached = max(turns, default=queued[-1])
                passed = [seq for seq in queued if seq <= reached and seq not in errors]
                ours = [seq for seq in EXTRACTION.remove(tx, passed) if seq in found]
                news = (
                    s for s in ours if s not in standing or plain(found[s]) != plain(standing[s])
                )
                changed += commit(tx, {seq: found[seq] for seq in news})
                for seq, error in errors.items():
                    EXTRACTION.fail(tx, seq, error)
                done += len(passed)
        yield Tally(done, total, changed)


def finish(remaining: Iterator[Tally], progress: Progress) -> int:
    tally = Tally()
    for tally, _ in groupby(remaining):
        progress("Reading", tally.done, tally.total)
    return tally.changed


def commit(tx: Transaction, found: Mapping[int, Findings]) -> int:
    findings.append(tx, found)
    Facts().refresh(tx, found)
    merge_the_certain(tx, found)
    return len(found)


def queue_all(tx: Transaction) -> None:
    EXTRACTION.clear(tx)
    EXTRACTION.add(tx, catalogue.walk(tx, roles=EVIDENCE))


def _stretch(tx: Transaction, queued: Sequence[int]) -> tuple[dict[int, Turn], dict[int, Findings]]:
    """The messages from a little before the first that is queued, and their built-in findings."""
    before = catalogue.before(tx, queued[0], _LOOKBACK)
    stored = messages.load(tx, before + catalogue.between(tx, queued[0], queued[-1], 2 * _BATCH))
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


def _read(turns: Mapping[int, Turn], queued: set[int]) -> Iterator[tuple[int, Findings | str]]:
    """The findings of each message that is due, or why there are none."""
    from bethink.extraction import english  # late, since a process that only reads never needs it

    reader, so_far = english.Reader(), deque[Turn](maxlen=_LOOKBACK)
    for seq, turn in turns.items():
        found = turn.findings
        is_given = found is not None and found.extractor == CALLER
        if seq in queued and is_evidence(turn.message) and not is_given:
            try:
                found = _findings(reader, turn, list(_audible(so_far, turn)))
            except Exception as error:  # one message must not bar every read of its scope
                logger.exception("The extractor failed on message [%d].", seq)
                yield seq, f"The extractor failed with {type(error).__name__}."
            else:
                yield seq, found
        so_far.append(Turn(turn.message, found, turn.observed))


def _audible(earlier: Iterable[Turn], turn: Turn) -> Iterator[Turn]:
    for each in earlier:
        said = each.message
        if (
            said.state != "retracted"
            and said.role != "system"
            and said.kind == MESSAGE
            and said.at <= turn.message.at
        ):
            yield each


def _findings(reader: "Reader", turn: Turn, earlier: Sequence[Turn]) -> Findings:
    restated = (observations.reworded(each, turn.message.text) for each in turn.observed)
    if claims := list(filter(None, restated)):
        return Findings(ENGLISH, claims=claims)
    found = reader.read(turn.message, earlier)
    premises = [each.message for each in earlier if each.message.seq in found.premises]
    return grounding.checked(found, turn.message, lambda _: premises, premises)
