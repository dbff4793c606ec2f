"""Find which messages of a WhatsApp export a scope has had before.

An export has no ids. The names of its file and of its senders change with the address book, and its
words with an edit. So a message's id is made of its time and first words alone, and is numbered if
another chat has the same. Whether a message with that id is this one shows in those around it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, KeysView, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count, groupby
from typing import NamedTuple

from bethink.nlp.redaction import has_marker
from bethink.storage.db.scratch import Scratch
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import messages
from bethink.storage.ledger.catalogue import with_id_like
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.ledger.validation import Draft
from bethink.transfer.importers.drafts import Item, content_id, in_chunks
from bethink.transfer.importers.duplicates import is_short
from bethink.transfer.importers.turns import fingerprint

# MERGED importers/formats/whatsapp/catalogue: The WhatsApp messages of a scope, by the time that the phone showed.

ID_PREFIX = "whatsapp/"
EDITED = "edited"
"""The key in the metadata of a message that was marked as edited when it was first imported."""

_LOADED_AT_ONCE = 256


class Record(NamedTuple):
    """A message that the scope has had. Of a forgotten one only the id and the number are left."""

    id: str
    seq: int | None
    """None if the running import adds it."""
    chat: str | None = None
    speaker: str | None = None
    text_hash: int | None = None
    is_reworded: bool = False
    """Whether an export may have it in earlier words than those that are stored."""
    file: int = 0
    """The number of the file of the running import that adds it."""


class Catalogue:
    """It lives in a scratch file, and takes in what an import adds, so a dry run sees that too."""

    def __init__(self, tx: Transaction, scratch: Scratch) -> None:
        self._scratch = scratch
        self._names: list[str] = []
        self._numbers: dict[str, int] = {}
        self.last_seq = tx.head.seq
        for each in _stored(tx):
            # Other rules for secrets also make other words of the same message.
            is_reworded = bool(each.earlier_texts) or has_marker(each.text)
            self._add(each, each.seq, is_reworded, file=0)

    @property
    def names(self) -> KeysView[str]:
        """The names of all its chats and senders."""
        return self._numbers.keys()

    def add(self, draft: Draft, file: int) -> None:
        self._add(draft, None, False, file)

    def at(self, clock: str) -> list[Record]:
        """Return the messages of every chat that have this time."""
        return [
            Record(id, seq, self._names[chat], self._names[speaker], *rest)
            for id, seq, chat, speaker, *rest in self._scratch.rows(("WhatsApp", clock))
        ]

    def _add(
        self, message: Draft | StoredMessage, seq: int | None, is_reworded: bool, file: int
    ) -> None:
        chat, speaker = self._number(str(message.metadata["chat"])), self._number(message.speaker)
        is_reworded = is_reworded or EDITED in message.metadata
        row = (message.id, seq, chat, speaker, hash(message.text), is_reworded, file)
        self._scratch.append(("WhatsApp", clock_of(message.at)), row)

    def _number(self, name: str) -> int:
        """Names stay in memory, as the scratch file is to hold nobody's words."""
        if name not in self._numbers:
            self._numbers[name] = len(self._names)
            self._names.append(name)
        return self._numbers[name]


def clock_of(at: datetime | None) -> str:
    """Return the time as the phone showed it, which no choice of a time zone changes."""
    return at.replace(tzinfo=None).isoformat() if at else ""


def _stored(tx: Transaction) -> Iterator[StoredMessage]:
    """Stores of version 0.1 have these messages under a bare digest."""
    found = with_id_like(
        tx, prefix=ID_PREFIX, pattern="^[0-9a-f]{16}(-[0-9]+)?$", first_metadata_key="chat"
    )
    for seqs in batches(found, _LOADED_AT_ONCE):
        loaded = messages.load(tx, seqs).values()
        yield from (each for each in loaded if "chat" in each.metadata)


# MERGED importers/formats/whatsapp/matching: Find which messages of a WhatsApp export a scope has had before.
#
# An export has no ids. The names of its file and of its senders change with the address book, and its
# words with an edit. So a message's id is made of its time and first words alone, and is numbered if
# another chat has the same. Whether a message with that id is this one shows in those around it.

