"""The MCP door: a few tools, over stdio and over streamable HTTP."""
