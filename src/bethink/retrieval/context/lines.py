"""The text of a context. Nothing that was stored can close its frame or pass for a line of ours.

Prose is put on one line. Code keeps its lines, and each is indented, which none of ours is.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import groupby, zip_longest

from bethink.nlp.dates import spell
from bethink.nlp.dates.tense import relative_days
from bethink.nlp.dates.timestamps import MONTHS, WEEKDAYS
from bethink.nlp.redaction import FRAME
from bethink.nlp.text import code
from bethink.nlp.text.caches import cached
from bethink.retrieval.records import Citation, ContextLine
from bethink.storage.ledger import links, records
from bethink.storage.ledger.links import Relation
from bethink.storage.ledger.records import StoredMessage

GAP = "…"

_MAX_GROUNDS = 4
_MORE = "(more not shown)"
_SPACE = re.compile(r"[\s\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_CONTROL = re.compile(r"[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_LINE_BREAK = re.compile(r"\r\n?")
_BLANK_LINES = re.compile(r"\n{4,}")
_FRAME_TAG = re.compile(
    rf"<(?=[\s\\/\u200b-\u200f]{{0,20}}{FRAME}(?![\w-]))(?!(?<=#include <){FRAME}>)", re.IGNORECASE
)
_INDENT = "  "
_CODE_REACH = 1500  # characters around an excerpt in which code is looked for
_MAX_INDENTATION = 200  # characters
_MAX_EARLY_STAMP = timedelta(seconds=30)
_PUNCTUATION_OF_LABELS = re.compile(r"[\[\]():]")


@dataclass(frozen=True)
class Excerpt:
    scope: str
    message: StoredMessage
    start: int
    end: int
    marks: tuple[str, ...] = ()
    """What is known to be wrong with it, such as "outdated, see [41]"."""

    @property
    def text(self) -> str:
        return self.message.text[self.start : self.end]

    @property
    def source(self) -> tuple[str, int]:
        return self.scope, self.message.seq

    @property
    def place(self) -> tuple[str, int, int]:
        return *self.source, self.start


def arrange(excerpts: Iterable[Excerpt], home: str) -> list[ContextLine]:
    """Return a line for each quoted message, oldest first, under a heading for each day."""
    found = []
    for day, timed in groupby(_timed(excerpts), key=lambda pair: pair[0].date()):
        found.append(ContextLine("heading", heading(day)))
        found += (message_line(group, home) for _, group in timed)
    return found


def render(lines: Iterable[ContextLine], *, truncated: bool) -> str:
    """Join the lines into the text of a context, inside its frame."""
    body = [each.text for each in lines]
    if truncated:
        body.append(_MORE)
    return "\n".join([f"<{FRAME}>", *body, f"</{FRAME}>"])


def _timed(excerpts: Iterable[Excerpt]) -> list[tuple[datetime, list[Excerpt]]]:
    """Return each message's excerpts with the time at which it is shown, earliest first."""
    stored = sorted(excerpts, key=lambda each: each.place)
    groups = [list(group) for _, group in groupby(stored, key=lambda each: each.source)]
    sessions = defaultdict(list)
    for group in groups:
        sessions[group[0].scope, group[0].message.session].append(group)
    timed = [
        pair
        for some in sessions.values()
        for pair in zip(_turn_times([group[0].message for group in some]), some, strict=True)
    ]
    return sorted(timed, key=lambda pair: (pair[0], pair[1][0].source))


def _turn_times(turns: Sequence[StoredMessage]) -> Iterator[datetime]:
    """Yield the time of each of a session's messages, which come in the order of their storing.

    Some programs stamp a reply a moment before its prompt. It gets the time of what it follows,
    unless the next prompt is earlier still: then the session was stored newest first.
    """
    previous: datetime | None = None
    for turn, following in zip_longest(turns, turns[1:]):
        is_early = previous is not None and turn.at < previous <= turn.at + _MAX_EARLY_STAMP
        is_backwards = following is not None and following.role == "user" and following.at < turn.at
        if previous is None or turn.role == "user" or not is_early or is_backwards:
            previous = turn.at
        yield previous


def heading(day: date) -> str:
    weekday, month = WEEKDAYS[day.weekday()][:3], MONTHS[day.month - 1][:3]
    return f"{weekday.title()} {day.day} {month.title()} {day.year}"


def message_line(excerpts: Sequence[Excerpt], home: str) -> ContextLine:
    """Quote one message's excerpts, after its citation and its speaker."""
    scope, message = excerpts[0].scope, excerpts[0].message
    text = f"{cite(scope, message.seq, home)} {_speaker(message)}:{message_body(excerpts, home)}"
    return ContextLine("message", text, [Citation(scope, message.seq, message.id)])


def message_body(excerpts: Sequence[Excerpt], home: str) -> str:
    """Return what follows the speaker's colon. Several lines of code go below the notes."""
    marks = dict.fromkeys(mark for each in excerpts for mark in each.marks)
    asides = [*_dates(excerpts), *_grounds(excerpts[0], home), *marks]
    aside = f" ({'; '.join(asides)})" if asides else ""
    if not _is_code(excerpts):
        return f" {inert(quote(excerpts))}{aside}"
    if len(excerpts) == 1 and not any(mark in excerpts[0].text for mark in "\r\n"):
        return f" {_inert_code(quote(excerpts))}{aside}"
    return f"{aside}\n{block(_quote_lines(excerpts))}"


