"""Find the value that belongs to the name of a credential, in code or in prose.

`find_assigned_value` handles code, configuration and commands, such as `PASSWORD=x`.
`find_values_near` handles sentences, such as "my password at the bank is x".

The less a value looks like a credential, the more plainly the text must say that it is one. Random
characters are removed if they are near a word such as "password". A plain word is removed only as
the literal value of a setting, or after "the password is" when it is not a description such as
"expired".

This module is imported only once a name has been found, because its patterns are slow to compile.
"""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from bethink.nlp.redaction import clues
from bethink.nlp.redaction.clues import (
    HEX,
    PIN,
    CredentialKind,
    CredentialName,
    Likeness,
    Secret,
    is_passphrase,
    is_status,
    rate_likeness,
    strip_closing_brackets,
)
from bethink.nlp.text.lexicon import word_set

# These patterns are for assignments.
_QUOTE = r"""\\{0,3}["'`]"""
_SIGN = re.compile(
    rf"""(?:{_QUOTE}\]?|\*\*|\[\d*\])?
        (?:\ ?:\ ?&?(?:str|string|String|Optional\[str\])\??(?=\ ?=)|\ string(?=\ =))?
        [ \t]{{0,40}}(?::=|=>|->(?=\ )|\??=(?!=(?:\s|=\s))|:(?![:<'])|：)
        (?:[*_]{{1,2}}(?=\s))?
        (?:(?:\ [>|]-?)?[ \t]{{0,40}}\r?\n[ \t]{{0,40}}(?=\S+[ \t\r]*$)|[ \t]{{0,40}})
        (?:(?:[bru@]|SecretStr\(|String::from\(|new\ String\()(?={_QUOTE}))?
    """,
    re.VERBOSE | re.MULTILINE,
)
_VALUE_FIELD = re.compile(
    rf"""{_QUOTE}?[\s,]{{1,40}}{_QUOTE}?\w{{0,20}}(?i:value|default){_QUOTE}?\s?[:=]\s?
      | </\w+>\s{{0,40}}<(?:string|value)> | \ --(?:body|value|secret-string)[ =] | :-
    """,
    re.VERBOSE,
)
_ELEMENT = re.compile(r"""(?: [\w:]{1,40}=["'][^"'<>]{0,200}["']|["'])?>(?=[^<\s]{1,500}</)""")
_ARGUMENT = re.compile(
    rf"(?:\]?{_QUOTE}[\])]{{0,2}})?(?: ?(?:,|\|\||\?\?|[=!]==?| or|\.\w{{1,20}}\() ?|\(| +)"
    rf"(?={_QUOTE})"
)
_QUOTED = re.compile(rf"(?P<quote>{_QUOTE})(?P<value>(?>\\.|[^\n]){{0,2000}}?)(?P=quote)")
# An unquoted value ends at a space, an escaped newline, a closing quote or tag, or a new setting.
_BARE = re.compile(
    r"""(?P<value>(?:(?!\\+[nr"]|["'`](?:[\s,;.)\]}>"]|$)|</[\w:]+>
        |[&;,](?:[A-Za-z][a-z_]{2,30}|[A-Z_]{3,30}
            |[A-Z][a-z]{2}[A-Za-z]{0,40}+(?:\ [A-Z][A-Za-z]{0,20}+){0,3})=
        )[^\s，。、]){1,2000}+)""",
    re.VERBOSE,
)
_LINE_END = re.compile(r"[ \t]*(?:$|[\r\n]|\\[nr]|#\s)")
_CREDENTIAL_WORD = re.compile(
    rf"(?<![a-z])(?:{clues.PASSWORD_WORDS}|pass|token|key|secret)(?![a-z])", re.IGNORECASE
)
_VARIABLE = re.compile(r"_?[a-z]+(?:[_.]+[a-z]+|[A-Z][a-z]+)*_?\d?|_?(?:[A-Z][a-z]+)+")


