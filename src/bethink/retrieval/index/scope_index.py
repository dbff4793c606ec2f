"""One scope's keywords and vectors as arrays. It follows the store by reading only what is new."""

import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bethink.errors import StoreError
from bethink.knowledge import events
from bethink.knowledge.beliefs import claims
from bethink.knowledge.beliefs.state import Knowledge, KnowledgeCache
from bethink.retrieval.index.arrays import Floats, Growing, Ints, spread
from bethink.retrieval.index.keywords import PASSAGE, TERM, Postings
from bethink.retrieval.index.vectors import COMPONENT
from bethink.storage.db import schema
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import catalogue, entry_rows, links, messages, records
from bethink.storage.ledger.links import Relation
from bethink.storage.ledger.records import StoredMessage

# MERGED working/kept: What reads have loaded of one scope. It is kept with the index, and holds as long as that.

_MAX_BYTES = 1 << 25  # of messages, and again of claims
_BYTES_OF_A_RECORD = 1500  # as Python holds it, beside its text


class Kept:
    def __init__(self) -> None:
        self._messages: OrderedDict[int, StoredMessage] = OrderedDict()
        self._bytes = 0
        self._knowledge: KnowledgeCache | None = None

    @property
    def nbytes(self) -> int:
        return self._bytes + (_BYTES_OF_A_RECORD * self._knowledge.size if self._knowledge else 0)

    def messages(self, tx: Transaction, seqs: set[int]) -> dict[int, StoredMessage]:
        """As `messages.load_all`."""
        kept = self._messages
        new = messages.load_all(tx, {seq for seq in seqs if seq not in kept})
        kept.update(new)
        self._bytes += sum(map(_size, new.values()))
        found = {seq: kept[seq] for seq in seqs}
        for seq in seqs:
            kept.move_to_end(seq)
        while self._bytes > _MAX_BYTES:
            self._bytes -= _size(kept.popitem(last=False)[1])
        return found

    @contextmanager
    def knowledge(self, tx: Transaction) -> Iterator[Knowledge]:
        # Taken out while in use: what was interrupted halfway is not kept.
        known, self._knowledge = self._knowledge, None
        if known is None or not known.follow(tx):
            known = KnowledgeCache(tx)
        yield known
        if _BYTES_OF_A_RECORD * known.size <= _MAX_BYTES:
            self._knowledge = known


def _size(message: StoredMessage) -> int:
    return _BYTES_OF_A_RECORD + len(message.text) + sum(map(len, message.earlier_texts))


# MERGED working/told: Note in an index which messages state a fact or a wish, and the days of their events.

_WISHES = ("instructions", "likes", "dislikes")


def read(tx: Transaction, messages: NDArray[Any], *, after: int) -> None:
    """For those of `Index.messages` that an extractor has read since the entry `after`."""
    told = messages[["has_claim", "has_wish", "has_event", "first_day", "last_day"]]
    targets = entry_rows.extracted_after(tx, after) if after else None
    if targets:
        told[_among(messages, list(targets))] = (False, False, False, 0, 0)
    stated, dated = claims.stated_attributes(tx, targets), events.day_spans(tx, targets)
    told["has_claim"][_among(messages, [seq for seq, _ in stated])] = True
    told["has_wish"][_among(messages, [seq for seq, name in stated if name in _WISHES])] = True
    found = np.array(list(map(tuple, dated)), np.int64).reshape(-1, 3)
    found = found[np.argsort(found[:, 1], kind="stable")]
    seqs, earliest = np.unique(found[:, 0], return_index=True)
    at = _among(messages, seqs)
    told["has_event"][at] = True
    days = found[earliest[seqs.searchsorted(messages["seq"][at])], 1:]
    told["first_day"][at], told["last_day"][at] = days.T


def _among(messages: NDArray[Any], seqs: ArrayLike) -> Ints:
    """The positions of those that the index has, without a pass over all its messages."""
    wanted = np.asarray(seqs, np.int64)
    starts = messages["seq"].searchsorted(wanted)
    return starts[messages["seq"].searchsorted(wanted, "right") > starts]


# MERGED working/threads: Let journal entries share their match with what they rest on, and with what came of them.
#
# "Why did we drop Redis?" matches the decision. Its answer is in words that match nothing.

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


# MERGED working/index: One scope's keywords and vectors as arrays. It follows the store by reading only what is new.

Name = TypeVar("Name", bound=Hashable)

NOBODY = -1
"""In place of a neighbour that a message does not have."""

