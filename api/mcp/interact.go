package mcp

func interactTools() []tool { return nil }
