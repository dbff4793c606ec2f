"""Finds the keys and tokens that can be known by their own shape."""

import re
from collections.abc import Iterator

from bethink.language.credentials.values import Likeness, Secret, likeness
from bethink.language.terms import long_runs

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


def find(text: str) -> Iterator[Secret]:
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
