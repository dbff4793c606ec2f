"""One file into drafts with lasting ids and sessions, whatever its format."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from itertools import count
from typing import NamedTuple

from bethink.errors import ConflictError, InputError, at_place
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import ORDERS, Evidence, Figures, Order, weekday_in
from bethink.storage.db.scratch import Scratch
from bethink.storage.db.transaction import batches
from bethink.storage.ledger import validation
from bethink.storage.ledger.validation import Draft
from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, LeftOut, Turn, fingerprint

# MERGED importers/dating: Dates in figures, such as 03/04/25, whose order is settled from the whole file.

_FIGURES = re.compile(r"(?<![\d:+])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])\.?")
_YEAR_FIRST = re.compile(r"\D*\d{4}[/.-]")


class Dates:
    """The file is read for its order only once a date needs it."""

    def __init__(
        self, read: Callable[[], Iterable[Found]], given: Order | None, usual: Order | None
    ) -> None:
        self._read = read
        self._given = given
        self._usual = usual

    def spelled_out(self, at: object) -> object:
        if not (found := _figures_in(at)):
            return at
        figures = _as_written(found)
        readings = {figures.day(order) for order in self._orders}
        if len(readings) > 1:
            raise InputError(
                f"In {found[0]!r} either number could be the month, and the rest of the file does "
                f"not tell. Pass --date-order {' or '.join(self._orders)}."
            )
        if not (day := readings.pop()):
            raise InputError(
                f"{found[0]!r} is no day, if read as {self._orders[0]} like the dates before it. "
                "Write it as they are, or as YYYY-MM-DD."
            )
        return f"{found.string[: found.start()]}{day} {found.string[found.end() :].strip()}"

    @cached_property
    def _orders(self) -> list[Order]:
        evidence, chat, previous_chat = Evidence(ORDERS), None, None
        for each in self._read():
            if isinstance(each, Turn):
                chat = each.chat
            if found := _figures_in(each.fields.get("at") if isinstance(each, Turn) else each.at):
                evidence.add(_as_written(found), is_later=bool(chat) and chat == previous_chat)
                previous_chat = chat
        return [self._given] if self._given in evidence.possible else evidence.likely(self._usual)


def _figures_in(at: object) -> re.Match[str] | None:
    is_open = isinstance(at, str) and not _YEAR_FIRST.match(at)
    return _FIGURES.search(str(at)) if is_open else None


def _as_written(found: re.Match[str]) -> Figures:
    return Figures((found[1], found[3], found[4]), found[2] == ".", weekday_in(found.string))


# MERGED importers/reading: One file into drafts with lasting ids and sessions, whatever its format.

EDITED_AT = "edited_at"
"""The key in the metadata of a message that had been edited when it was first imported."""

_CHUNK_MESSAGES = 500
_MAX_CLOCK_ERROR = timedelta(hours=1)
_LONGEST_PAUSE, _LONGEST_SITTING = timedelta(hours=3), timedelta(days=1)
_LONGEST_CHAT_NAME = 200


class Item(NamedTuple):
    draft: Draft
    turn: Turn
    place: str
    edited_at: datetime | None = None
    is_known: bool = False
    """Whether the scope has had this message, though perhaps under another id."""

    @property
    def has_content_id(self) -> bool:
        """Whether only its words, speaker and time tell it from other messages."""
        turn = self.turn
        return not (turn.id or turn.fields.get("id") or turn.fields.get("session") or turn.history)

    def with_id(self, id: str) -> "Item":
        """Return the item under an id that is settled, so that other text there is no conflict."""
        turn = self.turn._replace(id=id, former_ids=())
        return self._replace(draft=replace(self.draft, id=id), turn=turn)


def content_id(text: str, speaker: str, role: str, at: str | None) -> str:
    """Return the id of a message that has none of its own."""
    return fingerprint(text, speaker, role, at)


def in_chunks(items: Iterable[Item]) -> Iterator[list[Item]]:
    """Yield as many items at a time as are looked up in the store together."""
    return batches(items, _CHUNK_MESSAGES, lambda item: len(item.draft.text))


@dataclass
class _Sitting:
    session: str
    start: datetime
    last: datetime

    def takes(self, at: datetime) -> bool:
        return abs(at - self.last) <= _LONGEST_PAUSE and abs(at - self.start) <= _LONGEST_SITTING


class Reader:
    def __init__(self, zone: tzinfo, order: Order | None, scratch: Scratch) -> None:
        self._zone = zone
        self._order = order
        self._usual = timestamps.usual_in(zone)
        self._scratch = scratch
        self._files = count()
        self._sittings: dict[str, _Sitting] = {}
        self._latest: tuple[str | None, datetime] | None = None

    def items(
        self, file: File, read: Callable[[File], Iterator[Found]]
    ) -> Iterator[Item | LeftOut]:
        dates, number = Dates(lambda: read(file), self._order, self._usual), next(self._files)
        self._latest = None
        for turn in read(file):
            if isinstance(turn, LeftOut):
                yield turn
            elif isinstance(text := turn.fields.get("text"), str) and not text.strip():
                yield LeftOut("messages without text")
            else:
                with at_place(turn.place):
                    at = dates.spelled_out(turn.fields.get("at"))
                    item = self._item(turn, at, number, f"{file.source}, {turn.place}")
                yield item

    def _item(self, turn: Turn, at: object, file: int, place: str) -> Item:
        moment = None if at is None else timestamps.parse(at, self._usual)
        given = {**turn.fields, "at": moment, "id": turn.id or turn.fields.get("id")}
        draft = validation.draft(given, self._zone)
        if not turn.id:
            written, within = moment.isoformat() if moment else None, (file, turn.history)
            id = self._id(draft, written, within)
            if draft.text != (whole := str(given["text"])):  # other rules for secrets kept it whole
                former_id = self._id(replace(draft, text=whole), written, (within, "whole"))
                turn = turn._replace(former_ids=(*turn.former_ids, former_id))
            draft = replace(draft, id=id)
        if turn.chat and draft.at:
            draft = replace(draft, session=self._sitting(turn.chat, draft.at))
        if turn.is_in_order:
            draft = self._in_order(draft)
        if deed := turn.deed:
            draft = replace(draft, kind=deed.kind, details=deed.details)
        edited_at = self._edited_at(turn, draft)
        if edited_at and edited_at != draft.at:
            draft = replace(draft, metadata=draft.metadata | {EDITED_AT: edited_at.isoformat()})
        return Item(draft, turn, place, edited_at)

    def _id(self, draft: Draft, at: str | None, within: object) -> str:
        """The same on every import, whatever the file's name and the default time zone."""
        if draft.id and draft.session:
            return f"{draft.session}/{draft.id}"
        content = content_id(draft.text, draft.speaker, draft.role, at)
        if draft.id:  # two files may both number their messages from 1
            text = hash(draft.text)
            if self._scratch.claim(("own id", within, draft.id), text) not in (None, text):
                raise ConflictError(f"an earlier message has the id {draft.id!r} too. Change one.")
            return f"{content[:8]}/{draft.id}"
        id = f"{draft.session}/{content}" if draft.session else content
        occurrence = self._scratch.count(("content", within, id))
        return id if occurrence == 1 else f"{id}-{occurrence}"

    def _in_order(self, draft: Draft) -> Draft:
        """A prompt and its reply are stamped by different clocks, which may disagree."""
        if draft.at is None:
            return draft
        at = draft.at
        session, latest = self._latest or (None, at)
        if session == draft.session and latest - _MAX_CLOCK_ERROR <= at < latest:
            at = latest
        self._latest = (draft.session, at)
        return replace(draft, at=at)

    def _edited_at(self, turn: Turn, draft: Draft) -> datetime | None:
        """An edit whose time cannot be read is taken to have followed its message at once."""
        if turn.edited_at is None or draft.at is None:
            return None
        with suppress(InputError):
            return max(draft.at, timestamps.aware(turn.edited_at, draft.at.tzinfo or self._zone))
        return draft.at

    def _sitting(self, chat: str, at: datetime) -> str:
        sitting = self._sittings.get(chat)
        if sitting is None or not sitting.takes(at):
            name = validation.label("chat", chat[:_LONGEST_CHAT_NAME])
            sitting = self._sittings[chat] = _Sitting(f"{name}/{at:%Y-%m-%dT%H:%M}", at, at)
        sitting.last = at
        return sitting.session
