"""Bytes to text, however an editor saved them."""

import codecs
import io
import re
from typing import IO

from bethink.errors import InputError

_CHUNK = 1 << 20
_MARKS = {  # UTF-32's mark begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_BAD_BYTE = re.compile("[\udc80-\udcff]")
_NOT_WESTERN = re.compile(
    "[\udc80-\udcff]{5}|[\udc81\udc8d\udc8f\udc90\udc9d]|[^\0-\x7f\udc80-\udcff]"
)


def text_of(stream: IO[bytes]) -> IO[str]:
    encoding = _encoding(stream)
    stream.seek(0)
    return io.TextIOWrapper(stream, encoding)


def _encoding(stream: IO[bytes]) -> str:
    start = stream.read(4)
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return encoding
    if start[1:2] == b"\0":
        return "utf-16-le"
    if start[:1] == b"\0":
        return "utf-16-be"
    stream.seek(0)
    return _eight_bit(stream)


def _eight_bit(stream: IO[bytes]) -> str:
    """UTF-8, or Windows-1252 if no part of the file is UTF-8 and it reads as a Western language."""
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    line, first_bad, western = 1, None, True
    while True:
        chunk = stream.read(_CHUNK)
        text = decoder.decode(chunk, final=not chunk)
        if not text.isascii():
            western = western and not _NOT_WESTERN.search(text)
            if first_bad is None and (bad := _BAD_BYTE.search(text)):
                first_bad = line + text.count("\n", 0, bad.start())
        if first_bad and not western:
            raise InputError(f"line {first_bad}: this is not UTF-8 text. Save the file as UTF-8.")
        if not chunk:
            return "cp1252" if first_bad else "utf-8-sig"
        line += text.count("\n")
