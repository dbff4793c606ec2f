"""Find credentials in text, by their own shape or by the name that they are given.

Every pattern takes time in proportion to the text, which may be 10 MB of a stranger's.
"""

import re
from collections import defaultdict

from bethink.language.terms import fold, long_runs

MARKER = "[secret removed]"

_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:(?:(?!-----).){0,20000}+-----END [A-Z0-9 ]{0,40}-----|(?:(?:\s|\\[rn])++[\w+/=]{16,}+)++)",
    re.DOTALL,
)
_ISSUED = re.compile(
    r"""(?:(?<![\w-])|(?<=\\n))(?:
        sk-(?=[\w-]{0,60}[\dA-Z])[\w-]{20,}+              # OpenAI, Anthropic and their like
      | [rs]k_(?:live|test)_\w{16,}+ | whsec_\w{24,}+     # Stripe
      | gh[opsur]_\w{30,}+ | github_pat_\w{30,}+ | glpat-[\w-]{20,}+
      | x(?:ox[abeprs]|app)-[\w-]{10,}+                   # Slack
      | hooks\.slack\.com/services/[\w/]{20,}+
      | A[KS]IA[A-Z\d]{16}\b                              # AWS
      | bethink_[\da-f]{48}\b
      | AIza[\w-]{35,}+ | ya29\.[\w.-]{20,}+ | GOCSPX-[\w-]{20,}+   # Google
      | (?:hf|npm|gsk|xai)[_-][A-Za-z\d]{30,}+ | pypi-[\w-]{50,}+
      | SG\.[\w-]{16,}+\.[\w-]{16,}+                      # SendGrid
      | \d{8,10}:AA[\w-]{30,}+                            # Telegram
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w.-]*+               # JSON Web Tokens
    )""",
    re.VERBOSE | re.ASCII,
)
_DOTTED = re.compile(r"(?<![\w./-])[\w-]{2,}+(?:\.[\w-]{4,}+){2,}+(?![/(])", re.ASCII)
_SHORTEST_KEY = 12  # characters of either kind, among which is no space
_LOGINS = (
    re.compile(r"(?P<name>://[^\s:/@]{0,200}+:)(?!\d+/)(?P<value>[^\s\"']{1,200})(?=@)"),
    re.compile(
        r"(?P<name>curl (?:.{0,200}? )?(?:-u|--user) [\"']?[^\s:]{1,80}+:)(?P<value>[^\s\"']+)"
    ),
)

# How far a name vouches for its value: a password's may be any word, a key's is technical, and a
# "secret" or a "token" is as likely to be in a recipe or a board game.
_PASSWORD = r"pass(?:word|wd|phrase)|_pass|pwd"
_A_KEY = r"(?:api|access|account|private|secret|signing|encryption|master|license|auth)[_ -]?key"
_KEY = (
    rf"{_A_KEY}"
    r"|(?:_|api |access |auth |client )(?:secret|token|credentials?)"
    r"|(?-i:(?<=[a-z])(?:Secret|Token))"
)
_VAGUE = r"secret|token|credentials?"
_NAME = rf"(?:(?P<password>{_PASSWORD})|(?P<key>{_KEY})|{_VAGUE}|(?P<any_key>(?-i:_KEY)))"
_SIGN = (
    r"(?P<suffix>(?:_[a-z]{1,20}){1,2})?(?P<closed>\\?[\"']\]?)?\*{0,2}(?:: str)?"
    r"[ \t]{0,40}(?P<sign>:=|=>|[=:](?![=:]))(?:\*\*(?= ))?[ \t]{0,40}(?:\r?\n[ \t]{0,40}(?=\S+$))?"
)
_PROSE = r"(?:(?: (?:for|of|to|on)(?: [\w'.@-]{1,40}){1,4}?)? (?:is|was|to)(?: now)?:?|['’]s) "
_VALUE = (
    r"(?:(?P<quote>\\?[\"'`])(?P<quoted>[^\n]{1,2000}?)(?P=quote)"
    r"|(?P<value>(?:(?!\\[nr\"]|[&;]\w{1,30}=|</)[^\s\"'`])++))"
)
_NAMED = [
    re.compile(pattern, re.IGNORECASE | re.MULTILINE)
    for pattern in (
        rf"(?P<name>{_NAME}(?:{_SIGN}|{_PROSE}|>(?=[^<\s]{{1,200}}</)| (?=[\"']))){_VALUE}",
        rf"(?P<name>--[a-z-]{{0,20}}?(?P<key>{_PASSWORD}|{_KEY}|{_VAGUE}) ){_VALUE}",
        r"(?P<name>\b(?P<key>bearer|authorization[\\\"']{0,2}:\s?[\\\"']{0,2}(?:basic|token)) +)"
        r"(?P<value>[\w.~+/-]{12,}+=*+)",
    )
]
_SECRET_NAME = re.compile(rf"(?:(?P<password>{_PASSWORD}|^pass)|{_KEY}|{_VAGUE})\Z", re.IGNORECASE)
_HINTS = ("pass", "pwd", "secret", "token", "credential", "key", "bearer", "authorization")
_ANY_NAME = re.compile(f"{_PASSWORD}|{_A_KEY}|_key|{_VAGUE}|bearer|authorization")

