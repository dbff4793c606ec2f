"""The in-memory index of a scope, and the cache that shares it between reads.

`IndexCache.open` returns a `ScopeIndex` that is up to date with the store. The index reads only
what is new, and is rebuilt when the scope's epoch changes.
"""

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
from bethink.knowledge.beliefs.knowledge import Knowledge, KnowledgeCache
from bethink.retrieval.index.arrays import GrowingArray, Ints, expand_ranges
from bethink.retrieval.index.keywords import PASSAGE_DTYPE, TERM_DTYPE, Postings
from bethink.retrieval.index.vectors import VECTOR_DTYPE
from bethink.storage.db import schema
from bethink.storage.db.database import Database
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import catalogue, entry_rows, links, messages, records
from bethink.storage.ledger.links import LinkRelation
from bethink.storage.ledger.records import StoredMessage

_MAX_RECORD_BYTES = 1 << 25  # for a scope's cached messages, and as much again for its claims
_BYTES_PER_RECORD = 1500  # Python's overhead, in addition to the text

_PREFERENCE_ATTRIBUTES = ("instructions", "likes", "dislikes")

_RANKED_RELATIONS = (LinkRelation.REPLACES, LinkRelation.RESULT, LinkRelation.GROUNDS)

_Name = TypeVar("_Name", bound=Hashable)

NO_POSITION = -1
"""The position of something that does not exist, such as the first message's predecessor."""

_BATCH_ROWS = 2000
_MAX_RESERVED_TERMS = 1 << 24  # that are allocated on an estimate
_MESSAGE_DTYPE = np.dtype(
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
        ("has_preference", "?"),
        ("has_event", "?"),
        ("first_day", "i4"),  # the days of its earliest dated event, as ordinals
        ("last_day", "i4"),
    ],
    align=True,
)

MAX_SCOPES = 256
MAX_BYTES = 1 << 30  # for all cached indexes together


