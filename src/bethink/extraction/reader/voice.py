"""Decide which words of a message are its speaker's own English.

Pasted and relayed text is stored and recalled like any other, but says nothing of the speaker. The
model recognises most of it. The rules here cover the layouts that leave no doubt, and that may run
on for longer than the model can see at once.
"""

import re
from collections.abc import Iterator
from functools import cache

from bethink.extraction.reader.marks import Words
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.passages import split_sentences
from bethink.nlp.text.terms import split_words

_MAX_READ_CHARS = {"user": 40_000, "tool": 4000}
_MAX_TITLE_WORDS = 6  # A longer quotation is somebody's speech.
_MIN_CODE_CHARS = 3  # A sentence with this many is code or markup.

_NOT_PROSE = re.compile(
    r"```.*?(?:```|\Z)|\[(?:recalled memory removed|photo:[^\]\n]{0,500})\]|(?m:^[ \t]*>[^\n]*)",
    re.DOTALL,
)
_CODE_CHAR = re.compile(r"[{}<>=;|\\]")
_REPLY_LINE = re.compile(r"^[ \t]*>.*", re.MULTILINE)
_QUOTATION = re.compile(r'"[^"]{1,3000}"|“[^“”]{1,3000}”|«[^«»]{1,3000}»')
_MAIL_START = re.compile(
    r"""^[ \t]*(?:
        -{2,}[ \t]*(?:forwarded|original)[ ]message | begin[ ]forwarded[ ]message
      | (?:from|to|subject):.*\n(?:(?:from|to|cc|sent|date|subject):)
      | on[ ].{6,120}[ ]wrote:(?!\s*>)
      | (?P<greeting>(?:dear|hi|hello|hey)[ ](?!there|all|team|claude|chatgpt)
          [\w .'-]{1,40}[,:][ \t\r]*$)
    )""",
    re.MULTILINE | re.IGNORECASE | re.VERBOSE,
)
_SIGN_OFF = re.compile(
    r"^[ \t]*(?:(?:kind|best|warm|many) )?(?:regards|wishes|thanks|thank you|cheers|best|love|"
    r"(?:yours )?(?:sincerely|faithfully)),?[ \t\r]*\n+(?:.{1,60}(?:\n|\Z))+",
    re.MULTILINE | re.IGNORECASE,
)


def readable_text(text: str, role: str) -> tuple[str, bool]:
    """Return the text for the model to read, and whether most of it is in another language.

    Code, quoted replies, other languages and the middle of a very long text are replaced by spaces,
    so offsets stay the same.
    """
    half = _MAX_READ_CHARS[role] // 2
    prose = _NOT_PROSE.sub(lambda match: " " * len(match[0]), text)
    if len(prose) > 2 * half:
        prose = prose[:half].ljust(len(prose) - half) + prose[-half:]
    pieces, position, balance = list[str](), 0, 0
    for span in split_sentences(prose):
        sentence, gap = prose[span.start : span.end], prose[position : span.start]
        is_english, is_code = _is_english(sentence), _is_code(sentence)
        balance += 0 if is_code else span.words if is_english else -span.words
        pieces.append(gap if gap.isspace() else " " * len(gap))
        pieces.append(sentence if is_english and not is_code else " " * len(sentence))
        position = span.end
    return "".join(pieces), balance < 0


def quoted_by_layout(text: str, speaker: str) -> Iterator[Words]:
    """Yield the places of quoted replies, quoted speech and mail.

    A letter that has no headers is the speaker's own if they sign it.
    """
    yield from (Words(*match.span()) for match in _REPLY_LINE.finditer(text))
    for match in _QUOTATION.finditer(text):
        words = split_words(match[0])
        speaks = not word_set("first_person").isdisjoint(words) and not match[0].istitle()
        if speaks or len(words) > _MAX_TITLE_WORDS:
            yield Words(*match.span())
    position = 0
    while start := _MAIL_START.search(text, position):
        if not (sign_off := _SIGN_OFF.search(text, start.end())):
            # The speaker may have added the last paragraph, so that is left to the model.
            if not start["greeting"]:
                body = text.find("\n\n", start.end())
                last = text.rstrip().rfind("\n\n")
                yield Words(start.start(), last if last > body else len(text))
            return
        position = sign_off.end()
        if not (start["greeting"] and speaker.lower() in sign_off[0].lower().split()):
            yield Words(start.start(), position)


def _is_code(sentence: str) -> bool:
    return len(_CODE_CHAR.findall(sentence)) >= _MIN_CODE_CHARS


def _is_english(sentence: str) -> bool:
    """Return whether English words outweigh foreign ones, and are not rare in a long sentence."""
    words = list(filter(str.isalpha, split_words(sentence)))
    english = sum(len(each) > 1 and each in word_set("function") for each in words)
    english += sum(each in _ordinary_words() for each in words)
    foreign = sum(each in word_set("foreign") or not each.isascii() for each in words)
    return english >= 1.5 * foreign and (len(words) < 6 or english >= len(words) / 8)


@cache
def _ordinary_words() -> frozenset[str]:
    lists = ("nouns", "verbs", "adjectives", "everyday", "irregular", "activities", "software")
    return frozenset[str]().union(*map(word_set, lists))
