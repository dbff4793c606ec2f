"""Finds the keys and tokens that can be known by their own shape."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bethink.nlp.redaction.clues import LOCKS, PASSWORD_WORDS, Likeness, Secret, likeness
from bethink.nlp.text.terms import long_runs

# MERGED language/credentials/keys: Finds the keys and tokens that can be known by their own shape.

_PRIVATE_KEY = re.compile(
    r"""-----BEGIN[ ][A-Z0-9 ]{0,30}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
        (?: (?=[\s\\nr]*[\w+/=:-]{8})(?:(?!-----).){0,20000}+-----END[ ][A-Z0-9 ]{0,40}-----
          | (?:(?:\s|\\[rn])++[\w+/=]{16,}+)++                # One whose end was cut off.
        )""",
    re.DOTALL | re.VERBOSE,
)
_ISSUED = re.compile(
    r"""(?:(?<![\w-])|(?<=\\n))(?:
        sk-[\w-]{20,}+                                    # OpenAI, Anthropic and their like
      | [rs]k_(?:live|test)_\w{16,}+ | whsec_\w{24,}+     # Stripe
      | gh[opsur]_\w{30,}+ | github_pat_\w{30,}+ | glpat-[\w-]{20,}+
      | x(?:ox[abeprs]|app)-[\w-]{10,}+                   # Slack
      | hooks\.slack\.com/services/[\w/]{20,}+ | discord(?:app)?\.com/api/webhooks/[\w/-]{40,}+
      | (?P<aws>A[KS]IA[A-Z\d]{16}\b)
      | bethink_[\da-f]{48}\b
      | AIza[\w-]{35,}+ | ya29\.[\w.-]{20,}+ | GOCSPX-[\w-]{20,}+   # Google
      | (?:hf|npm|gsk|xai|pplx|r8|shpat|dop_v1|lin_api|ntn)[_-][A-Za-z\d]{30,}+
      | pypi-[\w-]{50,}+ | hv[sb]\.[\w-]{24,}+ | dckr_pat_[\w-]{20,}+ | AGE-SECRET-KEY-1\w{50,}+
      | SG\.[\w-]{16,}+\.[\w-]{16,}+                      # SendGrid
      | \d{8,10}:AA[\w-]{30,}+                            # Telegram
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.(?:[\w-]|\.(?=[\w.]))*+   # JSON Web Tokens
    )""",
    re.VERBOSE | re.ASCII,
)
_DOTTED = re.compile(r"(?<![\w./-])[\w-]{2,}+(?:\.[\w-]{4,}+){2,}+(?![/(])", re.ASCII)
_MIN_KEY_CHARS = 12


def find_keys(text: str) -> Iterator[Secret]:
    matches = list(_PRIVATE_KEY.finditer(text))
    runs = long_runs(text, _MIN_KEY_CHARS)
    if _ISSUED.search(runs) or _DOTTED.search(runs):
        matches += (each for each in _ISSUED.finditer(text) if each["aws"] or _has_noise(each[0]))
        matches += (each for each in _DOTTED.finditer(text) if _is_mostly_noise(each[0]))
    return (Secret(*match.span(), is_guessable=False) for match in matches)


def _has_noise(key: str) -> bool:
    """Tell a key from a branch or a placeholder with the same prefix, whose parts are all words."""
    return _is_mostly_noise(key) or any(
        likeness(part) >= (Likeness.WORDS if len(part) >= 24 else Likeness.CHOSEN)
        for part in re.split(r"[-_./:]", key)
        if len(part) >= 12
    )


def _is_mostly_noise(value: str) -> bool:
    """Generated text keeps changing between capitals, small letters and digits. Names do not."""
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    is_mixed = not value.islower() and not value.isupper()
    return is_mixed and len(runs) >= 10 and sum(map(len, runs)) < 2.7 * len(runs)


# MERGED language/credentials/places: Finds passwords by the place that a command, a protocol or a table keeps for them.


class _Place(NamedTuple):
    triggers: str
    """Separated by bars. A text that has none of them, in lower case, is not searched."""
    least: Likeness
    """How like a credential a value must be to count as one here."""
    pattern: str
    """It has the value in the group `value` or `quoted`, and ignores case."""


_LITERAL = r"""(?P<quote>["'])(?P<quoted>(?:(?!(?P=quote))[^\n]){1,200})(?P=quote)"""
_BARE = r"""(?P<value>[^\s"']{1,200})"""
_ARGUMENT = rf"(?:{_LITERAL}|{_BARE})"
_OPTIONS = r"(?:[^\n|;]{0,200}? )?"
_USER_OPTION = r"(?:-u|--user(?:name)?)[ =]"
_WORDS, _LABEL, _CHOSEN = Likeness.WORDS, Likeness.LABEL, Likeness.CHOSEN

_IN_COMMANDS = [
    _Place(
        "mysql|maria|7z|rar ",
        _WORDS,
        rf"\b(?:mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar) {_OPTIONS}(?-i:-p){_ARGUMENT}",
    ),
    _Place(
        "curl |http ",
        _WORDS,
        rf"\b(?:curl|http) {_OPTIONS}(?:-u|(?-i:-a)|--(?:proxy-)?user|--auth)[ =]?"
        rf"[\"']?[^\s:]{{0,80}}+:{_BARE}",
    ),
    _Place("sshpass", _WORDS, rf"\bsshpass -p ?{_ARGUMENT}"),
    _Place("redis-cli", _WORDS, rf"\bredis-cli {_OPTIONS}-a {_ARGUMENT}"),
    _Place("zip ", _WORDS, rf"\b(?:un)?zip {_OPTIONS}(?-i:-P) {_ARGUMENT}"),
    _Place("ssh-keygen", _WORDS, rf"\bssh-keygen {_OPTIONS}(?-i:-[NP]) {_ARGUMENT}"),
    _Place("securestring", _WORDS, rf"ConvertTo-SecureString (?:-\w+ ){{0,3}}{_LITERAL}"),
    _Place("openssl ", _LABEL, rf"\bopenssl {_OPTIONS}-k {_ARGUMENT}"),
    _Place("wpa_passphrase ", _LABEL, rf"\bwpa_passphrase (?:\"[^\"\n]*\"|\S+) {_ARGUMENT}"),
    _Place("ldap|security ", _CHOSEN, rf"\b(?:ldap\w+|security) {_OPTIONS}(?-i:-[wp]) {_ARGUMENT}"),
    _Place(
        "htpasswd|_passwd|net u|rabbitmqctl",
        _CHOSEN,
        r"\b(?:(?:htpasswd|mosquitto_passwd) (?:-\w+ )+(?:\S+ ){1,2}|net user \S+ "
        r"|net use (?:\w: )?\S+ (?:/user:\S+ )?|rabbitmqctl (?:add_user|change_password) \S+ )"
        + _ARGUMENT,
    ),
    _Place(
        "chpasswd|sudo -s|stdin|with-token",
        _LABEL,
        r"\b(?:echo|printf) (?:-n )?[\"']?(?:[a-z_][\w-]*:(?=\S+ ?\| ?(?:sudo )?chpasswd))?"
        rf"{_BARE}[\"']? ?\| ?{_OPTIONS}"
        r"(?:chpasswd|sudo (?-i:-S)|--(?:password-)?stdin|--with-token)",
    ),
    # In any other command, -p is a password beside a user, or if nothing else looks like it.
    _Place(" -p ", _CHOSEN, rf"(?:\blogin|\bmongo\w*| {_USER_OPTION}\S+) {_OPTIONS}-p {_ARGUMENT}"),
    _Place(" -p ", _CHOSEN, rf" -p {_ARGUMENT} {_OPTIONS}{_USER_OPTION}"),
    _Place(" -p ", Likeness.GENERATED, rf"(?<!mkdir) -p (?=\S{{0,200}}(?-i:[A-Z])){_ARGUMENT}"),
    _Place(" /p", _CHOSEN, rf" /p[: ](?!\w+=){_ARGUMENT}"),
    _Place(" -u ", _CHOSEN, rf" -u [\"']?[\w\\./-]{{1,60}}[%,:]{_BARE}"),
]
_IN_CODE = [
    _Place("identified ", _CHOSEN, rf"\bidentified (?:with \w+ )?by {_LITERAL}"),
    _Place(
        "identified ",
        _WORDS,
        r"\bidentified (?:with \w+ )?by (?:password )?"
        rf"(?:{_LITERAL}|(?P<value>\w{{0,100}}(?:\d|(?-i:[a-z][A-Z]))\w{{0,100}}))"
        r"(?=\s*(?:[;,\"]|$|(?-i:[A-Z]{4})|with|require|password|account|default))",
    ),
    _Place(
        "password",
        _WORDS,
        r"\b(?:(?:create|alter) (?:user|role) [^\n;]{1,200}?password ?"
        rf"|set password for \S+ ?= ?(?:password\()?){_LITERAL}",
    ),
    _Place(
        "login(|auth|credential|connect|bind|signin|sign_in|jwt.|pdo(|wifi.",
        _CHOSEN,
        r"(?:login|auth(?:enticate)?\W{0,4}|credentials?|connect(?:ion)?|bind(?:_s)?|sign_?in\w*"
        r"|pdo|wifi\.begin|jwt\.(?:sign|verify|encode|decode))[(\[](?:[^()\n,]{1,200}, ?){1,3}?"
        rf"{_LITERAL}(?=\s?[)\]]|, ?(?:\{{|algorithm|\"[a-z_]+\"\)))",
    ),
    _Place("fernet(", Likeness.GENERATED, rf"Fernet\(b?{_LITERAL}"),
]
_IN_PROTOCOLS = [
    _Place("://", _WORDS, rf"://[^\s:/@]{{0,200}}+:(?!\d+[/,]|\w+\]@){_BARE}@"),
    _Place(
        "@",
        _CHOSEN,
        r"(?:(?<![^\s\"'`(=])|(?<=thin:))(?!mailto|sip|xmpp)[a-z_][\w.-]{0,40}[:/]"
        r"(?P<value>[^\s:/\"']{6,200})@[\w(/]",
    ),
    _Place(
        "bearer |authorization",
        _CHOSEN,
        r"\b(?:bearer|authorization[\\\"']{0,2}\]?\s?[:=, ]\s?[\\\"']{0,2}[a-z-]{3,10}) +"
        r"(?P<value>[\w.~+/-]{10,}+=*+)",
    ),
    _Place(
        "cookie",
        Likeness.GENERATED,
        r"\bcookie[\"']?[: ] ?[\"']?(?:[\w.-]{1,80}=[^\s;]{0,500}; ?){0,20}?"
        r"[\w.-]{0,40}(?:sess|sid|auth|remember|login)[\w.-]{0,40}=(?P<value>[^\s;\"']{16,})",
    ),
    _Place("sig=", Likeness.GENERATED, r"[?&]sig=(?P<value>[\w%+/=-]{20,})"),
    _Place("wifi:", _WORDS, r"WIFI:[^\n]{0,200}?(?<=[;:])P:(?P<value>[^\n;]{1,200});"),
    _Place(":5432:|:*:", _WORDS, r"^[\w.*-]+:(?:5432|\*):[\w*-]+:[\w*.-]+:(?P<value>\S+)"),
    _Place("secret ", _CHOSEN, rf"\b(?:enable|username [^\n]{{1,80}}?) secret (?:\d )?{_BARE}"),
]
_IN_TALK = [
    _Place(
        "login|cred",
        _CHOSEN,
        r"\b(?:login|cred(?:ential)?s)\b[^\n]{0,60}? [\w.@-]{2,60}(?::| ?/ ?)"
        r"(?P<value>[^\s/]\S{4,100}[^\s.,;:)`])",
    ),
    _Place(
        "code |combination ",
        _LABEL,
        rf"\b(?:code|combination) (?:to|for|on)(?: [\w']+){{0,3}} (?:{LOCKS}|phone)"
        r"(?: [a-z']+){0,5}(?: is|:)(?: now)? (?P<value>\d{4,8})\b",
    ),
]
_PLACES_BY_TRIGGER = [
    (trigger, place)
    for place in (*_IN_COMMANDS, *_IN_CODE, *_IN_PROTOCOLS, *_IN_TALK)
    for trigger in place.triggers.split("|")
]

_COLUMN_NAME = rf"[*`\" ]*(?:[a-z]{{2,12}}[ _])?(?:{PASSWORD_WORDS}|pass|pw|api[ _]?key)[*`\" ]*"
_HEADER = re.compile(
    rf"^(?P<before>[\w *|,;\t\"-]{{0,200}}?(?P<separator>[|,;\t])){_COLUMN_NAME}"
    r"(?:(?P=separator)[\w *|,;\t\"-]{0,200})?\r?\n",
    re.IGNORECASE | re.MULTILINE,
)
_INSERT = re.compile(
    rf"\binsert into \S+ ?\((?P<before>(?:[\w`\" ]{{1,80}},){{0,50}}?){_COLUMN_NAME}"
    r"(?:,[^()]{0,500})?\)\s*values\s*\((?P<row>[^\n]{1,2000})",
    re.IGNORECASE,
)


def find_passwords(text: str) -> Iterator[Secret]:
    lowered = text.lower()
    for place in {place for trigger, place in _PLACES_BY_TRIGGER if trigger in lowered}:
        for match in re.finditer(place.pattern, text, re.IGNORECASE | re.MULTILINE):
            group = "quoted" if match.groupdict().get("quoted") else "value"
            if likeness(match[group]) >= place.least:
                yield Secret(*match.span(group))
    if "pass" in lowered or "pw" in lowered or "key" in lowered:
        yield from _in_tables(text)
        yield from _in_inserts(text)


def _in_tables(text: str) -> Iterator[Secret]:
    """Find the cells under a heading such as "Password", in CSV and in Markdown."""
    position = 0
    while header := _HEADER.search(text, position):
        separator, position = re.escape(header["separator"]), header.end()
        before = header["before"].count(header["separator"])
        row = re.compile(
            rf"(?:[^\n{separator}]*{separator}){{{before}}}[ `\"]*(?P<value>[^\s`\"]*?)[ `\"]*"
            rf"(?:(?<!\S){separator}[^\n]*|{separator}(?<!\|)[^\n]*|\r?)(?:\n|\Z)"
        )
        while cell := row.match(text, position):
            if likeness(cell["value"]) >= Likeness.LABEL:
                yield Secret(*cell.span("value"))
            position = cell.end()


def _in_inserts(text: str) -> Iterator[Secret]:
    for insert in _INSERT.finditer(text):
        cells = list(re.finditer(r"'((?:''|[^'])*)'|[^,\s]+", insert["row"]))
        for cell in cells[insert["before"].count(",") :][:1]:
            if cell[1] and likeness(cell[1]) >= Likeness.WORDS:
                yield Secret(insert.start("row") + cell.start(1), insert.start("row") + cell.end(1))
