"""Run the built-in extractor over a scope's queue, and record findings in the ledger.

Recording findings also updates their projection, and merges any entities that they show to be the
same. The LLM extractor and the claims given by callers are recorded in the same way.
"""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from bethink.extraction.grounding import ground_findings
from bethink.extraction.projection import (
    EVIDENCE_ROLES,
    FindingsProjection,
    is_evidence,
    only_current,
)
from bethink.extraction.reconcile import keep_corrected_claims
from bethink.extraction.turns import Turn
from bethink.knowledge.beliefs import observations
from bethink.knowledge.beliefs.attributes import default_attribute, entity_key
from bethink.knowledge.beliefs.entities import first_mention
from bethink.knowledge.beliefs.identity import EntityMatcher
from bethink.knowledge.beliefs.knowledge import Knowledge
from bethink.nlp.dates.timestamps import to_microseconds
from bethink.nlp.embeddings.encoder import MODEL_THREADS
from bethink.progress import Progress
from bethink.storage.db.database import Database
from bethink.storage.db.jobs import EXTRACTION, REREADING, JobQueue
from bethink.storage.db.transaction import Transaction
from bethink.storage.ledger import catalogue, findings, messages
from bethink.storage.ledger.findings import (
    CALLER_EXTRACTOR,
    ENGLISH_EXTRACTOR,
    ENGLISH_VERSION,
    IDENTITY_EXTRACTOR,
    Alias,
    AliasKind,
    ClaimKind,
    Extraction,
    Findings,
    findings_to_json,
)
from bethink.storage.ledger.projection import reproject
from bethink.storage.ledger.records import MESSAGE

if TYPE_CHECKING:
    from bethink.extraction.reader import MarkedMessage

logger = logging.getLogger("bethink")

_BATCH_MESSAGES = 256  # A batch is one transaction, and so the most that an interruption can lose.
_LOOKBACK_MESSAGES = 12  # How far back an answer, a pronoun or a correction can refer.


class ExtractionProgress(NamedTuple):
    """How many messages are done, how many there are in all, and how many have new findings."""

    done: int = 0
    total: int = 0
    changed: int = 0


def extract_pending(
    database: Database,
    scope: str,
    progress: Progress,
    limit: int = sys.maxsize,
    queue: JobQueue = EXTRACTION,
) -> int:
    """Extract from up to `limit` queued messages, and return how many have new findings."""
    return finish_extraction(extraction_steps(database, scope, limit, queue), progress)


def extraction_steps(
    database: Database, scope: str, limit: int = sys.maxsize, queue: JobQueue = EXTRACTION
) -> Iterator[ExtractionProgress]:
    """Extract from the queued messages, yielding after each so that other work can be interleaved.

    No transaction is open while the generator is suspended.
    """
    done, total, changed = 0, 0, 0
    while True:
        with database.read(scope) as tx:
            if not (queued := queue.next_seqs(tx, min(_BATCH_MESSAGES, limit - done))):
                return
            epoch, total = tx.head.epoch, max(total, done + queue.count_pending(tx))
            turns, previous = _load_turns(tx, queued)
        yield ExtractionProgress(done, total, changed)
        found, errors = dict[int, Findings](), dict[int, str]()
        for seq, outcome in _extract_turns(turns, set(queued)):
            if isinstance(outcome, Findings):
                found[seq] = outcome
            else:
                errors[seq] = outcome
            yield ExtractionProgress(done, total, changed)
        with database.write(scope) as tx:
            # If the epoch has changed, these texts may have been corrected or forgotten.
            if tx.head.epoch == epoch:
                last_loaded = max(turns, default=queued[-1])
                finished = [seq for seq in queued if seq <= last_loaded and seq not in errors]
                changed += _complete_jobs(tx, queue, finished, found, previous)
                for seq, error in errors.items():
                    queue.record_failure(tx, seq, error)
                done += len(finished)
        yield ExtractionProgress(done, total, changed)


