"""Replace secrets, private text and echoed contexts with markers, before they reach the ledger.

`patterns` finds a secret by its own shape or by its position in a command or a table. `clues` finds
the words that name a credential, and `named_values` finds the values that belong to those names.
Every search takes time linear in the text, which may be 10 MB of untrusted input.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, repeat
from typing import Any

from bethink.nlp.redaction import clues, patterns
from bethink.nlp.redaction.clues import Secret

CONTEXT_TAG = "memory"
"""The tag around every context. It identifies a context that comes back inside a message."""

SECRET_MARKER = "[secret removed]"
_PRIVATE_MARKER = "[private text removed]"
_ECHO_MARKER = "[recalled memory removed]"
_MARKER = re.compile("|".join(map(re.escape, (SECRET_MARKER, _PRIVATE_MARKER, _ECHO_MARKER))))
_WITHOUT_FINGERPRINT = re.compile(rf"(?:{_MARKER.pattern})(?!#[\da-f]{{16}})")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")

# Angle brackets, either literal or escaped one or more times by JSON or HTML.
_OPEN, _CLOSE = r"(?:<|&lt;|\\{1,4}u003[cC])", r"(?:>|&gt;|\\{1,4}u003[eE])"
_ECHOED_CONTEXT = re.compile(
    rf"(?<!#include ){_OPEN}{CONTEXT_TAG}{_CLOSE}(?=\s|\\+[rn])"
    rf"(?P<body>(?:#include {_OPEN}(?={CONTEXT_TAG})"  # C++ has a header of that name.
    rf"|(?!{_OPEN}\\{{0,4}}/?{CONTEXT_TAG}{_CLOSE}).)*+)"
    rf"{_OPEN}\\{{0,4}}/{CONTEXT_TAG}{_CLOSE}",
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
    """Redact a name, and add a hash if it changed, so that different names stay different."""
    clean = redact(name)
    return clean if clean == _make_storable(name) else f"{clean}#{_fingerprint(name)}"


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
    """Redact a JSON value, treating all of it as a secret if its field's name indicates one."""
    is_simple = isinstance(value, str) or type(value) is int
    if is_simple and (secret := _secret_in_field(name, str(value))):
        return _secret_marker(str(value), has_fingerprint=fingerprints and not secret.is_guessable)
    return redact_json(value, fingerprints=fingerprints)


def has_redaction_marker(text: str) -> bool:
    """Return whether the text contains a marker that redaction leaves."""
    return " removed]" in text and _MARKER.search(text) is not None


def is_ambiguously_redacted(stored: str) -> bool:
    """Return whether different values could have been redacted to this stored text."""
    return _WITHOUT_FINGERPRINT.search(stored) is not None


def is_same_except_for_secrets(one: str, other: str) -> bool:
    """Return whether two texts differ at most in which words were taken for secrets."""
    pairs = ((one, other), (other, one))
    return one == other or any(
        (pieces := find_removed_pieces(whole, redacted)) and all(" " not in each for each in pieces)
        for whole, redacted in pairs
    )


def find_removed_pieces(original: str, redacted: str) -> list[str] | None:
    """Return the text that each marker replaced, or None if `redacted` came from another text."""
    first, *rest = _MARKER.split(redacted)
    if not rest or not original.startswith(first) or not original.endswith(rest[-1]):
        return [] if original == redacted else None
    pieces, position, end = [], len(first), len(original) - len(rest[-1])
    for part in rest[:-1]:
        if (found := original.find(part, position, end)) < 0:
            return None
        pieces.append(original[position:found])
        position = found + len(part)
    return [*pieces, original[position:end]] if position <= end else None


def restore_removed_pieces(redacted: str, pieces: Sequence[str]) -> str:
    """Replace the markers with the pieces that `find_removed_pieces` returned."""
    remaining = iter(pieces)
    return _MARKER.sub(lambda marker: next(remaining, marker[0]), redacted)


def remove_private_text(text: str) -> str:
    """Return the text with a marker in place of each `<private>` element."""
    if "private" not in text.lower():
        return text
    return _replace_spans(
        text, [(start, end, _PRIVATE_MARKER) for start, end in _private_spans(text)]
    )