_STEP = 2000  # rows read at a time
_MAX_RESERVED = 1 << 24  # terms, on a guess
_MESSAGE = np.dtype(
    [
        ("seq", "i8"),
        ("at", "i8"),
        ("speaker", "i4"),
        ("session", "i4"),
        ("previous", "i4"),
        ("next", "i4"),
        ("first_passage", "i4"),
        ("passages", "i4"),
        ("by_user", "?"),
        ("by_system", "?"),
        ("is_procedure", "?"),
        ("has_claim", "?"),
        ("has_wish", "?"),
        ("has_event", "?"),
        ("first_day", "i4"),  # the span of the events that it dates, as ordinals
        ("last_day", "i4"),
    ],
    align=True,
)


class Index:
    """Messages, passages, speakers and sessions are known by their positions in its arrays."""

    def __init__(self, epoch: str) -> None:
        self.epoch = epoch
        self.messages = Growing(_MESSAGE)
        self.passages = Growing(PASSAGE)
        self.passage_message = Growing(np.intp)
        self.postings = Postings()
        self.speakers: dict[str, int] = {}
        self.named_speakers: set[str] = set()
        """Those people and assistants who have a name, and not only a role."""
        self.session_terms = Growing(np.int64)
        self.session_is_dialogue = Growing(np.bool_)
        self.links = Growing(np.intp, 2)
        """Those of the journal, each as the numbers of the later message and the earlier."""
        self.vectors = Growing(np.float32, 0)
        self.vector_passage = Growing(np.intp)
        self.passage_vector = Growing(np.intp)
        """`NOBODY` for a passage that has none."""
        self.vector_sum = np.zeros(0)
        self.kept = Kept()
        self._sessions: dict[str, int] = {}
        self._last_in_session: dict[int, int] = {}
        self._seq = self._revision = 0

    @property
    def nbytes(self) -> int:
        return sum(getattr(part, "nbytes", 0) for part in vars(self).values())

    def catch_up(self, tx: Transaction) -> None:
        """The transaction must be of this index's epoch."""
        if tx.head.revision == self._revision:
            return
        try:
            self._read_keywords(tx)
            self._read_links(tx)
            read(tx, self.messages.values, after=self._seq)
            self._read_vectors(tx)
        except (ValueError, TypeError, IndexError) as error:
            raise StoreError(
                f"The index of scope {tx.scope!r} is damaged ({error}). Run `bethink rebuild`."
            ) from error
        self._seq, self._revision = tx.head.seq, tx.head.revision

    def _read_keywords(self, tx: Transaction) -> None:
        keywords = schema.keywords
        own = tx.select(keywords, "seq", "passages", "terms")
        joined = catalogue.joined(own, keywords, "at", "speaker", "role", "session", "kind")
        first = len(self.messages)
        for rows in batches(tx.walk(joined, keywords, after=self._seq, step=_STEP), _STEP):
            seqs, passages, terms, *sources = zip(*rows, strict=True)
            if not len(self.messages) and len(rows) == _STEP:  # the rest will be much like these
                share = (seqs[-1] - seqs[0] + 1) / (tx.head.seq - seqs[0] + 1)
                likely = int(sum(map(len, terms)) / TERM.itemsize / share)
                self.postings.terms.reserve(min(likely, _MAX_RESERVED))
            self._add_messages(seqs, passages, *sources)
            self._add_passages(b"".join(passages), b"".join(terms), len(self.messages) - len(rows))
        self._link_sessions(first)

    def _add_messages(
        self, seqs: Sequence[int], passages: Sequence[bytes], *sources: Sequence[Any]
    ) -> None:
        """Column by column, since a scope has many messages and few kinds of source."""
        at, speakers, roles, sessions, kinds_ = sources
        added = np.zeros(len(seqs), _MESSAGE)
        added["seq"], added["at"] = seqs, at
        added["previous"] = added["next"] = NOBODY
        added["passages"] = counts = np.array(list(map(len, passages))) // PASSAGE.itemsize
        added["first_passage"] = len(self.passages) + counts.cumsum() - counts
        added["session"] = _numbered(sessions, self._sessions)
        added["speaker"] = _numbered(speakers, self.speakers)
        self.named_speakers |= {
            speaker
            for speaker, role in set(zip(speakers, roles, strict=True))
            if speaker != role and role != "tool"
        }
        sorts: dict[tuple[str, str], int] = {}
        sort = _numbered(list(zip(kinds_, roles, strict=True)), sorts)
        added["by_user"] = np.array([records.is_first_hand(*each) for each in sorts])[sort]
        added["by_system"] = np.array([role == "system" for _, role in sorts])[sort]
        added["is_procedure"] = np.array([kind == records.PROCEDURE for kind, _ in sorts])[sort]
        self.messages.extend(added)

    def _add_passages(self, described: bytes, row_of_terms: bytes, first: int) -> None:
        passages, terms = np.frombuffer(described, PASSAGE), np.frombuffer(row_of_terms, TERM)
        owners = np.repeat(
            np.arange(first, len(self.messages)), self.messages.values["passages"][first:]
        )
        if passages["terms"].sum() != len(terms) or len(owners) != len(passages):
            raise ValueError("its passages and terms disagree")
        self.passages.extend(passages)
        self.passage_message.extend(owners)
        self.passage_vector.extend(np.full(len(passages), NOBODY))
        self.postings.extend(terms, passages["terms"])
        new_sessions = np.zeros(len(self._sessions) - len(self.session_terms))
        self.session_terms.extend(new_sessions)
        self.session_is_dialogue.extend(new_sessions)
        sessions = self.messages.values["session"][owners]
        np.add.at(self.session_terms.values, sessions, passages["terms"])

    def _link_sessions(self, first: int) -> None:
        """System messages and procedures are no turns of a talk, so they are nobody's neighbour."""
        messages = self.messages.values
        added = first + np.flatnonzero(~(messages["by_system"] | messages["is_procedure"])[first:])
        before = []
        for position, session in zip(
            added.tolist(), messages["session"][added].tolist(), strict=True
        ):
            before.append(self._last_in_session.get(session, NOBODY))
            self._last_in_session[session] = position
        messages["previous"][added] = before
        later = added[messages["previous"][added] != NOBODY]
        earlier = messages["previous"][later]
        messages["next"][earlier] = later
        replies = later[messages["speaker"][later] != messages["speaker"][earlier]]
        self.session_is_dialogue.values[messages["session"][replies]] = True

    def _read_links(self, tx: Transaction) -> None:
        new = links.added_after(tx, self._seq, RELATIONS)
        self.links.extend(np.array(new, np.intp).reshape(-1, 2))

    def _read_vectors(self, tx: Transaction) -> None:
        if tx.head.probe is None:
            return
        width = len(tx.head.probe) // 4
        if not len(self.vector_sum):
            self.vectors, self.vector_sum = Growing(np.float32, width), np.zeros(width)
        table, messages = schema.vectors, self.messages.values
        stored = tx.select(table, "seq", "vectors")
        if self._revision:
            new = tx.all(tx.select(table, "seq").where(table.c.revision > self._revision))
            found = tx.among(stored, table.c.seq, sorted(seq for (seq,) in new))
        else:
            self.vectors.reserve(tx.count(table))
            found = tx.walk(stored, table, step=_STEP)
        for rows in batches(found, _STEP):
            seqs, blobs = zip(*rows, strict=True)
            owners = messages[messages["seq"].searchsorted(seqs)]
            counts = np.array(list(map(len, blobs))) // (width * COMPONENT.itemsize)
            if (owners["seq"] != seqs).any() or (counts > owners["passages"]).any():
                raise ValueError("it has vectors of no passage")
            matrix = np.frombuffer(b"".join(blobs), COMPONENT)
            self.vectors.extend(matrix.reshape(counts.sum(), width))
            self.vector_sum += self.vectors.values[-counts.sum() :].sum(axis=0, dtype=np.float64)
            passages = spread(owners["first_passage"], counts)
            self.passage_vector.values[passages] = len(self.vector_passage) + np.arange(
                counts.sum()
            )
            self.vector_passage.extend(passages)


