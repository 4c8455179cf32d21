package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"reflect"
	"sync"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/artifact"
	"slowlane/farm/report/sweepreport"
	"slowlane/farm/service"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	"slowlane/farm/sweep/runner"
)

type sweepArguments struct {
	Action  string `json:"action" enum:"start,status,report,compare,cancel"`
	SweepID string `json:"sweep_id" doc:"The id that start answered with"`
	BaseID  string `json:"base_id" doc:"For compare: the id of the earlier sweep"`
	sweep.Plan
	Budgets json.RawMessage `json:"budgets"`
	results.CompareOptions
	WaitS      *float64 `json:"wait_s" doc:"Seconds that start and status wait for the end, from 0 to 35; 35 by default"`
	RequestKey string   `json:"request_key" doc:"Starting again with the same key returns the same sweep"`
}

func sweepTools() []tool {
	t := newTool("sweep",
		"Measure urls x devices x networks x cpu_rates x runs in fresh browsers (default mobile, Slow 4G, 4x, 5 runs). "+
			"start and status wait 35 s for the summary; report gives it so far. compare: regressions since base_id.",
		shape{
			docs: map[string]string{
				"users": "Load steps: browsers on the page at once", "steps": "As in interact, after each load; timed",
				"expect": "As in runPerformanceAudit, like headers", "variants": "Compared with the first",
			},
			only: map[string]string{"steps": briefStep, "expect": "text", "variants": "name base_url"}, plain: []string{"steps.action"},
			hidden: append([]string{
				"name", "urls_file", "budgets_file", "custom_networks", "cpu_tiers", "cpu_engine", "network_engine", "user_agent", "locale", "timezone",
				"device", "network", "offline", "custom_network", "cpu_rate", "cpu_tier", "jitter_ms", "jitter_seed", "viewport", "geolocation",
				"color_scheme", "timeout_s", "retries", "per_origin", "concurrency", "audits", "wait_s", "metrics", "alpha", "min_effect_percent", "min_effects", "strict",
				"outages", "tunnel_id", "cache", "compare", "headers",
			}, siteOptions...),
			required: []string{"action"},
		}, runSweep)
	properties := t.InputSchema.(map[string]any)["properties"].(map[string]any)
	properties["budgets"] = map[string]any{
		"type": "object", "description": "Limits on medians, of any metric", "properties": map[string]any{"lcp": map[string]any{"type": "number"}},
	}
	t.usesSession = func(map[string]any) bool { return false }
	// A sweep is durable, and outlives the call that waits for it.
	t.polls = func(arguments map[string]any) bool {
		return arguments["action"] == "start" || arguments["action"] == "status"
	}
	return []tool{t}
}

func runSweep(ctx context.Context, s *service.Farm, in sweepArguments) (*sdk.CallToolResult, error) {
	sweeps := s.Sweeps
	if in.Action == "start" {
		if err := in.readBudgets(); err != nil {
			return nil, err
		}
		if len(in.Variants) > 0 {
			in.Compare = new(in.Or(*cmp.Or(in.Compare, &results.CompareOptions{})))
		}
		started, err := sweeps.Start(ctx, in.Plan, in.RequestKey)
		if err != nil || in.DryRun {
			return reply(started, err)
		}
		defer func() {
			if farm.Cancelled(ctx) {
				_, _ = sweeps.Cancel(context.WithoutCancel(ctx), started.ID, sweep.CancelRequest{}) // nobody is left to tell
			}
		}()
		in.Action, in.SweepID = "status", started.ID
	}
	act, known := map[string]func() (*sdk.CallToolResult, error){
		"status": func() (*sdk.CallToolResult, error) {
			return sweepReply(ctx, sweeps, in.SweepID, min(max(0, *cmp.Or(in.WaitS, new(pollFor.Seconds()))), pollFor.Seconds()), false)
		},
		"report": func() (*sdk.CallToolResult, error) { return sweepReply(ctx, sweeps, in.SweepID, 0, true) },
		"cancel": func() (*sdk.CallToolResult, error) {
			return reply(sweeps.Cancel(ctx, in.SweepID, sweep.CancelRequest{}))
		},
		"compare": func() (*sdk.CallToolResult, error) {
			comparison, err := sweeps.Compare(ctx, in.BaseID, in.SweepID, in.CompareOptions)
			if err != nil && in.BaseID == "" && farm.HasCode(err, farm.CodeInvalidRequest) {
				return nil, farm.Invalid("base_id is missing").WithHint("Give the id of the earlier sweep.")
			} else if err != nil {
				return nil, err
			}
			return text(sweepreport.ComparisonSummary(comparison)), nil
		},
	}[in.Action]
	switch {
	case !known:
		return nil, farm.Invalid("unknown action %.80q", in.Action).WithHint("%s", farm.Suggest(in.Action, farm.Fields(reflect.TypeOf(in))[0].Enum))
	case in.SweepID == "":
		return nil, farm.Invalid("sweep_id is missing").WithHint("Pass the id that start answered with.")
	}
	return act()
}

