"""The text of a context. Nothing that was stored can close its frame or pass for a line of ours."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from itertools import groupby

from bethink.language.caches import remembering
from bethink.language.dates import spell
from bethink.language.redaction import FRAME
from bethink.language.tense import relative_days
from bethink.language.times import MONTHS, WEEKDAYS
from bethink.ledger import kinds, links
from bethink.ledger.links import Relation
from bethink.ledger.records import StoredMessage

GAP = "…"

_MOST_GROUNDS = 4
_MORE = "(more not shown)"
_SPACE = re.compile(r"[\s\0-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
_FRAME_TAG = re.compile(rf"<(?=[\s\\/\u200b-\u200f]{{0,20}}{FRAME})", re.IGNORECASE)
_CITATION = re.compile(r"\[((?:[^\[\]]{1,200}:)? ?\d[\d, ]{0,200})\]")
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


def by_message(excerpts: Iterable[Excerpt]) -> list[list[Excerpt]]:
    """In the order in which it was all said."""
    ordered = sorted(excerpts, key=lambda each: (each.message.at, each.source, each.start))
    return [list(group) for _, group in groupby(ordered, key=lambda each: each.source)]


def render(
    beliefs: Iterable[str], excerpts: Iterable[Excerpt], home: str, *, truncated: bool
) -> str:
    lines = list(beliefs)
    for day, groups in groupby(by_message(excerpts), key=lambda group: group[0].message.at.date()):
        lines += [heading(day), *(line(group, home) for group in groups)]
    return "\n".join([f"<{FRAME}>", *lines, *[_MORE] * truncated, f"</{FRAME}>"])


def heading(day: date) -> str:
    weekday, month = WEEKDAYS[day.weekday()][:3], MONTHS[day.month - 1][:3]
    return f"{weekday.title()} {day.day} {month.title()} {day.year}"


def line(excerpts: Sequence[Excerpt], home: str) -> str:
    """One message's excerpts."""
    scope, message = excerpts[0].scope, excerpts[0].message
    notes = [message.role] * (message.role not in ("user", message.speaker))
    if message.kind != kinds.MESSAGE:
        outcome = message.details.get("outcome") if message.kind != kinds.RUN else None
        notes = [
            *(n for n in notes if n == "tool"),
            message.kind,
            *filter(None, [outcome and label(outcome)]),
        ]
    notes += ["corrected"] * (message.state == "corrected")
    speaker = label(message.speaker) + (f" ({', '.join(notes)})" if notes else "")
    marks = dict.fromkeys(mark for each in excerpts for mark in each.marks)
    asides = [*_dates(excerpts), *_grounds(excerpts[0], home), *marks]
    aside = f" ({'; '.join(asides)})" if asides else ""
    return f"{cite(scope, message.seq, home)} {speaker}: {inert(quote(excerpts))}{aside}"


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
    if "  " in text or not text.isprintable():
        text = _SPACE.sub(" ", text)
    return _CITATION.sub(r"⟦\1⟧", _FRAME_TAG.sub("‹", text)).strip()


@remembering(1 << 10)
def label(name: str, keep: str = "") -> str:
    return inert(_PUNCTUATION_OF_LABELS.sub(lambda m: m[0] if m[0] in keep else " ", name))


def _grounds(excerpt: Excerpt, home: str) -> Iterator[str]:
    for relation, words in ((Relation.RESULT, "of"), (Relation.GROUNDS, "based on")):
        if found := list(links.of(excerpt.message, relation))[:_MOST_GROUNDS]:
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
