"""Find credentials in text, by their own shape or by the name that they are given.

Every pattern takes time in proportion to the text, which may be 10 MB of a stranger's.
"""

import re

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

_NAME = (
    r"(?:pass(?:word|wd|phrase)|[_.-]pass|[_.-]pwd|secret|token|credentials?"
    r"|(?:api|access|account|private|secret|signing|encryption|master|license|auth)[_ -]?key"
    r"|(?-i:_KEY))"
)
_VALUE = (
    r"(?:(?P<quote>\\?[\"'`])(?P<quoted>[^\n]{1,2000}?)(?P=quote)"
    r"|(?P<value>(?:(?!\\[nr\"]|&\w{1,30}=)[^\s\"'`])++))"
)
_SECRET_NAME = re.compile(rf"{_NAME}\Z", re.IGNORECASE)
_ASSIGNED = re.compile(
    rf"(?P<name>{_NAME}(?:\\?[\"'])?"
    rf"(?P<sign>[ \t]{{0,40}}(?::=|=>|[=:](?![=:]))[ \t]{{0,40}}| (?:is|was)(?: now)?:? )){_VALUE}",
    re.IGNORECASE,
)
_FLAGGED = re.compile(rf"(?P<name>--[a-z-]{{0,20}}?{_NAME}(?P<sign> )){_VALUE}", re.IGNORECASE)

# Code and templates name a secret without holding one: get_token(), $TOKEN, <password>, ****.
_REFERENCE = re.compile(
    r"[A-Za-z_][A-Za-z_.]*[(\[].*|[$%]?[<{(\[].*|\$[A-Z_]+\W*|\W*|[A-Z_]+|x+|~?\.?/[a-z./_-]+"
    r"|(?i:none|null|nil|true|false|undefined|str|string)\W*"
)
_WORDS = re.compile(r"[A-Za-z][a-z]*(?:[A-Z_.'’-][a-z]+)*\W*")


def redact(text: str) -> str:
    text = _PRIVATE_KEY.sub(MARKER, text)
    text = _ISSUED.sub(MARKER, text)
    text = _DOTTED.sub(lambda match: MARKER if _is_random(match[0]) else match[0], text)
    text = _URL_PASSWORD.sub(
        lambda m: m[0] if _is_reference(m["value"]) else m["name"] + MARKER, text
    )
    text = _AUTHORIZATION.sub(lambda m: m[0] if _is_plain(m["value"]) else m["name"] + MARKER, text)
    return _FLAGGED.sub(_without_value, _ASSIGNED.sub(_without_value, text))


def names_a_secret(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def _without_value(match: re.Match[str]) -> str:
    name, quote = match["name"], match["quote"] or ""
    if quote:
        prose = match["sign"].strip().isalpha() and not name.lower().startswith("pass")
        kept = _is_plain(match["quoted"]) if prose else _is_reference(match["quoted"])
        return match[0] if kept else f"{name}{quote}{MARKER}{quote}"
    value = match["value"].rstrip(".,;)}")
    # In NAME=value any value is the secret. Elsewhere plain words are prose, or variables.
    setting = match["sign"] == "=" and name.isupper()
    kept = _is_reference(value) if setting else _is_plain(value)
    return match[0] if kept else name + MARKER + match["value"][len(value) :]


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
