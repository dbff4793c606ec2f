"""The user's words in a transcript of Claude Code, which gives their role to much else."""

import re
from collections import deque
from typing import NamedTuple

from bethink.agents import prompts
from bethink.agents.prompts import Prompt
from bethink.importers.transcripts import logs
from bethink.importers.transcripts.logs import Record
from bethink.importers.turns import optional

_MARKS = ("isMeta", "isCompactSummary", "isVisibleInTranscriptOnly", "isSynthetic")
_OF_A_PERSON = ("", "human", "user", "cli", "sdk")
# No hook is handed these. Older versions do not mark them.
_OWN_TEXT = re.compile(
    r"\s*(?:<(?:command-\w+|[\w-]+-hook|tick)>|\[Request interrupted by user"
    r"|Caveat: The messages below were generated|\w+ hook feedback:"
    r"|This session is being continued from a previous conversation"
    r"|Base directory for this skill:)"
)
_MEMORY_MARKS = re.compile("</?user-memory-input>")
_MOST_QUEUED = 100


def read(record: Record, content: object) -> Prompt | None:
    """`record` is a user's record, or the attachment that a queued prompt is."""
    if (
        any(map(record.get, _MARKS))
        or optional(record.get("origin"), "kind", str) not in _OF_A_PERSON
        or record.get("promptSource") == "system"
        or record.get("commandMode") not in (None, "prompt")
    ):
        return None
    typed = (text for text in logs.texts(content) if not _OWN_TEXT.match(text))
    return prompts.read(_MEMORY_MARKS.sub("", "\n".join(typed)))


class Queued(NamedTuple):
    text: str
    record: Record


class Queue:
    """Prompts typed while Claude works. Older versions write one that joins a turn only here."""

    def __init__(self) -> None:
        self._waiting = deque[Queued](maxlen=_MOST_QUEUED)
        self._joined = deque[Queued](maxlen=_MOST_QUEUED)

    def operate(self, record: Record) -> None:
        text, operation = _text(record.get("content")), record.get("operation")
        if operation == "enqueue":
            self._waiting.append(Queued(text, record))
        elif operation == "popAll":  # back into the editor
            self._waiting.clear()
        elif queued := next((each for each in self._waiting if text in ("", each.text)), None):
            self._waiting.remove(queued)
            if operation == "remove":
                self._joined.append(queued)

    def written(self, content: object) -> None:
        """It has a record of its own, which knows better who sent it."""
        text = _text(content)
        for queue in (self._joined, self._waiting):
            if queued := next((each for each in queue if each.text == text), None):
                queue.remove(queued)
                return

    def unwritten(self) -> list[Record]:
        """To be asked once Claude speaks again: by then it has been given them."""
        records = [each.record for each in self._joined]
        self._joined.clear()
        return records


def _text(content: object) -> str:
    return "\n".join(logs.texts(content)).strip()
