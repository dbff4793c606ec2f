"""A peer as a system for `bethink eval`."""

import atexit
from contextlib import ExitStack
from datetime import datetime

from benchmarks.peers import hosting
from benchmarks.peers.hosting import Guest
from benchmarks.peers.packing import ENOUGH, Passages
from benchmarks.peers.peers import Peer
from bethink import Message
from bethink.evaluation.systems import SystemSetting

_guests: dict[str, Guest] = {}  # a peer takes long to start, so one process serves every history
_running = ExitStack()


@atexit.register
def dismiss() -> None:
    """End the peers' processes."""
    _guests.clear()
    _running.close()


class Visitor:
    """It is asked each question once, whatever the number of budgets."""

    def __init__(self, peer: Peer, setting: SystemSetting) -> None:
        if (key := repr((peer.name, peer.options, peer.variables))) not in _guests:
            _guests[key] = _running.enter_context(hosting.running(peer))
        self._peer, self._guest, self._count = peer, _guests[key], setting.count_tokens
        self._guest.open()
        self._rankings: dict[str, list[int]] = {}
        self.wanted = ENOUGH
        """How many items it is asked for."""
        self.seconds = 0.0
        """Of the peer's latest call, in its own process."""

    def add_many(self, messages: list[Message]) -> None:
        self._passages = Passages(messages, words=self._peer.words)
        _, self.seconds = self._guest.call("add", items=self._passages.items())

    def recall(self, query: str, *, budget: int, now: datetime) -> str:
        if query not in self._rankings:
            self._rankings[query], self.seconds = self._guest.call(
                "search", query=query, count=self.wanted, now=now.isoformat()
            )
        return self._passages.packed(self._rankings[query], budget, self._count)
