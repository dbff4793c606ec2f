"""One scope's keywords and vectors as arrays. It follows the store by reading only what is new."""

from collections.abc import Sequence

import numpy as np

from bethink.errors import StoreError
from bethink.ledger import kinds
from bethink.ledger.chain import Kind
from bethink.storage import schema
from bethink.storage.transaction import Row, Transaction, batches
from bethink.working import threads
from bethink.working.arrays import Growing
from bethink.working.keywords import PASSAGE, TERM
from bethink.working.postings import Postings
from bethink.working.vectors import COMPONENT

NOBODY = -1
"""In place of a neighbour that a message does not have."""

_NOTHING_TOLD = (False, False, 0, 0)
_STEP = 5000  # rows read at a time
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
        self.passage_end = Growing(np.int64)
        """Where in `postings` the terms of each passage end."""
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
        self.vector_sum = np.zeros(0)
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
            self._read_findings(tx)
            self._read_vectors(tx)
        except (ValueError, TypeError, IndexError) as error:
            raise StoreError(
                f"The index of scope {tx.scope!r} is damaged ({error}). Run `bethink rebuild`."
            ) from error
        self._seq, self._revision = tx.head.seq, tx.head.revision

    def _read_keywords(self, tx: Transaction) -> None:
        keywords, messages = schema.keywords, schema.messages
        joined = (
            tx.select(keywords, "seq", "passages", "terms")
            .join(
                messages,
                (messages.c.scope == keywords.c.scope) & (messages.c.seq == keywords.c.seq),
            )
            .add_columns(
                messages.c.at,
                messages.c.speaker,
                messages.c.role,
                messages.c.session,
                messages.c.kind,
            )
        )
        for rows in batches(tx.walk(joined, keywords, after=self._seq, step=_STEP), _STEP):
            first = len(self.messages)
            self._add_messages(rows)
            self._add_passages(rows, first)
            self._link_sessions(first)

    def _add_messages(self, rows: Sequence[Row]) -> None:
        described, first_passage = [], len(self.passages)
        for seq, passages, _, at, speaker, role, session, kind in rows:
            if speaker != role and role != "tool":
                self.named_speakers.add(speaker)
            who = self.speakers.setdefault(speaker, len(self.speakers))
            where = self._sessions.setdefault(session, len(self._sessions))
            count = len(passages) // PASSAGE.itemsize
            what = (role == "system", kind == kinds.PROCEDURE)
            source = (kinds.is_first_hand(kind, role), *what, *_NOTHING_TOLD)
            described.append((seq, at, who, where, NOBODY, NOBODY, first_passage, count, *source))
            first_passage += count
        self.messages.extend(np.array(described, _MESSAGE))

    def _add_passages(self, rows: Sequence[Row], first: int) -> None:
        passages = np.frombuffer(b"".join(row.passages for row in rows), PASSAGE)
        terms = np.frombuffer(b"".join(row.terms for row in rows), TERM)
        owners = np.repeat(
            np.arange(first, len(self.messages)), self.messages.values["passages"][first:]
        )
        if passages["terms"].sum() != len(terms) or len(owners) != len(passages):
            raise ValueError("its passages and terms disagree")
        self.passages.extend(passages)
        self.passage_message.extend(owners)
        self.passage_end.extend(len(self.postings.terms) + passages["terms"].cumsum(dtype=np.int64))
        self.postings.terms.extend(terms)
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
        links = schema.links
        new = tx.select(links, "seq", "target").where(links.c.seq > self._seq)
        rows = tx.all(new.where(links.c.relation.in_(threads.RELATIONS)))
        self.links.extend(np.array(sorted(map(tuple, rows)), np.intp).reshape(-1, 2))

    def _read_findings(self, tx: Transaction) -> None:
        """Of the messages that an extractor has read since."""
        entries, messages = schema.entries, self.messages.values
        new = tx.select(entries, "target").where(entries.c.seq > self._seq)
        targets = [row.target for row in tx.all(new.where(entries.c.kind == Kind.EXTRACTION))]
        at = np.flatnonzero(np.isin(messages["seq"], targets))
        position = dict(zip(messages["seq"][at].tolist(), at.tolist(), strict=True))
        told = messages[["has_claim", "has_event", "first_day", "last_day"]]
        told[at] = _NOTHING_TOLD
        claimed = tx.select(schema.claims, "seq").where(schema.claims.c.known_until.is_(None))
        stated = tx.among(claimed.where(~schema.claims.c.closes), schema.claims.c.seq, position)
        told["has_claim"][[position[row.seq] for row in stated]] = True
        spans = tx.select(schema.events, "seq", "first_day", "last_day")
        for seq, first, last in tx.among(spans, schema.events.c.seq, position):
            message = told[position[seq]]
            if not message["has_event"] or first < message["first_day"]:
                message["has_event"], message["first_day"], message["last_day"] = True, first, last

    def _read_vectors(self, tx: Transaction) -> None:
        if tx.head.probe is None:
            return
        width = len(tx.head.probe) // 4
        if not len(self.vector_sum):
            self.vectors, self.vector_sum = Growing(np.float32, width), np.zeros(width)
        table, messages = schema.vectors, self.messages.values
        new = tx.all(tx.select(table, "seq").where(table.c.revision > self._revision))
        found = tx.among(
            tx.select(table, "seq", "vectors"), table.c.seq, sorted(r.seq for r in new)
        )
        for rows in batches(found, _STEP):
            seqs = [row.seq for row in rows]
            owners = messages[messages["seq"].searchsorted(seqs)]
            counts = np.array([len(row.vectors) for row in rows]) // (width * COMPONENT.itemsize)
            if (owners["seq"] != seqs).any() or (counts > owners["passages"]).any():
                raise ValueError("it has vectors of no passage")
            matrix = np.frombuffer(b"".join(row.vectors for row in rows), COMPONENT)
            self.vectors.extend(matrix.reshape(counts.sum(), width))
            self.vector_sum += self.vectors.values[-counts.sum() :].sum(axis=0, dtype=np.float64)
            starts = owners["first_passage"] - (counts.cumsum() - counts)
            self.vector_passage.extend(np.repeat(starts, counts) + np.arange(counts.sum()))
