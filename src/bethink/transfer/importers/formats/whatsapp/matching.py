"""Find which messages of a WhatsApp export a scope has had before.

An export has no ids. The names of its file and its senders change with the address book, and a
message's text changes with an edit. So an id is made only from the message's time and the text that
it was first imported with, and is numbered if another chat has the same. Whether a stored message
with that id really is the same message is decided from the messages around it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, KeysView, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import count, groupby
from typing import NamedTuple

from bethink.nlp.redaction import has_redaction_marker
from bethink.storage.db.scratch import Scratch
from bethink.storage.db.transaction import Transaction, batches
from bethink.storage.ledger import messages
from bethink.storage.ledger.catalogue import seqs_with_id_like
from bethink.storage.ledger.ledger import Ledger
from bethink.storage.ledger.records import StoredMessage
from bethink.storage.ledger.validation import MessageDraft
from bethink.transfer.importers.drafts import ImportItem, content_id, lookup_batches
from bethink.transfer.importers.duplicates import is_short
from bethink.transfer.importers.turns import fingerprint

EDITED_KEY = "edited"
"""The metadata key of a message that was already marked as edited when it was first imported."""

_ID_PREFIX = "whatsapp/"

_LOAD_BATCH_MESSAGES = 256

_NEIGHBOURS = 5  # How many messages on each side are compared.
_CONVINCING_NEIGHBOURS = 4  # This many matching neighbours cannot be a coincidence.
_MAX_PROBES = 5  # How many of a sender's unknown messages are tried under every other name.


class _KnownMessage(NamedTuple):
    """A message that the scope has had. Of a forgotten one, only `id` and `seq` are left."""

    id: str
    seq: int | None
    """The message's number in the ledger, or None if the running import adds it."""
    chat: str | None = None
    speaker: str | None = None
    text_hash: int | None = None
    is_reworded: bool = False
    """Whether an export may have an earlier wording than the stored one."""
    file: int = 0
    """Which file of the running import adds it, counting from 1."""


class _ChatCatalogue:
    """The WhatsApp messages of a scope, indexed by the time that the phone showed.

    The index is in a scratch file. It includes what the import adds, so a dry run sees that too.
    """

    def __init__(self, tx: Transaction, scratch: Scratch) -> None:
        self._scratch = scratch
        self._names: list[str] = []
        self._numbers: dict[str, int] = {}
        self.last_seq = tx.head.seq
        for each in _stored_chat_messages(tx):
            # A change in the redaction rules also changes the wording of a message.
            is_reworded = bool(each.earlier_texts) or has_redaction_marker(each.text)
            self._add(each, each.seq, is_reworded, file=0)

    @property
    def names(self) -> KeysView[str]:
        """The names of all its chats and senders."""
        return self._numbers.keys()

    def add(self, draft: MessageDraft, file: int) -> None:
        """Add a message that the import's file numbered `file` is about to store."""
        self._add(draft, None, False, file)

    def at(self, clock: str) -> list[_KnownMessage]:
        """Return the messages of every chat that have this time."""
        return [
            _KnownMessage(id, seq, self._names[chat], self._names[speaker], *rest)
            for id, seq, chat, speaker, *rest in self._scratch.rows(("WhatsApp", clock))
        ]

    def _add(
        self, message: MessageDraft | StoredMessage, seq: int | None, is_reworded: bool, file: int
    ) -> None:
        chat = self._name_number(str(message.metadata["chat"]))
        speaker = self._name_number(message.speaker)
        is_reworded = is_reworded or EDITED_KEY in message.metadata
        row = (message.id, seq, chat, speaker, hash(message.text), is_reworded, file)
        self._scratch.append(("WhatsApp", _local_time(message.at)), row)

    def _name_number(self, name: str) -> int:
        """Return a number for the name. Names stay in memory, as the scratch file holds no text."""
        if name not in self._numbers:
            self._numbers[name] = len(self._names)
            self._names.append(name)
        return self._numbers[name]


@dataclass(eq=False)
class _ExportLine:
    """A message of the export, with the known messages that it may be."""

    item: ImportItem
    base_id: str
    free_id: str = ""
    """The id that the message gets if it is new."""
    candidates: list[_KnownMessage] = field(default_factory=list)
    match: _KnownMessage | None = None

    def __post_init__(self) -> None:
        draft = self.item.draft
        self.clock = _local_time(draft.at)
        self.chat, self.speaker = draft.metadata["chat"], draft.speaker
        self.text_hash, self.is_edited = hash(draft.text), EDITED_KEY in draft.metadata


