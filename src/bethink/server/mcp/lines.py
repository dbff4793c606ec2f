"""A client's lines, held to the limits of a request. The SDK would read a line of any length."""

import json
import re
from collections.abc import Iterator
from typing import IO

from mcp import types

from bethink import InputError, limits
from bethink.server.policy import MOST_BODY_BYTES, MOST_BODY_VALUES

_EDGE = 1000  # bytes at either end of a line
_PIECE = 1 << 20
_ID = rb'"id"\s*:\s*(0|-?[1-9]\d{0,17}|"[ !#-\[\]-~]*")\s*'
_PLAIN = rb'"\w+"\s*:\s*"[^"\\]*"\s*'
_FIRST = re.compile(rb"\s*\{\s*(?:%s,\s*)*%s," % (_PLAIN, _ID))
_LAST = re.compile(rb",\s*%s(?:,\s*%s)*\}\s*\Z" % (_ID, _PLAIN))


def read(stream: IO[bytes]) -> Iterator[str | types.JSONRPCError]:
    """Each line, or the reply that refuses it."""
    while line := stream.readline(MOST_BODY_BYTES + 1):
        try:
            yield _checked(line)
        except InputError as error:
            # Clients write the id before the arguments or after them, and wait for its reply.
            if first := _FIRST.match(line[:_EDGE]):
                yield _refusal(error, first)
            end = _pass_over(stream, line)
            if not first:
                yield _refusal(error, _LAST.search(end))


def _checked(line: bytes) -> str:
    if len(line) > MOST_BODY_BYTES and not line.endswith(b"\n"):
        raise InputError(f"The request is over {MOST_BODY_BYTES // 10**6} MB. Send it in several.")
    text = line.decode(errors="replace")
    limits.check_json("The request", text, MOST_BODY_VALUES)
    return text


def _pass_over(stream: IO[bytes], begun: bytes) -> bytes:
    """The rest of the line. Gives its end."""
    end = begun[-_EDGE:]
    while not end.endswith(b"\n") and (piece := stream.readline(_PIECE)):
        end = (end + piece)[-_EDGE:]
    return end


def _refusal(error: InputError, id: re.Match[bytes] | None) -> types.JSONRPCError:
    told = types.ErrorData(code=types.INVALID_REQUEST, message=str(error))
    return types.JSONRPCError(jsonrpc="2.0", id=json.loads(id[1]) if id else None, error=told)
