"""mem0's calls and shapes over a bethink store. It does not need mem0."""

from bethink.integrations.mem0.memory import AsyncMemory, Memory

__all__ = ["AsyncMemory", "Memory"]
