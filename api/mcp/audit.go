package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
)

func auditTools() []tool { return nil }

func durableJobReply(context.Context, *farm.Service, *farm.Job) (*sdk.CallToolResult, error) {
	return nil, farm.Invalid("this build has no audits")
}
