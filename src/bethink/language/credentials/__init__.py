"""Finds credentials in text: by their shape, by their place, or by the name that they are given.

Every search takes time in proportion to the text, which may be 10 MB of a stranger's.
"""

from collections.abc import Iterator

from bethink.language.credentials import keys, names, places
from bethink.language.credentials.values import Secret

__all__ = ["Secret", "find", "in_field"]


def find(text: str) -> list[Secret]:
    """Return the secrets in the text, in order. None of them overlap."""
    merged: list[Secret] = []
    for secret in sorted([*keys.find(text), *places.find(text), *_named_secrets(text)]):
        if merged and secret.start < merged[-1].end:
            last = merged.pop()
            is_guessable = last.is_guessable and secret.is_guessable
            secret = Secret(last.start, max(last.end, secret.end), is_guessable)
        merged.append(secret)
    return merged


def in_field(name: str, value: str) -> Secret | None:
    """Return the whole value as a secret, if it is one in a JSON field of this name."""
    if not (kind := names.classify(name)):
        return None
    from bethink.language.credentials import assignments

    return Secret(0, len(value), kind.is_guessable) if assignments.is_secret(kind, value) else None


def _named_secrets(text: str) -> Iterator[Secret]:
    if not (mentions := list(names.mentions(text))):
        return
    from bethink.language.credentials import assignments, prose  # late: most hooks need neither

    taken = 0
    for number, mention in enumerate(mentions):
        if mention.start < taken:  # The word "key" may be part of a random key.
            continue
        if secret := assignments.value_of(text, mention):
            taken = secret.end
            yield secret
            continue
        # Where names are dense, each searches only as far as the next but one.
        start = mentions[number - 2].end if number >= 2 else 0
        end = mentions[number + 2].end if number + 2 < len(mentions) else len(text)
        yield from prose.values_near(text, mention, start, end)
