"""Notice that something in a scope was destroyed, by any process, so that no cache outlives it."""

from collections.abc import Callable

from bethink.storage.transaction import Transaction, era

_MOST_WATCHED = 100_000  # scopes


class Watch:
    def __init__(self) -> None:
        self.listeners: list[Callable[[str | None], None]] = []
        """Each is given the scope, or None where no one scope is meant."""
        self._eras: dict[int, str] = {}  # by the hash of a name, which may itself be erased

    def seeing(self, tx: Transaction) -> Transaction:
        if len(self._eras) >= _MOST_WATCHED:
            self._eras = {}
            self.announce(None)
        key, now = hash(tx.scope), era(tx.head.epoch)
        before, self._eras[key] = self._eras.get(key), now
        if before and before != now:
            self.announce(tx.scope)
        return tx

    def announce(self, scope: str | None) -> None:
        for listener in self.listeners:
            listener(scope)