class ScopeIndex:
    """One scope's messages, passages, terms and vectors, as arrays.

    Messages, passages, speakers and sessions are identified by their positions in these arrays.
    """

    def __init__(self, epoch: str) -> None:
        self.epoch = epoch
        self.messages = GrowingArray(_MESSAGE_DTYPE)
        self.passages = GrowingArray(PASSAGE_DTYPE)
        self.passage_message = GrowingArray(np.intp)
        self.postings = Postings()
        self.speakers: dict[str, int] = {}
        self.named_speakers: set[str] = set()
        """The people and assistants who have a name, and not only a role."""
        self.session_terms = GrowingArray(np.int64)
        self.session_is_dialogue = GrowingArray(np.bool_)
        self.links = GrowingArray(np.intp, 2)
        """The journal's links, as the sequence numbers of the later and the earlier message."""
        self.vectors = GrowingArray(np.float32, 0)
        self.vector_passage = GrowingArray(np.intp)
        self.passage_vector = GrowingArray(np.intp)
        """Each passage's row in `vectors`, or `NO_POSITION` if it has none."""
        self.vector_sum = np.zeros(0)
        self.records = RecordCache()
        self._sessions: dict[str, int] = {}
        self._last_in_session: dict[int, int] = {}
        self._seq = self._revision = 0

    @property
    def nbytes(self) -> int:
        """Return an estimate of the memory in use."""
        return sum(getattr(part, "nbytes", 0) for part in vars(self).values())

    def catch_up(self, tx: Transaction) -> None:
        """Load what was stored since the last call. The transaction must be of the same epoch."""
        if tx.head.revision == self._revision:
            return
        try:
            self._read_keywords(tx)
            self._read_links(tx)
            _flag_findings(tx, self.messages.values, after=self._seq)
            self._read_vectors(tx)
        except (ValueError, TypeError, IndexError) as error:
            raise StoreError(
                f"The index of scope {tx.scope!r} is damaged ({error}). Run `bethink rebuild`."
            ) from error
        self._seq, self._revision = tx.head.seq, tx.head.revision

    def _read_keywords(self, tx: Transaction) -> None:
        keywords = schema.keywords
        own = tx.select(keywords, "seq", "passages", "terms")
        joined = catalogue.join_columns(own, keywords, "at", "speaker", "role", "session", "kind")
        first = len(self.messages)
        new = tx.walk(joined, keywords, after=self._seq, step=_BATCH_ROWS)
        for rows in batches(new, _BATCH_ROWS):
            seqs, passages, terms, *sources = zip(*rows, strict=True)
            if not len(self.messages) and len(rows) == _BATCH_ROWS:  # The rest will be similar.
                share = (seqs[-1] - seqs[0] + 1) / (tx.head.seq - seqs[0] + 1)
                estimate = int(sum(map(len, terms)) / TERM_DTYPE.itemsize / share)
                self.postings.terms.reserve(min(estimate, _MAX_RESERVED_TERMS))
            self._add_messages(seqs, passages, *sources)
            self._add_passages(b"".join(passages), b"".join(terms), len(self.messages) - len(rows))
        self._link_sessions(first)

    def _add_messages(
        self, seqs: Sequence[int], passages: Sequence[bytes], *sources: Sequence[Any]
    ) -> None:
        """Append messages column by column, which is fast because they have few kinds of source."""
        at, speakers, roles, sessions, kinds = sources
        added = np.zeros(len(seqs), _MESSAGE_DTYPE)
        added["seq"], added["at"] = seqs, at
        added["previous"] = added["next"] = NO_POSITION
        added["passages"] = counts = np.array(list(map(len, passages))) // PASSAGE_DTYPE.itemsize
        added["first_passage"] = len(self.passages) + counts.cumsum() - counts
        added["session"] = _assign_numbers(sessions, self._sessions)
        added["speaker"] = _assign_numbers(speakers, self.speakers)
        self.named_speakers |= {
            speaker
            for speaker, role in set(zip(speakers, roles, strict=True))
            if speaker != role and role != "tool"
        }
        pairs: dict[tuple[str, str], int] = {}
        pair_of = _assign_numbers(list(zip(kinds, roles, strict=True)), pairs)
        added["by_user"] = np.array([records.is_first_hand(*each) for each in pairs])[pair_of]
        added["by_system"] = np.array([role == "system" for _, role in pairs])[pair_of]
        added["is_procedure"] = np.array([kind == records.PROCEDURE for kind, _ in pairs])[pair_of]
        self.messages.extend(added)

    def _add_passages(self, packed_passages: bytes, packed_terms: bytes, first: int) -> None:
        """Append the passages of the messages from position `first` on."""
        passages = np.frombuffer(packed_passages, PASSAGE_DTYPE)
        terms = np.frombuffer(packed_terms, TERM_DTYPE)
        owners = np.repeat(
            np.arange(first, len(self.messages)), self.messages.values["passages"][first:]
        )
        if passages["terms"].sum() != len(terms) or len(owners) != len(passages):
            raise ValueError("its passages and terms disagree")
        self.passages.extend(passages)
        self.passage_message.extend(owners)
        self.passage_vector.extend(np.full(len(passages), NO_POSITION))
        self.postings.extend(terms, passages["terms"])
        new_sessions = np.zeros(len(self._sessions) - len(self.session_terms))
        self.session_terms.extend(new_sessions)
        self.session_is_dialogue.extend(new_sessions)
        sessions = self.messages.values["session"][owners]
        np.add.at(self.session_terms.values, sessions, passages["terms"])

    def _link_sessions(self, first: int) -> None:
        """Link each new message to its neighbours in its session.

        System messages and procedures are not turns of a conversation, so they are left out.
        """
        messages = self.messages.values
        added = first + np.flatnonzero(~(messages["by_system"] | messages["is_procedure"])[first:])
        before = []
        for position, session in zip(
            added.tolist(), messages["session"][added].tolist(), strict=True
        ):
            before.append(self._last_in_session.get(session, NO_POSITION))
            self._last_in_session[session] = position
        messages["previous"][added] = before
        later = added[messages["previous"][added] != NO_POSITION]
        earlier = messages["previous"][later]
        messages["next"][earlier] = later
        replies = later[messages["speaker"][later] != messages["speaker"][earlier]]
        self.session_is_dialogue.values[messages["session"][replies]] = True

    def _read_links(self, tx: Transaction) -> None:
        new = links.added_after(tx, self._seq, _RANKED_RELATIONS)
        self.links.extend(np.array(new, np.intp).reshape(-1, 2))

    def _read_vectors(self, tx: Transaction) -> None:
        if tx.head.probe is None:
            return
        width = len(tx.head.probe) // 4
        if not len(self.vector_sum):
            self.vectors, self.vector_sum = GrowingArray(np.float32, width), np.zeros(width)
        table, messages = schema.vectors, self.messages.values
        stored = tx.select(table, "seq", "vectors")
        if self._revision:
            new = tx.all(tx.select(table, "seq").where(table.c.revision > self._revision))
            found = tx.where_in(stored, table.c.seq, sorted(seq for (seq,) in new))
        else:
            self.vectors.reserve(tx.count(table))
            found = tx.walk(stored, table, step=_BATCH_ROWS)
        for rows in batches(found, _BATCH_ROWS):
            seqs, blobs = zip(*rows, strict=True)
            owners = messages[messages["seq"].searchsorted(seqs)]
            counts = np.array(list(map(len, blobs))) // (width * VECTOR_DTYPE.itemsize)
            if (owners["seq"] != seqs).any() or (counts > owners["passages"]).any():
                raise ValueError("it has vectors that belong to no passage")
            matrix = np.frombuffer(b"".join(blobs), VECTOR_DTYPE)
            self.vectors.extend(matrix.reshape(counts.sum(), width))
            self.vector_sum += self.vectors.values[-counts.sum() :].sum(axis=0, dtype=np.float64)
            passages = expand_ranges(owners["first_passage"], counts)
            new_rows = len(self.vector_passage) + np.arange(counts.sum())
            self.passage_vector.values[passages] = new_rows
            self.vector_passage.extend(passages)


