package mcp

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/audit"
	"slowlane/farm/experiment/lab"
	"slowlane/farm/job"
	"slowlane/farm/service"
)

const auditTool = "runPerformanceAudit"

type auditArguments struct {
	farm.StartAuditRequest
	RequestKey string `json:"request_key" doc:"Asking again with the same key returns the same audit"`
}

func auditTools() []tool {
	audit := newTool(auditTool,
		"Measure a page: score, LCP, CLS, TBT, causes, slow functions, what to fix first. "+
			"With a session: its current page, under its login and conditions. With only url: a fresh browser, by default mobile, Slow 4G, 4x CPU.",
		shape{
			docs: map[string]string{
				"network": "As in configure, whose other conditions apply too", "device": deviceDoc,
				"runs": "1 to 25; the median", "headers": "Any; and more, as in session", "expect": "Else it is a wrong_page", "steps": "As in interact; timed",
			},
			only: map[string]string{"steps": briefStep, "headers": "Authorization"}, plain: []string{"steps.action"},
			hidden: slices.Concat([]string{
				"wait_s", "viewport", "geolocation", "user_agent", "locale", "timezone", "color_scheme", "expect.allow_failed", "expect.ignore_requests",
				"outages", "source_maps", "filmstrip", "tab_id", "custom_network", "cpu_engine", "network_engine", "cpu_tier",
			}, rareConditions, rareSiteOptions, siteOptions),
		}, runAudit)
	audit.usesSession = func(arguments map[string]any) bool { return arguments["url"] == nil || arguments["url"] == "" }
	// An audit is a job already, and a durable one outlives this process.
	audit.polls = func(map[string]any) bool { return true }
	return []tool{audit}
}

func runAudit(ctx context.Context, s *service.Farm, in auditArguments) (*sdk.CallToolResult, error) {
	in.WaitS = new(min(*cmp.Or(in.WaitS, new(patience.Seconds())), patience.Seconds()))
	audit, err := s.Audits.Start(ctx, in.StartAuditRequest, in.RequestKey)
	if err != nil {
		return nil, err
	}
	result, err := auditReply(audit)
	if err != nil {
		return nil, err
	}
	return withNote(result, defaultsNote(in.StartAuditRequest)), nil
}

// defaultsNote says which parts of its conditions a URL's audit took from the defaults.
func defaultsNote(req farm.StartAuditRequest) string {
	var parts []string
	if req.Device == "" {
		parts = append(parts, "device")
	}
	if req.Network == "" && req.CustomNetwork == nil {
		parts = append(parts, "network")
	}
	if req.CPURate == nil && req.CPUTier == "" {
		parts = append(parts, "cpu_rate")
	}
	if req.SessionID != "" || len(parts) == 0 {
		return ""
	}
	return "The audit's defaults were used for: " + strings.Join(parts, ", ") + ". Name others, or pass session_id for a session's conditions and login."
}

// auditReply merges the metadata and the report into one object, which starts with what decides whether to trust the rest.
func auditReply(a farm.Audit) (*sdk.CallToolResult, error) {
	switch {
	case a.Failure != nil:
		return nil, a.Failure
	case !a.Finished():
		return stillRunning(&job.Record{ID: a.ID, State: a.State, Progress: *a.Progress})
	}
	return reply(struct {
		Problems      []farm.Problem `json:"problems,omitempty"`
		ID            string         `json:"id"`
		FinalURL      string         `json:"final_url"`
		MeasuredUnder string         `json:"measured_under"`
		Warnings      []string       `json:"warnings,omitempty"`
		Retention     string         `json:"retention,omitempty"`
		*farm.AuditMetadata
		*farm.AuditReport
	}{a.Report.Problems, a.ID, a.Metadata.FinalURL, a.Metadata.Conditions.String(), a.Report.Warnings, a.Retention, a.Metadata, a.Report}, nil)
}

// durableJobReply answers for a finished job that holds no tool's reply.
func durableJobReply(ctx context.Context, s *service.Farm, j *job.Record) (*sdk.CallToolResult, error) {
	switch j.Kind {
	case audit.JobKind:
		return auditReply(s.Audits.View(ctx, j))
	case audit.RecordKind:
		return recordingReply(s.Recorder.Get(ctx, j.ID, farm.AuditQuery{}))
	case lab.JobKind:
		return experimentReply(s.Lab.View(ctx, j), nil)
	}
	return nil, farm.Invalid("%.80q is not the job of a tool", j.ID).WithHint("Pass the job_id that a call answered with.")
}
