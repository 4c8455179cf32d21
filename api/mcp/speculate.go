package mcp

func speculateTools() []tool { return nil }
