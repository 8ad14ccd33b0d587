"""`bus mcp`: the bus as MCP tools, for clients that have no hooks or shell."""
