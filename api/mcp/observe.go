package mcp

import (
	"context"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/service"
)

type observeArguments struct {
	What      string `json:"what" enum:"snapshot,text,screenshot,pdf,tabs,logs,errors,network_waterfall,network_body,har,vitals,performance,storage,actions,downloads,job"`
	SessionID string `json:"session_id"`
	farm.ObserveOptions
	JobID string `json:"job_id"`
}

func observeTools() []tool {
	observe := newTool("observe",
		"Read the page (snapshot gives refs) or what the session has recorded since it began. pdf, har and downloads give artifacts. job polls job_id.",
		shape{
			docs: map[string]string{
				"target": "Ref or CSS selector; or a request id (r12) for its headers or body", "query": "Only what contains this text",
				"cursor": "Next page", "after": "Only newer log or request numbers", "max_chars": "Default 12000, up to 40000",
				"bodies": "In the har", "labels": "Draw refs on the screenshot", "secrets": "Do not redact cookies and credentials",
			},
			required: []string{"what"},
		}, runObserve)
	observe.polls = func(arguments map[string]any) bool { return arguments["what"] == "job" }
	observe.usesSession = func(arguments map[string]any) bool { return !observe.polls(arguments) }
	return []tool{observe}
}

func runObserve(ctx context.Context, s *service.Farm, in observeArguments) (*sdk.CallToolResult, error) {
	if in.What == "job" {
		return pollJob(ctx, s, in.JobID)
	}
	if in.JobID != "" {
		return nil, farm.Invalid("job_id does not apply to %.40s", in.What).WithHint(`Poll a job with {"what": "job"}.`)
	}
	if err := needSession(in.SessionID); err != nil {
		return nil, err
	}
	seen, err := s.Drive.Observe(ctx, in.SessionID, farm.ObserveRequest{What: in.What, ObserveOptions: in.ObserveOptions})
	if err != nil {
		return nil, err
	}
	result := text(seen.String())
	if seen.Image != nil {
		result.Content = append([]sdk.Content{&sdk.ImageContent{Data: seen.Image.Data, MIMEType: seen.Image.ContentType}}, result.Content...)
	}
	return result, nil
}
