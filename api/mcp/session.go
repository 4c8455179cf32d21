package mcp

import (
	"context"
	"reflect"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/service"
)

type sessionArguments struct {
	Action    string `json:"action" enum:"open,list,extend,save_state,close"`
	SessionID string `json:"session_id"`
	farm.OpenRequest
	RequestKey string `json:"request_key" doc:"A repeated open or save_state with the same key is done once"`
	Cursor     string `json:"cursor"`
}

type configureArguments struct {
	Action    string `json:"action" enum:"emulate,rules,health,verify"`
	SessionID string `json:"session_id"`
	emulation.Change
	Rules []farm.Rule `json:"rules"`
}

// Descriptions and omissions that the tools which take conditions share.
const (
	networkDoc = "Slow 3G, Fast 3G, Slow 4G, 4G, Fast 4G, Offline, No Throttle"
	deviceDoc  = "mobile, desktop, tablet"
)

var rareConditions = []string{"offline", "jitter_ms", "jitter_seed", "viewport.mobile", "viewport.touch", "geolocation.accuracy_m"}

// rareSiteOptions are accepted, but not listed. slowlane mcp gives the tunnel itself.
var rareSiteOptions = []string{"tunnel_id"}

// siteOptions are only mentioned, since an agent reads every list in every conversation.
var siteOptions = []string{"auth", "ca_cert", "header_hosts", "hosts", "ignore_cert_errors", "rules", "recording_id"}

// briefStep is what a tool lists of a step when it refers to interact for the rest.
const briefStep = "action target value"

// listPage keeps a list of sessions within one reply.
const listPage = 15

func sessionTools() []tool {
	session := newTool("session",
		"Open (lease a fresh Chrome), list, extend by ttl_s, save_state (login; reuse as state_id) or close sessions. "+
			"open also takes all of configure's conditions and rules, headers, auth {username, password}, ca_cert, ignore_cert_errors, hosts, recording_id.",
		shape{
			only:     map[string]string{"": "action session_id url device network cpu_rate ttl_s idle_s state_id video request_key cursor"},
			required: []string{"action"},
		}, runSession)
	session.usesSession = func(arguments map[string]any) bool {
		return arguments["action"] == "extend" || arguments["action"] == "save_state" || arguments["action"] == "close"
	}
	configure := newTool("configure",
		"emulate: change a session's CPU, network and device; omitted fields stay, reset clears all. "+
			"rules: set them, or read their hits. verify: measure what is really delivered. health: workers, queue and conditions.",
		shape{
			docs: map[string]string{
				"network": networkDoc, "device": deviceDoc, "cpu_rate": "Slowdown, 1 to 6", "custom_network": "bytes/s and ms", "tab_id": "This tab only",
				"network_engine": "link has real handshakes",
				"rules": "match (URL with *, or third-party) and one of block, hang, delay_ms, fail_percent, " +
					"respond {status, headers, body}, replace [{find, with}], set_headers",
			},
			only:   map[string]string{"rules": "match block"},
			hidden: append([]string{"outages", "cpu_engine", "geolocation", "user_agent"}, rareConditions...), required: []string{"action"},
		}, runConfigure)
	configure.usesSession = func(arguments map[string]any) bool {
		return arguments["action"] == "emulate" || arguments["action"] == "rules" || arguments["action"] == "verify"
	}
	return []tool{session, configure}
}

// checkAction refuses an unknown action, and any set field that the action
// would ignore. takes gives each action's fields; nil is all of them.
func checkAction(arguments any, action string, takes map[string][]string) error {
	v := reflect.ValueOf(arguments)
	fields, known := takes[action]
	if !known {
		return farm.Invalid("unknown action %.80q", action).WithHint("%s", farm.Suggest(action, farm.Fields(v.Type())[0].Enum))
	}
	for _, f := range reflect.VisibleFields(v.Type()) {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		given := name != "" && name != "action" && !v.FieldByIndex(f.Index).IsZero()
		if given && fields != nil && !slices.Contains(fields, name) {
			return farm.Invalid("%s does not go with the action %s", name, action).WithHint("It takes: %s.", strings.Join(fields, ", "))
		}
	}
	return nil
}