// readBudgets moves the budgets into the plan. Some clients send them as a string of JSON.
func (in *sweepArguments) readBudgets() (err error) {
	var quoted string
	if json.Unmarshal(in.Budgets, &quoted) == nil {
		in.Budgets = []byte(quoted)
	}
	if len(in.Budgets) > 0 {
		in.Plan.Budgets, err = results.ParseBudgets(in.Budgets)
	}
	return err
}

// sweepReply is a sweep's state, with its summary if it has ended or partial is set.
func sweepReply(ctx context.Context, sweeps *runner.Sweeper, id string, waitS float64, partial bool) (_ *sdk.CallToolResult, err error) {
	var out struct {
		sweep.Sweep
		ResultsURL string `json:"results_url,omitempty"`
		Passed     *bool  `json:"passed,omitempty"`
		Summary    string `json:"summary,omitempty"`
		Hint       string `json:"hint,omitempty"`
	}
	if out.Sweep, err = sweeps.Get(ctx, id, sweep.Query{WaitS: waitS}); err != nil {
		return nil, err
	}
	if !out.Ended() {
		out.Hint = `It goes on. Wait with sweep({"action": "status", "sweep_id": "` + id + `"}).`
	}
	if out.Ended() || partial {
		r, err := sweeps.Results(ctx, id)
		if err != nil {
			return nil, err
		}
		out.Summary, out.Warnings = sweepreport.Summary(r), nil
		if out.State == farm.SweepDone {
			out.Passed = &r.Summary.Passed
		}
		if out.Ended() {
			out.ReportURL, out.ResultsURL = cmp.Or(reportLink(ctx, sweeps, out.Sweep, r, "html"), out.ReportURL), reportLink(ctx, sweeps, out.Sweep, r, "json")
		}
	}
	return reply(out, nil)
}

// reportLink keeps the report of an ended sweep as an artifact, since an agent can open those without a
// token. It is empty if the store refuses.
func reportLink(ctx context.Context, sweeps *runner.Sweeper, s sweep.Sweep, r *results.Results, name string) string {
	format, _ := sweepreport.Lookup(name) // the names are our own
	content, written := io.Pipe()
	var writing sync.WaitGroup
	defer writing.Wait()
	defer content.Close()
	writing.Go(func() { written.CloseWithError(format.Write(written, r)) })
	kept, err := sweeps.Files.Put(ctx, artifact.Meta{
		ID: artifact.KeyedID(fmt.Sprintln(access.CallerOf(ctx).Owner, s.ID, s.EndedAt.UnixMilli(), name)), Kind: name, Name: format.FileName, ContentType: format.ContentType,
	}, content)
	if err != nil {
		sweeps.Logger.Warn("a sweep's report is not kept as a file", "sweep", s.ID, "error", err)
		return ""
	}
	return kept.URL
}