def _numbered(names: Sequence[Name], numbers: dict[Name, int]) -> list[int]:
    """A name that is new gets the next number."""
    for name in dict.fromkeys(names):
        numbers.setdefault(name, len(numbers))
    return list(map(numbers.__getitem__, names))


# MERGED working/cache: The indexes of the scopes that were read last, within a bound on their memory.

MAX_SCOPES = 256
MAX_BYTES = 1 << 30


@dataclass
class _Slot:
    lock: threading.Lock = field(default_factory=threading.Lock)
    index: Index | None = None
    nbytes: int = 0


class IndexCache:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._slots: OrderedDict[str, _Slot] = OrderedDict()

    @contextmanager
    def open(self, scope: str) -> Iterator[tuple[Transaction, Index]]:
        """A snapshot of the scope, and its index as of that snapshot, for this thread alone."""
        slot = self._slot(scope)
        with slot.lock, self._database.read(scope) as tx:
            # Taken out while it changes: an index that was interrupted halfway is not kept.
            index, slot.index = slot.index, None
            if index is None or index.epoch != tx.head.epoch:
                index = Index(tx.head.epoch)
            index.catch_up(tx)
            slot.index, slot.nbytes = index, index.nbytes
            yield tx, index

    def drop(self, scope: str) -> None:
        with self._lock:
            self._slots.pop(scope, None)

    def clear(self) -> None:
        with self._lock:
            self._slots.clear()

    def _slot(self, scope: str) -> _Slot:
        with self._lock:
            slot = self._slots.setdefault(scope, _Slot())
            self._slots.move_to_end(scope)
            while len(self._slots) > 1 and (
                len(self._slots) > MAX_SCOPES
                or sum(each.nbytes for each in self._slots.values()) > MAX_BYTES
            ):
                self._slots.popitem(last=False)
            return slot
