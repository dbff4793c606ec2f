"""Fills the cases' placeholders with seeded secrets, and counts redaction's two kinds of error."""

import base64
import json
import re
import string
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from bethink.nlp.redaction import redact
from bethink.nlp.text.lexicon import word_set

FOLDER = Path(__file__).parent

_ALNUM = string.ascii_letters + string.digits
_URL_SAFE = _ALNUM + "-_"
_SYMBOLS = "".join(sorted(set(string.punctuation) - set("\"'`\\")))
_WORDS = sorted(word for word in word_set("nouns") if word.isalpha() and 4 <= len(word) <= 8)
_LEET = str.maketrans("aeos", "4305")
_KEYS = [
    ("sk-", _ALNUM, 48),
    ("sk-proj-", _URL_SAFE, 100),
    ("sk-ant-api03-", _URL_SAFE, 95),
    ("ghp_", _ALNUM, 36),
    ("AKIA", string.ascii_uppercase + "234567", 16),
    ("xoxb-1234567890-", _ALNUM, 24),
    ("sk_live_", _ALNUM, 24),
    ("AIza", _URL_SAFE, 35),
]
_GIVEAWAY = 4  # So many characters of a secret in a row count as keeping it.


def _drawn(rng: Random, alphabet: str, shortest: int, longest: int) -> str:
    return "".join(rng.choices(alphabet, k=rng.randint(shortest, longest)))


def _human(rng: Random) -> str:
    word, other = rng.sample(_WORDS, 2)
    number, symbol = rng.choice([rng.randint(10, 99), rng.randint(1960, 2026)]), rng.choice("!@#$*")
    return rng.choice(
        [
            f"{word}{number}",
            f"{word.title()}{number}{symbol}",
            f"{word.title()}{symbol}{number}",
            f"{word.title()}{other.title()}{number}",
            f"{word.translate(_LEET)}{other.title()}{rng.randint(1, 9)}",
        ]
    )


def _key(rng: Random) -> str:
    prefix, alphabet, length = rng.choice(_KEYS)
    return prefix + _drawn(rng, alphabet, length, length)


def _jwt(rng: Random) -> str:
    return "eyJ{}.eyJ{}.{}".format(*(_drawn(rng, _URL_SAFE, 30, 60) for _ in range(3)))


_MAKERS: dict[str, Callable[[Random], str]] = {
    "password": lambda rng: _drawn(rng, _ALNUM + _SYMBOLS, 8, 20),
    "alnum": lambda rng: _drawn(rng, _ALNUM, 10, 20),
    "human": _human,
    "words": lambda rng: "-".join(rng.sample(_WORDS, 4)),
    "pin": lambda rng: _drawn(rng, string.digits, 4, 6),
    "hex": lambda rng: rng.randbytes(rng.choice([16, 20, 32])).hex(),
    "base64": lambda rng: base64.b64encode(rng.randbytes(rng.choice([24, 30, 32]))).decode(),
    "uuid": lambda rng: str(uuid.UUID(bytes=rng.randbytes(16), version=4)),
    "key": _key,
    "jwt": _jwt,
}
_PLACEHOLDER = re.compile(rf"\{{({'|'.join(_MAKERS)})\}}")


@dataclass
class Result:
    secrets: int = 0
    harmless: int = 0
    kept: list[str] = field(default_factory=list)
    """The redacted texts that still have part of their secret."""
    changed: list[str] = field(default_factory=list)
    """The harmless texts that redaction changed, as it left them."""


def measure(file: Path, fills: int) -> Result:
    rng, result = Random(1), Result()
    for case in map(json.loads, file.read_text(encoding="utf-8").splitlines()):
        if not case["secret"]:
            result.harmless += 1
            if (redacted := redact(case["text"])) != case["text"]:
                result.changed.append(redacted)
            continue
        before, kind, after = _PLACEHOLDER.split(case["text"])
        for _ in range(fills):
            secret = _MAKERS[kind](rng)
            redacted = redact(before + secret + after)
            parts = {secret[n : n + _GIVEAWAY] for n in range(len(secret) - _GIVEAWAY + 1)}
            innocent = f"{before}[secret removed]{after}"
            result.secrets += 1
            if any(redacted.count(part) > innocent.count(part) for part in parts):
                result.kept.append(redacted)
    return result
