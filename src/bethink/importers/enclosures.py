"""What a chat's message holds besides its speaker's words, written alike for every program."""

from collections.abc import Iterable

from bethink.importers.turns import LeftOut

NOTICE = LeftOut("system notices")
DELETED = LeftOut("deleted messages")
MEDIA = LeftOut("pictures, recordings and other media without a caption")


def label(kind: str, *details: str) -> str:
    """Such as "[file: lease.pdf]". With no detail there is nothing to say."""
    said = ", ".join(filter(None, details))
    return f"[{kind}: {said}]" if said else ""


def poll(question: str, options: Iterable[str]) -> str:
    """Without its votes, which differ from one export to the next."""
    return label("poll", f"{question} {' / '.join(options)}".strip())


def forwarded(author: str, text: str) -> str:
    """As mail has it. From this line to the message's end, nothing is taken for the sender's."""
    return text and f"--- Forwarded message from {author or 'someone'} ---\n{text}"


def quoted(text: str) -> str:
    return "".join(f"> {line}" for line in text.splitlines(keepends=True))


def joined(*parts: str) -> str:
    return "\n".join(part.strip() for part in parts if part.strip())
