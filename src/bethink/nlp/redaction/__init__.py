"""Replace with markers what must never reach the ledger."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from bethink.nlp.redaction import clues, patterns
from bethink.nlp.redaction.clues import Secret

# MERGED language/credentials: Finds credentials in text: by their shape, by their place, or by the name that they are given.
#
# Every search takes time in proportion to the text, which may be 10 MB of a stranger's.

__all__ = ["Secret", "find", "in_field"]


def find(text: str) -> list[Secret]:
    """Return the secrets in the text, in order. None of them overlap."""
    merged: list[Secret] = []
    for secret in sorted(
        [*patterns.find_keys(text), *patterns.find_passwords(text), *_named_secrets(text)]
    ):
        if merged and secret.start < merged[-1].end:
            last = merged.pop()
            is_guessable = last.is_guessable and secret.is_guessable
            secret = Secret(last.start, max(last.end, secret.end), is_guessable)
        merged.append(secret)
    return merged


def in_field(name: str, value: str) -> Secret | None:
    """Return the whole value as a secret, if it is one in a JSON field of this name."""
    if not (kind := clues.classify(name)):
        return None
    from bethink.nlp.redaction import named_values

    return Secret(0, len(value), kind.is_guessable) if named_values.is_secret(kind, value) else None


def _named_secrets(text: str) -> Iterator[Secret]:
    if not (mentions := list(clues.mentions(text))):
        return
    from bethink.nlp.redaction import named_values

    taken = 0
    for number, mention in enumerate(mentions):
        if mention.start < taken:  # The word "key" may be part of a random key.
            continue
        if secret := named_values.value_of(text, mention):
            taken = secret.end
            yield secret
            continue
        # Where names are dense, each searches only as far as the next but one.
        start = mentions[number - 2].end if number >= 2 else 0
        end = mentions[number + 2].end if number + 2 < len(mentions) else len(text)
        yield from named_values.values_near(text, mention, start, end)


# MERGED language/redaction: Replace with markers what must never reach the ledger.

FRAME = "memory"
"""The tag around every context, by which one is known when it comes back in a message."""

SECRET_MARKER = "[secret removed]"
_PRIVATE_MARKER = "[private text removed]"
_ECHO_MARKER = "[recalled memory removed]"
_MARKER = re.compile("|".join(map(re.escape, (SECRET_MARKER, _PRIVATE_MARKER, _ECHO_MARKER))))
_WITHOUT_FINGERPRINT = re.compile(rf"(?:{_MARKER.pattern})(?!#[\da-f]{{16}})")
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
_PRIVATE_TAG = re.compile(
    rf"{_OPEN}(?P<closes>\\{{0,4}}/)?private(?: [\w-]+=[^<>\n]{{1,200}}?| )?{_CLOSE}", re.IGNORECASE
)
_MAX_PASSES = 4


def redact(text: str) -> str:
    """Return the text with markers in place of secrets, private text and bethink's own contexts."""
    return _redact(text, fingerprints=False)


def redact_name(name: str) -> str:
    """Like `redact`, but two different names never become the same."""
    clean = redact(name)
    return clean if clean == _storable(name) else f"{clean}#{_fingerprint(name)}"


def redact_json(value: Any, *, fingerprints: bool = False) -> Any:
    """Redact every string in a JSON value, and each value whose key names a credential.

    With `fingerprints`, keys and tokens leave a short hash, so that a filter can tell them apart.
    Passwords and PINs leave none, because guesses could be tested against it.
    """
    if isinstance(value, str):
        return _redact(value, fingerprints=fingerprints)
    if isinstance(value, list):
        return [redact_json(item, fingerprints=fingerprints) for item in value]
    if isinstance(value, Mapping):
        return {
            redact_name(str(key)): redact_field(str(key), item, fingerprints=fingerprints)
            for key, item in value.items()
        }
    return value


def redact_field(name: str, value: Any, *, fingerprints: bool = False) -> Any:
    """Redact one JSON value, in the light of the name that it is stored under."""
    is_simple = isinstance(value, str) or type(value) is int
    if is_simple and (secret := in_field(name, str(value))):
        return _marker(str(value), has_fingerprint=fingerprints and not secret.is_guessable)
    return redact_json(value, fingerprints=fingerprints)


def has_marker(text: str) -> bool:
    return " removed]" in text and _MARKER.search(text) is not None


def is_ambiguous(stored: str) -> bool:
    """Return whether different values could have been stored as this one."""
    return _WITHOUT_FINGERPRINT.search(stored) is not None


