"""When a piece of text counts as holding a message of a question's evidence."""

import re

_RUN = 4  # words in a row that show that a word was quoted, and is not there by chance
_ENOUGH = 80  # words of a long message


def holds(text: str, message: str, answer: str) -> bool:
    """90% of the message's words, or 80 of them and the answer if the message spells it out."""
    shown, whole = _spaced(text), _spaced(message)
    words = whole.split()
    if (
        len(words) > _ENOUGH
        and answer
        and _spaced(answer) in whole
        and _spaced(answer) not in shown
    ):
        return False
    starts = range(max(len(words) - _RUN, 0) + 1)
    found = (at for at in starts if _spaced(" ".join(words[at : at + _RUN])) in shown)
    quoted = {at + step for at in found for step in range(_RUN)}
    return len(quoted) >= min(0.9 * len(words), _ENOUGH)


def _spaced(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])