def remove_private_lines(lines: Iterable[str]) -> Iterator[str]:
    """Remove private text from a file that will be cut into messages, keeping its line numbers."""
    pending, depth = list[str](), 0
    for line in chain(lines, [None]):
        if line is not None:
            pending.append(line)
            for tag in _PRIVATE_TAG.finditer(line):
                depth = max(depth + (-1 if tag["closes"] else 1), 0)
        if pending and (line is None or not depth):
            cleaned = remove_private_text("".join(pending)).removesuffix("\n").split("\n")
            yield from (f"{each}\n" for each in cleaned)
            yield from repeat("\n", len(pending) - len(cleaned))
            pending = []


def _private_spans(text: str) -> Iterator[tuple[int, int]]:
    """Yield the start and end of each outermost `<private>` element.

    An unclosed tag hides the rest of the text if it begins a sentence or touches the next word.
    Otherwise it is treated as a mention of the tag, as is any tag between backticks.
    """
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
    text = remove_private_text(_make_storable(text))
    if CONTEXT_TAG in text:  # Other programs use the same tag, but their text has no citations.
        text = _ECHOED_CONTEXT.sub(
            lambda m: _ECHO_MARKER if _CITATION.search(m["body"]) else m[0], text
        )
    for _ in range(_MAX_PASSES):  # Removing one secret can bring another within reach of its name.
        markers = (
            [match.span() for match in _MARKER.finditer(text)] if has_redaction_marker(text) else []
        )
        secrets = list(_outside_markers(_find_secrets(text), markers))
        if not secrets:
            break
        replacements = [
            (
                start,
                end,
                _secret_marker(text[start:end], has_fingerprint=fingerprints and not guessable),
            )
            for start, end, guessable in secrets
        ]
        text = _replace_spans(text, replacements)
    return text


def _find_secrets(text: str) -> list[Secret]:
    """Return the secrets in the text, in order. None of them overlap."""
    merged: list[Secret] = []
    for secret in sorted(
        [*patterns.find_keys(text), *patterns.find_passwords(text), *_find_named_secrets(text)]
    ):
        if merged and secret.start < merged[-1].end:
            last = merged.pop()
            is_guessable = last.is_guessable and secret.is_guessable
            secret = Secret(last.start, max(last.end, secret.end), is_guessable)
        merged.append(secret)
    return merged


def _secret_in_field(name: str, value: str) -> Secret | None:
    """Return the whole value as a secret, if it is one in a JSON field of this name."""
    if not (kind := clues.classify_name(name)):
        return None
    from bethink.nlp.redaction import named_values

    return Secret(0, len(value), kind.is_guessable) if named_values.is_secret(kind, value) else None


def _find_named_secrets(text: str) -> Iterator[Secret]:
    """Yield the secrets that are assigned to, or stated near, the name of a credential."""
    if not (mentions := list(clues.find_credential_names(text))):
        return
    from bethink.nlp.redaction import named_values  # Its patterns are slow to compile.

    last_secret_end = 0
    for number, mention in enumerate(mentions):
        if mention.start < last_secret_end:  # The word "key" may be part of a random key.
            continue
        if secret := named_values.find_assigned_value(text, mention):
            last_secret_end = secret.end
            yield secret
            continue
        # Where names are dense, the search around each stops at the second name on either side.
        start = mentions[number - 2].end if number >= 2 else 0
        end = mentions[number + 2].end if number + 2 < len(mentions) else len(text)
        yield from named_values.find_values_near(text, mention, start, end)


def _outside_markers(
    secrets: Sequence[Secret], markers: Sequence[tuple[int, int]]
) -> Iterator[Secret]:
    """Yield the secrets that touch no marker. Both lists are in order."""
    index = 0
    for secret in secrets:
        while index < len(markers) and markers[index][1] <= secret.start:
            index += 1
        if index == len(markers) or secret.end <= markers[index][0]:
            yield secret


def _replace_spans(text: str, replacements: Sequence[tuple[int, int, str]]) -> str:
    parts, position = [], 0
    for start, end, marker in replacements:
        parts += [text[position:start], marker]
        position = end
    return "".join([*parts, text[position:]])


def _secret_marker(secret: str, *, has_fingerprint: bool) -> str:
    return f"{SECRET_MARKER}#{_fingerprint(secret)}" if has_fingerprint else SECRET_MARKER


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def _make_storable(text: str) -> str:
    """Replace NUL and lone surrogates, which a database cannot store."""
    return _UNSTORABLE.sub("\ufffd", text)
