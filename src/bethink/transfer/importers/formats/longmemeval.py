"""Import the LongMemEval benchmark's files. Only the histories are read, never the questions."""

from collections.abc import Iterator, Mapping
from typing import Any

from bethink.errors import InputError
from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, Turn, field

NAME = "LongMemEval"


def recognises(file: File) -> bool:
    """Return whether the file begins with a LongMemEval question."""
    return is_record(file.first)


def is_record(record: Mapping[str, Any]) -> bool:
    """Return whether a JSON object is a LongMemEval question with its history."""
    return "haystack_sessions" in record


def read(file: File) -> Iterator[Found]:
    """Yield the turns of every question's history."""
    return file.each(parse_turns)


def parse_turns(record: Mapping[str, Any]) -> Iterator[Turn]:
    """Yield the turns behind one question, as a separate history that is named after it."""
    history = field(record, "question_id", str)
    dates = field(record, "haystack_dates", list)
    sessions = field(record, "haystack_sessions", list)
    if len(dates) != len(sessions) or not all(isinstance(each, list) for each in sessions):
        raise InputError("its sessions and their dates do not pair up. Download the file again.")
    # Sessions are renumbered, because the file's own ids repeat and reveal where the answer is.
    for session, (date, messages) in enumerate(zip(dates, sessions, strict=True), 1):
        for number, message in enumerate(messages, 1):
            fields = {
                "id": number,
                "text": field(message, "content", str),
                "role": field(message, "role", str),
                "session": f"{history}/session_{session}",
                "at": date,
            }
            yield Turn(fields, f"session {session}, turn {number}", history)
