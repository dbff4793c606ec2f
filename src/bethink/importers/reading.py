"""One file into drafts with lasting ids and sessions, whatever its format."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, tzinfo
from itertools import count
from typing import NamedTuple

from bethink.errors import ConflictError, at_place
from bethink.importers.dating import Dates
from bethink.importers.files import File
from bethink.importers.formats import Format
from bethink.importers.turns import LeftOut, Turn, fingerprint
from bethink.language import date_order, times
from bethink.language.date_order import Order
from bethink.ledger import intake
from bethink.ledger.intake import Draft
from bethink.storage.scratch import Scratch

_LONGEST_PAUSE, _LONGEST_SITTING = timedelta(hours=3), timedelta(days=1)
_LONGEST_CHAT_NAME = 200


class Item(NamedTuple):
    draft: Draft
    turn: Turn
    place: str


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
        self._usual = date_order.usual_in(zone)
        self._scratch = scratch
        self._files = count()
        self._sittings: dict[str, _Sitting] = {}

    def items(self, file: File, format: Format) -> Iterator[Item | LeftOut]:
        dates, number = (
            Dates(lambda: format.read(file), self._order, self._usual),
            next(self._files),
        )
        for turn in format.read(file):
            if isinstance(turn, LeftOut):
                yield turn
            elif isinstance(text := turn.fields.get("text"), str) and not text.strip():
                yield LeftOut("messages without text")
            else:
                with at_place(turn.place):
                    draft = self._draft(turn, dates.spelled_out(turn.fields.get("at")), number)
                yield Item(draft, turn, f"{file.source}, {turn.place}")

    def _draft(self, turn: Turn, at: object, file: int) -> Draft:
        moment = None if at is None else times.parse(at, self._usual)
        given = {**turn.fields, "at": moment, "id": turn.id or turn.fields.get("id")}
        draft = intake.draft(given, self._zone)
        id = turn.id or self._id(draft, moment, (file, turn.history))
        session = self._sitting(turn.chat, draft.at) if turn.chat and draft.at else draft.session
        draft = replace(draft, id=id, session=session)
        if deed := turn.deed:
            return replace(draft, kind=deed.kind, details=deed.details)
        return draft

    def _id(self, draft: Draft, at: date | None, within: object) -> str:
        """The same on every import, whatever the file's name and the default time zone."""
        if draft.id and draft.session:
            return f"{draft.session}/{draft.id}"
        content = fingerprint(draft.text, draft.speaker, draft.role, at and at.isoformat())
        if draft.id:  # two files may both number their messages from 1
            text = hash(draft.text)
            if self._scratch.claim(("own id", within, draft.id), text) not in (None, text):
                raise ConflictError(f"an earlier message has the id {draft.id!r} too. Change one.")
            return f"{content[:8]}/{draft.id}"
        id = f"{draft.session}/{content}" if draft.session else content
        occurrence = self._scratch.count(("content", within, id))
        return id if occurrence == 1 else f"{id}-{occurrence}"

    def _sitting(self, chat: str, at: datetime) -> str:
        sitting = self._sittings.get(chat)
        if sitting is None or not sitting.takes(at):
            name = intake.label("chat", chat[:_LONGEST_CHAT_NAME])
            sitting = self._sittings[chat] = _Sitting(f"{name}/{at:%Y-%m-%dT%H:%M}", at, at)
        sitting.last = at
        return sitting.session