# Code and templates name a secret without holding one: get_token(), $TOKEN, <password>, ****.
_REFERENCE = re.compile(
    r"(?:\w+\.)*[A-Za-z_]+(?:\[|\((?!\d)).*|(?:self|this|process\.env|settings|config)\..*"
    r"|[$%]?[<{(\[].*|\$[A-Z_]+\W*|\W*|[A-Z]+_[A-Z_]+|x+|(?:https?:/|~|\.)?/.*|[A-Z]:\\.*"
    r"|(?i:none|null|nil|true|false|undefined|str|string)\W*"
)
_WORDS = re.compile(r"(?:\d{1,4}%?-)?(?:[^\W\d]|[.,'’/—–\s-])++\W*")


def redact(text: str) -> str:
    text = _PRIVATE_KEY.sub(MARKER, text)
    runs = long_runs(text, _SHORTEST_KEY)
    if _ISSUED.search(runs) or _DOTTED.search(runs):
        text = _ISSUED.sub(MARKER, text)
        text = _DOTTED.sub(lambda match: MARKER if _is_random(match[0]) else match[0], text)
    for pattern in _LOGINS:
        text = pattern.sub(
            lambda m: m[0] if _is_reference(m["value"]) else m["name"] + MARKER, text
        )
    lowered = text.lower()
    # Most text has no such name, and each of these steps is several times as slow as the last.
    if any(hint in lowered for hint in _HINTS) and _ANY_NAME.search(fold(text)):
        for pattern in _NAMED:
            text = pattern.sub(_without_value, text)
    return text


def is_secret(name: str, value: object) -> bool:
    """For a key and its value in JSON."""
    named = _SECRET_NAME.search(name)
    if named and isinstance(value, str):
        return not _is_reference(value)
    return bool(named and named["password"]) and type(value) is int


def _without_value(match: re.Match[str]) -> str:
    parts = defaultdict(str, match.groupdict(""))
    value = parts["quoted"] or parts["value"].rstrip(".,;}" if "(" in parts["value"] else ".,;})")
    if _is_setting(match, parts):
        harmless = _is_reference(value) or (
            not parts["password"] and value.isdigit() and len(value) < 8
        )
    elif (parts["password"] or parts["key"]) and not parts["suffix"]:
        harmless = _is_plain(value)
    else:
        harmless = _is_plain(value) or len(value) < 8 or value.isdigit() or " " in value
    if harmless:
        return match[0]
    return (
        parts["name"] + parts["quote"] + MARKER + (parts["quote"] or parts["value"][len(value) :])
    )


def _is_setting(match: re.Match[str], parts: dict[str, str]) -> bool:
    """Whether even a plain word here is the secret itself, and not prose or a variable's name."""
    if parts["any_key"] or parts["suffix"] or not parts["sign"] or "\n" in parts["name"]:
        return False
    if parts["quote"]:
        return bool(parts["password"] or parts["key"] or parts["closed"] or parts["sign"] != ":")
    value = parts["value"]
    if value.endswith(",") or value.count(")") > value.count("(") or _SECRET_NAME.search(value):
        return False
    ends_line = match.string[match.end() : match.end() + 1] in ("", "\r", "\n", "\\")
    in_a_list = parts["sign"] == ":" and ends_line and not value.endswith((".", "!", "?"))
    return parts["name"].endswith("=") or (in_a_list and bool(parts["password"]))


def _is_reference(value: str) -> bool:
    return _REFERENCE.fullmatch(value) is not None and not (value[:1] == "/" and _is_random(value))


def _is_plain(value: str) -> bool:
    """Whether it reads as prose, code or a small number, and not as a credential."""
    words = _WORDS.fullmatch(value) is not None and not _is_random(value)
    return len(value) < 6 or words or _is_reference(value)


def _is_random(value: str) -> bool:
    """Generated text keeps changing between capitals, small letters and digits. Names do not."""
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    mixed = not value.islower() and not value.isupper()
    return mixed and len(runs) >= 10 and sum(map(len, runs)) < 2.7 * len(runs)
