"""Finds the words and identifiers that name a credential, and says what kind each names."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from bethink.language.caches import remembering
from bethink.language.lexicon import word_set
from bethink.language.terms import fold


class Kind(Enum):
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
        return self in (Kind.PASSWORD, Kind.PIN)


class Mention(NamedTuple):
    start: int
    end: int
    text: str
    kind: Kind

    @property
    def is_guessable(self) -> bool:
        return self.kind.is_guessable or self.text.lower().endswith("pass")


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
_PUBLIC = (
    r"page|paging|pagination|next|prev|previous|continuation|cursor|sync|delta|resume|eos|bos|pad"
    r"|unk|sep|mask|stop|cancel|cancellation|design|public|pub|publishable|idempotency|cache|lock"
)
# The code of a door or a gate is shared with visitors, and people ask to have it remembered.
LOCKS = r"alarm|safe|unlock|voicemail"

# How a name ends, with its words joined by underscores. The first that fits decides.
_ENDINGS: list[tuple[Kind | None, str]] = [
    (None, r"(?:^|_)(?:has|is|show|hide|forgot|use|no|max|min)_?(?:pass|password|token|key)"),
    (None, r"(?:^|_)(?:update|change)_?password|existing_secret"),
    (None, rf"(?:^|_)(?:{_PUBLIC})_?(?:key_)?(?:token|key)"),
    (None, r"(?:^|_)(?:sort|primary|foreign|partition|row|range|routing|object|site|host)_?key"),
    (None, r"(?:boarding|proxy|cgi|grpc|ski|day|season)_pass"),
    (Kind.PASSWORD, rf"{PASSWORD_WORDS}|(?:^|_)pw|^pass|masterauth|authtok"),
    (Kind.PASSWORD, rf"(?:^|_)(?:{_PASSWORD_OWNERS})_?(?:pass|pw)|key_(?:material|content)"),
    (Kind.PASSWORD, r"(?:wi_?fi|wlan|wpa(?:_\d)?|wep|network|pragma|pre_?shared)_key"),
    (Kind.PIN, r"(?:^|_)(?:pin|puk|geheimzahl)(?:_?number|_?code)?"),
    (Kind.PIN, rf"^(?:{LOCKS})_(?:code|combination)"),
    (Kind.KEY, rf"(?:{_KEY_QUALIFIERS})_?key(?:_base|_data)?"),
    (Kind.KEY, rf"(?:{_TOKEN_QUALIFIERS})_?(?:token|secret)|_secret[ao]?|(?:session|auth)_cookie"),
    (Kind.KEY, r"api_schlussel|(?:cle|clave|chave|chiave)_(?:\w+_)?api"),
    (Kind.VAGUE, r"token|secret|credentials?|creds|sess(?:ion)?_?id|clave"),
    (Kind.VAGUE, r"(?:^|_)(?:auth|pass|login)|^(?:log|sign)\w*_in"),
    (Kind.ANY_KEY, r"(?:^|_)key|keychain"),
]

# Every name above holds one of these. Those with a space make several words one name.
_STEM = re.compile(
    rf"{PASSWORD_WORDS}|pass|pw|pin(?: number| code)?|puk|geheimzahl|(?:{LOCKS}) co(?:de|mb)"
    r"|secret|token|cred|key(?: content)?|auth|login|(?:log|sign)(?:g?ed)? in\b|sess|cookie"
    r"|api-schl|(?:cl[eé]|clave|chave|chiave) (?:d[ea'] ?)?(?:la )?api|clave"
)
_NAME_PART = re.compile(r"(?:[A-Za-z\d_\u00c0-\u052f-]|\.(?=\w)){0,80}")
_BASE64 = re.compile(r"[A-Za-z\d+/_-]{0,64}")
_WORD_IN_NAME = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_QUALIFIER = re.compile(r"([\w-]+) \Z")


def mentions(text: str) -> Iterator[Mention]:
    """Yield each word or identifier that names a credential."""
    lowered = text.replace("İ", "i").lower()  # No other letter changes its length.
    end = 0
    while stem := _STEM.search(lowered, end):
        before = text[max(stem.start() - 80, end) : stem.start()]
        start = stem.start() - _run_length(_NAME_PART, before[::-1], 0)
        end = stem.end() + _run_length(_NAME_PART, text, stem.end())
        name = text[start:end]
        if _is_in_encoded_data(text, start):
            continue
        kind = classify(name)
        if kind in (Kind.VAGUE, Kind.ANY_KEY) or name.lower() in ("pass", "cookie"):
            kind = _qualified(name, kind, text[max(start - 20, 0) : start])
        if kind:
            yield Mention(start, end, name, kind)


@remembering(4096)
def classify(name: str) -> Kind | None:
    """Return what a setting, a variable or a field of this name holds, if it may be a secret."""
    spelled = name if name.isascii() else fold(name)
    words = [word.lower() for word in _WORD_IN_NAME.findall(spelled[-100:])]
    for length in range(len(words), max(len(words) - 3, 0), -1):
        joined = "_".join(words[:length])
        for kind, pattern in _ENDINGS:
            if re.search(rf"(?:{pattern})\Z", joined):
                found = _in_environment(joined) if kind is Kind.VAGUE and name.isupper() else kind
                if length == len(words):
                    return found
                # Unknown words follow, as in DB_PASSWORD_STAGING.
                return Kind.VAGUE if found in (Kind.PASSWORD, Kind.KEY) else None
        if is_aspect(words[length - 1]):
            return None
    return None


def is_aspect(word: str) -> bool:
    """Return whether the word, after "password" or "token", makes it the name of something else."""
    aspects = word_set("credential_aspects")
    return word in aspects or word.removesuffix("s") in aspects


def is_postal(text: str, pin: Mention) -> bool:
    """Return whether the PIN is one of India's postal codes, which have six digits."""
    around = text[max(pin.start - 80, 0) : pin.end + 80].lower()
    is_address = re.search(
        r"(?<!my )pin.?code|\d, .* in |post|address|city|state|district|road|street|ship|deliver",
        around,
    )
    is_lock = re.search(r"card|bank|atm|phone|sim\b|lock|door|alarm|ipad|account|login", around)
    return bool(is_address and not is_lock and re.search(r"\b[1-9]\d{5}\b", around))


def _in_environment(name: str) -> Kind:
    """Return what a vague name means in capitals, as the name of an environment variable."""
    if name.endswith("_pass"):
        return Kind.PASSWORD
    return Kind.KEY if name.endswith("_token") else Kind.VAGUE


def _qualified(word: str, kind: Kind | None, before: str) -> Kind | None:
    """Return the kind of a vague word in the light of the one before it, as in "API key"."""
    qualifier = _QUALIFIER.search(before)
    if not qualifier or not word.isalpha() or qualifier[1].lower() in ("use", "is", "has"):
        return kind
    if word.lower() == "secret" and qualifier[1].lower() in word_set("function"):
        return kind
    return classify(f"{qualifier[1]}_{word}".lower())


def _is_in_encoded_data(text: str, position: int) -> bool:
    before = text[max(position - 64, 0) : position][::-1]
    return _run_length(_BASE64, before, 0) + _run_length(_BASE64, text, position) >= 64


def _run_length(pattern: re.Pattern[str], text: str, position: int) -> int:
    match = pattern.match(text, position)
    return len(match[0]) if match else 0
