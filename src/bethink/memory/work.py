"""What bethink's own adapters need of a `Memory`'s engine. It is not public."""

from bethink.memory import Memory
from bethink.memory.handle import Handle
from bethink.storage.backlog import Backlog, counted
from bethink.working.records import Status


def advance(memory: Handle, limit: int) -> Status:
    """Do the local work of so many messages. Even for none, the scope's encoder is taken up."""
    memory._engine.advance(memory.scope, limit)
    return memory._engine.status(memory.scope)


def backlog(memory: Handle) -> list[Backlog]:
    """The jobs of every scope, counted by kind."""
    return counted(memory._engine.database, memory._engine.drained)


def scratch(memory: Handle) -> Memory:
    """Open an empty, temporary store that ranks as this one does."""
    return Memory(":memory:", **memory._engine.scratch_options())
