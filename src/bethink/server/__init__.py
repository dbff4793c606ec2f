"""The doors that other processes come through: MCP and REST."""
