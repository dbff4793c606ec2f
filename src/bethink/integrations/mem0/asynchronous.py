"""mem0's `AsyncMemory`."""

from typing import Self

from bethink.asynchronous import offloaded
from bethink.integrations.mem0.memory import Memory, Store


class AsyncMemory:
    """Each call of `Memory`, run in a thread. As in mem0, `close` is not awaited."""

    def __init__(self, config: object = None, *, store: Store | None = None) -> None:
        self.sync = Memory(config, store=store)

    @classmethod
    def from_config(cls, config_dict: object, *, store: Store | None = None) -> Self:
        return cls(config_dict, store=store)

    add = offloaded(Memory.add)
    search = offloaded(Memory.search)
    get = offloaded(Memory.get)
    get_all = offloaded(Memory.get_all)
    update = offloaded(Memory.update)
    delete = offloaded(Memory.delete)
    forget = offloaded(Memory.forget)
    delete_all = offloaded(Memory.delete_all)
    history = offloaded(Memory.history)
    reset = offloaded(Memory.reset)

    @property
    def collection(self) -> str:
        return self.sync.collection

    def close(self) -> None:
        self.sync.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.close()
