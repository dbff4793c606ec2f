"""What a message may be, besides something said. Each is cited, found and forgotten alike."""

MESSAGE, ACTION, RESULT, DECISION, RUN, PROCEDURE = KINDS = (
    "message",
    "action",
    "result",
    "decision",
    "run",
    "procedure",
)
JOURNAL = (ACTION, RESULT, DECISION, RUN)
GENERATED = (RUN, PROCEDURE)
"""Their text is written from their details, so it is neither corrected nor read for claims."""


def is_first_hand(kind: str, role: str) -> bool:
    """A user's words, and any account of a deed. An assistant's talk is mostly advice."""
    return role == "user" or kind in JOURNAL
