"""Whom a server answers, and how much."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from bethink import InputError

DEFAULT_PORT = 8765
DEFAULT_RATE = 6000
MOST_BODY_BYTES = 16_000_000
MOST_BODY_VALUES = 250_000
MOST_UPLOAD_BYTES = 2_000_000_000
MOST_HEAD_BYTES = 64_000
MOST_LISTED = 10_000
MOST_ALSO = 16

_HOST = re.compile(r"(?:\[(?P<numeric>[\da-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?")


@dataclass(frozen=True, kw_only=True)
class Policy:
    loopback: bool = True
    """Whether only this machine can connect."""
    require_keys: bool = False
    hosts: Sequence[str] = ()
    """The names under which a proxy passes requests on."""
    rate: int = DEFAULT_RATE
    """Requests a minute for each key, or without one for each address. 0 is no limit."""

    def __post_init__(self) -> None:
        for host in self.hosts:
            if not host_name(host):
                raise InputError(f"{host!r:.80} is no host. Give a name such as memory.example.")

    @property
    def needs_keys(self) -> bool:
        return self.require_keys or bool(self.hosts) or not self.loopback


def host_name(host: str) -> str:
    """Without its port. Empty for what is no host."""
    found = _HOST.fullmatch(host.lower())
    return found["numeric"] or found["name"] if found else ""
