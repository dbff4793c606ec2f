"""The servers through which other processes use a memory: REST, MCP and the inspector."""
