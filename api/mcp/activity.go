package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm/service"
)

// verbForm fits the actions of tools, and keeps other text out of the activity log.
var verbForm = regexp.MustCompile(`^[a-z_]{1,20}$`)

// logActivity records a call: the tool, its action, and what it acted on or made.
func (t tool) logActivity(ctx context.Context, s *service.Farm, req *sdk.CallToolRequest, result *sdk.CallToolResult) {
	var asked struct {
		Action, What string
		Session      string `json:"session_id"`
		Sweep        string `json:"sweep_id"`
		Job          string `json:"job_id"`
		Monitor      string `json:"monitor_id"`
	}
	var answered struct{ ID, Error string }
	_ = json.Unmarshal(req.Params.Arguments, &asked) // the tool itself has reported bad ones
	target := cmp.Or(asked.Session, asked.Sweep, asked.Job, asked.Monitor)
	if result.IsError || target == "" {
		decodeReply(result, &answered)
	}
	if !result.IsError {
		answered.Error = ""
	}
	verb := cmp.Or(asked.Action, asked.What)
	if !verbForm.MatchString(verb) {
		verb = ""
	}
	s.Activity.Log(ctx, strings.TrimSpace("MCP "+t.Name+" "+verb), cmp.Or(target, answered.ID), answered.Error)
}
