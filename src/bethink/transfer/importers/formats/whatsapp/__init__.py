"""Import the text file from WhatsApp's "Export chat", where a date and a name begin each message.

The lines are first grouped into messages, allowing for a chat that was pasted into one. Then each
message's own words are separated from what WhatsApp wrote beside them or in their place. An export
has no ids, so `matching` works out which messages a scope already has.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePath
from typing import NamedTuple

from bethink.errors import InputError, prefix_errors
from bethink.limits import MAX_TEXT_BYTES
from bethink.transfer.importers import turns
from bethink.transfer.importers.files import File
from bethink.transfer.importers.formats.whatsapp import headers
from bethink.transfer.importers.formats.whatsapp.headers import (
    IOS_MARK,
    Header,
    HeaderStyle,
    strip_marks,
)
from bethink.transfer.importers.formats.whatsapp.matching import EDITED_KEY
from bethink.transfer.importers.turns import Found, LeftOut, Turn

NAME = "WhatsApp"

_MAX_NOTICE_CHARS = 400
_MAX_REMARK_CHARS = 60

_FILE = r"(?P<file>[^<>\n]{1,255}\.\w{1,5})"
_LAST_REMARK = re.compile(rf"<[^<>\n]{{1,{_MAX_REMARK_CHARS}}}>$")
_IOS_FILE = re.compile(rf"<(?P<word>[^<>:\n]{{1,30}})[:：]\s{_FILE} ?>")
_ANDROID_FILE = re.compile(rf"{_FILE} [(<](?P<word>[^()<>\n]{{2,30}})[)>]$", re.MULTILINE)
_NUMBERED = re.compile(r"\d{8}-")
_UNNAMED = re.compile(r"[A-Z]{3}-\d{8}-WA\d+|(\d{8}-)?[A-Z]+-\d{4}(-\d\d){5}")
_PAGES = re.compile(r"(?P<title>.{1,255}) • \d+ \w+$", re.MULTILINE)
_IN_ANGLES = re.compile(rf"<[^<>\d/=@:a-z\n][^<>\d/=@:\n]{{3,{_MAX_REMARK_CHARS}}}>$", re.MULTILINE)
_PLACE = re.compile(r"[^:\n]{1,30}: (https://maps\.(?:google|apple)\.com/\S{1,200})")
_POLL = re.compile(r"[^\sa-z:]{2,20} ?:\n")
_OPTION = re.compile(r"^[^\sa-z:]{2,20} ?: (.{1,200}) \([^()\d\n]{0,20}\d[^()\n]{0,20}\)$", re.M)

# More headers than this in one message are another phone's export, appended to this one.
_MAX_PASTED_HEADERS = 200

_MAX_SAMPLED_LINES = 500
_MAX_TITLE_LINES = 10
_BOTS = {"Meta AI"}
_SUFFIXES = re.compile(r"(?: ?\(\d+\))?(?:\.(?:txt|text|zip|gz|xz|bz2))*$", re.IGNORECASE)
_CHAT_WITH = re.compile(
    r"^.{0,20}WhatsApp.{0,12}? (?:[-–]|with|mit|con|com|avec|met|med|dengan|с|з|z|s|مع|עם) ",
    re.IGNORECASE,
)
_WITHOUT_YEAR = re.compile(r"\[\d\d?[/.]\d\d?\.?,? \d\d?:\d\d[^\]]{0,8}\] [^:]{1,60}: ")
_LOG_WORDS = re.compile(
    r"\b(?:TRACE|DEBUG|INFO|NOTICE|WARN(?:ING)?|ERROR|CRITICAL|FATAL)\b|[\[\]=;\t]|\w,\w| - .* - "
    r"|^(?i:debug|info|warn(?:ing)?|error|note|todo)$"
)


@dataclass
class _RawMessage:
    """The lines of one message, beginning with the line numbered `number`."""

    number: int
    line: str
    header: Header | None
    """The header of the first line, or None for a line above the first message."""
    following: list[str] = field(default_factory=list)
    characters: int = 0
    pasted: int = 0

    def add(self, line: str, *, is_header: bool) -> None:
        """Append a line. `is_header` says that it looks like the header of a pasted message."""
        self.following.append(line)
        self.characters += len(line)
        self.pasted += is_header
        if self.characters > MAX_TEXT_BYTES:
            raise InputError(f"line {self.number}: this message is over 10 MB. Split it.")


class _MessageBody(NamedTuple):
    """A message's text, with what is needed to tell WhatsApp's words in it from the speaker's."""

    speaker: str
    text: str
    is_ios: bool
    has_marks: bool
    """Whether the file still has the invisible marks that iOS writes."""
    has_media: bool
    """Whether iOS put a mark before the date, as it does for a message with media."""


