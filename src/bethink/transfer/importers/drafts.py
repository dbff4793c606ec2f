"""Turn what a format finds in a file into validated drafts with stable ids, times and sessions."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, tzinfo
from functools import cached_property
from itertools import count
from typing import NamedTuple, Self

from bethink.errors import ConflictError, InputError, prefix_errors
from bethink.nlp.dates import timestamps
from bethink.nlp.dates.timestamps import (
    DATE_ORDERS,
    DateOrder,
    DateOrderEvidence,
    NumericDate,
    find_weekday,
)
from bethink.storage.db.scratch import Scratch
from bethink.storage.db.transaction import batches
from bethink.storage.ledger import validation
from bethink.storage.ledger.validation import MessageDraft
from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, LeftOut, Turn, fingerprint

EDITED_AT_KEY = "edited_at"
"""The metadata key for the time of an edit that was made before the message was first imported."""

_NUMERIC_DATE = re.compile(r"(?<![\d:+])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])\.?")
_YEAR_FIRST = re.compile(r"\D*\d{4}[/.-]")

_CHUNK_MESSAGES = 500
_MAX_CLOCK_ERROR = timedelta(hours=1)
_MAX_SESSION_PAUSE = timedelta(hours=3)
_MAX_SESSION_LENGTH = timedelta(days=1)
_MAX_CHAT_NAME_CHARS = 200


class ImportItem(NamedTuple):
    """A validated message on its way into a scope, with the turn that it came from."""

    draft: MessageDraft
    turn: Turn
    place: str
    edited_at: datetime | None = None
    is_known: bool = False
    """Whether the scope is known to have had this message, possibly under another id."""

    @property
    def has_content_id(self) -> bool:
        """Whether only its text, speaker and time distinguish it from other messages."""
        turn = self.turn
        return not (turn.id or turn.fields.get("id") or turn.fields.get("session") or turn.history)

    def with_id(self, id: str) -> Self:
        """Return a copy with a final id, under which different stored text is not a conflict."""
        turn = self.turn._replace(id=id, former_ids=())
        return self._replace(draft=replace(self.draft, id=id), turn=turn)


def content_id(text: str, speaker: str, role: str, at: str | None) -> str:
    """Return the id of a message that has none of its own."""
    return fingerprint(text, speaker, role, at)


def lookup_batches(items: Iterable[ImportItem]) -> Iterator[list[ImportItem]]:
    """Yield the items in batches of a size that can be looked up in the store together."""
    return batches(items, _CHUNK_MESSAGES, lambda item: len(item.draft.text))


class DraftBuilder:
    """Builds the drafts for all the files in one pass of an import."""

    def __init__(self, zone: tzinfo, order: DateOrder | None, scratch: Scratch) -> None:
        self._zone = zone
        self._order = order
        self._usual = timestamps.customary_date_order(zone)
        self._scratch = scratch
        self._file_numbers = count()
        self._chat_sessions: dict[str, _ChatSession] = {}
        self._latest: tuple[str | None, datetime] | None = None

    def items(
        self, file: File, read: Callable[[File], Iterator[Found]]
    ) -> Iterator[ImportItem | LeftOut]:
        """Yield an item for each turn that `read` finds, and pass on whatever is left out."""
        dates = _DateResolver(lambda: read(file), self._order, self._usual)
        number = next(self._file_numbers)
        self._latest = None
        for turn in read(file):
            if isinstance(turn, LeftOut):
                yield turn
            elif isinstance(text := turn.fields.get("text"), str) and not text.strip():
                yield LeftOut("messages without text")
            else:
                with prefix_errors(turn.place):
                    at = dates.resolve(turn.fields.get("at"))
                    item = self._build_item(turn, at, number, f"{file.source}, {turn.place}")
                yield item

    def _build_item(self, turn: Turn, at: object, file: int, place: str) -> ImportItem:
        moment = None if at is None else timestamps.parse_timestamp(at, self._usual)
        given = {**turn.fields, "at": moment, "id": turn.id or turn.fields.get("id")}
        draft = validation.make_draft(given, self._zone)
        if not turn.id:
            written = moment.isoformat() if moment else None
            namespace = (file, turn.history)
            id = self._make_id(draft, written, namespace)
            # Under other redaction rules, an earlier import may have stored the text in full.
            if draft.text != (unredacted := str(given["text"])):
                former_id = self._make_id(
                    replace(draft, text=unredacted), written, (namespace, "whole")
                )
                turn = turn._replace(former_ids=(*turn.former_ids, former_id))
            draft = replace(draft, id=id)
        if turn.chat and draft.at:
            draft = replace(draft, session=self._chat_session(turn.chat, draft.at))
        if turn.is_in_order:
            draft = self._keep_in_order(draft)
        if journal := turn.journal:
            draft = replace(draft, kind=journal.kind, details=journal.details)
        edited_at = self._edited_at(turn, draft)
        if edited_at and edited_at != draft.at:
            draft = replace(draft, metadata=draft.metadata | {EDITED_AT_KEY: edited_at.isoformat()})
        return ImportItem(draft, turn, place, edited_at)

    def _make_id(self, draft: MessageDraft, at: str | None, namespace: object) -> str:
        """Return an id that is the same on every import, whatever the file's name or time zone.

        A record with a session and an id is stored as `session/id`. An id without a session is
        prefixed with a digest of the content, because two files may both count from 1. A record
        with no id is identified by its text, speaker, role and time, and identical records within
        one file are numbered so that all are stored.
        """
        if draft.id and draft.session:
            return f"{draft.session}/{draft.id}"
        content = content_id(draft.text, draft.speaker, draft.role, at)
        if draft.id:
            text = hash(draft.text)
            if self._scratch.put_if_absent(("own id", namespace, draft.id), text) not in (
                None,
                text,
            ):
                raise ConflictError(f"an earlier message has the id {draft.id!r} too. Change one.")
            return f"{content[:8]}/{draft.id}"
        id = f"{draft.session}/{content}" if draft.session else content
        occurrence = self._scratch.increment(("content", namespace, id))
        return id if occurrence == 1 else f"{id}-{occurrence}"

    def _keep_in_order(self, draft: MessageDraft) -> MessageDraft:
        """Give a draft the previous message's time if it is stamped up to an hour before that.

        A prompt and its reply are stamped by different clocks, which may disagree.
        """
        if draft.at is None:
            return draft
        at = draft.at
        session, latest = self._latest or (None, at)
        if session == draft.session and latest - _MAX_CLOCK_ERROR <= at < latest:
            at = latest
        self._latest = (draft.session, at)
        return replace(draft, at=at)

    def _edited_at(self, turn: Turn, draft: MessageDraft) -> datetime | None:
        """Return when the turn was edited, or the message's own time if that cannot be read."""
        if turn.edited_at is None or draft.at is None:
            return None
        with suppress(InputError):
            return max(
                draft.at,
                timestamps.to_aware_datetime(turn.edited_at, draft.at.tzinfo or self._zone),
            )
        return draft.at

    def _chat_session(self, chat: str, at: datetime) -> str:
        """Return the session of a chat's message, starting a new one after a pause or a day."""
        current = self._chat_sessions.get(chat)
        if current is None or not current.includes(at):
            name = validation.clean_label("chat", chat[:_MAX_CHAT_NAME_CHARS])
            current = self._chat_sessions[chat] = _ChatSession(
                f"{name}/{at:%Y-%m-%dT%H:%M}", at, at
            )
        current.last = at
        return current.session


