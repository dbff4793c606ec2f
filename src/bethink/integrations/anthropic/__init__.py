"""bethink behind Anthropic's memory tool."""

from bethink.errors import needing

with needing("anthropic"):
    from bethink.integrations.anthropic.tools import AsyncMemoryTool, MemoryTool

__all__ = ["AsyncMemoryTool", "MemoryTool"]
