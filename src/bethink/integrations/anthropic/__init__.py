"""bethink behind Anthropic's memory tool."""

from bethink.errors import needing

with needing("anthropic"):
    from bethink.integrations.anthropic.memory_tool import AsyncMemoryTool, MemoryTool

__all__ = ["AsyncMemoryTool", "MemoryTool"]