def recognises(file: File) -> bool:
    """Return whether the file is a WhatsApp chat. Raise if it is one whose times cannot be read."""
    lines = _sample_lines(file)
    if sum(bool(_WITHOUT_YEAR.match(line)) for line in lines[:_MAX_TITLE_LINES]) > 1:
        raise InputError(
            "these messages were copied from WhatsApp, which leaves out their year. "
            'Use "Export chat" in the chat\'s menu, and import that.'
        )
    found = list(filter(None, map(headers.parse_header, lines)))
    # A chat that was cut may begin with the end of a long message.
    if not any(map(headers.parse_header, lines[:_MAX_TITLE_LINES])) and len(found) * 2 <= len(
        lines
    ):
        return False
    if not (_has_whatsapp_signs(file, found) or _looks_like_chat(file, found)):
        return False
    unknown = Counter(each.part_of_day for each in found if each.hour is None)
    for word, count in unknown.most_common(1):
        if count > max(1, len(found) / 5):
            raise InputError(
                f"the times include {word!r}, which is not a known part of the day. Set the phone "
                "to a 24-hour clock, and export the chat again."
            )
    return unknown.total() < len(found)


def read(file: File) -> Iterator[Found]:
    """Yield the chat's messages, and count its notices and placeholders as left out."""
    chat, has_marks = _chat_name(file.source.path), headers.IOS_MARK in file.head
    for raw in _split_messages(file.lines(), _detect_styles(file)):
        if raw.header is None:
            if raw.line.strip():
                yield LeftOut("lines above the first message")
            continue
        header, place = raw.header, f"line {raw.number}"
        text = "\n".join(line.rstrip() for line in (header.text, *raw.following))
        with prefix_errors(place):
            at, words = header.at, _message_text(raw, header, text, has_marks)
        if isinstance(words, LeftOut):
            yield words._replace(at=at)
        else:
            role = "tool" if header.speaker in _BOTS else "user"
            fields = {"text": words, "speaker": header.speaker, "role": role, "at": at}
            metadata = {"chat": chat, EDITED_KEY: True} if _is_edited(text) else {"chat": chat}
            yield Turn(fields | {"metadata": metadata}, place, chat=chat)


def is_titled(file: File) -> bool:
    """Return whether the file or its zip still has WhatsApp's name for it, which names the chat."""
    return bool(_CHAT_WITH.match(_export_name(file.source.path)))


def _sample_lines(file: File) -> list[str]:
    return list(islice(filter(str.strip, file.head.split("\n")), _MAX_SAMPLED_LINES))


def _has_whatsapp_signs(file: File, found: list[Header]) -> bool:
    path = file.source.path
    has_usual_name = path.name == "_chat.txt" or ("WhatsApp" in path.name and path.suffix == ".txt")
    return has_usual_name or any(
        headers.ENCRYPTION.match(headers.strip_marks(e.text)) for e in found
    )


def _looks_like_chat(file: File, found: list[Header]) -> bool:
    """Return whether people speak in the dated lines. Logs, diaries and tables have dates too."""
    names = [each.speaker for each in found if each.speaker]
    people = [name for name in names if not _LOG_WORDS.search(name)]
    if not people or len(people) * 2 < len(names) or file.source.path.suffix in (".md", ".csv"):
        return False
    style, date = found[0].style, found[0].date
    # Logs use these styles too, so more evidence is needed.
    if style.form == "early iOS" or (style.has_seconds and len(date[0]) == 4):
        is_capital = any(not name.islower() for name in people)
        return len(people) == len(names) and is_capital and len(people) * 2 > len(found)
    return len(people) * 2 >= len(found) or len(people) > len(set(people)) > 1


def _detect_styles(file: File) -> set[HeaderStyle]:
    """Return the first header's style, or every style if the file mixes them and none prevails."""
    found = filter(None, map(headers.parse_header, _sample_lines(file)))
    counts = Counter(each.style for each in found if each.hour is not None)
    # The "Web" style comes only from pasting.
    exported = sum(each.form != "Web" for each in counts)
    is_patchwork = exported > 2 and max(counts.values()) * 4 < counts.total() * 3
    return set(counts if is_patchwork else islice(counts, 1))


def _chat_name(path: PurePath) -> str:
    return _CHAT_WITH.sub("", _export_name(path)) or NAME


def _export_name(path: PurePath) -> str:
    """Return the name of the export. iOS calls every file _chat.txt, and names the zip instead."""
    name = path.parent.name if path.name.startswith("_chat") else path.name
    return headers.strip_marks(_SUFFIXES.sub("", name))


def _split_messages(
    lines: Iterable[str], styles: set[HeaderStyle], first: int = 1
) -> Iterator[_RawMessage]:
    """Group lines into messages. Only a header in one of `styles` begins a message.

    If another export turns out to be appended to this one, its style is added to `styles`.
    """
    raw = None
    for number, line in enumerate(lines, first):
        header = _parse_timed_header(line)
        if header and headers.ENCRYPTION.match(
            headers.strip_marks(header.text)
        ):  # This notice cannot be copied and pasted, so it marks the start of an export.
            styles.add(header.style)
        starts_message = header is not None and _matches_style(header, styles)
        if starts_message or raw is None or raw.header is None:
            if raw:
                yield raw
            raw = _RawMessage(number, line, header if starts_message else None)
            continue
        raw.add(line, is_header=header is not None)
        if header and raw.pasted > _MAX_PASTED_HEADERS:
            styles.update(each.style for each in map(_parse_timed_header, raw.following) if each)
            for each in _split_messages([raw.line, *raw.following], styles, raw.number):
                if each.number > raw.number:
                    yield raw
                raw = each
    if raw:
        yield raw