# The constants from here on are for prose.
_MAX_DISTANCE_CHARS = 140  # The search covers this much text on either side of the name.
_TOKEN = re.compile(
    r"""(?<!\w)(["“`'‘])(?P<quoted>(?![,)\]:])[^\s"`](?:(?!\1)[^\n]){0,500}?)["”`'’](?!\w)
      | [是は为\n] | (?:[^\s，。、是は为"`']|(?<=\w)["`'](?=\w))+""",
    re.VERBOSE,
)
# Text that does not match its kind's pattern has no such value, so the slower search is skipped.
_PREFILTERS = {
    CredentialKind.PASSWORD: re.compile(
        r"""[\d"“`‘]|\S[^\w\s.,'’-]\S|\w-\w+-|[a-z][A-Z]| (?:is|to) [a-z']{4}|: [a-z]"""
    ),
    CredentialKind.PIN: re.compile(r"\d{4}"),
}
_KEY_PREFILTER = re.compile(r"(?<![^\s=])(?=[^\s=]{0,40}(?:\d|[a-z][A-Z]))[^\s=]{6}")
_ATTACHED = re.compile(r"""["'`](?!s\b)|[\])]+|[^\s\w,:：'’]\S{1,2000}""")
_LABELLED = re.compile(
    r"(?:--?|/)?(?P<label>[a-z_.-]{3,}|[A-Z_]{3,}|[A-Z][a-z]{2,}|/[a-z])(?:=|:(?=[^/]))"
)
_OTHER_SETTING = "name="
_LINKING_WORDS = frozenset(
    {"is", "was", "are", "be", "been", "it's", "its", "that's", "s", "becomes", "remains", "reads"}
    | {"=", ":", "-", "–", "—", "->", "→", "ist", "lautet", "est", "c'est", "es", "è", "é", "är"}
    | {"er", "je", "jest", "是", "は", "为"}
)
_FILLERS = frozenset(
    {"now", "still", "just", "actually", "currently", "simply", "probably", "always", "literally"}
    | {"either", "usually", "really", "jetzt", "nun", "maintenant", "ahora", "agora", "ora", "nu"}
)
_USAGE_WORDS = frozenset({"it", "use", "using", "try", "tried", "type", "typed", "enter", "with"})
_CHANGED_TO = re.compile(r" (?:changed?|reset|updated?) to ", re.IGNORECASE)
_CHANGE = re.compile(
    r"\b(?:chang|(?:re)?set|updat|switch|rotat|default|revert|ändert|geändert)", re.I
)
_BEFORE_A_NAME = frozenset(
    {"for", "of", "on", "in", "at", "to", "by", "from", "into", "as", "via", "than", "like", "and"}
    | {"the", "a", "an", "my", "our", "your", "his", "her", "their", "this", "that", "called"}
)
_VALUE_COMES_FIRST = re.compile(
    r"[,?]? (?:[-–—] )?(?:[\w'’]+ ){0,2}?(?:is|was|as|for|into|my|it['’]s|that['’]s|ist|est|es|è|é)"
    r"(?: [\w'’-]+){0,6} |[^\n.]{0,40}[?,.] (?:it|that)(?:['’]s| is) (?:[\w-]+ ){1,4}",
    re.IGNORECASE,
)
_ASKED_ABOUT = re.compile(r" an? (?:[a-z]+ ){0,3}")
_DENIAL = re.compile(r"\b(?:not|an?|without|no|whose|has|had)\b|(?:ing|ed) (?:the|my|for|in|to)\b")
_DESCRIPTION = re.compile(
    r"(?:un|in|dis|non|over|re)\w+|\w+(?:ed|en|ing|ble|al|ive|ous|ful|less|ly|ure|[ae]nt|ic|ry)"
)
_SPACED_PASSPHRASE = re.compile(
    r"(?: is|:) (?!\w+(?:ed|ing|ly) )([a-z]{3,12}(?: [a-z]{3,12}){3,7})(?=[.,]|$)", re.MULTILINE
)
_THING_LISTS = ("nouns", "animals", "goods")
_GRAMMAR_LISTS = ("everyday", "function", "numbers", "time")
_ORDINARY_WORD_LISTS = ("adjectives", "everyday", "function", "irregular", "verbs", "time")


