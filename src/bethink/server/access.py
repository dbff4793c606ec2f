"""Which scopes a caller reaches. Every request gets its `Memory` from here."""

import re
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from bethink import BethinkError, InputError, Key, Memory

# MERGED server/access: Which scopes a caller reaches. Every request gets its `Memory` from here.


class ForbiddenError(BethinkError):
    """The caller's key does not allow it."""


@dataclass(frozen=True)
class Access:
    memory: Memory
    """On the server's own scope."""
    key: Key | None = None
    """None on a server that needs none, which allows everything."""

    @property
    def scopes(self) -> Sequence[str] | None:
        """None is every scope."""
        return None if self.key is None else self.key.scopes

    @property
    def writes(self) -> bool:
        return self.key is None or self.key.write

    def reaches(self, scope: str) -> bool:
        return self.scopes is None or scope in self.scopes

    def open(self, scope: str | None, *, write: bool, also: Iterable[str] = ()) -> Memory:
        """A refusal does not say whether the scope exists."""
        memory = self.memory.scoped(self._default() if scope is None else scope)
        for name in (each.scope for each in (memory, *map(memory.scoped, also))):
            if not self.reaches(name):
                raise ForbiddenError(f"This key is not for the scope {name!r:.80}. Use another.")
        if write and not self.writes:
            raise ForbiddenError("This key only reads. Use one that was created with --write.")
        return memory

    def require_all(self, named: str | None) -> None:
        if self.scopes is not None:
            raise ForbiddenError("This key is not for all scopes. Leave out all_scopes.")
        if named is not None:
            raise InputError("Ask for one scope or for all_scopes, and not for both.")

    def _default(self) -> str:
        """A key that has one scope need not name it."""
        return self.scopes[0] if self.scopes and len(self.scopes) == 1 else self.memory.scope


# MERGED server/policy: Whom a server answers, and how much.

DEFAULT_PORT = 8765
DEFAULT_RATE = 6000
MAX_BODY_BYTES = 16_000_000
MAX_BODY_VALUES = 250_000
MAX_UPLOAD_BYTES = 2_000_000_000
MAX_HEAD_BYTES = 64_000
MAX_LISTED = 10_000
MAX_ALSO = 16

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


# MERGED server/rates: How many requests each caller may still make.

_MAX_CALLERS = 10_000


class Rates:
    """A bucket for each caller, which holds a minute's requests and fills again over a minute."""

    def __init__(self, per_minute: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._most = per_minute
        self._clock = clock
        self._buckets: OrderedDict[str, tuple[float, float]] = OrderedDict()

    def wait(self, caller: str) -> float:
        """Count one request and give 0, or give the seconds until one is allowed."""
        if not self._most:
            return 0
        now, per_second = self._clock(), self._most / 60
        left, then = self._buckets.pop(caller, (self._most, now))
        left = min(left + (now - then) * per_second, self._most)
        self._buckets[caller] = (left - 1 if left >= 1 else left, now)
        if len(self._buckets) > _MAX_CALLERS:
            self._buckets.popitem(last=False)
        return max(1 - left, 0) / per_second
