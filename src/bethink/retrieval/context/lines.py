"""Format the lines of a context, so that stored text cannot be mistaken for its structure.

No stored text can close the frame, or pass for a citation or a line of its own. Prose is put on one
line. Code keeps its line breaks, and each of its lines is indented, which no other line is.

`home` is always the caller's own scope, which citations do not need to name.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import groupby, zip_longest

from bethink.nlp.dates import format_days
from bethink.nlp.dates.tense import find_relative_dates
from bethink.nlp.dates.timestamps import MONTHS, WEEKDAYS
from bethink.nlp.redaction import CONTEXT_TAG
from bethink.nlp.text import code
from bethink.nlp.text.caches import cached
from bethink.retrieval.records import Citation, ContextLine
from bethink.storage.ledger import links, records
from bethink.storage.ledger.links import LinkRelation
from bethink.storage.ledger.records import StoredMessage

_GAP = "…"

_MAX_GROUNDS = 4
_TRUNCATION_NOTE = "(more not shown)"
_SPACE = re.compile(r"[\s\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LINE_BREAK = re.compile(r"\r\n?")
_BLANK_LINES = re.compile(r"\n{4,}")
_FRAME_TAG = re.compile(
    rf"<(?=[\s\\/\u200b-\u200f]{{0,20}}{CONTEXT_TAG}(?![\w-]))(?!(?<=#include <){CONTEXT_TAG}>)",
    re.IGNORECASE,
)
_INDENT = "  "
_CODE_SEARCH_CHARS = 1500  # on each side of an excerpt
_MAX_INDENTATION_CHARS = 200
_MAX_EARLY_STAMP = timedelta(seconds=30)
_PUNCTUATION_OF_LABELS = re.compile(r"[\[\]():]")


@dataclass(frozen=True)
class Excerpt:
    """A span of a stored message that a context may quote."""

    scope: str
    message: StoredMessage
    start: int
    end: int
    marks: tuple[str, ...] = ()
    """Warnings to show after it, such as "outdated, see [41]"."""

    @property
    def text(self) -> str:
        """Return the text of the span."""
        return self.message.text[self.start : self.end]

    @property
    def source(self) -> tuple[str, int]:
        """Return the scope and sequence number that identify its message."""
        return self.scope, self.message.seq

    @property
    def place(self) -> tuple[str, int, int]:
        """Return the scope, sequence number and offset that identify the excerpt."""
        return *self.source, self.start


def render_context(lines: Iterable[ContextLine], *, truncated: bool) -> str:
    """Join the lines into the text of a context, inside its frame."""
    body = [each.text for each in lines]
    if truncated:
        body.append(_TRUNCATION_NOTE)
    return "\n".join([f"<{CONTEXT_TAG}>", *body, f"</{CONTEXT_TAG}>"])


def arrange_lines(excerpts: Iterable[Excerpt], home: str) -> list[ContextLine]:
    """Return a line for each quoted message, oldest first, under a heading for each day."""
    found = []
    for day, timed in groupby(_group_with_times(excerpts), key=lambda pair: pair[0].date()):
        found.append(ContextLine("heading", day_heading(day)))
        found += (message_line(group, home) for _, group in timed)
    return found


def day_heading(day: date) -> str:
    """Return the heading for a day, such as "Mon 6 Jan 2025", whatever the locale."""
    weekday, month = WEEKDAYS[day.weekday()][:3], MONTHS[day.month - 1][:3]
    return f"{weekday.title()} {day.day} {month.title()} {day.year}"


def message_line(excerpts: Sequence[Excerpt], home: str) -> ContextLine:
    """Quote one message's excerpts, after its citation and its speaker."""
    scope, message = excerpts[0].scope, excerpts[0].message
    text = (
        f"{cite(scope, message.seq, home)} {_speaker_label(message)}:{message_body(excerpts, home)}"
    )
    return ContextLine("message", text, [Citation(scope, message.seq, message.id)])