_NEIGHBOURS = 5  # messages on each side that are weighed
_CONVINCING = 4  # of them, which no coincidence explains
_MAX_PROBES = 5  # unknown messages of a sender that are tried under every other name


@dataclass(eq=False)
class _Line:
    item: Item
    base_id: str
    free_id: str = ""
    """The id that it gets if it is new."""
    candidates: list[Record] = field(default_factory=list)
    match: Record | None = None

    def __post_init__(self) -> None:
        draft = self.item.draft
        self.clock, self.chat, self.speaker = (
            clock_of(draft.at),
            draft.metadata["chat"],
            draft.speaker,
        )
        self.text_hash, self.is_edited = hash(draft.text), EDITED in draft.metadata


class Matcher:
    """Matches the WhatsApp files of one import against a scope, and against each other."""

    def __init__(self, ledger: Ledger, scratch: Scratch) -> None:
        self._ledger, self._scratch = ledger, scratch
        with ledger.reading() as tx:
            self._catalogue = Catalogue(tx, scratch)
        self._file = 0
        self._former_names = defaultdict[str, set[str]](set)
        self._probed = Counter[str]()

    def identified(self, items: Iterable[Item], *, is_titled: bool) -> Iterator[Item]:
        """Yield one file's items as known, as edits, or under a free id.

        `is_titled` says that WhatsApp named the file, so that its name is that of the chat.
        """
        self._file += 1
        self._former_names.clear()
        self._probed.clear()
        before: list[_Line] = []
        for chunk in in_chunks(items):
            new = [self._line(item) for item in chunk]
            lines = [*before, *new]
            with self._ledger.reading() as tx:
                self._find_candidates(tx, new)
                for at in range(len(before), len(lines)):
                    lines[at].match = _choose(lines[at], *_around(lines, at), is_titled)
                _match_forgotten_gaps(tx, lines)
            for at in range(len(before), len(lines)):
                yield self._settled(lines[at], _around(lines, at)[1])
            before = lines[-_NEIGHBOURS:]

    def _line(self, item: Item) -> _Line:
        content = fingerprint(clock_of(item.draft.at), item.draft.text)
        occurrence = self._scratch.count(("WhatsApp line", self._file, content))
        return _Line(item, ID_PREFIX + (content if occurrence == 1 else f"{content}-{occurrence}"))

    def _find_candidates(self, tx: Transaction, lines: Sequence[_Line]) -> None:
        records = {
            clock: [each for each in self._catalogue.at(clock) if each.file != self._file]
            for clock in {line.clock for line in lines}
        }
        kept = {each.id: each for some in records.values() for each in some}
        _find_by_id(tx, lines, kept)
        self._learn_names(tx, lines, records)
        self._find_by_digest(tx, lines, kept)
        claimed = {each.id for line in lines for each in line.candidates}
        unmatched = defaultdict[tuple[str, str], list[_Line]](list)
        for line in lines:
            if not line.candidates:
                unmatched[line.clock, line.speaker].append(line)
        for (clock, speaker), own in unmatched.items():
            names = {speaker, *self._former_names[speaker]}
            _pair_edits(
                own, [e for e in records[clock] if e.speaker in names and e.id not in claimed]
            )

    def _learn_names(
        self, tx: Transaction, lines: Sequence[_Line], records: dict[str, list[Record]]
    ) -> None:
        """Note what each sender may have been called in an earlier export."""
        speakers, probes = {line.speaker for line in lines}, list[_Line]()
        for line in lines:
            names = {str(e.speaker) for e in records[line.clock] if e.text_hash == line.text_hash}
            self._former_names[line.speaker] |= names - speakers
            if not line.candidates and self._probed[line.speaker] < _MAX_PROBES:
                self._probed[line.speaker] += 1
                probes.append(line)
        if not probes or not messages.has_tombstones(tx):
            return
        # If all that a sender said is forgotten, another chat or a title may still have the name.
        for line in probes:
            ids = {_digest(line, name): name for name in self._catalogue.names - speakers}
            self._former_names[line.speaker].update(ids[id] for id in messages.find(tx, ids))

    def _find_by_digest(
        self, tx: Transaction, lines: Sequence[_Line], kept: dict[str, Record]
    ) -> None:
        """Find the ids of version 0.1, which depend on the sender's name."""
        if not self._catalogue.last_seq:
            return
        ids = {
            line: [
                str(line.item.draft.id),
                *line.item.turn.former_ids,
                *(_digest(line, name) for name in self._former_names[line.speaker]),
            ]
            for line in lines
        }
        others = {id for own in ids.values() for id in own} - kept.keys()
        # These were forgotten, or came from a file in another format.
        seqs = messages.find(tx, others) | messages.seqs_by_id(tx, others)
        for line, own in ids.items():
            line.candidates += [kept[id] for id in own if id in kept]
            line.candidates += [
                Record(id, seqs[id])
                for id in own
                if id in seqs and seqs[id] <= self._catalogue.last_seq
            ]

    def _settled(self, line: _Line, after: Sequence[_Line]) -> Item:
        item, match = line.item, line.match
        if match is None:
            item = item.with_id(line.free_id)
            self._catalogue.add(item.draft, self._file)
            return item
        later = next((each.item.draft.at for each in after if each.match is None), None)
        is_edit = line.is_edited and match.text_hash not in (None, line.text_hash)
        # Of two edited texts the newer is in the export that goes on for longer.
        if not is_edit or (match.is_reworded and not later) or not item.draft.at:
            return item._replace(is_known=True)
        edited_at = max(later or item.draft.at, item.draft.at) + timedelta(seconds=1)
        return item.with_id(match.id)._replace(edited_at=edited_at)


