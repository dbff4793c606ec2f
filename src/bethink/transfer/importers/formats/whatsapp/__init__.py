"""WhatsApp's "Export chat": text, in which a date and a name begin each message."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from bethink.errors import InputError, at_place
from bethink.limits import MAX_TEXT_BYTES
from bethink.transfer.importers import turns
from bethink.transfer.importers.files import File
from bethink.transfer.importers.formats.whatsapp import headers
from bethink.transfer.importers.formats.whatsapp.headers import OWN_MARK, Header, Shape, plain
from bethink.transfer.importers.formats.whatsapp.matching import EDITED
from bethink.transfer.importers.turns import Found, LeftOut, Turn

# MERGED importers/formats/whatsapp/bodies: A message's own words, apart from what WhatsApp wrote in their place or beside them.

_LONGEST_NOTICE, _LONGEST_REMARK = 400, 60

_FILE = r"(?P<file>[^<>\n]{1,255}\.\w{1,5})"
_LAST_REMARK = re.compile(rf"<[^<>\n]{{1,{_LONGEST_REMARK}}}>$")
_IOS_FILE = re.compile(rf"<(?P<word>[^<>:\n]{{1,30}})[:：]\s{_FILE} ?>")
_ANDROID_FILE = re.compile(rf"{_FILE} [(<](?P<word>[^()<>\n]{{2,30}})[)>]$", re.MULTILINE)
_NUMBERED = re.compile(r"\d{8}-")
_UNNAMED = re.compile(r"[A-Z]{3}-\d{8}-WA\d+|(\d{8}-)?[A-Z]+-\d{4}(-\d\d){5}")
_PAGES = re.compile(r"(?P<title>.{1,255}) • \d+ \w+$", re.MULTILINE)
_IN_ANGLES = re.compile(rf"<[^<>\d/=@:a-z\n][^<>\d/=@:\n]{{3,{_LONGEST_REMARK}}}>$", re.MULTILINE)
_PLACE = re.compile(r"[^:\n]{1,30}: (https://maps\.(?:google|apple)\.com/\S{1,200})")
_POLL = re.compile(r"[^\sa-z:]{2,20} ?:\n")
_OPTION = re.compile(r"^[^\sa-z:]{2,20} ?: (.{1,200}) \([^()\d\n]{0,20}\d[^()\n]{0,20}\)$", re.M)


class Body(NamedTuple):
    speaker: str
    text: str
    is_ios: bool
    has_marks: bool
    """Whether the file still has those of iOS."""
    has_media: bool
    """Whether iOS put a mark before the date."""


def words(body: Body) -> str | LeftOut:
    marked = _without_edit_mark(body.text.strip())
    text = plain(marked)
    if poll := _poll(text):
        return poll
    if place := _PLACE.fullmatch(text):
        return turns.label("place", place[1])
    if reason := _instead_of_words(text, body):
        return reason
    if (media := _file(text) or _omitted(marked, body)) is not None:
        return _captioned(*media) or turns.MEDIA
    is_whatsapps = body.is_ios and marked.startswith(OWN_MARK) and not text.startswith("@")
    return turns.NOTICE if is_whatsapps and 0 < len(text) <= _LONGEST_NOTICE else text


def is_edited(text: str) -> bool:
    return _without_edit_mark(text.strip()) != text.strip()


def _without_edit_mark(text: str) -> str:
    found = _LAST_REMARK.search(text, max(len(text) - _LONGEST_REMARK - 2, 0))
    if not found or _IOS_FILE.match(plain(found[0])):
        return text
    before = text[: found.start()]
    is_one = headers.EDITED.search(found[0]) or (before.endswith(f" {OWN_MARK}") and plain(before))
    return before.rstrip(f" {OWN_MARK}") if is_one else text


def _poll(text: str) -> str | None:
    if (title := _POLL.match(text)) and (option := _OPTION.search(text, title.end())):
        question = text[title.end() : option.start()].strip()
        return turns.poll(question, _OPTION.findall(text, option.start()))
    return None


def _instead_of_words(text: str, body: Body) -> LeftOut | None:
    if len(text) > _LONGEST_NOTICE:
        return None
    sentence = " ".join(text.split()).rstrip(".。")
    if headers.DELETED.fullmatch(sentence):
        return turns.DELETED
    if headers.PLACEHOLDER.fullmatch(sentence):
        return turns.MEDIA
    if headers.ENCRYPTION.match(sentence) or headers.CALL.fullmatch(sentence):
        return turns.NOTICE
    if body.is_ios and not body.has_marks:
        about_speaker = sentence.replace(body.speaker, "\0")
        if headers.NOTICE.fullmatch(sentence) or headers.MEMBERSHIP.fullmatch(about_speaker):
            return turns.NOTICE
    return None


def _file(text: str) -> tuple[str, str] | None:
    """Its name and its caption, in an export with media."""
    for found in filter(None, (_ANDROID_FILE.match(text), _IOS_FILE.search(text))):
        name = found["file"]
        if _UNNAMED.match(name) or _NUMBERED.match(name) or headers.ATTACHED.search(found["word"]):
            own_name = "" if _UNNAMED.match(name) else re.sub(r"^\d{8}-", "", name)
            return own_name, turns.joined(text[: found.start()], text[found.end() :])
    return None


def _omitted(marked: str, body: Body) -> tuple[str, str] | None:
    """The same in an export without media, where only iOS names a file."""
    text = plain(marked)
    if found := _IN_ANGLES.match(text):
        return "", text[found.end() :].strip()
    before, mark, remark = marked.rpartition(OWN_MARK)
    if not (body.has_media and mark and len(remark) <= _LONGEST_REMARK):
        found = headers.OMITTED.search(text, max(len(text) - _LONGEST_REMARK, 0))
        if not (found and body.is_ios and (mark or not body.has_marks)):
            return None
        before, remark = text[: found.start()], found[0]
    caption = plain(before)
    is_name = headers.DOCUMENT.search(remark) and re.fullmatch(_FILE, caption)
    return (caption, "") if is_name else ("", caption)


def _captioned(name: str, caption: str) -> str:
    """A document's name may be repeated as its caption, with the number of its pages."""
    if found := _PAGES.match(caption):
        name, caption = name or found["title"], caption[found.end() :]
    return turns.joined(turns.label("file", name), caption if caption != name else "")