class WhatsAppMatcher:
    """Matches the WhatsApp files of one import against a scope, and against each other."""

    def __init__(self, ledger: Ledger, scratch: Scratch) -> None:
        self._ledger, self._scratch = ledger, scratch
        with ledger.read() as tx:
            self._catalogue = _ChatCatalogue(tx, scratch)
        self._file = 0
        self._former_names = defaultdict[str, set[str]](set)
        self._probed = Counter[str]()

    def identified(self, items: Iterable[ImportItem], *, is_titled: bool) -> Iterator[ImportItem]:
        """Yield one file's items, each marked as known, marked as an edit, or given a free id.

        `is_titled` says that WhatsApp named the file, so that its name is the chat's.
        """
        self._file += 1
        self._former_names.clear()
        self._probed.clear()
        before: list[_ExportLine] = []
        for chunk in lookup_batches(items):
            new = [self._make_line(item) for item in chunk]
            lines = [*before, *new]
            with self._ledger.read() as tx:
                self._find_candidates(tx, new)
                for at in range(len(before), len(lines)):
                    lines[at].match = _choose_match(lines[at], *_neighbours(lines, at), is_titled)
                _match_forgotten_gaps(tx, lines)
            for at in range(len(before), len(lines)):
                yield self._apply_match(lines[at], _neighbours(lines, at)[1])
            before = lines[-_NEIGHBOURS:]

    def _make_line(self, item: ImportItem) -> _ExportLine:
        content = fingerprint(_local_time(item.draft.at), item.draft.text)
        occurrence = self._scratch.increment(("WhatsApp line", self._file, content))
        return _ExportLine(
            item, _ID_PREFIX + (content if occurrence == 1 else f"{content}-{occurrence}")
        )

    def _find_candidates(self, tx: Transaction, lines: Sequence[_ExportLine]) -> None:
        """Give each line the known messages that it may be: by id, by legacy id, or as an edit."""
        records = {
            clock: [each for each in self._catalogue.at(clock) if each.file != self._file]
            for clock in {line.clock for line in lines}
        }
        known_by_id = {each.id: each for some in records.values() for each in some}
        _find_by_id(tx, lines, known_by_id)
        self._learn_names(tx, lines, records)
        self._find_by_legacy_id(tx, lines, known_by_id)
        claimed = {each.id for line in lines for each in line.candidates}
        unmatched = defaultdict[tuple[str, str], list[_ExportLine]](list)
        for line in lines:
            if not line.candidates:
                unmatched[line.clock, line.speaker].append(line)
        for (clock, speaker), own in unmatched.items():
            names = {speaker, *self._former_names[speaker]}
            _pair_edits(
                own, [e for e in records[clock] if e.speaker in names and e.id not in claimed]
            )

    def _learn_names(
        self, tx: Transaction, lines: Sequence[_ExportLine], records: dict[str, list[_KnownMessage]]
    ) -> None:
        """Note what each sender may have been called in an earlier export."""
        speakers, probes = {line.speaker for line in lines}, list[_ExportLine]()
        for line in lines:
            names = {str(e.speaker) for e in records[line.clock] if e.text_hash == line.text_hash}
            self._former_names[line.speaker] |= names - speakers
            if not line.candidates and self._probed[line.speaker] < _MAX_PROBES:
                self._probed[line.speaker] += 1
                probes.append(line)
        if not probes or not messages.has_tombstones(tx):
            return
        # If all that a sender said is forgotten, another chat or a title may still have their name.
        for line in probes:
            ids = {_legacy_id(line, name): name for name in self._catalogue.names - speakers}
            self._former_names[line.speaker].update(
                ids[id] for id in messages.find_forgotten_ids(tx, ids)
            )

    def _find_by_legacy_id(
        self, tx: Transaction, lines: Sequence[_ExportLine], known_by_id: dict[str, _KnownMessage]
    ) -> None:
        """Add the candidates with ids from version 0.1, which depend on the sender's name."""
        if not self._catalogue.last_seq:
            return
        ids = {
            line: [
                str(line.item.draft.id),
                *line.item.turn.former_ids,
                *(_legacy_id(line, name) for name in self._former_names[line.speaker]),
            ]
            for line in lines
        }
        others = {id for own in ids.values() for id in own} - known_by_id.keys()
        # These were forgotten, or came from a file in another format.
        seqs = messages.find_forgotten_ids(tx, others) | messages.seqs_by_id(tx, others)
        for line, own in ids.items():
            line.candidates += [known_by_id[id] for id in own if id in known_by_id]
            line.candidates += [
                _KnownMessage(id, seqs[id])
                for id in own
                if id in seqs and seqs[id] <= self._catalogue.last_seq
            ]

    def _apply_match(self, line: _ExportLine, after: Sequence[_ExportLine]) -> ImportItem:
        """Return the line's item as a new message, a known one, or an edit of a known one."""
        item, match = line.item, line.match
        if match is None:
            item = item.with_id(line.free_id)
            self._catalogue.add(item.draft, self._file)
            return item
        later = next((each.item.draft.at for each in after if each.match is None), None)
        is_edit = line.is_edited and match.text_hash not in (None, line.text_hash)
        # Of two edited texts, the newer is in the export that continues for longer.
        if not is_edit or (match.is_reworded and not later) or not item.draft.at:
            return item._replace(is_known=True)
        edited_at = max(later or item.draft.at, item.draft.at) + timedelta(seconds=1)
        return item.with_id(match.id)._replace(edited_at=edited_at)


