"""Finds the values that code, configuration and commands give to the names of credentials."""

import re
from enum import Enum, auto

from bethink.language.credentials import names
from bethink.language.credentials.names import Kind, Mention
from bethink.language.credentials.values import (
    HEX,
    PIN,
    Likeness,
    Secret,
    is_passphrase,
    is_status,
    likeness,
    without_closing_brackets,
)


class Bond(Enum):
    """How firmly the syntax ties a value to a name."""

    LITERAL = auto()
    """PASSWORD=word, or "password": "word". Even a plain word is the value itself."""
    SIGN = auto()
    """password = word, where a plain word may be a variable or the start of a sentence."""
    ARGUMENT = auto()
    """set("password", "word"), or requirepass word."""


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
# It ends at a space, an escaped line break, a closing quote or tag, or the next setting.
_BARE = re.compile(
    r"""(?P<value>(?:(?!\\+[nr"]|["'`](?:[\s,;.)\]}>"]|$)|</[\w:]+>
        |[&;,](?:[A-Za-z][a-z_]{2,30}|[A-Z_]{3,30}
            |[A-Z][a-z]{2}[A-Za-z]{0,40}+(?:\ [A-Z][A-Za-z]{0,20}+){0,3})=
        )[^\s，。、]){1,2000}+)""",
    re.VERBOSE,
)
_LINE_END = re.compile(r"[ \t]*(?:$|[\r\n]|\\[nr]|#\s)")
_CREDENTIAL_WORD = re.compile(
    rf"(?<![a-z])(?:{names.PASSWORD_WORDS}|pass|token|key|secret)(?![a-z])", re.IGNORECASE
)
_VARIABLE = re.compile(r"_?[a-z]+(?:[_.]+[a-z]+|[A-Z][a-z]+)*_?\d?|_?(?:[A-Z][a-z]+)+")


def value_of(text: str, name: Mention) -> Secret | None:
    """Return the secret that the syntax after the name assigns to it, if there is one."""
    start, bond = _link(text, name)
    if bond is None:
        return None
    if match := _QUOTED.match(text, start):
        value = match["value"]
    elif match := _BARE.match(text, start):
        value = _bare_value(text, name, match)
        if bond is Bond.LITERAL and not _is_bare_literal(text, name, match):
            bond = Bond.SIGN
    else:
        return None
    kind = name.kind
    if name.text.lower() == "secret" and "=" in text[name.end : start]:
        kind = Kind.KEY
    if not is_secret(kind, value, bond) or (kind is Kind.PIN and names.is_postal(text, name)):
        return None
    return Secret(match.start("value"), match.start("value") + len(value), name.is_guessable)


def is_secret(kind: Kind, value: str, bond: Bond = Bond.LITERAL) -> bool:
    """Return whether this value, under a name of this kind, is a secret."""
    if kind is Kind.PIN:
        return PIN.fullmatch(value) is not None
    found = likeness(value)
    if kind is Kind.ANY_KEY:
        return found is Likeness.GENERATED and len(value) >= 16
    if kind is Kind.VAGUE:
        least = Likeness.GENERATED if bond is Bond.ARGUMENT else Likeness.CHOSEN
        return found >= least and len(value) >= 8
    if found < Likeness.CHOSEN and _CREDENTIAL_WORD.search(value) and not is_passphrase(value):
        return False  # It is a caption, or the name of another setting.
    if bond is Bond.LITERAL and found is Likeness.WORDS:
        return not is_status(value) and len(value) >= (3 if kind is Kind.PASSWORD else 6)
    if kind is Kind.PASSWORD:
        least = Likeness.CHOSEN if bond is Bond.ARGUMENT else Likeness.LABEL
        return found >= least or is_passphrase(value)
    least = Likeness.LABEL if bond is Bond.LITERAL else Likeness.CHOSEN
    return found >= least and len(value) >= 8


def _link(text: str, name: Mention) -> tuple[int, Bond | None]:
    """Return where the name's value would begin, and how firmly it would be tied to it."""
    if match := _ELEMENT.match(text, name.end):
        is_tag = text[name.start - 1 : name.start] in ("<", ":")
        return match.end(), Bond.LITERAL if is_tag else Bond.ARGUMENT
    for pattern, bond in (
        (_VALUE_FIELD, Bond.SIGN),
        (_ARGUMENT, Bond.ARGUMENT),
        (_SIGN, Bond.LITERAL),
    ):
        if match := pattern.match(text, name.end):
            is_code = text.startswith(("```", '"""', "'''"), match.end())
            return match.end(), None if is_code else bond
    # A flag or an identifier may have only a space before its value. After a word, that is prose.
    if name.text.isalpha() or not re.fullmatch(r" (?!--).+", text[name.end : name.end + 3]):
        return name.end, None
    return name.end + 1, Bond.SIGN if name.text.startswith("-") else Bond.ARGUMENT


def _is_bare_literal(text: str, name: Mention, match: re.Match[str]) -> bool:
    """Return whether an unquoted value is text, as in a shell or in YAML, and not code or prose."""
    sign, value = text[name.end : match.start()], match["value"]
    if sign == "=" and name.text.isupper():
        return True
    if sign == "=":
        return not re.search(r"[()\[\]]|,$", value)
    before = text[max(name.start - 80, 0) : name.start].replace("\\n", "\n").rpartition("\n")[2]
    is_whole_line = not before.strip(" \t-+#>*") and _LINE_END.match(text, match.end())
    return sign == ": " and bool(is_whole_line) and value[-1] not in ".,;!?"


def _bare_value(text: str, name: Mention, match: re.Match[str]) -> str:
    """Return an unquoted value less the punctuation around it, or nothing if it is a reference."""
    value = match["value"]
    if _VARIABLE.fullmatch(word := value.rstrip(".,;:)]}?")):
        return "" if names.classify(word) or word.lower() in name.text.lower() else word
    trimmed = without_closing_brackets(value.rstrip(".,;"))
    if Likeness.NONE in (likeness(value), likeness(trimmed)):
        return ""
    if name.text.lower() == "key" and HEX.fullmatch(trimmed):
        return ""
    return value if name.text.isupper() and _LINE_END.match(text, match.end()) else trimmed