class Binding(Enum):
    """How firmly the syntax ties a value to a name."""

    LITERAL = auto()
    """PASSWORD=word, or "password": "word". Even a plain word is the value itself."""
    SIGN = auto()
    """password = word, where a plain word may be a variable or the start of a sentence."""
    ARGUMENT = auto()
    """set("password", "word"), or requirepass word."""


class _ProseToken(NamedTuple):
    """A word or quoted string, separated from its quotes, label and trailing punctuation."""

    text: str
    start: int
    is_quoted: bool = False
    punctuation: str = ""
    label: str = ""
    """The name in `name=value`."""
    opens_aside: bool = False

    @property
    def word(self) -> str:
        """Return the text in lower case, with straight apostrophes."""
        return self.text.lower().replace("’", "'")

    @property
    def end(self) -> int:
        """Return the offset just after the token's text."""
        return self.start + len(self.text)

    @property
    def ends_sentence(self) -> bool:
        """Return whether the token is the last of its sentence or line."""
        return self.text == "\n" or self.punctuation.endswith((".", "!", "?"))


def find_assigned_value(text: str, name: CredentialName) -> Secret | None:
    """Return the secret that the syntax after the name assigns to it, if there is one."""
    start, bond = _find_value_start(text, name)
    if bond is None:
        return None
    if match := _QUOTED.match(text, start):
        value = match["value"]
    elif match := _BARE.match(text, start):
        value = _bare_value(text, name, match)
        if bond is Binding.LITERAL and not _is_bare_literal(text, name, match):
            bond = Binding.SIGN
    else:
        return None
    kind = name.kind
    if name.text.lower() == "secret" and "=" in text[name.end : start]:
        kind = CredentialKind.KEY
    if not is_secret(kind, value, bond) or (
        kind is CredentialKind.PIN and clues.is_postal_code(text, name)
    ):
        return None
    return Secret(match.start("value"), match.start("value") + len(value), name.is_guessable)


def is_secret(kind: CredentialKind, value: str, bond: Binding = Binding.LITERAL) -> bool:
    """Return whether this value, under a name of this kind, is a secret."""
    if kind is CredentialKind.PIN:
        return PIN.fullmatch(value) is not None
    rating = rate_likeness(value)
    if kind is CredentialKind.ANY_KEY:
        return rating is Likeness.GENERATED and len(value) >= 16
    if kind is CredentialKind.VAGUE:
        minimum = Likeness.GENERATED if bond is Binding.ARGUMENT else Likeness.CHOSEN
        return rating >= minimum and len(value) >= 8
    if rating < Likeness.CHOSEN and _CREDENTIAL_WORD.search(value) and not is_passphrase(value):
        return False  # It is a caption, or the name of another setting.
    if bond is Binding.LITERAL and rating is Likeness.WORDS:
        return not is_status(value) and len(value) >= (3 if kind is CredentialKind.PASSWORD else 6)
    if kind is CredentialKind.PASSWORD:
        minimum = Likeness.CHOSEN if bond is Binding.ARGUMENT else Likeness.LABEL
        return rating >= minimum or is_passphrase(value)
    minimum = Likeness.LABEL if bond is Binding.LITERAL else Likeness.CHOSEN
    return rating >= minimum and len(value) >= 8


def find_values_near(text: str, name: CredentialName, first: int, last: int) -> Iterator[Secret]:
    """Yield the values that the sentence around the name gives for it, between two offsets."""
    first, last = (
        max(first, name.start - _MAX_DISTANCE_CHARS),
        min(last, name.end + _MAX_DISTANCE_CHARS),
    )
    first = max(first, text.rfind("\n", first, name.start) + 1)
    if not _PREFILTERS.get(name.kind, _KEY_PREFILTER).search(text, first, last + 40):
        return
    if name.kind is CredentialKind.PIN and clues.is_postal_code(text, name):
        return
    # What is attached to the name, such as its closing quote, is syntax and holds no value.
    attached = _ATTACHED.match(text, name.end)
    start = attached.end() if attached else name.end
    after = list(_tokenize(text, start, last))
    is_aspect = (
        bool(after)
        and after[0].start == name.end + 1
        and clues.is_aspect(after[0].word)
        and not _CHANGED_TO.match(text, name.end)
    )
    has_changed = _CHANGE.search(text, first, last) is not None
    found = [] if is_aspect else list(_values_after(name, after, has_changed))
    if not found and (not is_aspect or after[0].word in ("field", "prompt")):
        found = list(_values_before(text, name, list(_tokenize(text, first, name.start))))
    if not found and name.kind is CredentialKind.PASSWORD:
        found = list(_spaced_passphrase(text, name))
    yield from (Secret(each.start, each.end, name.is_guessable) for each in found)


