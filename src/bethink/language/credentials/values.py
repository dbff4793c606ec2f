"""Judges how much a value looks like a credential, whatever stands around it."""

import re
from collections import Counter
from enum import IntEnum
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from bethink.language.caches import remembering
from bethink.language.lexicon import word_set


class Secret(NamedTuple):
    start: int
    end: int
    is_guessable: bool = True
    """Whether it may be a password or a PIN, which even a hash of it would give away."""


class Likeness(IntEnum):
    NONE = 0
    """A reference, a placeholder, a date, an address, a quantity or the name of a technology."""
    WORDS = 1
    """Plain words, something like code, or a short value: swordfish."""
    LABEL = 2
    """A number or joined words, which might also name a server or a ticket: blue-sky-42."""
    CHOSEN = 3
    """A password as people make them: Tulip2019!"""
    GENERATED = 4
    """Random characters."""


HEX = re.compile(r"(?=.*\d)(?:[\da-f]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})", re.I)
"""Hashes and the ids of records look like this too."""
PIN = re.compile(r"\d{4,8}")

# These long patterns are compiled on first use. Most processes meet no credential.
_DATA = r"""(?ix)
    \d{4}-\d\d(?:-\d\d(?:[T_ ]\d\d[\d:.]*(?:Z|[+-][\d:]+)?)?)?       # dates and times
  | \d\d?([/.-])(?:\d\d?|[a-z]{3})\1\d{2,4} | \d{4}/\d\d?/\d\d? | \d\d?:\d\d[\d:]*(?:[ap]m)?
  | v?\d+(?:[.,]\d+)+(?:[-+:/]\w+)? | 0x(?:[\da-f]{40}|[\da-f]{1,8}) | \#[\da-f]{6}
  | [$€£¥₹]\d[\d.,-]*[km]? | \d+(?:st|nd|rd|th|[ap]m|ms|[smhdkx%]|[kmg]b|eur|usd|gbp)
  | \d+(?:-\d+)?[%+]?(?:-[a-z]{3,})+ | (?:(?:ctrl|cmd|alt|shift|win)\+)+\w+
  | (?:us|eu|ap|sa|ca|me|af|europe|asia)-(?:gov-)?(?:north|south|east|west|central)+-?\d\w?
  | [a-z][a-z+]{1,20}://.* | arn:aws:.* | (?:sha\d+|md5|pbkdf2|scrypt)[:-].*
  | \$(?:2[aby]|argon2\w*|[156y])\$.{20,}                           # hashed passwords
"""
_TECHNOLOGY = r"""(?ix)
    (?:[a-z]+[-_/])*(?:1password|auth0|2fa|keepassxc?|s3|k8s|i18n|rot13|log4j2?|fail2ban
  | (?:office|microsoft|m)365
  | (?:win|windows|ios|iphone|android|python|php|java|ps|ubuntu)\d\d?
  | (?:sha|md|aes|rsa|[hrep]s|argon|pbkdf|oauth|base|utf|ed|x|tlsv?|wpa|fido|ipv|http|saml|latin
     |ntlmv|chacha|blake|gpio|ec|pkcs|uuidv?|u?int|float|sqlite|psycopg|boto|urllib|route)[-_]?
    (?:\d|16|32|53|64|1[29][28]|2[25][46]|384|512|[1-4]0\d[2468]|25519|509|2(?:id|[0bi])|1[12])
)(?:[-_/](?:[a-z]+\d?|sha\d+|\d{3}))*"""
_PLACEHOLDER = r"""(?ix)
    \W{0,3} | \W?(\W)\1+ | [\w-]{0,12}(?:x{4,}|\*{3,}|•{3,}|\.\.\.|…)[\w-]{0,4}
  | x+ | %s | \$\d\d?
  | \[(?:secret|private\ text|recalled\ memory)(?:\ removed\].*)?
  | (?:your|insert|paste|enter|replace|put)[-_ ][a-z_ -]+ | [a-z_ -]+[-_ ]here
  | your[a-z]*(?:password|key|token|secret)(?:here)?
  | (?:your|my|the|db)?[-_]?(?:password|passwd|pass|pwd|passphrase|token|secret|api[-_]?key)
  | none|null|nil|true|false|yes|no|undefined|redacted|placeholder|todo|tbd|n/a
"""
_REFERENCE = r"""(?x)
    \$\{\{?\s*[\w.]+(?:[\s:}].*)? | \$[A-Z_]{2,}\d? | \$\([a-z]+ | \{\{(?:[\s.].*)?
  | <\w+> | .*</\w+>
  | [a-z][a-z\d._+-]*@[a-z\d.-]+\.[a-z]{2,} | ~?(?:/[a-z\d._-]+){2,}/? | [{\[(]+\\?["'].*
  | [a-z_.]+(?:\(\)?|\[|\([a-z_]+\)|\[[a-z\d:-]+\])
  | [a-z_]+(?::\d+)?(?:\|[a-z_]+(?::\d+)?)+
  | [\#@][a-z]{2,}(?:[-_][a-z\d]+)+ | [a-z]{2,}@[a-z]+[-.][a-z\d.-]+ | [A-Za-z]{3,}['’]s
  | [\w./-]+\.(?:md|txt|json|ya?ml|toml|env|pem|pub|key|py|[jt]sx?|sh|conf|ini|pdf|kdbx|gpg
              |com|org|net|io|dev|local|internal|example)
  | (?:[a-z_.]+|[A-Z]+)\(\d+\) | \{?\*\*[a-z_.]+\(? | [a-z]{4,}\d?\.[A-Z][A-Za-z]+
  | [a-z_]{3,}\d?(?:\.\w+)*\(\)(?:\.\w+)* | [a-z_]+\.[a-z_]+\d?(?:\.[a-z_]+)*\(.*
"""
# Random characters can take these forms too, so they count only for a value that is not noisy.
_LIKELY_REFERENCE = r"""(?x)
    [$@:&*!(\[{]{0,2}[A-Za-z_]\w*(?:(?:\??\.|::|->|\\_)\w+)*(?:!?\(|\[)(?!\d+\)$).*
  | \w+(?:\.\w+)+\(\d+\)
  | (?:[$@:!&*]|\$env:)[A-Za-z_]+(?:[_.:][\w.:]+)? | %\w+% | %\(\w+\)s
  | [$\#]?\{[\w\s.:$|{}-]+.* | \$\([a-z].* | <[\w\s:.|=%-]+>? | [\[(][A-Za-z\s_-]+[\])]?
  | _?[A-Z]+(?:_[A-Z]+\d?)+ | (?:self|this|process|os|env|settings|config|var|args)\.[\w.\\]+
  | \w+(?:\.\w+)*\.(?:[A-Z_]\w*|[a-z]+_\w+) | \w+_\w+(?:\.\w+)+ | \w+<[A-Z].*
  | \w+(?:Key|Token|Auth|Type|Error|Credentials?)[A-Za-z]{0,8}
  | (?:~|\.\.?|\$\w+)?(?:/[\w.@*-]+)+/? | [A-Z]+:?\\.* | [\w.-]+(?:/[\w.-]+){2,}
  | [\w.+-]+@[\w-]+(?:\.[\w-]+)*\.[a-z]{2,}
"""
_MAX_CHARS = 200  # The start of a longer value tells as much, at a bounded cost.
_PART = r"(?:[^\W\d_]+\d{0,3}|\d+|[a-z\d]{1,6})"
_JOINED = re.compile(rf"(?=.*[^\W\d_]{{3}})(?>{_PART}(?=[-_./:]))(?:[-_./:](?>{_PART}(?![^\W_])))+")
_CHOSEN = re.compile(r"(?=.*[^\W\d_])(?=.*(?:\d|\w[!@#$%^&*+~]\w))[\w!@#$%^&*+?~.-]+(?:\(\d+\))?")
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[!@#$%^&*+?~|;]")
_OPENING = {")": "(", "]": "[", "}": "{"}


def likeness(value: str) -> Likeness:
    return _likeness(value[:_MAX_CHARS])


@remembering(4096)
def _likeness(value: str) -> Likeness:
    if any(re.fullmatch(each, value) for each in (_PLACEHOLDER, _DATA, _REFERENCE, _TECHNOLOGY)):
        return Likeness.NONE
    if value.isdecimal():
        return Likeness.LABEL if len(value) >= 4 else Likeness.NONE
    if HEX.fullmatch(value):
        return Likeness.GENERATED
    # No credential is written in the scripts that run whole sentences together.
    is_one_token = not re.search(r"[\s\u0530-\U0010ffff]", value)
    is_joined = _JOINED.fullmatch(value) is not None
    is_slug = is_joined and (value.islower() or value.isupper())
    if is_one_token and not is_slug and _is_noisy(value):
        return Likeness.GENERATED if len(value) >= 8 else Likeness.CHOSEN
    if re.fullmatch(_LIKELY_REFERENCE, value):
        return Likeness.NONE
    if len(value) < 6 or not is_one_token:
        return Likeness.WORDS
    if is_joined:
        return _likeness_of_joined(value)
    return Likeness.CHOSEN if _CHOSEN.fullmatch(value) else Likeness.WORDS


def is_passphrase(value: str) -> bool:
    return likeness(value) is Likeness.LABEL and bool(re.fullmatch(r"(?:\w+-){3,}\w+", value))


def is_status(value: str) -> bool:
    """Return whether the words describe a credential, as "expired" does, or give its type."""
    found = re.findall(r"[^\W\d_]+", value.lower())
    return not word_set("credential_states").isdisjoint(found[-1:])


def without_closing_brackets(value: str) -> str:
    """Return the value less the brackets at its end that were opened before it."""
    while (last := value[-1:]) in _OPENING and value.count(last) > value.count(_OPENING[last]):
        value = value[:-1].rstrip(".,;")
    return value


def _likeness_of_joined(value: str) -> Likeness:
    parts = re.split(r"[-_./:]", value.lower())
    is_phrase = value.count("-") < 2 or not word_set("function").isdisjoint(parts)
    if (len(parts) < 4 and is_status(value)) or (is_phrase and "".join(parts).isalpha()):
        return Likeness.WORDS
    return Likeness.LABEL


def _is_noisy(value: str) -> bool:
    """Return whether the value keeps changing case and kind of character, as no name or code does.

    Each run of letters that is no word counts one, and each number or rare symbol a half.
    """
    noise = spelled = 0.0
    for run in _RUN.findall(value):
        if not run.isalpha():
            noise += 0.5
        elif _could_be_a_word(run.lower()):
            spelled += len(run)
        else:
            noise += 1 + 0.5 * min(_odd_pairs(run.lower()), 4)
    length = len(value)
    if length < 6 or (value.isalpha() and (value[1:].islower() or value.isupper())):
        return False
    if value.islower() and not re.search(r"\d|[!@#$%^&*+~|].*[!@#$%^&*+~|]", value) and noise < 4:
        return False
    return noise >= max(2.5, length / 5) and spelled < length * (0.67 if noise >= 5 else 0.5)


def _could_be_a_word(run: str) -> bool:
    if len(run) < 4 or run in _known_words():
        return run in _known_words()
    return _odd_pairs(run) <= len(run) // 7 and not set(run).isdisjoint("aeiouy")


def _odd_pairs(run: str) -> int:
    return sum(pair not in _common_pairs() for pair in pairwise(run))


@cache
def _common_pairs() -> frozenset[tuple[str, str]]:
    """Return the pairs of letters that occur in English words."""
    counts = Counter(pair for word in _vocabulary() for pair in pairwise(word))
    return frozenset(pair for pair, count in counts.items() if count >= 3)


@cache
def _known_words() -> frozenset[str]:
    in_code = (
        "api app arg aws cfg cli ctx db dev env http https id json jwt kwargs len os pwd req sdk "
        "sql src ssh str url uuid www"
    )
    return frozenset({*in_code.split(), *(word for word in _vocabulary() if len(word) == 3)})


def _vocabulary() -> frozenset[str]:
    return word_set("nouns") | word_set("verbs") | word_set("adjectives") | word_set("function")
