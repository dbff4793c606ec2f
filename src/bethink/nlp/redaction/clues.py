"""The two clues to a credential: a word that names one, and a value that looks like one.

`find_credential_names` and `classify_name` deal with names such as "password" or `API_KEY`.
`rate_likeness` judges a value by itself, whatever surrounds it.
"""

import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum, IntEnum, auto
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from bethink.nlp.text.caches import cached
from bethink.nlp.text.lexicon import word_set
from bethink.nlp.text.terms import fold


class CredentialKind(Enum):
    """The kind of credential that a name refers to."""

    PASSWORD = auto()
    """Its value may be any word."""
    PIN = auto()
    KEY = auto()
    """Its value was issued by a machine."""
    VAGUE = auto()
    """A "token", a "secret" or a "pass" is as likely to be a currency, a recipe or a ticket."""
    ANY_KEY = auto()
    """Most keys belong to a cache, a table or a piece of music."""

    @property
    def is_guessable(self) -> bool:
        """Return whether people choose such values, so that they could be guessed."""
        return self in (CredentialKind.PASSWORD, CredentialKind.PIN)


class CredentialName(NamedTuple):
    """A word or identifier that names a credential, with its offsets in the text."""

    start: int
    end: int
    text: str
    kind: CredentialKind

    @property
    def is_guessable(self) -> bool:
        """Return whether the value that goes with this name may be a password or a PIN."""
        return self.kind.is_guessable or self.text.lower().endswith("pass")


class Secret(NamedTuple):
    """The offsets of a secret in a text."""

    start: int
    end: int
    is_guessable: bool = True
    """Whether it may be a password or a PIN, which even a hash of it would give away."""


class Likeness(IntEnum):
    """How much a value looks like a credential, from least to most."""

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


PASSWORD_WORDS = (
    r"pas+w(?:or|ro|r)?d|pass[ _-]?(?:word|phrase|code)|pwd|psk|passwort|kennwort|wachtwoord"
    r"|contrase[nñ]a|senha|mot[ _-]?de[ _-]?passe|l[oö]senord(?:et)?|passord(?:et)?"
    r"|adgangskoden?|salasana(?:ni)?|has[lł]o|heslo|jelsz[oó]|[sş]ifre(?:m|si)?"
    r"|palavra[ _-]passe|пароль|κωδικός|密码|密碼|パスワード|비밀번호"
)
_PASSWORD_OWNERS = (
    r"db|database|sql|mysql|pg|postgres|redis|mongo|smtp|imap|mail|email|ftp|ssh|vpn|wifi|wlan|ldap"
    r"|root|admin|user|my|store|key|require|master|become|sudo|login|auth|bind|mqtt"
)
_KEY_QUALIFIERS = (
    r"api|access|account|private|secret|signing|encryption|decryption|master|licen[sc]e|auth"
    r"|subscription|client|app|admin|shared|service|role|session|recovery|product|activation"
    r"|consumer|hmac|webhook|unseal|integration"
)
_TOKEN_QUALIFIERS = (
    r"api|access|auth|oauth|refresh|bearer|session|client|secret|private|personal|bot|admin|root"
    r"|app|jwt|signing|webhook|security|shared|deploy|consumer|totp|github|gitlab|slack|vault"
)
_PUBLIC_QUALIFIERS = (
    r"page|paging|pagination|next|prev|previous|continuation|cursor|sync|delta|resume|eos|bos|pad"
    r"|unk|sep|mask|stop|cancel|cancellation|design|public|pub|publishable|idempotency|cache|lock"
)
# The code of a door or a gate is shared with visitors, and people ask to have it remembered.
LOCKS = r"alarm|safe|unlock|voicemail"