def _around(lines: Sequence[_Line], at: int) -> tuple[Sequence[_Line], Sequence[_Line]]:
    return lines[max(at - _NEIGHBOURS, 0) : at], lines[at + 1 : at + 1 + _NEIGHBOURS]


def _find_by_id(tx: Transaction, lines: Sequence[_Line], kept: dict[str, Record]) -> None:
    """Try each line's id with one number after another, until it is free."""
    for number in count(1):
        for line in lines:
            line.free_id = line.base_id if number == 1 else f"{line.base_id}~{number}"
        forgotten = messages.find(tx, (line.free_id for line in lines))
        taken = kept | {id: Record(id, seq) for id, seq in forgotten.items()}
        if not (lines := [line for line in lines if line.free_id in taken]):
            return
        for line in lines:
            line.candidates.append(taken[line.free_id])


def _digest(line: _Line, speaker: str) -> str:
    """Return the id that version 0.1 would have given the line under another name."""
    draft = line.item.draft
    _, dash, occurrence = str(draft.id).partition("-")
    return content_id(draft.text, speaker, draft.role, line.clock) + dash + occurrence


def _pair_edits(lines: Sequence[_Line], records: Sequence[Record]) -> None:
    """Pair what one sender wrote at one time in other words, if there is only one way to."""
    for chat in {each.chat for each in records}:
        stored = [each for each in records if each.chat == chat]
        any_reworded, any_edited = (
            any(e.is_reworded for e in stored),
            any(e.is_edited for e in lines),
        )
        ours = [each for each in lines if each.is_edited or any_reworded]
        theirs = [each for each in stored if each.is_reworded or any_edited]
        if len(ours) != len(theirs):  # an edit that an earlier import took is in both
            ours = [each for each in ours if each.is_edited]
            theirs = [each for each in theirs if each.is_reworded]
        if len(ours) == len(theirs):
            for line, record in zip(ours, theirs, strict=True):
                line.candidates.append(record)


def _choose(
    line: _Line, before: Sequence[_Line], after: Sequence[_Line], is_titled: bool
) -> Record | None:
    preferred = sorted(line.candidates, key=lambda each: each.chat != line.chat)
    return next(
        (each for each in preferred if _is_same(line, each, before, after, is_titled)), None
    )