# MERGED importers/formats/whatsapp/splitting: A chat's lines into messages. A line that looks like a header may be part of a pasted chat.

_LONGEST_PASTE = 200  # headers; more of them are another phone's export, joined to this one


@dataclass
class Entry:
    number: int
    line: str
    header: Header | None
    """None for a line above the first message."""
    following: list[str] = field(default_factory=list)
    characters: int = 0
    pasted: int = 0

    def add(self, line: str, *, is_header: bool) -> None:
        self.following.append(line)
        self.characters += len(line)
        self.pasted += is_header
        if self.characters > MAX_TEXT_BYTES:
            raise InputError(f"line {self.number}: this message is over 10 MB. Split it.")


def entries(lines: Iterable[str], shapes: set[Shape], first: int = 1) -> Iterator[Entry]:
    """`shapes` are those that begin a message. It gains that of any export that is joined on."""
    entry = None
    for number, line in enumerate(lines, first):
        header = _timed(line)
        if header and headers.ENCRYPTION.match(headers.plain(header.text)):  # it cannot be copied
            shapes.add(header.shape)
        is_own = header is not None and _fits(header, shapes)
        if is_own or entry is None or entry.header is None:
            yield from [entry] if entry else ()
            entry = Entry(number, line, header if is_own else None)
            continue
        entry.add(line, is_header=header is not None)
        if header and entry.pasted > _LONGEST_PASTE:
            shapes.update(each.shape for each in map(_timed, entry.following) if each)
            for each in entries([entry.line, *entry.following], shapes, entry.number):
                yield from [entry] if each.number > entry.number else ()
                entry = each
    yield from [entry] if entry else ()


def _fits(header: Header, shapes: set[Shape]) -> bool:
    """A file that was put together may vary in its separators and seconds."""
    is_alike = header.speaker and any(header.shape.form == each.form for each in shapes)
    return header.shape in shapes or bool(is_alike)


def _timed(line: str) -> Header | None:
    header = headers.parse(line)
    return header if header and header.hour is not None else None


# MERGED importers/formats/whatsapp: WhatsApp's "Export chat": text, in which a date and a name begin each message.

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
    chat, has_marks = _chat(file.source.path), headers.OWN_MARK in file.head
    for entry in entries(file.lines(), _shapes(file)):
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
            metadata = {"chat": chat, EDITED: True} if is_edited(text) else {"chat": chat}
            yield Turn(fields | {"metadata": metadata}, place, chat=chat)


def is_titled(file: File) -> bool:
    """Return whether the file or its zip has the name that WhatsApp gave it, after the chat."""
    return bool(_CHAT_WITH.match(_name(file.source.path)))


def _words(entry: Entry, header: Header, text: str, has_marks: bool) -> str | LeftOut:
    if header.speaker is None:
        return turns.NOTICE
    is_ios = header.shape.form.endswith("iOS")
    has_media = is_ios and entry.line.startswith(headers.OWN_MARK)
    return words(Body(header.speaker, text, is_ios, has_marks, has_media))


def _sample(file: File) -> list[str]:
    return list(islice(filter(str.strip, file.head.split("\n")), _SAMPLED))


def _has_signs(file: File, found: list[Header]) -> bool:
    path = file.source.path
    is_named_so = path.name == "_chat.txt" or ("WhatsApp" in path.name and path.suffix == ".txt")
    return is_named_so or any(headers.ENCRYPTION.match(headers.plain(e.text)) for e in found)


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
    return headers.plain(_SUFFIXES.sub("", name))
