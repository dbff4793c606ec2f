"""The MCP server, which offers a memory to a model over stdio or streamable HTTP."""
