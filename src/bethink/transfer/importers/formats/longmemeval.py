"""The LongMemEval benchmark's files. Only the histories are read, never the questions."""

from collections.abc import Iterator, Mapping
from typing import Any

from bethink.errors import InputError
from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, Turn, field

NAME = "LongMemEval"


def recognises(file: File) -> bool:
    return is_record(file.first)


def is_record(record: Mapping[str, Any]) -> bool:
    return "haystack_sessions" in record


def read(file: File) -> Iterator[Found]:
    return file.each(turns)


def turns(record: Mapping[str, Any]) -> Iterator[Turn]:
    history = field(record, "question_id", str)
    dates, sessions = (
        field(record, "haystack_dates", list),
        field(record, "haystack_sessions", list),
    )
    if len(dates) != len(sessions) or not all(isinstance(each, list) for each in sessions):
        raise InputError("its sessions and their dates do not pair up. Download the file again.")
    # Numbered afresh: the file's own session ids repeat, and tell where the answer is.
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
