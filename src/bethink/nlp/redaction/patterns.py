"""Find secrets by pattern: keys and tokens by their own shape, and passwords by their position.

The positions are those that a command, a function call, a protocol or a table has for a password.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from bethink.nlp.redaction.clues import LOCKS, PASSWORD_WORDS, Likeness, Secret, rate_likeness
from bethink.nlp.text.terms import filter_long_runs

_PRIVATE_KEY = re.compile(
    r"""-----BEGIN[ ][A-Z0-9 ]{0,30}PRIVATE[ ]KEY(?:[ ]BLOCK)?-----
        (?: (?=[\s\\nr]*[\w+/=:-]{8})(?:(?!-----).){0,20000}+-----END[ ][A-Z0-9 ]{0,40}-----
          | (?:(?:\s|\\[rn])++[\w+/=]{16,}+)++                # One whose end was cut off.
        )""",
    re.DOTALL | re.VERBOSE,
)
_ISSUED_KEY = re.compile(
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
_DOTTED_TOKEN = re.compile(r"(?<![\w./-])[\w-]{2,}+(?:\.[\w-]{4,}+){2,}+(?![/(])", re.ASCII)
_MIN_KEY_CHARS = 12


class _PasswordPattern(NamedTuple):
    """A position in which a password is expected, such as after `mysql -p`."""

    triggers: str
    """Lower-case strings separated by `|`. A text that contains none of them is not searched."""
    min_likeness: Likeness
    """How much a value must look like a credential to count as one in this position."""
    pattern: str
    """A regular expression, matched ignoring case, with the value in group `value` or `quoted`."""


_LITERAL = r"""(?P<quote>["'])(?P<quoted>(?:(?!(?P=quote))[^\n]){1,200})(?P=quote)"""
_BARE = r"""(?P<value>[^\s"']{1,200})"""
_ARGUMENT = rf"(?:{_LITERAL}|{_BARE})"
_OPTIONS = r"(?:[^\n|;]{0,200}? )?"
_USER_OPTION = r"(?:-u|--user(?:name)?)[ =]"
_WORDS, _LABEL, _CHOSEN = Likeness.WORDS, Likeness.LABEL, Likeness.CHOSEN

_IN_COMMANDS = [
    _PasswordPattern(
        "mysql|maria|7z|rar ",
        _WORDS,
        rf"\b(?:mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar) {_OPTIONS}(?-i:-p){_ARGUMENT}",
    ),
    _PasswordPattern(
        "curl |http ",
        _WORDS,
        rf"\b(?:curl|http) {_OPTIONS}(?:-u|(?-i:-a)|--(?:proxy-)?user|--auth)[ =]?"
        rf"[\"']?[^\s:]{{0,80}}+:{_BARE}",
    ),
    _PasswordPattern("sshpass", _WORDS, rf"\bsshpass -p ?{_ARGUMENT}"),
    _PasswordPattern("redis-cli", _WORDS, rf"\bredis-cli {_OPTIONS}-a {_ARGUMENT}"),
    _PasswordPattern("zip ", _WORDS, rf"\b(?:un)?zip {_OPTIONS}(?-i:-P) {_ARGUMENT}"),
    _PasswordPattern("ssh-keygen", _WORDS, rf"\bssh-keygen {_OPTIONS}(?-i:-[NP]) {_ARGUMENT}"),
    _PasswordPattern("securestring", _WORDS, rf"ConvertTo-SecureString (?:-\w+ ){{0,3}}{_LITERAL}"),
    _PasswordPattern("openssl ", _LABEL, rf"\bopenssl {_OPTIONS}-k {_ARGUMENT}"),
    _PasswordPattern(
        "wpa_passphrase ", _LABEL, rf"\bwpa_passphrase (?:\"[^\"\n]*\"|\S+) {_ARGUMENT}"
    ),
    _PasswordPattern(
        "ldap|security ", _CHOSEN, rf"\b(?:ldap\w+|security) {_OPTIONS}(?-i:-[wp]) {_ARGUMENT}"
    ),
    _PasswordPattern(
        "htpasswd|_passwd|net u|rabbitmqctl",
        _CHOSEN,
        r"\b(?:(?:htpasswd|mosquitto_passwd) (?:-\w+ )+(?:\S+ ){1,2}|net user \S+ "
        r"|net use (?:\w: )?\S+ (?:/user:\S+ )?|rabbitmqctl (?:add_user|change_password) \S+ )"
        + _ARGUMENT,
    ),
    _PasswordPattern(
        "chpasswd|sudo -s|stdin|with-token",
        _LABEL,
        r"\b(?:echo|printf) (?:-n )?[\"']?(?:[a-z_][\w-]*:(?=\S+ ?\| ?(?:sudo )?chpasswd))?"
        rf"{_BARE}[\"']? ?\| ?{_OPTIONS}"
        r"(?:chpasswd|sudo (?-i:-S)|--(?:password-)?stdin|--with-token)",
    ),
    # In any other command, -p gives a password if a user is named too, or if its value is random.
    _PasswordPattern(
        " -p ", _CHOSEN, rf"(?:\blogin|\bmongo\w*| {_USER_OPTION}\S+) {_OPTIONS}-p {_ARGUMENT}"
    ),
    _PasswordPattern(" -p ", _CHOSEN, rf" -p {_ARGUMENT} {_OPTIONS}{_USER_OPTION}"),
    _PasswordPattern(
        " -p ", Likeness.GENERATED, rf"(?<!mkdir) -p (?=\S{{0,200}}(?-i:[A-Z])){_ARGUMENT}"
    ),
    _PasswordPattern(" /p", _CHOSEN, rf" /p[: ](?!\w+=){_ARGUMENT}"),
    _PasswordPattern(" -u ", _CHOSEN, rf" -u [\"']?[\w\\./-]{{1,60}}[%,:]{_BARE}"),
]
_IN_CODE = [
    _PasswordPattern("identified ", _CHOSEN, rf"\bidentified (?:with \w+ )?by {_LITERAL}"),
    _PasswordPattern(
        "identified ",
        _WORDS,
        r"\bidentified (?:with \w+ )?by (?:password )?"
        rf"(?:{_LITERAL}|(?P<value>\w{{0,100}}(?:\d|(?-i:[a-z][A-Z]))\w{{0,100}}))"
        r"(?=\s*(?:[;,\"]|$|(?-i:[A-Z]{4})|with|require|password|account|default))",
    ),
    _PasswordPattern(
        "password",
        _WORDS,
        r"\b(?:(?:create|alter) (?:user|role) [^\n;]{1,200}?password ?"
        rf"|set password for \S+ ?= ?(?:password\()?){_LITERAL}",
    ),
    _PasswordPattern(
        "login(|auth|credential|connect|bind|signin|sign_in|jwt.|pdo(|wifi.",
        _CHOSEN,
        r"(?:login|auth(?:enticate)?\W{0,4}|credentials?|connect(?:ion)?|bind(?:_s)?|sign_?in\w*"
        r"|pdo|wifi\.begin|jwt\.(?:sign|verify|encode|decode))[(\[](?:[^()\n,]{1,200}, ?){1,3}?"
        rf"{_LITERAL}(?=\s?[)\]]|, ?(?:\{{|algorithm|\"[a-z_]+\"\)))",
    ),
    _PasswordPattern("fernet(", Likeness.GENERATED, rf"Fernet\(b?{_LITERAL}"),
]
_IN_PROTOCOLS = [
    _PasswordPattern("://", _WORDS, rf"://[^\s:/@]{{0,200}}+:(?!\d+[/,]|\w+\]@){_BARE}@"),
    _PasswordPattern(
        "@",
        _CHOSEN,
        r"(?:(?<![^\s\"'`(=])|(?<=thin:))(?!mailto|sip|xmpp)[a-z_][\w.-]{0,40}[:/]"
        r"(?P<value>[^\s:/\"']{6,200})@[\w(/]",
    ),
    _PasswordPattern(
        "bearer |authorization",
        _CHOSEN,
        r"\b(?:bearer|authorization[\\\"']{0,2}\]?\s?[:=, ]\s?[\\\"']{0,2}[a-z-]{3,10}) +"
        r"(?P<value>[\w.~+/-]{10,}+=*+)",
    ),
    _PasswordPattern(
        "cookie",
        Likeness.GENERATED,
        r"\bcookie[\"']?[: ] ?[\"']?(?:[\w.-]{1,80}=[^\s;]{0,500}; ?){0,20}?"
        r"[\w.-]{0,40}(?:sess|sid|auth|remember|login)[\w.-]{0,40}=(?P<value>[^\s;\"']{16,})",
    ),
    _PasswordPattern("sig=", Likeness.GENERATED, r"[?&]sig=(?P<value>[\w%+/=-]{20,})"),
    _PasswordPattern("wifi:", _WORDS, r"WIFI:[^\n]{0,200}?(?<=[;:])P:(?P<value>[^\n;]{1,200});"),
    _PasswordPattern(
        ":5432:|:*:", _WORDS, r"^[\w.*-]+:(?:5432|\*):[\w*-]+:[\w*.-]+:(?P<value>\S+)"
    ),
    _PasswordPattern(
        "secret ", _CHOSEN, rf"\b(?:enable|username [^\n]{{1,80}}?) secret (?:\d )?{_BARE}"
    ),
]
_IN_PROSE = [
    _PasswordPattern(
        "login|cred",
        _CHOSEN,
        r"\b(?:login|cred(?:ential)?s)\b[^\n]{0,60}? [\w.@-]{2,60}(?::| ?/ ?)"
        r"(?P<value>[^\s/]\S{4,100}[^\s.,;:)`])",
    ),
    _PasswordPattern(
        "code |combination ",
        _LABEL,
        rf"\b(?:code|combination) (?:to|for|on)(?: [\w']+){{0,3}} (?:{LOCKS}|phone)"
        r"(?: [a-z']+){0,5}(?: is|:)(?: now)? (?P<value>\d{4,8})\b",
    ),
]
_PATTERNS_BY_TRIGGER = [
    (trigger, rule)
    for rule in (*_IN_COMMANDS, *_IN_CODE, *_IN_PROTOCOLS, *_IN_PROSE)
    for trigger in rule.triggers.split("|")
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


def find_keys(text: str) -> Iterator[Secret]:
    """Yield the private keys, API keys and tokens that can be recognised by their shape alone."""
    matches = list(_PRIVATE_KEY.finditer(text))
    runs = filter_long_runs(text, _MIN_KEY_CHARS)
    if _ISSUED_KEY.search(runs) or _DOTTED_TOKEN.search(runs):
        matches += (
            each for each in _ISSUED_KEY.finditer(text) if each["aws"] or _has_noise(each[0])
        )
        matches += (each for each in _DOTTED_TOKEN.finditer(text) if _is_mostly_noise(each[0]))
    return (Secret(*match.span(), is_guessable=False) for match in matches)


def find_passwords(text: str) -> Iterator[Secret]:
    """Yield the passwords in commands, code, URLs, headers and tables, in no particular order."""
    lowered = text.lower()
    for rule in {rule for trigger, rule in _PATTERNS_BY_TRIGGER if trigger in lowered}:
        for match in re.finditer(rule.pattern, text, re.IGNORECASE | re.MULTILINE):
            group = "quoted" if match.groupdict().get("quoted") else "value"
            if rate_likeness(match[group]) >= rule.min_likeness:
                yield Secret(*match.span(group))
    if "pass" in lowered or "pw" in lowered or "key" in lowered:
        yield from _find_in_tables(text)
        yield from _find_in_inserts(text)


def _has_noise(key: str) -> bool:
    """Distinguish a key from a branch name or placeholder that has its prefix followed by words."""
    return _is_mostly_noise(key) or any(
        rate_likeness(part) >= (Likeness.WORDS if len(part) >= 24 else Likeness.CHOSEN)
        for part in re.split(r"[-_./:]", key)
        if len(part) >= 12
    )


def _is_mostly_noise(value: str) -> bool:
    """Return whether the value keeps switching between capitals, small letters and digits.

    Generated text does so, and names do not.
    """
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    is_mixed = not value.islower() and not value.isupper()
    return is_mixed and len(runs) >= 10 and sum(map(len, runs)) < 2.7 * len(runs)


def _find_in_tables(text: str) -> Iterator[Secret]:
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
            if rate_likeness(cell["value"]) >= Likeness.LABEL:
                yield Secret(*cell.span("value"))
            position = cell.end()


def _find_in_inserts(text: str) -> Iterator[Secret]:
    """Find the value that an SQL INSERT gives to a column with a name such as "password"."""
    for insert in _INSERT.finditer(text):
        cells = list(re.finditer(r"'((?:''|[^'])*)'|[^,\s]+", insert["row"]))
        for cell in cells[insert["before"].count(",") :][:1]:
            if cell[1] and rate_likeness(cell[1]) >= Likeness.WORDS:
                yield Secret(insert.start("row") + cell.start(1), insert.start("row") + cell.end(1))
