package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
)

func observeTools() []tool { return nil }

func saveState(context.Context, *farm.Service, string) (*sdk.CallToolResult, error) {
	return nil, farm.Invalid("this build cannot save states")
}
