package mcp

import (
	"context"
	"reflect"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/service"
)

// An agent reads a short history unless it asks for more.
const briefPoints = 5

type monitorArguments struct {
	Action    string `json:"action" enum:"create,list,get,change,run,history,delete"`
	MonitorID string `json:"monitor_id" doc:"The id that create answered with"`
	monitor.RawRequest
	monitor.RunRequest
	monitor.HistoryQuery
	RequestKey string `json:"request_key" doc:"Creating or running again with the same key does it only once"`
}

func monitorTools() []tool {
	t := newTool("monitor", "Sweep on a cron schedule; alert when a page gets slower.",
		shape{
			docs: map[string]string{"plan": "sweep's fields"}, required: []string{"action"},
			only: map[string]string{"": "action monitor_id plan schedule webhook_url paused label"},
		}, runMonitor)
	t.usesSession = func(map[string]any) bool { return false }
	return []tool{t}
}

func runMonitor(ctx context.Context, s *service.Farm, in monitorArguments) (*sdk.CallToolResult, error) {
	monitors, id := s.Monitors, in.MonitorID
	req, _, err := in.Parse()
	if err != nil {
		return nil, err
	}
	act, known := map[string]func() (*sdk.CallToolResult, error){
		"create": func() (*sdk.CallToolResult, error) { return reply(monitors.Create(ctx, req, in.RequestKey)) },
		"list": func() (*sdk.CallToolResult, error) {
			return reply(monitors.List(ctx, farm.PageRequest{Limit: in.Limit, Cursor: in.Cursor}))
		},
		"get":     func() (*sdk.CallToolResult, error) { return reply(monitors.Get(ctx, id)) },
		"change":  func() (*sdk.CallToolResult, error) { return reply(monitors.Change(ctx, id, req)) },
		"run":     func() (*sdk.CallToolResult, error) { return reply(monitors.Run(ctx, id, in.RunRequest, in.RequestKey)) },
		"history": func() (*sdk.CallToolResult, error) { return reply(briefHistory(ctx, s, id, in.HistoryQuery)) },
		"delete": func() (*sdk.CallToolResult, error) {
			return reply(map[string]string{"deleted": id}, monitors.Delete(ctx, id))
		},
	}[in.Action]
	switch {
	case !known:
		return nil, farm.Invalid("unknown action %.80q", in.Action).WithHint("%s", farm.Suggest(in.Action, farm.Fields(reflect.TypeOf(in))[0].Enum))
	case id == "" && in.Action != "create" && in.Action != "list":
		return nil, farm.Invalid("monitor_id is missing").WithHint("Pass the id that create or list answered with.")
	}
	return act()
}

// briefHistory has the newest changes, but unless it is asked for more only a few points, of LCP.
func briefHistory(ctx context.Context, s *service.Farm, id string, query monitor.HistoryQuery) (any, error) {
	const briefChanges = 10
	var out struct {
		monitor.History
		Hint string `json:"hint,omitempty"`
	}
	if len(query.Metrics) == 0 {
		query.Metrics = []string{farm.MetricLCP}
	}
	h, err := s.Monitors.History(ctx, id, query)
	out.History = h
	if query.Limit == 0 {
		out.Points, out.Changes = h.Points[max(0, len(h.Points)-briefPoints):], h.Changes[max(0, len(h.Changes)-briefChanges):]
		out.Cursor, out.Hint = "", "These are the newest. For more give limit, days, metrics or url."
	}
	return out, err
}
