"""Parse the date, time and name that begin a WhatsApp message, and recognise WhatsApp's own text.

The phone and its locale decide how a header is written. The patterns for notices and placeholders
cover the languages that most phones are set to.
"""

import re
from contextlib import suppress
from typing import NamedTuple

from bethink.errors import InputError
from bethink.nlp.dates import timestamps


def _any_of(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


# The words for each part of the day, keyed by the first of the twelve hours that it can mean.
_PARTS_OF_DAY = {
    0: "am vorm vm fm f dop de ap öö sa pg pagi πμ дп проб ص قبلازظهر قظ לפנהצ "
    "上午 凌晨 清晨 早上 午前 오전 새벽 아침 ก่อนเที่ยง पूर्वाह्न पू सुबह morgens vormittags "
    "madrugada delamadrugada damadrugada manhã damanhã delamañana inthemorning утра",
    10: "中午 mittags noon midi दोपहर",
    12: "pm nachm nm em e odp du ip ös ch ptg μμ пп слоб م بعدازظهر بظ אחהצ "
    "下午 傍晚 午後 오후 저녁 หลังเที่ยง अपराह्न अ शाम nachmittags abends siang sore "
    "tarde datarde delatarde intheafternoon intheevening дня вечера",
    18: "晚上 夜 밤 रात nachts malam noite danoite delanoche atnight midnight mitternacht ночи",
}
_FIRST_HOURS = {word: hour for hour, words in _PARTS_OF_DAY.items() for word in words.split()}
_WORDS_AFTER_YEAR = {"г", "р", "be", "พศ"}
_WORDS_BEFORE_TIME = {"klo", "kl", "à", "às", "um", "om", "at", "ore", "godz"}
_WORDS_AFTER_TIME = {"uhr", "น", "h", "ч", "hs", "hrs"}
_FILLER_WORDS = _WORDS_AFTER_YEAR | _WORDS_BEFORE_TIME | _WORDS_AFTER_TIME
_PUNCTUATION = str.maketrans("", "", ".,،\"'״׳_\u200c")

_DIRECTION_MARKS = "\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufeff"
IOS_MARK = "\u200e"
"""On iOS this precedes WhatsApp's own text, in any language. Saving the file may remove it."""

_INVISIBLE = re.compile(f"[{_DIRECTION_MARKS}\x1a]")

DELETED = _any_of(
    "this message was deleted( by .{1,60})?|you deleted this message( as admin)?",
    "diese nachricht wurde gelöscht|du hast diese nachricht gelöscht",
    "se eliminó este mensaje|eliminaste este mensaje|este mensaje fue eliminado",
    "ce message a été supprimé|vous avez supprimé ce message",
    "questo messaggio è stato eliminato|hai eliminato questo messaggio",
    "(esta|essa) mensagem foi (apagada|eliminada)|mensagem apagada",
    "(você )?(apagou|eliminou) (esta|essa) mensagem",
    "dit bericht is verwijderd|(je|u) hebt dit bericht verwijderd",
    "(данное|это) сообщение удалено|вы удалили (данное|это) сообщение",
    "це повідомлення (було )?видалено|ви видалили це повідомлення",
    "ta wiadomość została usunięta|usunięto tę wiadomość|tato zpráva byla (smazána|odstraněna)",
    "bu mesaj silindi|bu mesajı sildiniz|pesan ini (telah )?dihapus|anda menghapus pesan ini",
    "(det här|detta) meddelandet? (har raderats|raderades)|tämä viesti (on )?poistett(u|iin)",
    "تم حذف هذه الرسالة|(لقد |أنت )?حذفت هذه الرسالة|הודעה זו נמחקה|מחקת את ההודעה הזו",
    "[这此]条?消息已被?删除|[你您]已?删除了?[这此]条?消息|[此這]則?訊息已被?刪除|[你您]已刪除此訊息",
    "このメッセージは削除されました|このメッセージを削除しました|삭제된 메시지입니다",
)
EDITED = _any_of(
    "edited|bearbeitet|editó|editad[oa]|modifi[éc]|bewerkt|düzenlendi|diedit|redigera|redigere",
    "muokat|edytowan|upraven|измен[её]но|отредактировано|змінено|تعديل|נערכה|编辑|編輯|編集|수정|편집",
)
_MEDIA_WORDS = (
    r"images?|imagen|imagem|immagine|bild|afbeelding|photo|foto|v[ií]d[eé]o(?: note)?|[aá]udio|gif"
    "|sticker|autocollant|figurinha|do[ck]umento?|contact card|kontaktkarte|fiche contact"
    "|tarjeta de contacto|m[eéí]dias?|voice message|изображение|видео|аудио|документ|стикер"
)
_OMITTED_WORDS = (
    "omitted|weggelassen|ausgelassen|weggelaten|omitid[oa]|omise?|absente?|retiré|manquante?"
    "|omess[oai]|esclusa|non incluso|ocult(?:ad)?[oa]|não revelad[oa]|отсутствует|не добавлен"
)
OMITTED = _any_of(rf"(?:^|(?<=\s))(?:{_MEDIA_WORDS}) (?:{_OMITTED_WORDS})$")
DOCUMENT = _any_of("do[ck]ument|документ")
ATTACHED = _any_of(
    "attached|angehängt|anhang|adjunto|joint|allegato|anex|bijgevoegd|bijlage|ekli|terlampir",
    "bifogad|vedlagt|vedhæftet|załącz|добавлен|прикреплен|مرفق|מצורף|附件|添付|첨부",
)
PLACEHOLDER = _any_of(
    rf"<?(?:{_MEDIA_WORDS}) (?:{_OMITTED_WORDS})>?",
    "null|live location shared|waiting for this message(. this may take a while)?",
)
ENCRYPTION = _any_of(
    r"messages (and calls|(you send )?to this \w+( and calls)?) are (now secured with )?end-to-end",
    "nachrichten und anrufe sind ende-zu-ende|los mensajes y las llamadas están cifrados",
    "les messages et les appels sont chiffrés|i messaggi e le chiamate sono crittografati",
    "as mensagens e (as )?(chamadas|ligações) são (protegidas|encriptadas)",
    "berichten en (gesprekken|oproepen) (worden|zijn) end-to-end|сообщения и звонки защищены",
    "mesajlar ve aramalar uçtan uca|pesan dan (panggilan|telepon) terenkripsi",
    "الرسائل والمكالمات مشفرة|ההודעות והשיחות מוצפנות",
)
CALL = _any_of(
    r"(missed|silenced) (group )?(voice|video) call([.,] .{1,40})?",
    r"(voice|video) call[.,] +(no answer|answered on other device|ended|\d+ (sec|min|hr).{0,30})",
    "verpasster (sprach|video)anruf|(video)?llamada( de voz)? perdida",
    "appel (vocal|vidéo) manqué|(chamada|ligação) de (voz|vídeo) perdida",
    "(video)?chiamata( vocale)? persa|gemiste (spraak|video)oproep",
)
GROUP_CHANGE = _any_of(
    r" (created (the |this )?(group|community)|joined using (this|a) group|pinned a message"
    r"|(changed|deleted) (the subject|(the|this) group|their phone number)"
    r"|turned o(n|ff) disappearing messages)"
)
NOTICE = _any_of(
    rf"(?!(i|we)\b)(\S+ ){{0,4}}\S+{GROUP_CHANGE.pattern}(['’]s)?"
    r"( (name|description|icon|settings|invite link|link))?(( to| from)? [“\"].*|\. .*)?",
    r"(?!(i|we)\b)(\S+ ){1,4}added you|you (were added|left)|you['’]re now an admin",
    r"your security code with .{1,60} changed.*|you (un)?blocked this (contact|person|business).*",
    r"disappearing messages were turned o(n|ff).*|this (chat is with a|business) \w+ account.*",
)
"""Notices that iOS writes under a person's name. This is for files that have lost their marks."""
MEMBERSHIP = _any_of(
    r"~?\s?\0 (left|joined|was added|is a contact)|(\S+ ){1,4}(added|removed) ~?\s?\0"
)
"""Like `NOTICE`, for text in which that person's name has been replaced with a NUL."""

# The longest date and time. No header pattern sees more of a line than this.
_MAX_TIMESTAMP_CHARS = 100
_MAX_NAME_CHARS = 100
_MAX_NAME_WORDS = 10
_BUDDHIST_ERA_OFFSET = 543

# Each character maps to exactly one, so that a match's offsets also hold in the original line.
_NORMALISED_CHARS = str.maketrans(
    dict.fromkeys(_DIRECTION_MARKS + "\t\xa0\u2009\u202f\u3000", " ")
    | dict.fromkeys("年月년월", "/")
    | dict.fromkeys("日일", ".")
    | dict.fromkeys("–—\u2011", "-")
)
_DATE = r"(?P<a>\d{1,4}) ?(?P<stop>[/.-]) {0,2}(?P<b>\d\d?) ?(?P=stop) {0,2}(?P<c>\d{1,4})(?!\d)"
_WORDS = r"[^\d\[\]:;|-]"
_CLOCK = (
    rf"(?P<before>{_WORDS}{{0,24}}+)(?P<hour>\d\d?)(?:[:.]| h )(?P<minute>\d\d)"
    r"(?:(?:[:.]| min )(?P<second>\d\d)(?: s\b)?)?"
)
_AFTER = rf"(?P<after>{_WORDS}{{0,24}}+)"
_FORMS = {
    form: re.compile(f" *+{pattern}")
    for form, pattern in {
        "Android": rf"{_DATE}{_CLOCK}{_AFTER}(?<= )-(?: |$)",
        "iOS": rf"\[ *+{_DATE}{_CLOCK}{_AFTER}\](?: -(?= ))?",
        "Web": rf"\[{_CLOCK}{_AFTER}{_DATE}[. ]*\]",
        "clock first": rf"{_CLOCK}{_AFTER}{_DATE}\.? - ",
        "early iOS": rf"{_DATE}{_CLOCK}(?P<after>(?i: ?[ap]\.? ?m\b\.?)?)(?(second):? |: )",
    }.items()
}
_MONTH = r"[^\W\d]{3,10}\.?"
_DAY_AND_MONTH = rf"\d\d?\.?[ /-](?:de )?{_MONTH}|{_MONTH} \d\d?"
_DATE_WITH_MONTH_NAME = re.compile(
    rf"( *+\[?)((?:{_DAY_AND_MONTH}),?[ /-](?:de )?\d\d(?:\d\d)?)(?=[, ])"
)
_WEEKDAY = re.compile(r"( *+\[?[\d/.-]{6,11}) ?\([^\d()]{1,4}\)")
_NAME = re.compile(rf"(.{{1,{_MAX_NAME_CHARS}}}?)(?::(?:\s|\.?\s*+$|(?=\u200e))|：)")
_OPEN_QUOTATION = re.compile(r'(?:\s["“”„]|[«「])[^"“”»」]*$')


class HeaderStyle(NamedTuple):
    """How headers are written, which is the same throughout one export."""

    form: str
    date_separator: str
    has_seconds: bool


class Header(NamedTuple):
    """The start of a message: its date, time and speaker, and the first line of its text."""

    style: HeaderStyle
    date: tuple[str, str, str]
    hour: int | None
    """The hour from 0 to 23, or None if `part_of_day` is an unknown word."""
    part_of_day: str
    minutes: str
    speaker: str | None
    """The sender's name, or None for a notice as Android writes them."""
    text: str

    @property
    def at(self) -> str:
        """The date and time as text. The order of day and month is left for the file to settle."""
        first, middle, last = self.date
        if len(first) == 4:
            day = f"{_gregorian_year(first)}-{middle:0>2}-{last:0>2}"
        else:
            day = self.style.date_separator.join((first, middle, _gregorian_year(last)))
        return f"{day} {self.hour:02}:{self.minutes}"


def parse_header(line: str) -> Header | None:
    """Return the header that the line begins with, or None if it has none."""
    line = _with_numeric_date(line)
    start = line[:_MAX_TIMESTAMP_CHARS].rstrip("\n").translate(_NORMALISED_CHARS)
    for form, pattern in _FORMS.items():
        if found := pattern.match(start):
            return _build_header(form, found, line[found.end() :])
    return None


def strip_marks(text: str) -> str:
    """Return the text without invisible direction marks or surrounding white space."""
    return _INVISIBLE.sub("", text).strip()


def _with_numeric_date(line: str) -> str:
    """Return the line with a month's name turned into a number, or a weekday removed."""
    start = line[:_MAX_TIMESTAMP_CHARS].translate(_NORMALISED_CHARS)
    if found := _DATE_WITH_MONTH_NAME.match(start):
        with suppress(InputError):  # The word is not the name of a month.
            return f"{found[1]}{timestamps.parse_timestamp(found[2])}{line[found.end() :]}"
    if found := _WEEKDAY.match(start):
        return f"{found[1]}{line[found.end() :]}"
    return line


def _build_header(form: str, found: re.Match[str], rest: str) -> Header | None:
    clock_hour, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    if clock_hour > 24 or minute > 59 or second > 59:
        return None
    a, b, c = (str(int(each)).zfill(len(each)) for each in found.group("a", "b", "c"))
    part = _normalise_part_of_day(f"{found['before']} {found['after']}")
    style = HeaderStyle(form, found["stop"], bool(found["second"]))
    hour = _to_24_hour(clock_hour % 24, part)  # Some clocks begin the day with 24:01.
    return Header(style, (a, b, c), hour, part, f"{minute:02}:{second:02}", *_split_speaker(rest))


def _split_speaker(rest: str) -> tuple[str | None, str]:
    """Split the rest of a header's line into the speaker, if there is one, and the text."""
    found = _NAME.match(rest)
    name = strip_marks(found[1]).replace("\u2011", "-") if found else ""
    words = name.removeprefix("~").split() or name.split()
    is_sentence = len(words) > _MAX_NAME_WORDS or GROUP_CHANGE.search(name)
    # In 'Ana created group "Rome: day 1"' the colon is within a quotation.
    if not found or not words or is_sentence or _OPEN_QUOTATION.search(name):
        return None, rest
    return " ".join(words), rest[found.end() :]


def _normalise_part_of_day(words: str) -> str:
    """Return "pm" for both "p. m." and "PM", and "" for words that do not affect the hour."""
    bare = words.translate(_PUNCTUATION).lower().split()
    return "".join(word for word in bare if word not in _FILLER_WORDS)


def _to_24_hour(clock_hour: int, part: str) -> int | None:
    """Return the hour from 0 to 23, or None if the part of the day is an unknown word."""
    if not part:
        return clock_hour
    if (first := _FIRST_HOURS.get(part)) is None:
        return None
    return clock_hour if clock_hour > 12 else (first + (clock_hour - first) % 12) % 24


def _gregorian_year(figures: str) -> str:
    """Return the year in the Gregorian calendar.

    WhatsApp dates from 2009, which Thai phones call 2552 or 52, so years from those on are Thai.
    """
    year = int(figures)
    if 52 <= year < 100 or year >= 2552:
        buddhist_year = year + 2500 if year < 100 else year
        return str(buddhist_year - _BUDDHIST_ERA_OFFSET)
    if 100 <= year < 1900:
        raise InputError(
            f"the year {year} is not in the Gregorian calendar. Set the phone to that calendar, "
            "and export the chat again."
        )
    return figures