class RecordCache:
    """The messages and beliefs that reads have loaded. It lasts as long as its scope's index."""

    def __init__(self) -> None:
        self._messages: OrderedDict[int, StoredMessage] = OrderedDict()
        self._bytes = 0
        self._knowledge: KnowledgeCache | None = None

    @property
    def nbytes(self) -> int:
        """Return an estimate of the memory in use."""
        return self._bytes + (_BYTES_PER_RECORD * self._knowledge.size if self._knowledge else 0)

    def messages(self, tx: Transaction, seqs: set[int]) -> dict[int, StoredMessage]:
        """Return messages by sequence number, loading those that are not cached."""
        cached = self._messages
        new = messages.load_required(tx, {seq for seq in seqs if seq not in cached})
        cached.update(new)
        self._bytes += sum(map(_message_bytes, new.values()))
        found = {seq: cached[seq] for seq in seqs}
        for seq in seqs:
            cached.move_to_end(seq)
        while self._bytes > _MAX_RECORD_BYTES:
            self._bytes -= _message_bytes(cached.popitem(last=False)[1])
        return found

    @contextmanager
    def knowledge(self, tx: Transaction) -> Iterator[Knowledge]:
        """Yield the scope's beliefs as of a transaction, reusing what is still valid."""
        # It is removed while in use, so that an interruption cannot leave it half updated.
        knowledge, self._knowledge = self._knowledge, None
        if knowledge is None or not knowledge.advance(tx):
            knowledge = KnowledgeCache(tx)
        yield knowledge
        if _BYTES_PER_RECORD * knowledge.size <= _MAX_RECORD_BYTES:
            self._knowledge = knowledge


