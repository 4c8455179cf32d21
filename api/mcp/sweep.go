package mcp

func sweepTools() []tool { return nil }
