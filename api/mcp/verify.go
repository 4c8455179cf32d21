package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
)

func verify(context.Context, *farm.Service, string) (*sdk.CallToolResult, error) {
	return nil, farm.Invalid("this build cannot verify")
}
