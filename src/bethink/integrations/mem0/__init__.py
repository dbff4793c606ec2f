"""The API of mem0 on top of a bethink store. mem0 itself does not need to be installed."""

from bethink.integrations.mem0.memory import AsyncMemory, Memory

__all__ = ["AsyncMemory", "Memory"]