def _find_value_start(text: str, name: CredentialName) -> tuple[int, Binding | None]:
    """Return where the name's value would begin, and how firmly it would be tied to it."""
    if match := _ELEMENT.match(text, name.end):
        is_tag = text[name.start - 1 : name.start] in ("<", ":")
        return match.end(), Binding.LITERAL if is_tag else Binding.ARGUMENT
    for pattern, bond in (
        (_VALUE_FIELD, Binding.SIGN),
        (_ARGUMENT, Binding.ARGUMENT),
        (_SIGN, Binding.LITERAL),
    ):
        if match := pattern.match(text, name.end):
            is_code = text.startswith(("```", '"""', "'''"), match.end())
            return match.end(), None if is_code else bond
    # A flag or an identifier may have only a space before its value. After a word, that is prose.
    if name.text.isalpha() or not re.fullmatch(r" (?!--).+", text[name.end : name.end + 3]):
        return name.end, None
    return name.end + 1, Binding.SIGN if name.text.startswith("-") else Binding.ARGUMENT


def _is_bare_literal(text: str, name: CredentialName, match: re.Match[str]) -> bool:
    """Return whether an unquoted value is text, as in a shell or in YAML, and not code or prose."""
    sign, value = text[name.end : match.start()], match["value"]
    if sign == "=" and name.text.isupper():
        return True
    if sign == "=":
        return not re.search(r"[()\[\]]|,$", value)
    before = text[max(name.start - 80, 0) : name.start].replace("\\n", "\n").rpartition("\n")[2]
    is_whole_line = not before.strip(" \t-+#>*") and _LINE_END.match(text, match.end())
    return sign == ": " and bool(is_whole_line) and value[-1] not in ".,;!?"


def _bare_value(text: str, name: CredentialName, match: re.Match[str]) -> str:
    """Return an unquoted value without its punctuation, or "" if it is a reference."""
    value = match["value"]
    if _VARIABLE.fullmatch(word := value.rstrip(".,;:)]}?")):
        return "" if clues.classify_name(word) or word.lower() in name.text.lower() else word
    trimmed = strip_closing_brackets(value.rstrip(".,;"))
    if Likeness.NONE in (rate_likeness(value), rate_likeness(trimmed)):
        return ""
    if name.text.lower() == "key" and HEX.fullmatch(trimmed):
        return ""
    return value if name.text.isupper() and _LINE_END.match(text, match.end()) else trimmed


def _tokenize(text: str, start: int, limit: int) -> Iterator[_ProseToken]:
    for match in _TOKEN.finditer(text, start, limit + 2000):
        if match.start() >= limit:
            return
        if match["quoted"]:
            stop = "." if text[match.end() : match.end() + 1] in (".", "") else ""
            yield _ProseToken(match["quoted"], match.start("quoted"), True, stop)
            continue
        labelled = _LABELLED.match(match[0])
        lead = labelled.end() if labelled else 0
        whole = match[0][lead:]
        if wrapped := re.match(r"\*\*(?=.+\*\*)|\((?=[\w-]+[.,;:]?$|\S+\)[.,;:]?$)", whole):
            lead, whole = lead + wrapped.end(), whole[wrapped.end() :]
        core = strip_closing_brackets(whole.rstrip(".,;:?").removesuffix("**"))
        if re.fullmatch(r"(?:\d+|[A-Za-z][a-z]*)!+", core):
            core = core.rstrip("!")
        punctuation = whole[len(core) :] + ("." if match.end() == len(text) else "")
        label = labelled["label"].lower() if labelled else ""
        yield _ProseToken(core, match.start() + lead, False, punctuation, label, match[0][0] == "(")


