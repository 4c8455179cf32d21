package mcp

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/service"
)

type speculateArguments struct {
	Action    string `json:"action" enum:"fork,commit,discard,steps,observe"`
	SessionID string `json:"session_id"`
	agent.ForkRef
	farm.ForkRequest
	Steps []farm.Step `json:"steps"`

	What     string `json:"what"`
	Target   string `json:"target"`
	Cursor   string `json:"cursor"`
	MaxChars int    `json:"max_chars"`
}

const roundArguments = "branches goal strategy beam_width budget snapshot query commit in again request_key"

// speculateTakes lists what each action reads, beside the ids.
var speculateTakes = map[string]string{
	"fork":    roundArguments + " writes cache prefetch determinism tab_id ttl_s",
	"commit":  "in again snapshot query request_key",
	"discard": "",
	"steps":   "steps tab_id snapshot query max_chars request_key",
	"observe": "what tab_id target query cursor max_chars",
}

func speculateTools() []tool {
	t := newTool("speculate",
		"Unsure which steps are right? fork tries each branch at once on a copy of the page; no write (POST) leaves. "+
			"commit replays the winner, or branch_id, for real, once; a fork with commit: true does both, and is faster. "+
			"discard drops all. With branch_id: steps, observe, fork again.",
		shape{
			docs: map[string]string{
				"branches.steps": "As in interact", "branches.prior": "0 to 1", "goal": "All must hold", "goal.url": "/path/*", "goal.write": "POST /cart*",
				"in": "parent: replay in the forked tab", "what": "As in observe", "writes.allow": "POST /graphql",
			},
			hidden: []string{
				"fork_id", "request_key", "snapshot", "tab_id", "ttl_s", "cache", "prefetch", "target", "max_chars", "branches.writes", "again", "beam_width", "determinism", "cursor", "in",
			},
			only: map[string]string{
				"steps": briefStep, "branches.steps": briefStep, "budget": "parallel steps time_s",
				"writes": "allow unsafe_gets",
			},
			plain: []string{"steps.action", "branches.steps.action"}, required: []string{"action"},
		}, runSpeculate)
	return []tool{t}
}

// check refuses an argument that the action would ignore.
func (in speculateArguments) check() error {
	takes, known := speculateTakes[in.Action]
	if !known {
		return farm.Invalid("action is %.40q", in.Action).WithHint("%s", farm.Suggest(in.Action, slices.Sorted(maps.Keys(speculateTakes))))
	}
	what := in.Action
	if in.Action == "fork" && in.BranchID != "" {
		what, takes = "forking a branch", roundArguments
	}
	members := func(v speculateArguments) (m map[string]json.RawMessage) {
		data, _ := json.Marshal(v) // It was decoded from JSON.
		_ = json.Unmarshal(data, &m)
		return m
	}
	given, unset := members(in), members(speculateArguments{})
	allowed := strings.Fields("action session_id fork_id branch_id " + takes)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if string(given[name]) != string(unset[name]) && !slices.Contains(allowed, name) {
			return farm.Invalid("%s does not apply to %s", name, what).WithHint("It takes: %s.", strings.Join(allowed[1:], ", "))
		}
	}
	return needSession(in.SessionID)
}

func runSpeculate(ctx context.Context, s *service.Farm, in speculateArguments) (*sdk.CallToolResult, error) {
	if err := in.check(); err != nil {
		return nil, err
	}
	switch {
	case in.Action == "commit":
		commit := in.CommitRequest()
		commit.BranchID = in.BranchID
		return stepsNews(s.Drive.Commit(ctx, in.SessionID, in.ForkID, commit))
	case in.Action == "steps":
		return stepsNews(s.Drive.BranchSteps(ctx, in.SessionID, in.ForkRef, farm.StepsRequest{
			Steps: in.Steps, TabID: in.TabID, Query: in.Query, Snapshot: in.Snapshot, MaxChars: in.MaxChars, RequestKey: in.RequestKey,
		}))
	case in.Action == "observe":
		return observeBranch(ctx, s, in)
	case in.Action == "discard":
		return stepsNews(s.Drive.Discard(ctx, in.SessionID, in.ForkRef))
	case in.ForkRef != agent.ForkRef{}:
		return stepsNews(s.Drive.ForkBranch(ctx, in.SessionID, in.ForkRef, in.ForkRound))
	}
	return stepsNews(s.Drive.Fork(ctx, in.SessionID, in.ForkRequest))
}

// stepsNews gives a failure as any other error reads, and then what happened before it.
func stepsNews(done interface {
	Err() error
	News() string
}, err error) (*sdk.CallToolResult, error) {
	if err != nil {
		return nil, err
	}
	if done.Err() == nil {
		return text(done.News()), nil
	}
	result := failure(done.Err())
	result.Content = append(result.Content, &sdk.TextContent{Text: done.News()})
	return result, nil
}

func observeBranch(ctx context.Context, s *service.Farm, in speculateArguments) (*sdk.CallToolResult, error) {
	if in.What == "" {
		in.What = "snapshot"
	}
	seen, err := s.Drive.ObserveBranch(ctx, in.SessionID, in.ForkRef, farm.ObserveRequest{What: in.What, ObserveOptions: farm.ObserveOptions{
		TabID: in.TabID, Target: in.Target, Query: in.Query, Cursor: in.Cursor, MaxChars: in.MaxChars,
	}})
	if err != nil {
		return nil, err
	}
	result := text(seen.String())
	if seen.Image != nil {
		result.Content = append([]sdk.Content{&sdk.ImageContent{Data: seen.Image.Data, MIMEType: seen.Image.ContentType}}, result.Content...)
	}
	return result, nil
}