def _speaker(message: StoredMessage) -> str:
    """Return the speaker's name, with the role, kind, outcome and state where they matter."""
    is_plain = message.kind == records.MESSAGE
    notes = []
    if message.role not in ("user", message.speaker) and (is_plain or message.role == "tool"):
        notes.append(message.role)
    if not is_plain:
        notes.append(message.kind)
        if message.kind != records.RUN and (outcome := label(message.details.get("outcome") or "")):
            notes.append(outcome)
    if message.state == "corrected":
        notes.append("corrected")
    return label(message.speaker) + (f" ({', '.join(notes)})" if notes else "")


def cite(scope: str, seq: int, home: str) -> str:
    """A citation names its scope unless that is `home`."""
    return f"[{seq}]" if scope == home else f"[{label(scope, keep=':')}:{seq}]"


def quote(excerpts: Sequence[Excerpt]) -> str:
    """One message's excerpts as they were written, with a mark wherever text is left out."""
    text, pieces, position = excerpts[0].message.text, [], 0

    def between(start: int, end: int) -> str:
        return text[start:end] if end - start < 100 and not text[start:end].strip() else f" {GAP} "

    for excerpt in excerpts:
        pieces += [between(position, excerpt.start), excerpt.text]
        position = excerpt.end
    return "".join([*pieces, between(position, len(text))]).strip()


def inert(text: str) -> str:
    """Return prose on one line, with nothing in it that could pass for a citation or the frame."""
    if "\n" in text and "`" in text:
        text = text.replace("\n", " ")  # code between backticks may have been wrapped
    return _without_frame_tags(
        "".join(
            _inert_code(piece) if is_code else _inert_prose(piece)
            for piece, is_code in code.pieces(text)
        )
    ).strip()


def block(text: str) -> str:
    """Return code as indented lines, with its own indentation kept beyond ours."""
    rows = _inert_code(_LINE_BREAK.sub("\n", text)).split("\n")
    indented = "\n".join(f"{_INDENT}{row}".rstrip() for row in rows)
    return _BLANK_LINES.sub("\n\n\n", indented).strip("\n")


def _inert_prose(text: str) -> str:
    if "  " in text or not text.isprintable():
        text = _SPACE.sub(" ", text)
    return code.without_citations(text, in_code=False)


def _inert_code(text: str) -> str:
    return _without_frame_tags(code.without_citations(_CONTROL.sub(" ", text), in_code=True))


def _without_frame_tags(text: str) -> str:
    return _FRAME_TAG.sub("‹", text)


def _is_code(excerpts: Sequence[Excerpt]) -> bool:
    """Say whether a message's layout matters: it is a tool's, or has code near what is quoted."""
    message = excerpts[0].message
    if message.role == "tool" or message.kind in (records.ACTION, records.RESULT):
        return True
    around = (message.text[max(e.start - _CODE_REACH, 0) : e.end + _CODE_REACH] for e in excerpts)
    return any("\n" in text.strip() and code.has_code(text) for text in around)


def _quote_lines(excerpts: Sequence[Excerpt]) -> str:
    """Like `quote`, but keep the indentation of each excerpt and put gaps between the lines."""
    text, pieces, position = excerpts[0].message.text, [], 0
    for start, end in [*((each.start, each.end) for each in excerpts), (len(text), len(text))]:
        if start - position <= _MAX_INDENTATION and not text[position:start].strip():
            pieces.append(text[position:start])
        else:
            after = text[position : position + _MAX_INDENTATION].lstrip(" \t\r")
            before = text[max(start - _MAX_INDENTATION, position) : start]
            _, line_break, indentation = before.rpartition("\n")
            begins_a_line = bool(line_break) and not indentation.strip()
            pieces += ["\n" if after.startswith("\n") else " " if position else "", GAP]
            pieces.append(f"\n{indentation}" if begins_a_line else " ")
        pieces.append(text[start:end])
        position = end
    return "".join(pieces)


@cached(1 << 10)
def label(name: str, keep: str = "") -> str:
    return inert(_PUNCTUATION_OF_LABELS.sub(lambda m: m[0] if m[0] in keep else " ", name))


def _grounds(excerpt: Excerpt, home: str) -> Iterator[str]:
    for relation, words in ((Relation.RESULT, "of"), (Relation.GROUNDS, "based on")):
        if found := list(links.of(excerpt.message, relation))[:_MAX_GROUNDS]:
            yield f"{words} {''.join(cite(excerpt.scope, each.target, home) for each in found)}"


def _dates(excerpts: Sequence[Excerpt]) -> list[str]:
    """Relative dates spelled out. They follow the line, so that the quotation stays exact."""
    today = excerpts[0].message.at.date()
    if excerpts[0].message.role != "user":  # a draft's or a web page's "today" is not that day
        return []
    found = {
        each.text[mention.start : mention.end].lower(): days
        for each in excerpts
        for mention, days in relative_days(each.text, today)
    }
    if len(set(found.values())) == 1:
        return [spell(days, today) for days in list(found.values())[:1]]
    return [f"{inert(words)}: {spell(days, today)}" for words, days in found.items()]