def _values_after(
    name: CredentialName, tokens: Sequence[_ProseToken], has_changed: bool
) -> Iterator[_ProseToken]:
    """Yield the values that follow the name in its sentence or the next one."""
    words: list[str] = []  # The words between the name and the token, with commas and colons.
    is_same_sentence, has_found = True, False
    is_finnish = name.text.lower().startswith("salasana")  # In Finnish, "on" means "is".
    for token in _without_asides(tokens):
        if token.label:
            words.append(":" if token.label in ("value", "default", "pass") else _OTHER_SETTING)
        is_linked = _is_linked(words, has_changed) or (is_finnish and words[-1] == "on")
        if not is_same_sentence:  # "I forgot my password. It was ..."
            is_linked = is_linked and not {"it", "it's", "one", "a", "value"}.isdisjoint(words[-3:])
        if has_found:  # "... from X to Y"
            is_linked = is_linked and words[-1] != ":"
        if len(token.text) >= 4 and not _introduces_something_else(words):
            if is_linked:
                is_value = _can_be_value(name, token, words)
            else:
                is_value = is_same_sentence and not has_found and _stands_out(name, token, words)
            if is_value:
                has_found = True
                yield token
        if token.text == "\n" and words[-1:] == [":"]:
            continue
        if token.text and token.word not in _FILLERS:
            words.append(token.word)
        words += [mark for mark in ":," if mark in token.punctuation]
        if token.ends_sentence:
            if not is_same_sentence:
                return
            is_same_sentence = False


def _without_asides(tokens: Sequence[_ProseToken]) -> Iterator[_ProseToken]:
    """Skip each remark of several words in parentheses, except for the punctuation after it."""
    aside_end = 0
    for number, token in enumerate(tokens):
        if token.start < aside_end:
            continue
        if token.opens_aside and ")" not in token.punctuation:
            rest = tokens[number + 1 : number + 10]
            last = next((each for each in rest if ")" in each.punctuation), None)
            if last and rate_likeness(last.text) < Likeness.CHOSEN:
                aside_end = last.end + 1
                token = last._replace(text="", label="")
        yield token


def _values_before(
    text: str, name: CredentialName, tokens: Sequence[_ProseToken]
) -> Iterator[_ProseToken]:
    """Yield the value in "X is my password" or "use X as the key"."""
    for number, token in enumerate(tokens):
        between = text[token.end + 1 if token.is_quoted else token.end : name.start]
        previous = token.label or (tokens[number - 1].word if number else "")
        if len(token.text) < 4 or previous in word_set("credential_neighbours"):
            continue
        is_asked = previous == "is" and _ASKED_ABOUT.fullmatch(between)
        is_said = _VALUE_COMES_FIRST.fullmatch(between) and not _DENIAL.search(between.lower())
        if is_asked or is_said:
            is_object = previous in _BEFORE_A_NAME - {"and", "that"}
            if _can_be_value(name, token, []) and not (is_object and token.text.islower()):
                yield token
        elif (
            name.kind in (CredentialKind.PASSWORD, CredentialKind.KEY)
            and not token.label
            and ". " not in between
        ):
            is_generated = rate_likeness(token.text) is Likeness.GENERATED
            if is_generated and _stands_out(name, token, ["", previous]):
                yield token


def _spaced_passphrase(text: str, name: CredentialName) -> Iterator[_ProseToken]:
    """Yield a list of unrelated words that is given as the password."""
    if match := _SPACED_PASSPHRASE.match(text, name.end):
        words = match[1].split()
        is_grammar = any(not word_set(each).isdisjoint(words) for each in _GRAMMAR_LISTS)
        things = [word for word in words if any(word in word_set(each) for each in _THING_LISTS)]
        if not is_grammar and 2 * len(things) >= len(words):
            yield _ProseToken(match[1], match.start(1))


def _is_linked(words: Sequence[str], has_changed: bool) -> bool:
    """Return whether these words, between the name and a value, say that it is that value."""
    if not words or words in ([","], ["of"]):
        return True
    if has_changed and words[-1] in ("from", "to", "as", "auf", "zu"):
        return True
    if words[-1] == "to" and words[0] in ("do", "dla"):  # Polish for "is"
        return True
    if words[-1] not in _LINKING_WORDS and not words[-1].endswith("'s"):
        return False
    # In "the password failed and the host is db01" the verb has another subject.
    *earlier, clause = re.split(r"\b(?:and|but|so|because|when|if)\b", " ".join(words))
    is_list = len(earlier) == 1 and "both" in words
    has_subject = re.search(r"\b(?:the|my|our|your|his|her)\b(?! new| one)", clause)
    return not earlier or is_list or not has_subject


