"""Decode bytes into text, by their byte order mark, the encoding a user named, or else UTF-8."""

import codecs
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from bethink.errors import InputError

SAVE_AS_UTF_8 = "Save it as UTF-8."
NAME_THE_ENCODING = "Save it as UTF-8, or name its encoding with --encoding, such as cp1252."

_UTF_8 = "utf-8"
_BYTE_ORDER_MARKS = {  # UTF-32's mark begins with UTF-16's, so it comes first
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8-sig",
}
_CONTROL = re.compile(r"[\0-\x08\x0e-\x19\x1c-\x1f]")
_ALLOW_TRUNCATION = "bethink.cut_ending"
_CHUNK_BYTES = 1 << 16


class EncodingError(InputError):
    """The bytes are not text in the encoding that they were read in."""


def detect_encoding(stream: IO[bytes], encoding: str | None = None) -> str:
    """Return the encoding of a seekable stream, and rewind the stream.

    A byte order mark takes precedence over `encoding`, and the default is UTF-8.
    """
    stream.seek(0)
    start = stream.read(4)
    stream.seek(0)
    return next(
        (name for mark, name in _BYTE_ORDER_MARKS.items() if start.startswith(mark)),
        encoding or _UTF_8,
    )


def wrap_as_text(stream: IO[bytes], encoding: str | None = None) -> io.TextIOWrapper:
    """Wrap the stream as text. Reading a byte that cannot be decoded raises `UnicodeError`."""
    return io.TextIOWrapper(stream, detect_encoding(stream, encoding))


@contextmanager
def open_text(
    stream: IO[bytes],
    encoding: str | None = None,
    *,
    remedy: str = SAVE_AS_UTF_8,
    allow_truncated: bool = False,
) -> Iterator[io.TextIOWrapper]:
    """Open the stream as text, and raise `EncodingError` for a byte that cannot be decoded.

    Args:
        remedy: What the error tells the user to do.
        allow_truncated: Allow the last character to be incomplete, as in a live log.
    """
    text = wrap_as_text(stream, encoding)
    text.reconfigure(errors=_ALLOW_TRUNCATION if allow_truncated else "strict")
    try:
        yield text
    except UnicodeError as error:
        line, name = _first_bad_line(stream, text.encoding), text.encoding.removesuffix("-sig")
        raise EncodingError(f"line {line}: this is not {name.upper()} text. {remedy}") from error


def is_unicode(encoding: str) -> bool:
    """Return whether an encoding's standard name is that of UTF-8, UTF-16 or the like."""
    return encoding.startswith("utf")


def is_binary(stream: IO[bytes], encoding: str | None = None) -> bool:
    """Return whether the stream begins like a document, a picture or an archive."""
    detected = detect_encoding(stream, encoding)
    start = stream.read(4096).decode(detected, "replace")
    return start.startswith("%PDF-") or len(_CONTROL.findall(start)) * 30 > len(start)


def normalize_encoding(name: object) -> str:
    """Return the standard name of the encoding that a user named, or raise `InputError`."""
    try:
        b"\xff".decode(str(name), "replace")  # This fails for non-text codecs, such as hex.
        return codecs.lookup(str(name)).name
    except (LookupError, ValueError):
        raise InputError(
            f"There is no encoding for text files named {name!r:.40}. Use a name such as cp1250."
        ) from None


def _first_bad_line(stream: IO[bytes], encoding: str) -> int:
    """Return the number of the first line that cannot be decoded.

    The stream is read again, because text is decoded some way ahead of the line being read.
    """
    stream.seek(0)
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        while chunk := stream.read(_CHUNK_BYTES):
            line += decoder.decode(chunk).count("\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            line += error.object[: error.start].count(b"\n")
    return line


def _replace_truncated_character(error: UnicodeError) -> tuple[str, int]:
    if isinstance(error, UnicodeDecodeError) and error.reason == "unexpected end of data":
        return "\ufffd", error.end
    raise error


codecs.register_error(_ALLOW_TRUNCATION, _replace_truncated_character)


def replace_surrogates(text: str) -> str:
    """Replace each surrogate with "?". JSON can hold one, but tokenizers and APIs reject it."""
    return text.encode(errors="replace").decode()