def _local_time(at: datetime | None) -> str:
    """Return the time as the phone showed it, which does not depend on the chosen time zone."""
    return at.replace(tzinfo=None).isoformat() if at else ""


def _stored_chat_messages(tx: Transaction) -> Iterator[StoredMessage]:
    """Yield the scope's WhatsApp messages. Version 0.1 stored them under a bare digest."""
    found = seqs_with_id_like(
        tx, prefix=_ID_PREFIX, pattern="^[0-9a-f]{16}(-[0-9]+)?$", first_metadata_key="chat"
    )
    for seqs in batches(found, _LOAD_BATCH_MESSAGES):
        loaded = messages.load(tx, seqs).values()
        yield from (each for each in loaded if "chat" in each.metadata)


def _neighbours(
    lines: Sequence[_ExportLine], at: int
) -> tuple[Sequence[_ExportLine], Sequence[_ExportLine]]:
    return lines[max(at - _NEIGHBOURS, 0) : at], lines[at + 1 : at + 1 + _NEIGHBOURS]


def _find_by_id(
    tx: Transaction, lines: Sequence[_ExportLine], known_by_id: dict[str, _KnownMessage]
) -> None:
    """Number each line's id until it is free, and make the messages on the way its candidates."""
    for number in count(1):
        for line in lines:
            line.free_id = line.base_id if number == 1 else f"{line.base_id}~{number}"
        forgotten = messages.find_forgotten_ids(tx, (line.free_id for line in lines))
        taken = known_by_id | {id: _KnownMessage(id, seq) for id, seq in forgotten.items()}
        if not (lines := [line for line in lines if line.free_id in taken]):
            return
        for line in lines:
            line.candidates.append(taken[line.free_id])


def _legacy_id(line: _ExportLine, speaker: str) -> str:
    """Return the id that version 0.1 would have given the line under another name."""
    draft = line.item.draft
    _, dash, occurrence = str(draft.id).partition("-")
    return content_id(draft.text, speaker, draft.role, line.clock) + dash + occurrence


def _pair_edits(lines: Sequence[_ExportLine], records: Sequence[_KnownMessage]) -> None:
    """Pair the differently worded messages of one sender and time, if there is only one way."""
    for chat in {each.chat for each in records}:
        stored = [each for each in records if each.chat == chat]
        any_reworded = any(each.is_reworded for each in stored)
        any_edited = any(each.is_edited for each in lines)
        ours = [each for each in lines if each.is_edited or any_reworded]
        theirs = [each for each in stored if each.is_reworded or any_edited]
        if len(ours) != len(theirs):  # An edit that an earlier import applied is on both sides.
            ours = [each for each in ours if each.is_edited]
            theirs = [each for each in theirs if each.is_reworded]
        if len(ours) == len(theirs):
            for line, record in zip(ours, theirs, strict=True):
                line.candidates.append(record)


def _choose_match(
    line: _ExportLine, before: Sequence[_ExportLine], after: Sequence[_ExportLine], is_titled: bool
) -> _KnownMessage | None:
    preferred = sorted(line.candidates, key=lambda each: each.chat != line.chat)
    return next(
        (each for each in preferred if _is_same_message(line, each, before, after, is_titled)), None
    )