def _matches_style(header: Header, styles: set[HeaderStyle]) -> bool:
    """Return whether the header is in one of the styles.

    A file that was put together from several may vary in its date separators and its seconds.
    """
    is_alike = header.speaker and any(header.style.form == each.form for each in styles)
    return header.style in styles or bool(is_alike)


def _parse_timed_header(line: str) -> Header | None:
    header = headers.parse_header(line)
    return header if header and header.hour is not None else None


def _message_text(raw: _RawMessage, header: Header, text: str, has_marks: bool) -> str | LeftOut:
    if header.speaker is None:
        return turns.NOTICE
    is_ios = header.style.form.endswith("iOS")
    has_media = is_ios and raw.line.startswith(headers.IOS_MARK)
    return _parse_body(_MessageBody(header.speaker, text, is_ios, has_marks, has_media))


def _parse_body(body: _MessageBody) -> str | LeftOut:
    """Return the text to store for a message, or the reason why it is left out."""
    marked = _without_edit_mark(body.text.strip())
    text = strip_marks(marked)
    if poll := _parse_poll(text):
        return poll
    if place := _PLACE.fullmatch(text):
        return turns.format_attachment("place", place[1])
    if reason := _placeholder_kind(text, body):
        return reason
    if (media := _attached_file(text) or _omitted_file(marked, body)) is not None:
        return _format_file(*media) or turns.MEDIA
    is_generated = body.is_ios and marked.startswith(IOS_MARK) and not text.startswith("@")
    return turns.NOTICE if is_generated and 0 < len(text) <= _MAX_NOTICE_CHARS else text


def _is_edited(text: str) -> bool:
    return _without_edit_mark(text.strip()) != text.strip()


def _without_edit_mark(text: str) -> str:
    found = _LAST_REMARK.search(text, max(len(text) - _MAX_REMARK_CHARS - 2, 0))
    if not found or _IOS_FILE.match(strip_marks(found[0])):
        return text
    before = text[: found.start()]
    is_edit_mark = headers.EDITED.search(found[0]) or (
        before.endswith(f" {IOS_MARK}") and strip_marks(before)
    )
    return before.rstrip(f" {IOS_MARK}") if is_edit_mark else text


def _parse_poll(text: str) -> str | None:
    if (title := _POLL.match(text)) and (option := _OPTION.search(text, title.end())):
        question = text[title.end() : option.start()].strip()
        return turns.format_poll(question, _OPTION.findall(text, option.start()))
    return None


def _placeholder_kind(text: str, body: _MessageBody) -> LeftOut | None:
    """Return what WhatsApp's text stands for if it is a notice or a placeholder, or else None."""
    if len(text) > _MAX_NOTICE_CHARS:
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


def _attached_file(text: str) -> tuple[str, str] | None:
    """Return the name and the caption of a file in an export with media, or None."""
    for found in filter(None, (_ANDROID_FILE.match(text), _IOS_FILE.search(text))):
        name = found["file"]
        if _UNNAMED.match(name) or _NUMBERED.match(name) or headers.ATTACHED.search(found["word"]):
            own_name = "" if _UNNAMED.match(name) else re.sub(r"^\d{8}-", "", name)
            return own_name, turns.join_lines(text[: found.start()], text[found.end() :])
    return None


def _omitted_file(marked: str, body: _MessageBody) -> tuple[str, str] | None:
    """Return the name and the caption of a file in an export without media, or None.

    Only iOS gives the name there.
    """
    text = strip_marks(marked)
    if found := _IN_ANGLES.match(text):
        return "", text[found.end() :].strip()
    before, mark, remark = marked.rpartition(IOS_MARK)
    if not (body.has_media and mark and len(remark) <= _MAX_REMARK_CHARS):
        found = headers.OMITTED.search(text, max(len(text) - _MAX_REMARK_CHARS, 0))
        if not (found and body.is_ios and (mark or not body.has_marks)):
            return None
        before, remark = text[: found.start()], found[0]
    caption = strip_marks(before)
    is_name = headers.DOCUMENT.search(remark) and re.fullmatch(_FILE, caption)
    return (caption, "") if is_name else ("", caption)


def _format_file(name: str, caption: str) -> str:
    """Return a file's label and caption, unless the caption is only its name and page count."""
    if found := _PAGES.match(caption):
        name, caption = name or found["title"], caption[found.end() :]
    return turns.join_lines(
        turns.format_attachment("file", name), caption if caption != name else ""
    )
