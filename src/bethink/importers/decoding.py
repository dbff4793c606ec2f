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
_UTF_8, _WESTERN = "utf-8-sig", "cp1252"
_CODE_PAGES = ["cp874", "cp932", "cp949", "gb18030", "big5", *(f"cp{n}" for n in range(1250, 1258))]
_BAD_BYTES = re.compile("[\udc80-\udcff]+")
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x19\x1c-\x1f]")
_SAMPLE = 50_000  # bytes of the lines that are not ASCII


def text_of(stream: IO[bytes], encoding: str | None = None) -> IO[str]:
    encoding = encoding or encoding_of(stream)
    stream.seek(0)
    # UTF-8 has been checked, all but its last letter, which a live log may have half written.
    return io.TextIOWrapper(stream, encoding, "replace" if encoding == _UTF_8 else "strict")


def encoding_of(stream: IO[bytes], code_page: str | None = None) -> str:
    """A `code_page` counts only for a file that is not Unicode."""
    stream.seek(0)
    if wide := _wide(stream.read(512)):
        return wide
    stream.seek(0)
    return _eight_bit(stream, code_page)


def is_unicode(encoding: str) -> bool:
    return encoding.startswith("utf")


def is_binary(stream: IO[bytes]) -> bool:
    start = stream.read(4096)
    if encoding := _wide(start):
        start = start.decode(encoding, "replace").encode(errors="replace")
    return start.startswith(b"%PDF-") or len(_CONTROL.findall(start)) * 30 > len(start)


def checked(name: object) -> str:
    try:
        return codecs.lookup(io.TextIOWrapper(io.BytesIO(), str(name)).encoding).name
    except (LookupError, ValueError):
        raise InputError(f"{name!r:.40} is no encoding. Use a name such as cp1250.") from None


def _wide(start: bytes) -> str | None:
    """UTF-16 with no mark shows in its line ends, digits and spaces."""
    if marked := next((name for mark, name in _MARKS.items() if start.startswith(mark)), None):
        return marked
    even, odd = start[::2].count(0), start[1::2].count(0)
    if max(even, odd) * 16 > len(start):
        return "utf-16-le" if odd >= even else "utf-16-be"
    return None


def _eight_bit(stream: IO[bytes], code_page: str | None) -> str:
    decoder = codecs.getincrementaldecoder("utf-8")("surrogateescape")
    line, first_bad, good, bad, sample = 1, 0, 0, 0, b""
    while len(sample) < _SAMPLE and ((chunk := stream.read(_CHUNK)) or decoder.getstate()[0]):
        if not chunk and not bad and (good or decoder.getstate()[0][1:]):
            break
        text = decoder.decode(chunk, final=not chunk)
        if not text.isascii():
            sound = _BAD_BYTES.sub("", text)
            good += len(sound) - len(sound.encode("ascii", "ignore"))
            bad += len(text) - len(sound)
            if found := _BAD_BYTES.search(text):
                first_bad = first_bad or line + text.count("\n", 0, found.start())
                lines = text.encode(errors="surrogateescape").splitlines(keepends=True)
                sample += b"".join(each for each in lines if not each.isascii())
        line += text.count("\n")
    if not bad:
        return _UTF_8
    # In a code page few bytes pass for UTF-8. Where many do, this is UTF-8 with a fault.
    if guess := code_page or (good < bad and _guess(sample)):
        return guess
    raise InputError(
        f"line {first_bad}: this is not UTF-8 text. Save the file as UTF-8, or name its "
        "code page with --encoding."
    )


def _guess(sample: bytes) -> str | None:
    """A few accents look alike in several code pages, and the Western one is the commonest."""
    import chardet  # late, since few files need it

    guesses = chardet.detect_all(sample, ignore_threshold=True, include_encodings=_CODE_PAGES)
    odds = {checked(e["encoding"]): e["confidence"] for e in guesses if e["encoding"]}
    return max(odds, key=lambda name: odds[name] * (2 if name == _WESTERN else 1), default=None)
