"""How many requests each caller may still make."""

import time
from collections import OrderedDict
from collections.abc import Callable

_MOST_CALLERS = 10_000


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
        if len(self._buckets) > _MOST_CALLERS:
            self._buckets.popitem(last=False)
        return max(1 - left, 0) / per_second