# How a name ends, with its words joined by underscores. The first match decides the kind.
_NAME_ENDINGS: list[tuple[CredentialKind | None, str]] = [
    (None, r"(?:^|_)(?:has|is|show|hide|forgot|use|no|max|min)_?(?:pass|password|token|key)"),
    (None, r"(?:^|_)(?:update|change)_?password|existing_secret"),
    (None, rf"(?:^|_)(?:{_PUBLIC_QUALIFIERS})_?(?:key_)?(?:token|key)"),
    (None, r"(?:^|_)(?:sort|primary|foreign|partition|row|range|routing|object|site|host)_?key"),
    (None, r"(?:boarding|proxy|cgi|grpc|ski|day|season)_pass"),
    (CredentialKind.PASSWORD, rf"{PASSWORD_WORDS}|(?:^|_)pw|^pass|masterauth|authtok"),
    (
        CredentialKind.PASSWORD,
        rf"(?:^|_)(?:{_PASSWORD_OWNERS})_?(?:pass|pw)|key_(?:material|content)",
    ),
    (CredentialKind.PASSWORD, r"(?:wi_?fi|wlan|wpa(?:_\d)?|wep|network|pragma|pre_?shared)_key"),
    (CredentialKind.PIN, r"(?:^|_)(?:pin|puk|geheimzahl)(?:_?number|_?code)?"),
    (CredentialKind.PIN, rf"^(?:{LOCKS})_(?:code|combination)"),
    (CredentialKind.KEY, rf"(?:{_KEY_QUALIFIERS})_?key(?:_base|_data)?"),
    (
        CredentialKind.KEY,
        rf"(?:{_TOKEN_QUALIFIERS})_?(?:token|secret)|_secret[ao]?|(?:session|auth)_cookie",
    ),
    (CredentialKind.KEY, r"api_schlussel|(?:cle|clave|chave|chiave)_(?:\w+_)?api"),
    (CredentialKind.VAGUE, r"token|secret|credentials?|creds|sess(?:ion)?_?id|clave"),
    (CredentialKind.VAGUE, r"(?:^|_)(?:auth|pass|login)|^(?:log|sign)\w*_in"),
    (CredentialKind.ANY_KEY, r"(?:^|_)key|keychain"),
]

# Every name above contains one of these. Those with a space join several words into one name.
_NAME_STEM = re.compile(
    rf"{PASSWORD_WORDS}|pass|pw|pin(?: number| code)?|puk|geheimzahl|(?:{LOCKS}) co(?:de|mb)"
    r"|secret|token|cred|key(?: content)?|auth|login|(?:log|sign)(?:g?ed)? in\b|sess|cookie"
    r"|api-schl|(?:cl[eé]|clave|chave|chiave) (?:d[ea'] ?)?(?:la )?api|clave"
)
_NAME_PART = re.compile(r"(?:[A-Za-z\d_\u00c0-\u052f-]|\.(?=\w)){0,80}")
_BASE64 = re.compile(r"[A-Za-z\d+/_-]{0,64}")
_WORD_IN_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_QUALIFIER = re.compile(r"([\w-]+) \Z")


