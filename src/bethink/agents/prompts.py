"""The user's own words in a prompt. Claude Code also submits prompts itself, and adds to some."""

import re
from typing import NamedTuple

_OF_A_PERSON = ("", "user", "sdk")
# Older versions give no `source`, and such a prompt is then known by how it opens.
_RELAYED = re.compile(
    r"<(?:[\w-]+-(?:notification|message|event)|channel|(?:local-command|bash)-\w+)[\s>]"
    r"|\[SYSTEM NOTIFICATION"
)
# A tag that is never closed, and does not open a line, is one that the user speaks of.
_INSERTED = re.compile(
    r"<(system-reminder|ide_\w+)>.*?</\1>|^<(?:system-reminder|ide_\w+)>.*"
    r'|</?pasted_content id="[^"\n]*">\n?',
    re.DOTALL | re.MULTILINE,
)
_EVERYWHERE = re.compile(r"remember\s+everywhere\s*[:：]\s*", re.IGNORECASE)


class Prompt(NamedTuple):
    text: str
    is_personal: bool
    """The user asked to have it remembered in every project."""


def read(submitted: str, source: str = "") -> Prompt | None:
    text = _INSERTED.sub("", submitted).strip()
    if source not in _OF_A_PERSON or _RELAYED.match(text):
        return None
    if request := _EVERYWHERE.match(text):
        text = text[request.end() :]
    return Prompt(text, is_personal=bool(request)) if text else None
