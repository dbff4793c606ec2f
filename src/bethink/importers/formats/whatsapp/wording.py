"""What WhatsApp itself writes into a chat, in the languages that most phones are set to."""

import re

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