def message_body(excerpts: Sequence[Excerpt], home: str) -> str:
    """Return what follows the speaker's colon. Multi-line code goes below the notes."""
    marks = dict.fromkeys(mark for each in excerpts for mark in each.marks)
    asides = [*_date_notes(excerpts), *_link_notes(excerpts[0], home), *marks]
    aside = f" ({'; '.join(asides)})" if asides else ""
    if not _is_code(excerpts):
        return f" {sanitize(quote_excerpts(excerpts))}{aside}"
    if len(excerpts) == 1 and not any(mark in excerpts[0].text for mark in "\r\n"):
        return f" {_sanitize_code(quote_excerpts(excerpts))}{aside}"
    return f"{aside}\n{indent_code(_quote_lines(excerpts))}"


def cite(scope: str, seq: int, home: str) -> str:
    """Return a citation such as "[41]", or "[acme:41]" if the scope is not `home`."""
    return f"[{seq}]" if scope == home else f"[{sanitize_label(scope, keep=':')}:{seq}]"


def quote_excerpts(excerpts: Sequence[Excerpt]) -> str:
    """Join one message's excerpts as they were written, marking where text is left out."""
    text, pieces, position = excerpts[0].message.text, [], 0

    def between(start: int, end: int) -> str:
        return text[start:end] if end - start < 100 and not text[start:end].strip() else f" {_GAP} "

    for excerpt in excerpts:
        pieces += [between(position, excerpt.start), excerpt.text]
        position = excerpt.end
    return "".join([*pieces, between(position, len(text))]).strip()


def sanitize(text: str) -> str:
    """Return prose on one line, with nothing in it that could pass for a citation or the frame."""
    if "\n" in text and "`" in text:
        text = text.replace("\n", " ")  # code between backticks may have been wrapped
    return _without_frame_tags(
        "".join(
            _sanitize_code(piece) if is_code else _sanitize_prose(piece)
            for piece, is_code in code.split_inline_code(text)
        )
    ).strip()


@cached(1 << 10)
def sanitize_label(name: str, keep: str = "") -> str:
    """Sanitize a name, replacing brackets and colons with spaces unless they are in `keep`."""
    return sanitize(_PUNCTUATION_OF_LABELS.sub(lambda m: m[0] if m[0] in keep else " ", name))


def indent_code(text: str) -> str:
    """Return code as indented lines, preserving its own indentation."""
    rows = _sanitize_code(_LINE_BREAK.sub("\n", text)).split("\n")
    indented = "\n".join(f"{_INDENT}{row}".rstrip() for row in rows)
    return _BLANK_LINES.sub("\n\n\n", indented).strip("\n")


def _group_with_times(excerpts: Iterable[Excerpt]) -> list[tuple[datetime, list[Excerpt]]]:
    """Return each message's excerpts with the time at which it is shown, earliest first."""
    stored = sorted(excerpts, key=lambda each: each.place)
    groups = [list(group) for _, group in groupby(stored, key=lambda each: each.source)]
    sessions = defaultdict(list)
    for group in groups:
        sessions[group[0].scope, group[0].message.session].append(group)
    timed = [
        pair
        for session in sessions.values()
        for pair in zip(_turn_times([group[0].message for group in session]), session, strict=True)
    ]
    return sorted(timed, key=lambda pair: (pair[0], pair[1][0].source))


def _turn_times(turns: Sequence[StoredMessage]) -> Iterator[datetime]:
    """Yield the time at which to show each of a session's messages, given in stored order.

    Some programs stamp a reply a moment before its prompt. Such a reply gets the time of the turn
    that it follows, unless the next prompt is earlier still, as in a session stored newest first.
    """
    previous: datetime | None = None
    for turn, following in zip_longest(turns, turns[1:]):
        is_early = previous is not None and turn.at < previous <= turn.at + _MAX_EARLY_STAMP
        is_backwards = following is not None and following.role == "user" and following.at < turn.at
        if previous is None or turn.role == "user" or not is_early or is_backwards:
            previous = turn.at
        yield previous


