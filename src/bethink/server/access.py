"""Which scopes a caller reaches. Every request gets its `Memory` from here."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from bethink import BethinkError, InputError, Key, Memory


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
