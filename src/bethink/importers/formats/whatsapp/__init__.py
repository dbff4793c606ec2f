"""WhatsApp's "Export chat": text, in which a date and a name begin each message."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import PurePath

from bethink.errors import InputError, at_place
from bethink.importers import enclosures
from bethink.importers.files import File
from bethink.importers.formats.whatsapp import bodies, headers, splitting, wording
from bethink.importers.formats.whatsapp.catalogue import EDITED
from bethink.importers.formats.whatsapp.headers import Header, Shape
from bethink.importers.turns import Found, LeftOut, Turn

NAME = "WhatsApp"

_SAMPLED, _LONGEST_TITLE = 500, 10  # lines
_BOTS = {"Meta AI"}
_SUFFIXES = re.compile(r"(?: ?\(\d+\))?(?:\.(?:txt|text|zip|gz|xz|bz2))*$", re.IGNORECASE)
_CHAT_WITH = re.compile(
    r"^.{0,20}WhatsApp.{0,12}? (?:[-–]|with|mit|con|com|avec|met|med|dengan|с|з|z|s|مع|עם) ",
    re.IGNORECASE,
)
_WITHOUT_YEAR = re.compile(r"\[\d\d?[/.]\d\d?\.?,? \d\d?:\d\d[^\]]{0,8}\] [^:]{1,60}: ")
_OF_A_LOG = re.compile(
    r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b|[\[\]=;\t]|\w,\w| - .* - "
    r"|^(?i:debug|info|warn(?:ing)?|error|note|todo)$"
)


def recognises(file: File) -> bool:
    lines = _sample(file)
    if sum(bool(_WITHOUT_YEAR.match(line)) for line in lines[:_LONGEST_TITLE]) > 1:
        raise InputError(
            "these messages were copied from WhatsApp, which leaves out their year. "
            'Use "Export chat" in the chat\'s menu, and import that.'
        )
    found = list(filter(None, map(headers.parse, lines)))
    # A chat that was cut may begin with the end of a long message.
    if not any(map(headers.parse, lines[:_LONGEST_TITLE])) and len(found) * 2 <= len(lines):
        return False
    if not (_has_signs(file, found) or _is_talk(file, found)):
        return False
    unknown = Counter(each.part_of_day for each in found if each.hour is None)
    for word, count in unknown.most_common(1):
        if count > max(1, len(found) / 5):
            raise InputError(
                f"the clocks have {word!r}, which is no known part of the day. Set the phone to "
                "a 24-hour clock, and export the chat again."
            )
    return unknown.total() < len(found)


def read(file: File) -> Iterator[Found]:
    chat, has_marks = _chat(file.source.path), wording.OWN_MARK in file.head
    for entry in splitting.entries(file.lines(), _shapes(file)):
        if entry.header is None:
            yield from [LeftOut("lines above the first message")] if entry.line.strip() else ()
            continue
        header, place = entry.header, f"line {entry.number}"
        text = "\n".join(line.rstrip() for line in (header.text, *entry.following))
        with at_place(place):
            at, words = header.at, _words(entry, header, text, has_marks)
        if isinstance(words, LeftOut):
            yield words._replace(at=at)
        else:
            role = "tool" if header.speaker in _BOTS else "user"
            fields = {"text": words, "speaker": header.speaker, "role": role, "at": at}
            metadata = {"chat": chat, EDITED: True} if bodies.is_edited(text) else {"chat": chat}
            yield Turn(fields | {"metadata": metadata}, place, chat=chat)


def is_titled(file: File) -> bool:
    """Return whether the file or its zip has the name that WhatsApp gave it, after the chat."""
    return bool(_CHAT_WITH.match(_name(file.source.path)))


def _words(entry: splitting.Entry, header: Header, text: str, has_marks: bool) -> str | LeftOut:
    if header.speaker is None:
        return enclosures.NOTICE
    is_ios = header.shape.form.endswith("iOS")
    has_media = is_ios and entry.line.startswith(wording.OWN_MARK)
    return bodies.words(bodies.Body(header.speaker, text, is_ios, has_marks, has_media))


def _sample(file: File) -> list[str]:
    return list(islice(filter(str.strip, file.head.split("\n")), _SAMPLED))


def _has_signs(file: File, found: list[Header]) -> bool:
    path = file.source.path
    is_named_so = path.name == "_chat.txt" or ("WhatsApp" in path.name and path.suffix == ".txt")
    return is_named_so or any(wording.ENCRYPTION.match(wording.plain(e.text)) for e in found)


def _is_talk(file: File, found: list[Header]) -> bool:
    """Logs, diaries and tables have dated lines too, but no people who speak in them."""
    names = [each.speaker for each in found if each.speaker]
    people = [name for name in names if not _OF_A_LOG.search(name)]
    if not people or len(people) * 2 < len(names) or file.source.path.suffix in (".md", ".csv"):
        return False
    shape, date = found[0].shape, found[0].date
    if shape.form == "early iOS" or (shape.has_seconds and len(date[0]) == 4):  # as logs have it
        is_capital = any(not name.islower() for name in people)
        return len(people) == len(names) and is_capital and len(people) * 2 > len(found)
    return len(people) * 2 >= len(found) or len(people) > len(set(people)) > 1


def _shapes(file: File) -> set[Shape]:
    """That of the first header, unless the file is a patchwork in which none prevails."""
    found = filter(None, map(headers.parse, _sample(file)))
    counts = Counter(each.shape for each in found if each.hour is not None)
    exported = sum(each.form != "Web" for each in counts)  # the other is what gets pasted
    is_patchwork = exported > 2 and max(counts.values()) * 4 < counts.total() * 3
    return set(counts if is_patchwork else islice(counts, 1))


def _chat(path: PurePath) -> str:
    return _CHAT_WITH.sub("", _name(path)) or NAME


def _name(path: PurePath) -> str:
    """iOS calls every file _chat.txt, and names the zip."""
    name = path.parent.name if path.name.startswith("_chat") else path.name
    return wording.plain(_SUFFIXES.sub("", name))