def _is_same(
    line: _Line, record: Record, before: Sequence[_Line], after: Sequence[_Line], is_titled: bool
) -> bool:
    """Return whether the record is the line's message, and not its like in another chat."""
    if record.chat is None:
        # What was forgotten is never stored again, unless it is as commonplace as "Yes".
        if not record.id.startswith(ID_PREFIX) or not is_short(line.item.draft.text):
            return True
    elif is_titled and record.chat == line.chat:
        return True
    beside = [
        (each, other)
        for each in (*before, *after)
        if (other := next((e for e in each.candidates if _are_together(record, e)), None))
    ]
    if record.chat not in (None, line.chat) and (is_titled or record.speaker != line.speaker):
        return _is_renamed_chat(line, record, beside, sum(not e.candidates for e in before))
    if beside:
        return True
    if record.chat not in (None, line.chat) and record.text_hash != line.text_hash:
        return False
    return not before or bool(before[-1].candidates) or before[-1].is_edited


def _are_together(one: Record, other: Record) -> bool:
    """A forgotten message has lost its chat, but lies beside those that were imported with it."""
    if one.chat is not None and other.chat is not None:
        return one.chat == other.chat
    return bool(one.seq and other.seq and abs(one.seq - other.seq) <= 2 * _NEIGHBOURS)


def _is_renamed_chat(
    line: _Line, record: Record, beside: Sequence[tuple[_Line, Record]], unknown_before: int
) -> bool:
    """Greetings are sent and answered alike in several chats, so two messages prove little."""
    lead = len(beside) - unknown_before
    if lead >= 2 or len(beside) >= _CONVINCING:
        return True
    if lead < 1:
        return False
    pairs = [(line, record), *beside]
    is_same_company = len({each.speaker for each, _ in pairs}) > 1 and all(
        each.speaker == other.speaker for each, other in pairs
    )
    has_forgotten = any(other.chat is None for _, other in beside)
    return has_forgotten or is_same_company or _could_be_one_name(line.chat, str(record.chat))


def _could_be_one_name(one: str, other: str) -> bool:
    """As "Ana" and "Ana Silva" could. A phone number has no words, and could be anyone's."""
    ours, theirs = (set(re.findall(r"[^\W\d]+", each.casefold())) for each in (one, other))
    return bool(ours or theirs) and (ours <= theirs or theirs <= ours)


def _match_forgotten_gaps(tx: Transaction, lines: Sequence[_Line]) -> None:
    """Match unknown lines that lie where the ledger has forgotten messages that no line names.

    They are those messages, in other words or under another name.
    """
    claimed = {line.match.seq for line in lines if line.match}
    proposals = [proposal for gap in _gaps(lines) for proposal in _places(*gap)]
    wanted = {seq for proposal in proposals for _, seq in proposal} - claimed
    forgotten = messages.forgotten_among(tx, wanted)
    for proposal in proposals:
        if all(seq in forgotten and line.match is None for line, seq in proposal):
            for line, seq in proposal:
                line.match = Record("", seq)
                forgotten.remove(seq)


def _gaps(lines: Sequence[_Line]) -> Iterator[tuple[int | None, list[_Line], int | None]]:
    """Yield each run of unknown lines, between the numbers of the messages on either side."""
    runs = [list(run) for _, run in groupby(lines, key=lambda line: line.match is None)]
    for at, run in enumerate(runs):
        if run[0].match is None:
            above = runs[at - 1][-1].match if at else None
            below = runs[at + 1][0].match if at + 1 < len(runs) else None
            yield above.seq if above else None, run, below.seq if below else None


def _places(
    above: int | None, gap: Sequence[_Line], below: int | None
) -> Iterator[list[tuple[_Line, int]]]:
    """With a known message on one side only, a line may well be new, unless it was edited."""
    if above and below and below - above - 1 == len(gap):
        yield list(zip(gap, range(above + 1, below), strict=True))
    if above and gap[0].is_edited:
        yield [(gap[0], above + 1)]
    if below and gap[-1].is_edited:
        yield [(gap[-1], below - 1)]