def _is_same_message(
    line: _ExportLine,
    record: _KnownMessage,
    before: Sequence[_ExportLine],
    after: Sequence[_ExportLine],
    is_titled: bool,
) -> bool:
    """Return whether the record is the line's message, and not a lookalike in another chat."""
    if record.chat is None:
        # A forgotten message is never stored again, unless it is as commonplace as "Yes".
        if not record.id.startswith(_ID_PREFIX) or not is_short(line.item.draft.text):
            return True
    elif is_titled and record.chat == line.chat:
        return True
    beside = [
        (each, other)
        for each in (*before, *after)
        if (other := next((e for e in each.candidates if _are_in_same_chat(record, e)), None))
    ]
    if record.chat not in (None, line.chat) and (is_titled or record.speaker != line.speaker):
        return _is_renamed_chat(line, record, beside, sum(not e.candidates for e in before))
    if beside:
        return True
    if record.chat not in (None, line.chat) and record.text_hash != line.text_hash:
        return False
    return not before or bool(before[-1].candidates) or before[-1].is_edited


def _are_in_same_chat(one: _KnownMessage, other: _KnownMessage) -> bool:
    """Return whether two messages seem to be from one chat.

    A forgotten message has lost its chat, but lies near the messages that were imported with it.
    """
    if one.chat is not None and other.chat is not None:
        return one.chat == other.chat
    return bool(one.seq and other.seq and abs(one.seq - other.seq) <= 2 * _NEIGHBOURS)


def _is_renamed_chat(
    line: _ExportLine,
    record: _KnownMessage,
    beside: Sequence[tuple[_ExportLine, _KnownMessage]],
    unknown_before: int,
) -> bool:
    """Return whether the record's chat is the line's chat under another name.

    Greetings are sent and answered alike in several chats, so two matching messages prove little.
    """
    lead = len(beside) - unknown_before
    if lead >= 2 or len(beside) >= _CONVINCING_NEIGHBOURS:
        return True
    if lead < 1:
        return False
    pairs = [(line, record), *beside]
    has_same_speakers = len({each.speaker for each, _ in pairs}) > 1 and all(
        each.speaker == other.speaker for each, other in pairs
    )
    has_forgotten = any(other.chat is None for _, other in beside)
    return has_forgotten or has_same_speakers or _could_be_one_name(line.chat, str(record.chat))


def _could_be_one_name(one: str, other: str) -> bool:
    """Return whether one name's words are all in the other, as with "Ana" and "Ana Silva".

    A phone number has no words, and so could be anyone's.
    """
    ours, theirs = (set(re.findall(r"[^\W\d]+", each.casefold())) for each in (one, other))
    return bool(ours or theirs) and (ours <= theirs or theirs <= ours)


def _match_forgotten_gaps(tx: Transaction, lines: Sequence[_ExportLine]) -> None:
    """Match unknown lines that lie where the ledger has forgotten messages that no line claims.

    They are those messages, with different wording or under another name.
    """
    claimed = {line.match.seq for line in lines if line.match}
    proposals = [proposal for gap in _unmatched_runs(lines) for proposal in _propose_seqs(*gap)]
    wanted = {seq for proposal in proposals for _, seq in proposal} - claimed
    forgotten = messages.forgotten_among(tx, wanted)
    for proposal in proposals:
        if all(seq in forgotten and line.match is None for line, seq in proposal):
            for line, seq in proposal:
                line.match = _KnownMessage("", seq)
                forgotten.remove(seq)


def _unmatched_runs(
    lines: Sequence[_ExportLine],
) -> Iterator[tuple[int | None, list[_ExportLine], int | None]]:
    """Yield each run of unknown lines, with the numbers of the matched messages on either side."""
    runs = [list(run) for _, run in groupby(lines, key=lambda line: line.match is None)]
    for at, run in enumerate(runs):
        if run[0].match is None:
            above = runs[at - 1][-1].match if at else None
            below = runs[at + 1][0].match if at + 1 < len(runs) else None
            yield above.seq if above else None, run, below.seq if below else None


def _propose_seqs(
    above: int | None, gap: Sequence[_ExportLine], below: int | None
) -> Iterator[list[tuple[_ExportLine, int]]]:
    """Yield the ways in which a run of unknown lines could fill the ledger's numbers.

    With a known message on only one side, a line may well be new, unless it was edited.
    """
    if above and below and below - above - 1 == len(gap):
        yield list(zip(gap, range(above + 1, below), strict=True))
    if above and gap[0].is_edited:
        yield [(gap[0], above + 1)]
    if below and gap[-1].is_edited:
        yield [(gap[-1], below - 1)]