def finish_extraction(remaining: Iterator[ExtractionProgress], progress: Progress) -> int:
    """Run the remaining steps of an extraction, and return how many messages have new findings."""
    latest = ExtractionProgress()
    for latest, _ in groupby(remaining):  # Only a change is reported.
        progress("Reading", latest.done, latest.total)
    return latest.changed


def queue_all_messages(tx: Transaction) -> None:
    """Queue all of the scope's user and tool messages, so that they are extracted again."""
    EXTRACTION.clear(tx)
    REREADING.clear(tx)
    EXTRACTION.add(tx, catalogue.iter_seqs(tx, roles=EVIDENCE_ROLES))


def record_findings(tx: Transaction, by_message: Mapping[int, Findings]) -> int:
    """Store each message's findings, update what depends on them, and count the messages."""
    findings.append(tx, by_message)
    FindingsProjection().refresh(tx, by_message)
    merge_certain_matches(tx, by_message)
    return len(by_message)


def merge_certain_matches(tx: Transaction, by_message: Mapping[int, Findings]) -> Knowledge:
    """Merge the entities that new findings prove to be the same, and return the updated knowledge.

    A merge is stored as a finding of the message that led to it, with its evidence as premises. So
    it is withdrawn or destroyed together with any of those messages.
    """
    knowledge, now = Knowledge(tx), to_microseconds(datetime.now(UTC))
    seq_by_entity = {key: seq for seq, found in by_message.items() for key in _entity_keys(found)}
    identified = {
        entity_key(claim.entity)
        for found in by_message.values()
        for claim in found.claims
        if knowledge.vocabulary[claim.attribute].identifying
    }
    knowledge.entities.prefetch(seq_by_entity)
    identity = EntityMatcher(knowledge, now)
    for key, seq in seq_by_entity.items():
        group = knowledge.entities.group(key)
        if match := identity.find_certain_match(group, by_value=key in identified):
            pair = (match.first, match.second)
            premises = {*match.premises, *(first_mention(tx, each.id) for each in pair)} - {seq}
            first, second = map(knowledge.entities.name, pair)
            _record_merge(tx, seq, Alias(first, second, AliasKind.SAME), premises)
            knowledge = Knowledge(tx)
            identity = EntityMatcher(knowledge, now)
    return knowledge


def _load_turns(
    tx: Transaction, queued: Sequence[int]
) -> tuple[dict[int, Turn], dict[int, Findings]]:
    """Return the turns needed to extract a batch, and their current built-in findings.

    The turns begin a little before the first queued message. They stop short of the last if too
    many others lie between, and there are none if no queued message exists any more.
    """
    seqs = catalogue.seqs_before(tx, queued[0], _LOOKBACK_MESSAGES)
    seqs += catalogue.seqs_between(tx, queued[0], queued[-1], 2 * _BATCH_MESSAGES)
    stored = messages.load(tx, seqs)
    extractions = findings.load_extractions(tx, list(stored.values()))
    built_in = _findings_by_message(only_current(extractions), ENGLISH_EXTRACTOR)
    given = _findings_by_message(only_current(extractions), CALLER_EXTRACTOR)
    ever_given = _findings_by_message(extractions, CALLER_EXTRACTOR)
    observed = {seq: found.claims for seq, found in ever_given.items()}
    turns = {
        seq: Turn(message, given.get(seq) or built_in.get(seq), observed.get(seq, ()))
        for seq, message in stored.items()
    }
    return (turns if max(turns, default=0) >= queued[0] else {}), built_in


def _findings_by_message(extractions: Sequence[Extraction], extractor: str) -> dict[int, Findings]:
    return {
        extraction.message.seq: extraction.findings
        for extraction in extractions
        if extraction.findings.extractor == extractor
    }