def is_same_text(one: str, other: str) -> bool:
    """Return whether two texts differ at most in which words were taken for secrets."""
    pairs = ((one, other), (other, one))
    return one == other or any(
        (pieces := removed_pieces(whole, redacted)) and all(" " not in each for each in pieces)
        for whole, redacted in pairs
    )


def removed_pieces(original: str, redacted: str) -> list[str] | None:
    """Return the text that each marker stands for, or None if `redacted` is of another text."""
    first, *kept = _MARKER.split(redacted)
    if not kept or not original.startswith(first) or not original.endswith(kept[-1]):
        return [] if original == redacted else None
    pieces, position, end = [], len(first), len(original) - len(kept[-1])
    for part in kept[:-1]:
        if (found := original.find(part, position, end)) < 0:
            return None
        pieces.append(original[position:found])
        position = found + len(part)
    return [*pieces, original[position:end]] if position <= end else None


def restore(redacted: str, pieces: Sequence[str]) -> str:
    """Put back what `removed_pieces` gave."""
    remaining = iter(pieces)
    return _MARKER.sub(lambda marker: next(remaining, marker[0]), redacted)


def without_private(text: str) -> str:
    """Return the text with a marker in place of each `<private>` element."""
    if "private" not in text.lower():
        return text
    return _replaced(text, [(start, end, _PRIVATE_MARKER) for start, end in _private_spans(text)])


def without_private_lines(lines: Iterable[str]) -> Iterator[str]:
    """Remove private text from a file that will be cut into messages, keeping its line numbers."""
    held, depth = list[str](), 0
    for line in chain(lines, [None]):
        if line is not None:
            held.append(line)
            for tag in _PRIVATE_TAG.finditer(line):
                depth = max(depth + (-1 if tag["closes"] else 1), 0)
        if held and (line is None or not depth):
            kept = without_private("".join(held)).removesuffix("\n").split("\n")
            yield from (f"{each}\n" for each in kept + [""] * (len(held) - len(kept)))
            held = []


def _private_spans(text: str) -> Iterator[tuple[int, int]]:
    """An element that is never closed runs to the end, unless its tag is only being mentioned."""
    opened: list[re.Match[str]] = []
    spans: list[tuple[int, int]] = []
    for tag in _PRIVATE_TAG.finditer(text):
        if not tag["closes"]:
            if not text[tag.start() - 1 : tag.start()] == text[tag.end() : tag.end() + 1] == "`":
                opened.append(tag)
        elif opened:
            spans.append((opened.pop().start(), tag.end()))
    for tag in opened:
        begins_sentence = re.search(
            r"(?:^|[\n.:!?])\s*$", text[max(tag.start() - 8, 0) : tag.start()]
        )
        if begins_sentence or text[tag.end() : tag.end() + 1].isalnum():
            spans.append((tag.start(), len(text)))
            break
    position = 0
    for start, end in sorted(spans):
        if start >= position:
            yield start, end
            position = end


def _redact(text: str, *, fingerprints: bool) -> str:
    text = without_private(_storable(text))
    if FRAME in text:  # other programs use the same tag, but do not cite
        text = _FRAMED.sub(lambda m: _ECHO_MARKER if _CITATION.search(m["body"]) else m[0], text)
    for _ in range(_MAX_PASSES):  # Removing one secret can bring another within reach of its name.
        markers = [match.span() for match in _MARKER.finditer(text)] if has_marker(text) else []
        secrets = list(_outside(find(text), markers))
        if not secrets:
            break
        replacements = [
            (start, end, _marker(text[start:end], has_fingerprint=fingerprints and not guessable))
            for start, end, guessable in secrets
        ]
        text = _replaced(text, replacements)
    return text


def _outside(secrets: Sequence[Secret], markers: Sequence[tuple[int, int]]) -> Iterator[Secret]:
    """Yield the secrets that touch no marker. Both lists are in order."""
    index = 0
    for secret in secrets:
        while index < len(markers) and markers[index][1] <= secret.start:
            index += 1
        if index == len(markers) or secret.end <= markers[index][0]:
            yield secret


def _replaced(text: str, replacements: Sequence[tuple[int, int, str]]) -> str:
    parts, position = [], 0
    for start, end, marker in replacements:
        parts += [text[position:start], marker]
        position = end
    return "".join([*parts, text[position:]])


def _marker(secret: str, *, has_fingerprint: bool) -> str:
    return f"{SECRET_MARKER}#{_fingerprint(secret)}" if has_fingerprint else SECRET_MARKER


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _storable(text: str) -> str:
    return _UNSTORABLE.sub("\ufffd", text)
