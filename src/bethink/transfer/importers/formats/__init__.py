"""One module for each format, and how a file's is told from its content."""

from collections.abc import Iterator
from typing import Protocol

from bethink.errors import InputError
from bethink.nlp.text.decoding import EncodingError
from bethink.transfer.importers import restore
from bethink.transfer.importers.files import File, NoConversation
from bethink.transfer.importers.formats import (
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    locomo,
    longmemeval,
    mcp_memory,
    mem0,
    messages,
    notes,
    slack,
    tables,
    telegram,
    whatsapp,
)
from bethink.transfer.importers.turns import Found


class Format(Protocol):
    @property
    def NAME(self) -> str: ...  # noqa: N802 - a module's constant

    def recognises(self, file: File) -> bool:
        """From its start. It is asked only if the formats before it did not."""

    def read(self, file: File) -> Iterator[Found]:
        """The same each time, and with memory that does not grow with the file."""


FORMATS: tuple[Format, ...] = (
    *(chatgpt, claude_ai, claude_code, codex, telegram, slack, mem0, mcp_memory),
    *(locomo, longmemeval, messages, whatsapp, tables, notes),
)
KNOWN = (
    "Give an export of ChatGPT, Claude.ai, WhatsApp, Telegram, Slack, mem0 or bethink, a "
    'transcript of Claude Code or Codex, JSON Lines or CSV with "text", or notes in .md or .txt.'
)


def of(file: File, *, is_named: bool) -> Format | None:
    """None for bethink's own export. A file that was only found may be anything, even broken."""
    try:
        if restore.recognises(file.first):
            return None
        if file.head.strip() in ("", "[]"):
            raise NoConversation("it is empty, so it has no messages. Check the path.")
        if found := next((each for each in FORMATS if each.recognises(file)), None):
            return found
        if "json" in file.source.suffix or file.head.lstrip().startswith(("{", "[")):
            next(file.records(), None)  # which says so if it is not JSON after all
    except InputError as error:
        if is_named or isinstance(error, EncodingError):
            raise
        raise NoConversation(str(error)) from error
    raise NoConversation("it is in no known format." + f" {KNOWN}" * is_named)
