"""Replace with markers what must never reach the ledger."""

import re
from collections.abc import Mapping
from typing import Any

from bethink.language import credentials

FRAME = "memory"
"""The tag around every context, by which one is known when it comes back in a message."""

_ECHO_MARKER = "[recalled memory removed]"
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

# As written, or as JSON and HTML escape it, once or more.
_OPEN, _CLOSE = r"(?:<|&lt;|\\{1,4}u003[cC])", r"(?:>|&gt;|\\{1,4}u003[eE])"
_FRAMED = re.compile(
    rf"(?<!#include ){_OPEN}{FRAME}{_CLOSE}(?=\s|\\+[rn])"
    rf"(?P<body>(?:#include {_OPEN}(?={FRAME})|(?!{_OPEN}\\{{0,4}}/?{FRAME}{_CLOSE}).)*+)"  # C++
    rf"{_OPEN}\\{{0,4}}/{FRAME}{_CLOSE}",
    re.DOTALL,
)
_CITATION = re.compile(r"(?:\s|\\n)\[(?:[^\[\]\n]{1,200}:)?\d+\]")


def redact(text: str) -> str:
    text = _UNSTORABLE.sub("\ufffd", text)
    if FRAME in text:  # other programs use the same tag, but do not cite
        text = _FRAMED.sub(lambda m: _ECHO_MARKER if _CITATION.search(m["body"]) else m[0], text)
    return credentials.redact(text)


def redact_json(value: Any) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list):
        return [redact_json(item) for item in value]
    if isinstance(value, Mapping):
        return {
            redact(key): credentials.MARKER
            if credentials.is_secret(key, item)
            else redact_json(item)
            for key, item in value.items()
        }
    return value
