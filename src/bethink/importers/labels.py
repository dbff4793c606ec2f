"""Who speaks in a chat that was saved as text: "**User:**", "## Assistant", "[10:02] Ines:"."""

import re
from collections import Counter
from typing import NamedTuple

_LONGEST = 160  # characters, so no pattern sees more of a line
_ROLES = {
    **dict.fromkeys(["user", "human", "you", "me", "prompt"], "user"),
    **dict.fromkeys(["assistant", "ai", "bot", "chatgpt", "gpt", "response"], "assistant"),
    **dict.fromkeys(["claude", "gemini", "copilot"], "assistant"),
}
_BOLD = r"[*_]{0,2}"
_STAMP = (
    r"[\[(][^\])\n]{0,30}\d:\d\d[^\])\n]{0,16}[\])]"
    r"|(?:[A-Z][a-z]{2} )?\d[\d/.,T -]{0,22}:\d\d(?::\d\d)?(?: ?[AaPp][Mm]\b)?"
)
_LABEL = re.compile(
    rf"[#> ]*{_BOLD}(?:(?P<before>{_STAMP}){_BOLD}(?: [-–])? +{_BOLD})?"
    rf"(?:[^\0-\x7f\w•]{{1,6}} ?{_BOLD})?"  # an emoji
    r"(?P<name>[^\W\d_][\w.'’-]{0,30}?(?: [^\W\d_][\w.'’-]{0,30}?){0,2}?)(?: said)?"
    rf"{_BOLD}(?:(?: [-–—·])? {_BOLD}(?P<after>{_STAMP}){_BOLD})?"
    rf"(?:(?P<colon>[:：]){_BOLD}\s*|\n|$)"
)


class Label(NamedTuple):
    role: str
    speaker: str | None
    stamp: str
    end: int


class Cast(NamedTuple):
    """Those who speak in a file. Notes have none."""

    names: frozenset[str] = frozenset()
    has_roles: bool = False

    @classmethod
    def of(cls, head: str) -> "Cast":
        lines = [line.rstrip() for line in head.splitlines() if line.strip()]
        found = [each for line in lines if (each := _LABEL.match(line[:_LONGEST]))]
        roles = Counter(_ROLES.get(each["name"].lower()) for each in found)
        if roles["user"] and roles["assistant"]:
            return cls(has_roles=True)
        # Notes have "Idea:" too, so a name needs a time beside it, or an assistant that answers.
        named = [each for each in found if each["colon"] and _is_a_name(each["name"])]
        timed = [each["name"] for each in named if each["before"] or each["after"]]
        if len(timed) >= 2 * len(set(timed)) > 2 and len(timed) * 2 > len(lines):
            return cls(frozenset(timed), has_roles=True)
        for name, count in Counter(
            e["name"] for e in named if e["name"].lower() not in _ROLES
        ).items():
            if count > 1 and abs(count - roles["assistant"]) <= 1 < roles["assistant"]:
                return cls(frozenset([name]), has_roles=True)
        return cls()

    def label(self, text: str) -> Label | None:
        if not self.has_roles or not (found := _LABEL.match(text[:_LONGEST])):
            return None
        name, stamp = found["name"], (found["before"] or found["after"] or "").strip("[]()")
        if name.lower() in _ROLES:
            return Label(_ROLES[name.lower()], None, stamp, found.end())
        is_heard = name in self.names or (self.names and stamp and _is_a_name(name))
        return Label("user", name, stamp, found.end()) if is_heard and found["colon"] else None


def _is_a_name(words: str) -> bool:
    """And not a log's level, or the start of a sentence."""
    return not words.isupper() and not any(word[0].islower() for word in words.split())
