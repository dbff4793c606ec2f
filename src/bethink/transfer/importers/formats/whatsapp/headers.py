"""The date, clock and name that begin a message. The phone and its locale decide their shape."""

import re
from contextlib import suppress
from typing import NamedTuple

from bethink.errors import InputError
from bethink.nlp.dates import timestamps

# MERGED importers/formats/whatsapp/clocks: The words that phones put around a clock, and the hour that they make of it.

# Each part of the day, by the first of the twelve hours that it can mean.
_PARTS = {
    0: "am vorm vm fm f dop de ap öö sa pg pagi πμ дп проб ص قبلازظهر قظ לפנהצ "
    "上午 凌晨 清晨 早上 午前 오전 새벽 아침 ก่อนเที่ยง पूर्वाह्न पू सुबह morgens vormittags "
    "madrugada delamadrugada damadrugada manhã damanhã delamañana inthemorning утра",
    10: "中午 mittags noon midi दोपहर",
    12: "pm nachm nm em e odp du ip ös ch ptg μμ пп слоб م بعدازظهر بظ אחהצ "
    "下午 傍晚 午後 오후 저녁 หลังเที่ยง अपराह्न अ शाम nachmittags abends siang sore "
    "tarde datarde delatarde intheafternoon intheevening дня вечера",
    18: "晚上 夜 밤 रात nachts malam noite danoite delanoche atnight midnight mitternacht ночи",
}
_FIRST_HOURS = {word: hour for hour, words in _PARTS.items() for word in words.split()}
_IDLE = {
    *("г", "р", "be", "พศ"),  # after a year
    *("klo", "kl", "à", "às", "um", "om", "at", "ore", "godz"),
    *("uhr", "น", "h", "ч", "hs", "hrs"),
}
_PUNCTUATION = str.maketrans("", "", ".,،\"'״׳_\u200c")


def key(words: str) -> str:
    """The same for "p. m." and "PM", and empty for words that do not change the hour."""
    bare = words.translate(_PUNCTUATION).lower().split()
    return "".join(word for word in bare if word not in _IDLE)


def to_24_hour(figure: int, part: str) -> int | None:
    """From 0 to 23. None if the part of the day is not known."""
    if not part:
        return figure
    if (first := _FIRST_HOURS.get(part)) is None:
        return None
    return figure if figure > 12 else (first + (figure - first) % 12) % 24


# MERGED importers/formats/whatsapp/wording: What WhatsApp itself writes into a chat, in the languages that most phones are set to.

DIRECTION_MARKS = "\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069\ufeff"
OWN_MARK = "\u200e"
"""On iOS it comes before WhatsApp's own words, in any language. Saving the file may lose it."""

_UNSEEN = re.compile(f"[{DIRECTION_MARKS}\x1a]")


def plain(text: str) -> str:
    return _UNSEEN.sub("", text).strip()


def _any(*alternatives: str) -> re.Pattern[str]:
    return re.compile("|".join(alternatives), re.IGNORECASE)