@dataclass
class _ChatSession:
    """The latest session of a long-running chat."""

    session: str
    start: datetime
    last: datetime

    def includes(self, at: datetime) -> bool:
        """Return whether a message sent at this time belongs to the session."""
        return (
            abs(at - self.last) <= _MAX_SESSION_PAUSE
            and abs(at - self.start) <= _MAX_SESSION_LENGTH
        )


class _DateResolver:
    """Resolves numeric dates such as 03/04/25, whose order of day and month the whole file settles.

    The file is scanned for that order only when the first such date is met.
    """

    def __init__(
        self, read: Callable[[], Iterable[Found]], given: DateOrder | None, usual: DateOrder | None
    ) -> None:
        self._read = read
        self._given = given
        self._usual = usual

    def resolve(self, at: object) -> object:
        """Return the time with any numeric date in it rewritten as YYYY-MM-DD."""
        if not (found := _find_numeric_date(at)):
            return at
        figures = _to_figures(found)
        days = {figures.to_date(order) for order in self._orders}
        if len(days) > 1:
            raise InputError(
                f"In {found[0]!r} either number could be the month, and the rest of the file does "
                f"not settle it. Pass --date-order {' or '.join(self._orders)}."
            )
        if not (day := days.pop()):
            raise InputError(
                f"{found[0]!r} is not a valid date if read as {self._orders[0]}, like the dates "
                "before it. Write it in the same order as those, or as YYYY-MM-DD."
            )
        return f"{found.string[: found.start()]}{day} {found.string[found.end() :].strip()}"

    @cached_property
    def _orders(self) -> list[DateOrder]:
        """The orders of day, month and year that best fit all the dates in the file."""
        evidence, chat, previous_chat = DateOrderEvidence(DATE_ORDERS), None, None
        for each in self._read():
            if isinstance(each, Turn):
                chat = each.chat
            if found := _find_numeric_date(
                each.fields.get("at") if isinstance(each, Turn) else each.at
            ):
                evidence.add(_to_figures(found), is_later=bool(chat) and chat == previous_chat)
                previous_chat = chat
        return (
            [self._given]
            if self._given in evidence.possible
            else evidence.likely_orders(self._usual)
        )


def _find_numeric_date(at: object) -> re.Match[str] | None:
    may_be_ambiguous = isinstance(at, str) and not _YEAR_FIRST.match(at)
    return _NUMERIC_DATE.search(str(at)) if may_be_ambiguous else None


def _to_figures(found: re.Match[str]) -> NumericDate:
    return NumericDate((found[1], found[3], found[4]), found[2] == ".", find_weekday(found.string))