func runSession(ctx context.Context, s *service.Farm, in sessionArguments) (*sdk.CallToolResult, error) {
	if err := checkAction(in, in.Action, map[string][]string{
		"open": nil, "list": {"cursor", "session_id"}, "extend": {"session_id", "ttl_s"}, "save_state": {"session_id", "request_key"}, "close": {"session_id"},
	}); err != nil {
		return nil, err
	}
	switch in.Action {
	case "open":
		// The caller must learn the session's id, so this call never becomes a job.
		if most := pollFor.Seconds(); in.WaitS != nil && *in.WaitS > most {
			in.WaitS = &most
		}
		return reply(s.Sessions.Open(ctx, in.OpenRequest, in.RequestKey))
	case "list":
		return reply(s.Sessions.List(ctx, farm.ListRequest{Limit: listPage, Cursor: in.Cursor}))
	}
	if err := needSession(in.SessionID); err != nil {
		return nil, err
	}
	switch in.Action {
	case "extend":
		return reply(s.Sessions.Extend(ctx, in.SessionID, farm.ExtendRequest{TTLS: in.TTLS}))
	case "save_state":
		return reply(s.Drive.SaveState(ctx, in.SessionID, farm.SaveStateRequest{}, in.RequestKey))
	}
	closed, err := s.Sessions.Release(ctx, in.SessionID)
	if err != nil {
		return nil, err
	}
	return reply(struct {
		ID        string            `json:"id"`
		State     string            `json:"state"`
		EndReason string            `json:"end_reason"`
		Videos    map[string]string `json:"videos,omitempty"`
	}{closed.ID, closed.State, closed.EndReason, videosOf(ctx, s, closed)}, nil)
}

// videosOf gives, by their names, the addresses of the videos of a session that has ended.
func videosOf(ctx context.Context, s *service.Farm, closed farm.Session) map[string]string {
	if !closed.Video {
		return nil
	}
	list, _ := s.Files.List(ctx, farm.ListArtifactsRequest{SessionID: closed.ID}) // It has closed all the same.
	urls := map[string]string{}
	for _, file := range list.Artifacts {
		if file.Kind == "video" {
			urls[file.Name] = file.URL
		}
	}
	return urls
}

func runConfigure(ctx context.Context, s *service.Farm, in configureArguments) (*sdk.CallToolResult, error) {
	if err := checkAction(in, in.Action, map[string][]string{"emulate": nil, "rules": {"session_id", "rules"}, "health": {"session_id"}, "verify": {"session_id"}}); err != nil {
		return nil, err
	}
	if in.Action == "emulate" && len(in.Rules) > 0 {
		return nil, farm.Invalid("rules does not go with the action emulate").WithHint("Use the action rules.")
	}
	if in.Action == "health" {
		return reply(briefHealth(ctx, s, in.SessionID))
	}
	if err := needSession(in.SessionID); err != nil {
		return nil, err
	}
	switch {
	case in.Action == "verify":
		return verify(ctx, s, in.SessionID)
	case in.Action == "rules" && in.Rules == nil:
		return reply(s.Drive.Rules(ctx, in.SessionID))
	case in.Action == "rules":
		return reply(s.Drive.SetRules(ctx, in.SessionID, farm.RulesRequest{Rules: in.Rules}))
	}
	return reply(s.Drive.Emulate(ctx, in.SessionID, in.Change))
}

type health struct {
	farm.Health
	OmittedWorkers  int `json:"omitted_workers,omitempty"`
	OmittedSessions int `json:"omitted_sessions,omitempty"`
}

// briefHealth is Health cut to one reply, with the caller's session first.
func briefHealth(ctx context.Context, s *service.Farm, sessionID string) (health, error) {
	const most = 10
	whole, err := s.Sessions.Health(ctx)
	if i := slices.IndexFunc(whole.Sessions, func(h farm.SessionHealth) bool { return h.ID == sessionID }); i > 0 {
		whole.Sessions[0], whole.Sessions[i] = whole.Sessions[i], whole.Sessions[0]
	}
	h := health{whole, max(0, len(whole.Workers)-most), max(0, len(whole.Sessions)-most)}
	h.Workers, h.Hosts, h.Sessions = h.Workers[:min(most, len(h.Workers))], h.Hosts[:min(most, len(h.Hosts))], h.Sessions[:min(most, len(h.Sessions))]
	return h, err
}
