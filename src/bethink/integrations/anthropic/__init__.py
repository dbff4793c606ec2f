"""A backend for Anthropic's memory tool that stores Claude's files as bethink messages."""

from bethink.errors import requiring_extra

with requiring_extra("anthropic"):
    from bethink.integrations.anthropic.memory_tool import AsyncMemoryTool, MemoryTool

__all__ = ["AsyncMemoryTool", "MemoryTool"]
