"""Notes in Markdown or plain text: a message for each paragraph, and for each item of a list."""

import re
from collections.abc import Iterator
from datetime import date

from bethink.errors import InputError
from bethink.importers import blocks
from bethink.importers.files import File
from bethink.importers.turns import Found, Turn, fingerprint
from bethink.language import times

NAME = "notes"

_SUFFIXES = (".md", ".markdown", ".txt", ".text", "")
_JSON = re.compile(r'\s*(\[\s*)?\{\s*"')
_ASSISTANTS = "assistant|ai|chatgpt|claude|gemini|copilot|response"
_LABEL = re.compile(
    rf"[*_]{{0,2}}(?:(?P<user>user|human|you|me|prompt)|{_ASSISTANTS})(?: said)?"
    r"[*_]{0,2}(?::[*_]{0,2}\s*|\n|$)",
    re.IGNORECASE,
)
_DAY_IN_A_NAME = re.compile(r"(?<!\d)((?:19|20)\d\d)([-_.]?)(\d\d)\2(\d\d)(?!\d)")
_DAY_IN_FIGURES = re.compile(r"\d\d?([/.-])\d\d?\1\d{4}")
_DATE_FIELD = re.compile(r"^(?:date|created)\s*:\s*[\"']?(.*?)[\"']?$", re.I | re.MULTILINE)


def recognises(file: File) -> bool:
    return file.source.suffix in _SUFFIXES and not _JSON.match(file.head)


def read(file: File) -> Iterator[Found]:
    name, is_chat = file.source.path.name, _is_chat(file.head)
    own_day: date | str | None = _day_in(name)
    day = own_day
    role, titles, above = "user", dict[int, str](), list[str]()
    for block in blocks.split(file.lines(), _LABEL.match if is_chat else None):
        text, title = block.text, block.title
        if block.is_front_matter:
            dated = (_moment(each.strip()) for each in _DATE_FIELD.findall(text))
            day = own_day = next(filter(None, dated), day)
            continue
        if is_chat and (label := _LABEL.match(words := title or text.lstrip("#> "))):
            role = "user" if label["user"] else "assistant"
            text, title = words[label.end() :], ""
        if title:
            titles = {n: each for n, each in titles.items() if n < block.level}
            titles[block.level] = title
            day = next(filter(None, map(_day_of, reversed(titles.values()))), own_day)
            above.append(text)
        elif text:
            heading = " > ".join(titles.values())[:1000]
            fields = {
                "text": "\n".join([*above, text]),
                "role": role,
                "session": f"{file.source.path.parent.name[:200]}/{name[:200]}",
                "at": day or file.source.modified,
                "metadata": {"heading": heading} if heading else {},
            }
            # Not by its place or its file's name, so that it stays known when either changes.
            id = f"note/{fingerprint(text, role, heading, day)}"
            yield Turn(fields, f"line {block.line}", id=id)
            above = []


def _is_chat(head: str) -> bool:
    """A saved chat has an assistant's words in it, which must not pass for the user's."""
    labels = (_LABEL.match(line.lstrip("#> ").rstrip()) for line in head.splitlines())
    return len({bool(label["user"]) for label in labels if label}) == 2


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
