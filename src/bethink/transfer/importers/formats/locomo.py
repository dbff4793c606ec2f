"""Import the LoCoMo benchmark's file. Only the conversations are read, never the questions."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from bethink.transfer.importers.files import File
from bethink.transfer.importers.turns import Found, Turn, field

NAME = "LoCoMo"


def recognises(file: File) -> bool:
    """Return whether the file begins with a LoCoMo sample."""
    return is_record(file.first)


def is_record(record: Mapping[str, Any]) -> bool:
    """Return whether a JSON object is a LoCoMo sample."""
    conversation = record.get("conversation")
    return isinstance(conversation, Mapping) and "speaker_a" in conversation


def read(file: File) -> Iterator[Found]:
    """Yield the turns of every sample."""
    return file.each(parse_turns)


def parse_turns(record: Mapping[str, Any]) -> Iterator[Turn]:
    """Yield the turns of one sample, as a separate history that is named after the sample."""
    conversation, history = field(record, "conversation", Mapping), field(record, "sample_id", str)
    sessions = [key for key in conversation if re.fullmatch(r"session_[0-9]{1,9}", key)]
    for session in sorted(sessions, key=lambda key: int(key.removeprefix("session_"))):
        for number, turn in enumerate(field(conversation, session, list), 1):
            text = field(turn, "text", str).strip()
            if caption := turn.get("blip_caption"):
                text += f" [photo: {caption}]"
            fields = {
                "id": turn.get("dia_id"),
                "text": text,
                "speaker": field(turn, "speaker", str),
                "session": f"{history}/{session}",
                "at": field(conversation, f"{session}_date_time", str),
            }
            yield Turn(fields, f"{session}, turn {number}", history)
