"""Notes in Markdown or plain text: a message for each paragraph, and for each item of a list."""

import re
from collections.abc import Iterator
from datetime import date

from bethink.errors import InputError
from bethink.importers import blocks
from bethink.importers.files import File
from bethink.importers.labels import Cast, Label
from bethink.importers.turns import Found, Turn, fingerprint
from bethink.language import times

NAME = "notes"

_SUFFIXES = (".md", ".markdown", ".txt", ".text", "")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_DAY_IN_A_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")
_DAY_IN_FIGURES = re.compile(r"\d\d?([/.-])\d\d?\1\d{4}")
_FIGURES_ALONE = re.compile(
    rf"{_DAY_IN_FIGURES.pattern}(?:,? [012]?\d:[0-5]\d(?::[0-5]\d)?(?: ?[ap]m)?)?", re.IGNORECASE
)
_A_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_LONGEST_DATE = 40
_DATE_FIELD = re.compile(r"^(?:date|created)\s*[:=]\s*[\"']?(.*?)[\"']?$", re.I | re.MULTILINE)


def recognises(file: File) -> bool:
    return file.source.suffix in _SUFFIXES and not _JSON.match(file.head)


def read(file: File) -> Iterator[Found]:
    path, cast = file.source.path, Cast.of(file.head)
    own_day: date | str | None = _day_in(path.name) or _moment(path.stem)
    day, previous = own_day, ""
    who, titles, above = Label("user", None, "", 0), dict[int, str](), list[str]()
    for block in blocks.split(file.lines(), cast.label):
        text, title = block.text, block.title
        if block.is_front_matter:
            dated = (_stated(each.strip()) for each in _DATE_FIELD.findall(text))
            day = own_day = next(filter(None, dated), day)
            continue
        if label := cast.label(words := title or text):
            who, text, title = label, words[label.end :].strip(), ""
            day = _stated(label.stamp) or day
        elif not cast.has_roles and (entry := _entry_day(text)):
            day = entry
        if title:
            titles = {n: each for n, each in titles.items() if n < block.level}
            titles[block.level] = title
            day = next(filter(None, map(_day_of, reversed(titles.values()))), own_day)
            above.append(text)
        elif text:
            heading = " > ".join(titles.values())[:1000]
            fields = {
                "text": "\n".join([*above, text]),
                "role": who.role,
                "speaker": who.speaker,
                "session": f"{path.parent.name[:200]}/{path.name[:200]}",
                "at": day or file.source.modified,
                "metadata": {"heading": heading} if heading else {},
            }
            # Not by its place or its file's name, so that it stays known when either changes.
            id = fingerprint(text, who.role, heading, day)
            if cast.has_roles:  # each "Yes" answers something else
                id, previous = fingerprint(id, who.speaker, previous), text
            yield Turn(fields, f"line {block.line}", id=f"note/{id}")
            above = []


def _entry_day(text: str) -> date | str | None:
    """In a diary without headings, a date stands on a line of its own."""
    first = text.partition("\n")[0].strip("*_: ")
    is_a_date = _A_YEAR.search(first) and not first.isdigit() and not text.startswith(("-", "* "))
    return _stated(first) if is_a_date and len(first) <= _LONGEST_DATE else None


def _stated(text: str) -> date | str | None:
    """A date and nothing else."""
    return text if _FIGURES_ALONE.fullmatch(text) and _could_be_a_day(text) else _moment(text)


def _could_be_a_day(figures: str) -> bool:
    """In either order, unlike a number such as 45-67-2025."""
    first, second, year = re.findall(r"\d+", figures)[:3]
    return any(_moment(f"{year}-{m}-{d}") for m, d in ((first, second), (second, first)))


def _day_of(title: str) -> date | str | None:
    """Figures are left for the whole file to put in order."""
    if found := _DAY_IN_FIGURES.search(title):
        return found[0]
    return _day_in(title) or _moment(re.split(r" [-–—|] |: ", title)[0])


def _day_in(name: str) -> date | None:
    found = _DAY_IN_A_NAME.search(name)
    return _moment("-".join(found.group(1, 3, 4))) if found else None


def _moment(text: str) -> date | None:
    try:
        return None if text.isdigit() and len(text) != 8 else times.parse(text)
    except InputError:  # most titles are no date
        return None