HEX = re.compile(r"(?=.*\d)(?:[\da-f]{16,}|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})", re.I)
"""A long hexadecimal value or a UUID. Hashes and the ids of records look like this too."""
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
_MAX_RATED_CHARS = 200  # The start of a longer value is enough to rate it, at a bounded cost.
_PART = r"(?:[^\W\d_]+\d{0,3}|\d+|[a-z\d]{1,6})"
_JOINED = re.compile(rf"(?=.*[^\W\d_]{{3}})(?>{_PART}(?=[-_./:]))(?:[-_./:](?>{_PART}(?![^\W_])))+")
_HUMAN_PASSWORD = re.compile(
    r"(?=.*[^\W\d_])(?=.*(?:\d|\w[!@#$%^&*+~]\w))[\w!@#$%^&*+?~.-]+(?:\(\d+\))?"
)
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[!@#$%^&*+?~|;]")
_OPENING_BRACKETS = {")": "(", "]": "[", "}": "{"}


def find_credential_names(text: str) -> Iterator[CredentialName]:
    """Yield each word or identifier that names a credential."""
    lowered = text.replace("İ", "i").lower()  # No other letter changes its length.
    end = 0
    while stem := _NAME_STEM.search(lowered, end):
        before = text[max(stem.start() - 80, end) : stem.start()]
        start = stem.start() - _run_length(_NAME_PART, before[::-1], 0)
        end = stem.end() + _run_length(_NAME_PART, text, stem.end())
        name = text[start:end]
        if _is_in_encoded_data(text, start):
            continue
        kind = classify_name(name)
        if kind in (CredentialKind.VAGUE, CredentialKind.ANY_KEY) or name.lower() in (
            "pass",
            "cookie",
        ):
            kind = _classify_with_qualifier(name, kind, text[max(start - 20, 0) : start])
        if kind:
            yield CredentialName(start, end, name, kind)


@cached(4096)
def classify_name(name: str) -> CredentialKind | None:
    """Return what a setting, a variable or a field of this name holds, if it may be a secret."""
    spelled = name if name.isascii() else fold(name)
    words = [word.lower() for word in _WORD_IN_NAME.findall(spelled[-100:])]
    for length in range(len(words), max(len(words) - 3, 0), -1):
        joined = "_".join(words[:length])
        for kind, pattern in _NAME_ENDINGS:
            if re.search(rf"(?:{pattern})\Z", joined):
                found = (
                    _classify_environment_variable(joined)
                    if kind is CredentialKind.VAGUE and name.isupper()
                    else kind
                )
                if length == len(words):
                    return found
                # Unknown words follow, as in DB_PASSWORD_STAGING.
                return (
                    CredentialKind.VAGUE
                    if found in (CredentialKind.PASSWORD, CredentialKind.KEY)
                    else None
                )
        if is_aspect(words[length - 1]):
            return None
    return None


def is_aspect(word: str) -> bool:
    """Return whether the word, after "password" or "token", makes it the name of something else."""
    aspects = word_set("credential_aspects")
    return word in aspects or word.removesuffix("s") in aspects


def is_postal_code(text: str, pin: CredentialName) -> bool:
    """Return whether the PIN is one of India's postal codes, which have six digits."""
    around = text[max(pin.start - 80, 0) : pin.end + 80].lower()
    is_address = re.search(
        r"(?<!my )pin.?code|\d, .* in |post|address|city|state|district|road|street|ship|deliver",
        around,
    )
    is_lock = re.search(r"card|bank|atm|phone|sim\b|lock|door|alarm|ipad|account|login", around)
    return bool(is_address and not is_lock and re.search(r"\b[1-9]\d{5}\b", around))


def rate_likeness(value: str) -> Likeness:
    """Rate how much a value looks like a credential."""
    return _rate_cached(value[:_MAX_RATED_CHARS])


def is_passphrase(value: str) -> bool:
    """Return whether the value is four or more words joined by hyphens, like a passphrase."""
    return rate_likeness(value) is Likeness.LABEL and bool(re.fullmatch(r"(?:\w+-){3,}\w+", value))


def is_status(value: str) -> bool:
    """Return whether the words describe a credential, as "expired" does, or give its type."""
    found = re.findall(r"[^\W\d_]+", value.lower())
    return not word_set("credential_states").isdisjoint(found[-1:])


def strip_closing_brackets(value: str) -> str:
    """Strip the closing brackets at the end of a value that were not opened within it."""
    while (last := value[-1:]) in _OPENING_BRACKETS and value.count(last) > value.count(
        _OPENING_BRACKETS[last]
    ):
        value = value[:-1].rstrip(".,;")
    return value


def _classify_environment_variable(name: str) -> CredentialKind:
    """Return what a vague name means in capitals, as the name of an environment variable."""
    if name.endswith("_pass"):
        return CredentialKind.PASSWORD
    return CredentialKind.KEY if name.endswith("_token") else CredentialKind.VAGUE


def _classify_with_qualifier(
    word: str, kind: CredentialKind | None, before: str
) -> CredentialKind | None:
    """Return the kind of a vague word, given the word before it, as in "API key"."""
    qualifier = _QUALIFIER.search(before)
    if not qualifier or not word.isalpha() or qualifier[1].lower() in ("use", "is", "has"):
        return kind
    if word.lower() == "secret" and qualifier[1].lower() in word_set("function"):
        return kind
    return classify_name(f"{qualifier[1]}_{word}".lower())


def _is_in_encoded_data(text: str, position: int) -> bool:
    before = text[max(position - 64, 0) : position][::-1]
    return _run_length(_BASE64, before, 0) + _run_length(_BASE64, text, position) >= 64


def _run_length(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return len(match[0]) if match else 0


@cached(4096)
def _rate_cached(value: str) -> Likeness:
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
        return _rate_joined_words(value)
    return Likeness.CHOSEN if _HUMAN_PASSWORD.fullmatch(value) else Likeness.WORDS


def _rate_joined_words(value: str) -> Likeness:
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
            noise += 1 + 0.5 * min(_count_rare_pairs(run.lower()), 4)
    length = len(value)
    if length < 6 or (value.isalpha() and (value[1:].islower() or value.isupper())):
        return False
    if value.islower() and not re.search(r"\d|[!@#$%^&*+~|].*[!@#$%^&*+~|]", value) and noise < 4:
        return False
    return noise >= max(2.5, length / 5) and spelled < length * (0.67 if noise >= 5 else 0.5)


def _could_be_a_word(run: str) -> bool:
    if len(run) < 4 or run in _known_words():
        return run in _known_words()
    return _count_rare_pairs(run) <= len(run) // 7 and not set(run).isdisjoint("aeiouy")


def _count_rare_pairs(run: str) -> int:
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
