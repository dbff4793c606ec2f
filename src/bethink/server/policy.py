"""Whom a server answers, and how much."""

from collections.abc import Sequence
from dataclasses import dataclass

DEFAULT_PORT = 8765
DEFAULT_RATE = 6000
MOST_BODY_BYTES = 16_000_000
MOST_ALSO = 16


@dataclass(frozen=True, kw_only=True)
class Policy:
    loopback: bool = True
    """Whether only this machine can connect."""
    require_keys: bool = False
    hosts: Sequence[str] = ()
    """The names under which a proxy passes requests on."""
    rate: int = DEFAULT_RATE
    """Requests a minute for each key, or without one for each address. 0 is no limit."""

    @property
    def needs_keys(self) -> bool:
        return self.require_keys or bool(self.hosts) or not self.loopback
