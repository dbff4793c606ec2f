"""Who may use a server, which scopes they may reach, and how much they may send.

The command line imports this module at start-up, so it must not import a web framework.
"""

import re
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bethink import BethinkError, InputError, Key, Memory

DEFAULT_PORT = 8765
DEFAULT_RATE = 6000  # requests a minute
MAX_BODY_BYTES = 16_000_000
MAX_BODY_VALUES = 250_000
MAX_UPLOAD_BYTES = 2_000_000_000
MAX_HEAD_BYTES = 64_000  # the URL and the headers together
MAX_ARGUMENT_ITEMS = 10_000
MAX_ALSO_SCOPES = 16

_MAX_TRACKED_CALLERS = 10_000
_HOST = re.compile(r"(?:\[(?P<ipv6>[\da-f:.]+)\]|(?P<name>[\w.-]+))(?::\d{1,5})?")


class ForbiddenError(BethinkError):
    """The caller's key does not allow the request."""


@dataclass(frozen=True)
class Access:
    """What one caller may do. Every request gets its `Memory` from `open`."""

    memory: Memory
    """The server's memory, on its default scope."""
    key: Key | None = None
    """The caller's key. It is None on a server without keys, where everything is allowed."""

    @property
    def scopes(self) -> Sequence[str] | None:
        """Return the scopes that the caller may use, or None for all of them."""
        return None if self.key is None else self.key.scopes

    @property
    def can_write(self) -> bool:
        """Return whether the caller may make changes."""
        return self.key is None or self.key.write

    def allows(self, scope: str) -> bool:
        """Return whether the caller may use the scope."""
        return self.scopes is None or scope in self.scopes

    def open(self, scope: str | None, *, write: bool, also: Iterable[str] = ()) -> Memory:
        """Return the memory of a scope, if the key allows that scope and all those in `also`.

        Without a name, the scope is the key's only one, or else the server's. The
        `ForbiddenError` does not reveal whether a scope exists.
        """
        memory = self.memory.scoped(self._default_scope() if scope is None else scope)
        others = [memory.scoped(name).scope for name in also]
        for name in [memory.scope, *others]:
            if not self.allows(name):
                raise ForbiddenError(
                    f"This key is not for the scope {name!r:.80}. Use another key."
                )
        if write and not self.can_write:
            raise ForbiddenError("This key only reads. Use one that was created with --write.")
        return memory

    def require_all_scopes(self, named_scope: str | None) -> None:
        """Check a request for `all_scopes`, which needs a key for all and must name no scope."""
        if self.scopes is not None:
            raise ForbiddenError("This key is not for all scopes. Leave out all_scopes.")
        if named_scope is not None:
            raise InputError("Pass either a scope or all_scopes, but not both.")

    def _default_scope(self) -> str:
        return self.scopes[0] if self.scopes and len(self.scopes) == 1 else self.memory.scope


@dataclass(frozen=True, kw_only=True)
class Policy:
    """The settings that decide whom a server answers, and how often."""

    loopback: bool = True
    """Whether only this machine can connect."""
    require_keys: bool = False
    hosts: Sequence[str] = ()
    """The host names under which a proxy forwards requests."""
    rate: int = DEFAULT_RATE
    """Requests a minute for each key, or for each address without a key. 0 means no limit."""

    def __post_init__(self) -> None:
        for host in self.hosts:
            if not host_name(host):
                raise InputError(
                    f"Expected a host name such as memory.example, but got {host!r:.80}."
                )

    @property
    def needs_keys(self) -> bool:
        """Return whether every request must carry a key."""
        return self.require_keys or bool(self.hosts) or not self.loopback


class RateLimiter:
    """A token bucket for each caller, which holds a minute's requests and refills in a minute."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._capacity = per_minute
        self._clock = clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def acquire(self, caller: str) -> float:
        """Count one request and return 0, or return the seconds until one will be allowed."""
        if not self._capacity:
            return 0
        now, per_second = self._clock(), self._capacity / 60
        tokens, updated = self._buckets.pop(caller, (self._capacity, now))
        tokens = min(tokens + (now - updated) * per_second, self._capacity)
        self._buckets[caller] = (tokens - 1 if tokens >= 1 else tokens, now)
        if len(self._buckets) > _MAX_TRACKED_CALLERS:
            self._buckets.popitem(last=False)
        return max(1 - tokens, 0) / per_second


def host_name(host: str) -> str:
    """Return a host in lower case without its port, or "" if it is malformed."""
    match = _HOST.fullmatch(host.lower())
    if match is None:
        return ""
    return match["ipv6"] or match["name"]