def _extract_turns(
    turns: Mapping[int, Turn], queued: set[int]
) -> Iterator[tuple[int, Findings | str]]:
    """Yield each queued message's sequence number, with its findings or an error message."""
    from bethink.extraction import reader  # Imported late: a process that only reads can skip it.

    ordered, pool = list(turns.values()), ThreadPoolExecutor(MODEL_THREADS)
    try:
        marked = {
            turn.message.seq: pool.submit(
                reader.mark_message, turn.message, [e.message for e in _earlier_turns(ordered, at)]
            )
            for at, turn in enumerate(ordered)
            if turn.message.seq in queued and _is_to_be_read(turn)
        }
        for at, turn in enumerate(ordered):
            if (seq := turn.message.seq) not in marked:
                continue
            try:
                found = _read_turn(turn, marked[seq].result(), _earlier_turns(ordered, at))
            except Exception as error:  # One bad message must not block every read of its scope.
                logger.exception("The extractor failed on message [%d].", seq)
                yield seq, f"The extractor failed with {type(error).__name__}."
            else:
                ordered[at] = replace(turn, findings=found)
                yield seq, found
    finally:
        pool.shutdown(cancel_futures=True)  # Otherwise Ctrl-C would wait for the other messages.


def _is_to_be_read(turn: Turn) -> bool:
    """Return whether a message is evidence, and its caller has not given its claims outright."""
    is_given = turn.findings is not None and turn.findings.extractor == CALLER_EXTRACTOR
    return is_evidence(turn.message) and not is_given


def _earlier_turns(turns: Sequence[Turn], position: int) -> list[Turn]:
    """Return the recent turns that the turn at a position could be referring to."""
    return [
        earlier
        for earlier in turns[max(position - _LOOKBACK_MESSAGES, 0) : position]
        if earlier.message.state != "retracted"
        and earlier.message.role != "system"
        and earlier.message.kind == MESSAGE
        and earlier.message.at <= turns[position].message.at
    ]


def _read_turn(turn: Turn, marked: "MarkedMessage", earlier: Sequence[Turn]) -> Findings:
    from bethink.extraction import reader

    reworded = (observations.reword_claim(claim, turn.message.text) for claim in turn.observed)
    if claims := list(filter(None, reworded)):
        return Findings(ENGLISH_EXTRACTOR, ENGLISH_VERSION, claims=claims)
    found = reader.read_marks(marked, earlier)
    premises = [each.message for each in earlier if each.message.seq in found.premises]
    return ground_findings(found, turn.message, lambda _: premises, premises)


def _complete_jobs(
    tx: Transaction,
    queue: JobQueue,
    seqs: Sequence[int],
    found: Mapping[int, Findings],
    previous: Mapping[int, Findings],
) -> int:
    """Remove finished jobs, record the findings that have changed, and return their number.

    A job that is no longer queued was finished by another process, so its findings are dropped.
    """
    changed = {}
    for seq in filter(found.__contains__, queue.remove(tx, seqs)):
        old = previous.get(seq)
        new = keep_corrected_claims(tx, found[seq], old) if old and old.claims else found[seq]
        if old is None or findings_to_json(new) != findings_to_json(old):
            changed[seq] = new
    return record_findings(tx, changed)


def _entity_keys(found: Findings) -> list[str]:
    """Return the entities that the claims are about or have as values, ignoring endings."""
    asserted = [claim for claim in found.claims if claim.kind != ClaimKind.ENDING]
    names = [claim.entity for claim in asserted]
    names += (
        claim.value for claim in asserted if default_attribute(claim.attribute).is_of_entities
    )
    return [entity_key(name) for name in names if name]


def _record_merge(tx: Transaction, seq: int, alias: Alias, premises: set[int]) -> None:
    """Add an alias to the automatic merges that are stored under a message."""
    extractions = only_current(
        findings.load_extractions(tx, list(messages.load(tx, [seq]).values()))
    )
    merges = _findings_by_message(extractions, IDENTITY_EXTRACTOR).get(
        seq, Findings(IDENTITY_EXTRACTOR)
    )
    premises = {*merges.premises, *premises} - {0}
    merges = replace(merges, aliases=[*merges.aliases, alias], premises=sorted(premises))
    findings.append(tx, {seq: merges})
    reproject(tx, [seq], [FindingsProjection()])
