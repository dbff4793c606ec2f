"""Find credentials in text, by their own shape or by the name that they are given.

Every pattern takes time in proportion to the text, which may be 10 MB of a stranger's.
"""

import re
from collections import defaultdict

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
      | AIza[\w-]{35,}+ | ya29\.[\w.-]{20,}+ | GOCSPX-[\w-]{20,}+   # Google
      | (?:hf|npm|gsk|xai)[_-][A-Za-z\d]{30,}+ | pypi-[\w-]{50,}+
      | SG\.[\w-]{16,}+\.[\w-]{16,}+                      # SendGrid
      | \d{8,10}:AA[\w-]{30,}+                            # Telegram
      | eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w.-]*+               # JSON Web Tokens
    )""",
    re.VERBOSE | re.ASCII,
)
_DOTTED = re.compile(r"(?<![\w./-])[\w-]{2,}+(?:\.[\w-]{4,}+){2,}+(?![/(])", re.ASCII)
_URL_PASSWORD = re.compile(r"(?P<name>://[^\s:/@]{0,200}+:)(?P<value>[^\s/\"']{1,200})(?=@)")
_AUTHORIZATION = re.compile(
    r"(?P<name>\b(?:bearer|authorization[\\\"']{0,2}:\s?[\\\"']{0,2}(?:basic|token)) +)"
    r"(?P<value>[\w.~+/-]{12,}+=*+)",
    re.IGNORECASE | re.ASCII,
)

_PASSWORD = r"pass(?:word|wd|phrase)|[_.-]pass|[_.-]pwd"
_KEY = (
    r"secret|token|credentials?"
    r"|(?:api|access|account|private|secret|signing|encryption|master|license|auth)[_ -]?key"
)
_NAME = rf"(?:(?P<password>{_PASSWORD})|{_KEY}|(?P<any_key>(?-i:_KEY)))"
_VALUE = (
    r"(?:(?P<quote>\\?[\"'`])(?P<quoted>[^\n]{1,2000}?)(?P=quote)"
    r"|(?P<value>(?:(?!\\[nr\"]|&\w{1,30}=)[^\s\"'`])++))"
)
_SIGN = r"(?:\\?[\"'])?[ \t]{0,40}(?P<sign>:=|=>|[=:](?![=:]))[ \t]{0,40}"
_PROSE = r"(?: (?:for|of|to|on)(?: [\w'-]{1,30}){1,4}?)? (?P<verb>is|was)(?: now)?:? "
_ASSIGNED = re.compile(rf"(?P<name>{_NAME}(?:{_SIGN}|{_PROSE})){_VALUE}", re.IGNORECASE)
_FLAGGED = re.compile(rf"(?P<name>--[a-z-]{{0,20}}?{_NAME} ){_VALUE}", re.IGNORECASE)
_SECRET_NAME = re.compile(rf"(?:{_PASSWORD}|{_KEY})\Z", re.IGNORECASE)
_HINTS = ("pass", "pwd", "secret", "token", "credential", "key", "bearer", "authorization")

# Code and templates name a secret without holding one: get_token(), $TOKEN, <password>, ****.
_REFERENCE = re.compile(
    r"(?:\w+\.)*[A-Za-z_]+[(\[].*|(?:self|this|process\.env|settings|config)\..*"
    r"|[$%]?[<{(\[].*|\$[A-Z_]+\W*|\W*|[A-Z]+_[A-Z_]+|x+|~?\.?/[a-z./_-]+"
    r"|(?i:none|null|nil|true|false|undefined|str|string)\W*"
)
_WORDS = re.compile(r"(?:\d{1,4}-)?[A-Za-z][a-z]*+(?:[A-Z_.'’-][a-z]++)*+\W*|[A-Z]+\W*")


def redact(text: str) -> str:
    text = _ISSUED.sub(MARKER, _PRIVATE_KEY.sub(MARKER, text))
    text = _DOTTED.sub(lambda match: MARKER if _is_random(match[0]) else match[0], text)
    text = _URL_PASSWORD.sub(
        lambda m: m[0] if _is_reference(m["value"]) else m["name"] + MARKER, text
    )
    lowered = text.lower()
    if any(hint in lowered for hint in _HINTS):  # most text has none, and the patterns are slow
        for pattern in (_AUTHORIZATION, _ASSIGNED, _FLAGGED):
            text = pattern.sub(_without_value, text)
    return text


def names_a_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _without_value(match: re.Match[str]) -> str:
    parts = defaultdict(str, match.groupdict(""))
    value = parts["quoted"] or parts["value"].rstrip(".,;)}")
    if _is_setting(match, parts):
        harmless = _is_reference(value)
    elif parts["verb"] and not parts["password"]:
        harmless = _is_plain(value) or len(value) < 12
    else:
        harmless = _is_plain(value)
    if harmless:
        return match[0]
    return (
        parts["name"] + parts["quote"] + MARKER + (parts["quote"] or parts["value"][len(value) :])
    )


def _is_setting(match: re.Match[str], parts: dict[str, str]) -> bool:
    """Whether even a plain word here is the secret itself, and not prose or a variable's name."""
    if parts["any_key"] or not (parts["sign"] or parts["password"]):
        return False
    if parts["quote"]:
        return True
    if parts["value"].endswith((",", ")")) or names_a_secret(parts["value"].rstrip(";")):
        return False
    ends_line = match.string[match.end() : match.end() + 1] in ("", "\r", "\n", "\\")
    in_a_list = parts["sign"] == ":" and ends_line and not parts["value"].endswith((".", "!", "?"))
    return parts["name"].endswith("=") or (in_a_list and bool(parts["password"]))


def _is_reference(value: str) -> bool:
    return _REFERENCE.fullmatch(value) is not None


def _is_plain(value: str) -> bool:
    """Whether it reads as prose, code or a small number, and not as a credential."""
    words = all(_WORDS.fullmatch(word) for word in value.split()) and not _is_random(value)
    return len(value) < 6 or _is_reference(value) or words


def _is_random(value: str) -> bool:
    """Generated text keeps changing between capitals, small letters and digits. Names do not."""
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    mixed = not value.islower() and not value.isupper()
    return mixed and len(runs) >= 10 and sum(map(len, runs)) < 2.7 * len(runs)