def _introduces_something_else(words: Sequence[str]) -> bool:
    """Return whether the next token is introduced as a user, a host, a commit or the like."""
    if words[-1:] == [_OTHER_SETTING]:
        return True
    content_words = [word for word in words if word not in _LINKING_WORDS]
    last = re.split(r"[\W_]", content_words[-1].strip("-"))[-1] if content_words else ""
    if last not in word_set("credential_neighbours") and not clues.is_aspect(last):
        return False
    if words[-1] == content_words[-1]:
        return last in word_set("credential_neighbours")
    # In "the password of that user is", the password is still the subject.
    is_subject = len(content_words) == 1 or not {"and", "but", ",", "\n"}.isdisjoint(
        content_words[-4:]
    )
    return is_subject or (words[-1] == ":" and _BEFORE_A_NAME.isdisjoint(content_words))


def _can_be_value(name: CredentialName, token: _ProseToken, words: Sequence[str]) -> bool:
    """Return whether a token that the sentence links to the name can be its value."""
    if name.kind is CredentialKind.PIN:
        return PIN.fullmatch(token.text) is not None
    rating = rate_likeness(token.text)
    if name.kind is CredentialKind.ANY_KEY or (
        name.kind is CredentialKind.VAGUE and not name.is_guessable
    ):
        return rating is Likeness.GENERATED and len(token.text) >= 10
    if name.kind is not CredentialKind.PASSWORD or not re.fullmatch(
        r"(?:[^\W\d_]|[ -])+", name.text
    ):
        return rating >= Likeness.CHOSEN and len(token.text) >= (6 if name.is_guessable else 8)
    if rating is Likeness.LABEL:
        is_number = token.text.isdecimal() and (len(token.text) > 4 or "code" in name.text)
        return is_number or is_passphrase(token.text) or bool(words and words[-1] != ",")
    if rating is Likeness.WORDS:
        return bool(words) and words[-1] in ("is", "s", "was", "to") and _is_literal_password(token)
    return rating >= Likeness.CHOSEN


def _stands_out(name: CredentialName, token: _ProseToken, words: Sequence[str]) -> bool:
    """Return whether a token is so like a credential that it is enough to be near the name."""
    rating = rate_likeness(token.text)
    if (
        name.kind is CredentialKind.PIN
        or rating < Likeness.CHOSEN
        or words[-1] in (":", "=", "==", "!=")
    ):
        return False
    if HEX.fullmatch(token.text):
        return name.kind is CredentialKind.KEY and words[-1] not in _BEFORE_A_NAME
    if rating is Likeness.GENERATED and not token.text.isupper() and not token.text.islower():
        is_owner = words[-1] in ("for", "of", "on", "in", "at", "by") and len(words) > 1
        return not is_owner and len(token.text) >= (
            12 if name.kind is CredentialKind.ANY_KEY else 8
        )
    is_plain = token.text.replace("@", "").isalnum() and token.text.islower()
    is_like_a_host = is_plain and not token.is_quoted and words[-1] not in _USAGE_WORDS
    is_a_name = words[-1] in _BEFORE_A_NAME or words[-1].startswith("-") or is_like_a_host
    return name.kind is CredentialKind.PASSWORD and not is_a_name


def _is_literal_password(token: _ProseToken) -> bool:
    """Distinguish "my password is swordfish" from "my password is terrible"."""
    if is_status(token.text) or clues.classify_name(token.text):
        return False
    if token.is_quoted:
        return True
    is_ordinary = _DESCRIPTION.fullmatch(token.text) or any(
        token.text in word_set(each) for each in _ORDINARY_WORD_LISTS
    )
    return token.ends_sentence and not is_ordinary and bool(re.fullmatch("[a-z]{6,}", token.text))