@dataclass
class _Slot:
    """One scope's place in the cache, with the lock that a reader of its index holds."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    index: ScopeIndex | None = None
    nbytes: int = 0


class IndexCache:
    """The indexes of the most recently read scopes, within `MAX_SCOPES` and `MAX_BYTES`."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = threading.Lock()
        self._slots: OrderedDict[str, _Slot] = OrderedDict()

    @contextmanager
    def open(self, scope: str) -> Iterator[tuple[Transaction, ScopeIndex]]:
        """Yield a read transaction and the index as of it, which is locked to this thread."""
        slot = self._slot(scope)
        with slot.lock, self._database.read(scope) as tx:
            # It is removed while it changes, so that an interruption cannot leave it half updated.
            index, slot.index = slot.index, None
            if index is None or index.epoch != tx.head.epoch:
                index = ScopeIndex(tx.head.epoch)
            index.catch_up(tx)
            slot.index, slot.nbytes = index, index.nbytes
            yield tx, index

    def drop(self, scope: str) -> None:
        """Discard a scope's index."""
        with self._lock:
            self._slots.pop(scope, None)

    def clear(self) -> None:
        """Discard every index."""
        with self._lock:
            self._slots.clear()

    def _slot(self, scope: str) -> _Slot:
        """Return a scope's slot, evicting the least recently used ones if the cache is full."""
        with self._lock:
            slot = self._slots.setdefault(scope, _Slot())
            self._slots.move_to_end(scope)
            while len(self._slots) > 1 and (
                len(self._slots) > MAX_SCOPES
                or sum(each.nbytes for each in self._slots.values()) > MAX_BYTES
            ):
                self._slots.popitem(last=False)
            return slot


def _flag_findings(tx: Transaction, messages: NDArray[Any], *, after: int) -> None:
    """Record in the index which messages state a fact or a preference, and their events' days.

    Only the messages that were extracted after the ledger entry `after` are updated.
    """
    flags = messages[["has_claim", "has_preference", "has_event", "first_day", "last_day"]]
    targets = entry_rows.extracted_after(tx, after) if after else None
    if targets:
        flags[_find_messages(messages, list(targets))] = (False, False, False, 0, 0)
    stated, dated = claims.stated_attributes(tx, targets), events.day_spans(tx, targets)
    flags["has_claim"][_find_messages(messages, [seq for seq, _ in stated])] = True
    preferences = [seq for seq, name in stated if name in _PREFERENCE_ATTRIBUTES]
    flags["has_preference"][_find_messages(messages, preferences)] = True
    found = np.array(list(map(tuple, dated)), np.int64).reshape(-1, 3)
    found = found[np.argsort(found[:, 1], kind="stable")]
    seqs, earliest = np.unique(found[:, 0], return_index=True)
    at = _find_messages(messages, seqs)
    flags["has_event"][at] = True
    days = found[earliest[seqs.searchsorted(messages["seq"][at])], 1:]
    flags["first_day"][at], flags["last_day"][at] = days.T


def _find_messages(messages: NDArray[Any], seqs: ArrayLike) -> Ints:
    """Return the positions of those messages that the index has, by binary search."""
    wanted = np.asarray(seqs, np.int64)
    starts = messages["seq"].searchsorted(wanted)
    return starts[messages["seq"].searchsorted(wanted, "right") > starts]


def _assign_numbers(names: Sequence[_Name], numbers: dict[_Name, int]) -> list[int]:
    """Return each name's number. A new name is added to `numbers` with the next one."""
    for name in dict.fromkeys(names):
        numbers.setdefault(name, len(numbers))
    return list(map(numbers.__getitem__, names))


def _message_bytes(message: StoredMessage) -> int:
    return _BYTES_PER_RECORD + len(message.text) + sum(map(len, message.earlier_texts))
