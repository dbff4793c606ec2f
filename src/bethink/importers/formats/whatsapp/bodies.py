"""A message's own words, apart from what WhatsApp wrote in their place or beside them."""

import re
from typing import NamedTuple

from bethink.importers import enclosures
from bethink.importers.formats.whatsapp import wording
from bethink.importers.formats.whatsapp.wording import OWN_MARK, plain
from bethink.importers.turns import LeftOut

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
        return enclosures.label("place", place[1])
    if reason := _instead_of_words(text, body):
        return reason
    if (media := _file(text) or _omitted(marked, body)) is not None:
        return _captioned(*media) or enclosures.MEDIA
    is_whatsapps = body.is_ios and marked.startswith(OWN_MARK) and not text.startswith("@")
    return enclosures.NOTICE if is_whatsapps and 0 < len(text) <= _LONGEST_NOTICE else text


def is_edited(text: str) -> bool:
    return _without_edit_mark(text.strip()) != text.strip()


def _without_edit_mark(text: str) -> str:
    found = _LAST_REMARK.search(text, max(len(text) - _LONGEST_REMARK - 2, 0))
    if not found or _IOS_FILE.match(plain(found[0])):
        return text
    before = text[: found.start()]
    is_one = wording.EDITED.search(found[0]) or (before.endswith(f" {OWN_MARK}") and plain(before))
    return before.rstrip(f" {OWN_MARK}") if is_one else text


def _poll(text: str) -> str | None:
    if (title := _POLL.match(text)) and (option := _OPTION.search(text, title.end())):
        question = text[title.end() : option.start()].strip()
        return enclosures.poll(question, _OPTION.findall(text, option.start()))
    return None


def _instead_of_words(text: str, body: Body) -> LeftOut | None:
    if len(text) > _LONGEST_NOTICE:
        return None
    sentence = " ".join(text.split()).rstrip(".。")
    if wording.DELETED.fullmatch(sentence):
        return enclosures.DELETED
    if wording.PLACEHOLDER.fullmatch(sentence):
        return enclosures.MEDIA
    if wording.ENCRYPTION.match(sentence) or wording.CALL.fullmatch(sentence):
        return enclosures.NOTICE
    if body.is_ios and not body.has_marks:
        about_speaker = sentence.replace(body.speaker, "\0")
        if wording.NOTICE.fullmatch(sentence) or wording.MEMBERSHIP.fullmatch(about_speaker):
            return enclosures.NOTICE
    return None


def _file(text: str) -> tuple[str, str] | None:
    """Its name and its caption, in an export with media."""
    for found in filter(None, (_ANDROID_FILE.match(text), _IOS_FILE.search(text))):
        name = found["file"]
        if _UNNAMED.match(name) or _NUMBERED.match(name) or wording.ATTACHED.search(found["word"]):
            own_name = "" if _UNNAMED.match(name) else re.sub(r"^\d{8}-", "", name)
            return own_name, enclosures.joined(text[: found.start()], text[found.end() :])
    return None


def _omitted(marked: str, body: Body) -> tuple[str, str] | None:
    """The same in an export without media, where only iOS names a file."""
    text = plain(marked)
    if found := _IN_ANGLES.match(text):
        return "", text[found.end() :].strip()
    before, mark, remark = marked.rpartition(OWN_MARK)
    if not (body.has_media and mark and len(remark) <= _LONGEST_REMARK):
        found = wording.OMITTED.search(text, max(len(text) - _LONGEST_REMARK, 0))
        if not (found and body.is_ios and (mark or not body.has_marks)):
            return None
        before, remark = text[: found.start()], found[0]
    caption = plain(before)
    is_name = wording.DOCUMENT.search(remark) and re.fullmatch(_FILE, caption)
    return (caption, "") if is_name else ("", caption)


def _captioned(name: str, caption: str) -> str:
    """A document's name may be repeated as its caption, with the number of its pages."""
    if found := _PAGES.match(caption):
        name, caption = name or found["title"], caption[found.end() :]
    return enclosures.joined(enclosures.label("file", name), caption if caption != name else "")