DELETED = _any(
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
EDITED = _any(
    "edited|bearbeitet|editó|editad[oa]|modifi[éc]|bewerkt|düzenlendi|diedit|redigera|redigere",
    "muokat|edytowan|upraven|измен[её]но|отредактировано|змінено|تعديل|נערכה|编辑|編輯|編集|수정|편집",
)
_KINDS = (
    r"images?|imagen|imagem|immagine|bild|afbeelding|photo|foto|v[ií]d[eé]o(?: note)?|[aá]udio|gif"
    "|sticker|autocollant|figurinha|do[ck]umento?|contact card|kontaktkarte|fiche contact"
    "|tarjeta de contacto|m[eéí]dias?|voice message|изображение|видео|аудио|документ|стикер"
)
_ABSENT = (
    "omitted|weggelassen|ausgelassen|weggelaten|omitid[oa]|omise?|absente?|retiré|manquante?"
    "|omess[oai]|esclusa|non incluso|ocult(?:ad)?[oa]|não revelad[oa]|отсутствует|не добавлен"
)
OMITTED = _any(rf"(?:^|(?<=\s))(?:{_KINDS}) (?:{_ABSENT})$")
DOCUMENT = _any("do[ck]ument|документ")
ATTACHED = _any(
    "attached|angehängt|anhang|adjunto|joint|allegato|anex|bijgevoegd|bijlage|ekli|terlampir",
    "bifogad|vedlagt|vedhæftet|załącz|добавлен|прикреплен|مرفق|מצורף|附件|添付|첨부",
)
PLACEHOLDER = _any(
    rf"<?(?:{_KINDS}) (?:{_ABSENT})>?",
    "null|live location shared|waiting for this message(. this may take a while)?",
)
ENCRYPTION = _any(
    r"messages (and calls|(you send )?to this \w+( and calls)?) are (now secured with )?end-to-end",
    "nachrichten und anrufe sind ende-zu-ende|los mensajes y las llamadas están cifrados",
    "les messages et les appels sont chiffrés|i messaggi e le chiamate sono crittografati",
    "as mensagens e (as )?(chamadas|ligações) são (protegidas|encriptadas)",
    "berichten en (gesprekken|oproepen) (worden|zijn) end-to-end|сообщения и звонки защищены",
    "mesajlar ve aramalar uçtan uca|pesan dan (panggilan|telepon) terenkripsi",
    "الرسائل والمكالمات مشفرة|ההודעות והשיחות מוצפנות",
)
CALL = _any(
    r"(missed|silenced) (group )?(voice|video) call([.,] .{1,40})?",
    r"(voice|video) call[.,] +(no answer|answered on other device|ended|\d+ (sec|min|hr).{0,30})",
    "verpasster (sprach|video)anruf|(video)?llamada( de voz)? perdida",
    "appel (vocal|vidéo) manqué|(chamada|ligação) de (voz|vídeo) perdida",
    "(video)?chiamata( vocale)? persa|gemiste (spraak|video)oproep",
)
GROUP_CHANGE = _any(
    r" (created (the |this )?(group|community)|joined using (this|a) group|pinned a message"
    r"|(changed|deleted) (the subject|(the|this) group|their phone number)"
    r"|turned o(n|ff) disappearing messages)"
)
NOTICE = _any(
    rf"(?!(i|we)\b)(\S+ ){{0,4}}\S+{GROUP_CHANGE.pattern}(['’]s)?"
    r"( (name|description|icon|settings|invite link|link))?(( to| from)? [“\"].*|\. .*)?",
    r"(?!(i|we)\b)(\S+ ){1,4}added you|you (were added|left)|you['’]re now an admin",
    r"your security code with .{1,60} changed.*|you (un)?blocked this (contact|person|business).*",
    r"disappearing messages were turned o(n|ff).*|this (chat is with a|business) \w+ account.*",
)
"""Those that iOS puts under a name, for a file that has lost its marks."""
MEMBERSHIP = _any(
    r"~?\s?\0 (left|joined|was added|is a contact)|(\S+ ){1,4}(added|removed) ~?\s?\0"
)
"""The same, where a NUL stands for the name that it is under."""


# MERGED importers/formats/whatsapp/headers: The date, clock and name that begin a message. The phone and its locale decide their shape.

_LONGEST = 100  # characters of a date and its clock, so no pattern sees more of a line
_LONGEST_NAME, _MOST_NAME_WORDS = 100, 10
_BUDDHIST_ERA = 543

# One character for one, so that a match ends at the same place in the line itself.
_EVENED = str.maketrans(
    dict.fromkeys(DIRECTION_MARKS + "\t\xa0\u2009\u202f\u3000", " ")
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
_SPELLED = re.compile(rf"( *+\[?)((?:{_DAY_AND_MONTH}),?[ /-](?:de )?\d\d(?:\d\d)?)(?=[, ])")
_WEEKDAY = re.compile(r"( *+\[?[\d/.-]{6,11}) ?\([^\d()]{1,4}\)")
_NAME = re.compile(rf"(.{{1,{_LONGEST_NAME}}}?)(?::(?:\s|\.?\s*+$|(?=\u200e))|：)")
_OPEN_QUOTATION = re.compile(r'(?:\s["“”„]|[«「])[^"“”»」]*$')


class Shape(NamedTuple):
    """What all the headers of one export have in common."""

    form: str
    stop: str
    has_seconds: bool


class Header(NamedTuple):
    shape: Shape
    date: tuple[str, str, str]
    hour: int | None
    """None if `part_of_day` is not a word that we know."""
    part_of_day: str
    minutes: str
    speaker: str | None
    """None for a notice, as Android writes them."""
    text: str

    @property
    def at(self) -> str:
        """A day and month keep their order, for the whole file to settle."""
        first, middle, last = self.date
        if len(first) == 4:
            day = f"{_year(first)}-{middle:0>2}-{last:0>2}"
        else:
            day = self.shape.stop.join((first, middle, _year(last)))
        return f"{day} {self.hour:02}:{self.minutes}"


def parse(line: str) -> Header | None:
    line = _in_figures(line)
    start = line[:_LONGEST].rstrip("\n").translate(_EVENED)
    for form, pattern in _FORMS.items():
        if found := pattern.match(start):
            return _header(form, found, line[found.end() :])
    return None


def _in_figures(line: str) -> str:
    """Some phones write the month's name, and some the day of the week."""
    start = line[:_LONGEST].translate(_EVENED)
    if found := _SPELLED.match(start):
        with suppress(InputError):  # then the word is no month
            return f"{found[1]}{timestamps.parse(found[2])}{line[found.end() :]}"
    if found := _WEEKDAY.match(start):
        return f"{found[1]}{line[found.end() :]}"
    return line


def _header(form: str, found: re.Match[str], rest: str) -> Header | None:
    figure, minute, second = (int(found[name] or 0) for name in ("hour", "minute", "second"))
    if figure > 24 or minute > 59 or second > 59:
        return None
    a, b, c = (str(int(each)).zfill(len(each)) for each in found.group("a", "b", "c"))
    part = key(f"{found['before']} {found['after']}")
    shape = Shape(form, found["stop"], bool(found["second"]))
    hour = to_24_hour(figure % 24, part)  # some clocks begin the day with 24:01
    return Header(shape, (a, b, c), hour, part, f"{minute:02}:{second:02}", *_named(rest))


def _named(rest: str) -> tuple[str | None, str]:
    found = _NAME.match(rest)
    name = plain(found[1]).replace("\u2011", "-") if found else ""
    words = name.removeprefix("~").split() or name.split()
    is_sentence = len(words) > _MOST_NAME_WORDS or GROUP_CHANGE.search(name)
    # In 'Ana created group "Rome: day 1"' the colon is within a quotation.
    if not found or not words or is_sentence or _OPEN_QUOTATION.search(name):
        return None, rest
    return " ".join(words), rest[found.end() :]


def _year(figures: str) -> str:
    """WhatsApp dates from 2009, which Thai phones call 2552 or 52."""
    year = int(figures)
    if 52 <= year < 100 or year >= 2552:
        return str(year + 2500 * (year < 100) - _BUDDHIST_ERA)
    if 100 <= year < 1900:
        raise InputError(
            f"the year {year} is not of the Gregorian calendar. Set the phone to that calendar, "
            "and export the chat again."
        )
    return figures
