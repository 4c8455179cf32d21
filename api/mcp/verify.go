package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm/service"
)

func verify(ctx context.Context, s *service.Farm, sessionID string) (*sdk.CallToolResult, error) {
	return reply(s.Drive.Verify(ctx, sessionID))
}