def _speaker_label(message: StoredMessage) -> str:
    """Return the speaker's name, with the role, kind, outcome and state where they matter."""
    is_plain = message.kind == records.MESSAGE
    notes = []
    if message.role not in ("user", message.speaker) and (is_plain or message.role == "tool"):
        notes.append(message.role)
    if not is_plain:
        notes.append(message.kind)
        if message.kind != records.RUN and (
            outcome := sanitize_label(message.details.get("outcome") or "")
        ):
            notes.append(outcome)
    if message.state == "corrected":
        notes.append("corrected")
    return sanitize_label(message.speaker) + (f" ({', '.join(notes)})" if notes else "")


def _date_notes(excerpts: Sequence[Excerpt]) -> list[str]:
    """Return notes that spell out relative dates. They follow the quotation, which stays exact."""
    today = excerpts[0].message.at.date()
    if excerpts[0].message.role != "user":  # In a draft or a web page, "today" is another day.
        return []
    found = {
        each.text[mention.start : mention.end].lower(): days
        for each in excerpts
        for mention, days in find_relative_dates(each.text, today)
    }
    if len(set(found.values())) == 1:
        return [format_days(next(iter(found.values())), today)]
    return [f"{sanitize(words)}: {format_days(days, today)}" for words, days in found.items()]


def _link_notes(excerpt: Excerpt, home: str) -> Iterator[str]:
    """Yield notes that cite the action that a result belongs to, and an entry's grounds."""
    for relation, words in ((LinkRelation.RESULT, "of"), (LinkRelation.GROUNDS, "based on")):
        if found := list(links.links_from(excerpt.message, relation))[:_MAX_GROUNDS]:
            yield f"{words} {''.join(cite(excerpt.scope, each.target, home) for each in found)}"


def _is_code(excerpts: Sequence[Excerpt]) -> bool:
    """Return whether a message's layout matters: it is a tool's, or has code near an excerpt."""
    message = excerpts[0].message
    if message.role == "tool" or message.kind in (records.ACTION, records.RESULT):
        return True
    around = (
        message.text[max(e.start - _CODE_SEARCH_CHARS, 0) : e.end + _CODE_SEARCH_CHARS]
        for e in excerpts
    )
    return any("\n" in text.strip() and code.has_code(text) for text in around)


def _quote_lines(excerpts: Sequence[Excerpt]) -> str:
    """Join excerpts like `quote_excerpts`, but preserve indentation and line breaks at gaps."""
    text, pieces, position = excerpts[0].message.text, [], 0
    for start, end in [*((each.start, each.end) for each in excerpts), (len(text), len(text))]:
        if start - position <= _MAX_INDENTATION_CHARS and not text[position:start].strip():
            pieces.append(text[position:start])
        else:
            after = text[position : position + _MAX_INDENTATION_CHARS].lstrip(" \t\r")
            before = text[max(start - _MAX_INDENTATION_CHARS, position) : start]
            _, line_break, indentation = before.rpartition("\n")
            begins_a_line = bool(line_break) and not indentation.strip()
            if after.startswith("\n"):
                pieces.append("\n")
            elif position:
                pieces.append(" ")
            pieces.append(_GAP)
            pieces.append(f"\n{indentation}" if begins_a_line else " ")
        pieces.append(text[start:end])
        position = end
    return "".join(pieces)


def _sanitize_prose(text: str) -> str:
    if "  " in text or not text.isprintable():
        text = _SPACE.sub(" ", text)
    return code.escape_citations(text, in_code=False)


def _sanitize_code(text: str) -> str:
    return _without_frame_tags(code.escape_citations(_CONTROL.sub(" ", text), in_code=True))


def _without_frame_tags(text: str) -> str:
    return _FRAME_TAG.sub("‹", text)
