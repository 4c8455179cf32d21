package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
)

func verify(ctx context.Context, s *farm.Service, sessionID string) (*sdk.CallToolResult, error) {
	return reply(s.Verify(ctx, sessionID))
}
