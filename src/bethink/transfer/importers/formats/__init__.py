"""The file formats that can be imported, with one module for each.

To add a format, write a module in this package that defines three names:

- `NAME` is what the import's summary calls the format.
- `recognises(file)` returns whether a `File` is in this format. It should look only at the start
  of the file: `file.first` is the first JSON object, and `file.head` is the first part of the text.
- `read(file)` yields a `Turn` for each message, and a `LeftOut` for anything else that the summary
  should count. It is called several times, so it must yield the same each time, and it must hold
  only one record in memory. Use `file.each` for JSON records, `file.lines` for text, or
  `file.scanner` for one large JSON value.

Take values from records with `field` and `optional`, so that any input gives either messages or an
`InputError`. An `id` must be the same in every export and in every release of bethink, or a second
import would duplicate the message. Leave it out if the program has none. `File` is in
`importers.files`, and the other names are in `importers.turns`.

Then add the module to `FORMATS`. CONTRIBUTING.md has a complete example, and the remaining steps.
"""

from collections.abc import Iterator
from typing import Protocol

from bethink.errors import InputError
from bethink.nlp.text.decoding import EncodingError
from bethink.transfer.exporters.archive import is_bethink_export
from bethink.transfer.importers.files import File, NoConversationError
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
    """The interface of a format module."""

    @property
    def NAME(self) -> str:  # noqa: N802 - it is a module's constant
        """The format's name in an import's summary."""

    def recognises(self, file: File) -> bool:
        """Return whether the file is in this format, given that no earlier format claimed it."""

    def read(self, file: File) -> Iterator[Found]:
        """Yield the file's turns, the same each time, in memory that does not grow with it."""


# The first format that recognises a file reads it, so the most specific formats come first.
FORMATS: list[Format] = [
    # Each of these is JSON with keys that only its program writes.
    chatgpt,
    claude_ai,
    claude_code,
    codex,
    telegram,
    slack,
    mem0,
    mcp_memory,
    locomo,
    longmemeval,
    # This accepts almost any JSON that has a text, so other JSON formats must come before it.
    messages,
    # A WhatsApp chat is a text file with commas, so it could pass for a table or for notes.
    whatsapp,
    tables,
    # This accepts almost any text file, so it must be last.
    notes,
]
KNOWN_FORMATS_HINT = (
    "Import an export of ChatGPT, Claude.ai, WhatsApp, Telegram, Slack, mem0 or bethink, a "
    'transcript of Claude Code or Codex, JSON Lines or CSV with "text", or notes in .md or .txt.'
)


def detect_format(file: File, *, is_named: bool) -> Format | None:
    """Return the file's format, or None if it is one of bethink's own exports.

    `is_named` is whether the user named this very file. One that was only found in a folder or a
    zip may be anything, so if it is malformed it is skipped rather than being an error.

    Raises:
        NoConversationError: The file is empty, or is in no known format.
    """
    try:
        if is_bethink_export(file.first):
            return None
        if file.head.strip() in ("", "[]"):
            raise NoConversationError("it is empty, so it has no messages. Check the path.")
        if found := next((each for each in FORMATS if each.recognises(file)), None):
            return found
        if "json" in file.source.suffix or file.head.lstrip().startswith(("{", "[")):
            next(file.records(), None)  # This raises if it is not valid JSON after all.
    except InputError as error:
        if is_named or isinstance(error, EncodingError):
            raise
        raise NoConversationError(str(error)) from error
    hint = f" {KNOWN_FORMATS_HINT}" if is_named else ""
    raise NoConversationError(f"it is in no known format.{hint}")
