package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"slowlane/api"
	"slowlane/farm"
	"slowlane/farm/client"
	"slowlane/farm/experiment"
	"slowlane/farm/monitor"
	"slowlane/farm/recording"
	"slowlane/farm/service"
	"slowlane/farm/sweep"
	ft "slowlane/internal/farmtest"
)

// The walk takes the routes from the router and the tools from tools/list. These
// lists are the policy that it holds them to: whatever is not named takes a token.
var (
	publicRoutes = regexp.MustCompile(`^GET /(healthz|readyz|assets/.*|live/:id|\.well-known/.*)$`)
	adminRoutes  = regexp.MustCompile(`^\w+ /(metrics|v1/activity|v1/tokens.*)$`)
	viewRoutes   = regexp.MustCompile(`^GET /v1/(whoami|presets|sessions/:id(/emulation|/live|/observe/:what)?)$`)
	keyRoutes    = regexp.MustCompile(`^(\w+ /v1/sessions/:id(/emulation|/emulation/verify|/extend|/rules|/steps)?|` +
		`GET /v1/sessions/:id/forks(/:fork)?|GET /v1/artifacts/:id|GET /devtools/browser/:id)$`)
)

// walkBodies are tried on every route and tool, so that one gets past its check of the input.
var walkBodies = []string{
	`{}`, `{"steps": [{"action": "reload"}]}`, `{"branches": [{"label": "a", "steps": [{"action": "reload"}]}]}`, `{"branch_id": "b1"}`,
	`{"rules": []}`,
}

// belongings are the ids of one owner's things, by the path segment that comes before such an id.
type belongings map[string]string

// ghosts are ids of the same form that name nothing.
func (b belongings) ghosts() (belongings, *strings.Replacer) {
	ghosts, pairs := belongings{}, []string{}
	for kind, id := range b {
		ghosts[kind] = id[:len(id)-6] + "aaaaaa"
		pairs = append(pairs, ghosts[kind], id)
	}
	return ghosts, strings.NewReplacer(pairs...)
}

func (b belongings) fill(t *testing.T, path string) string {
	parts := strings.Split(path, "/")
	for i, part := range parts {
		switch {
		case part == ":id" && b[parts[i-1]] == "":
			t.Fatalf("the walk owns nothing that %s could name: make one in belongingsOf", path)
		case part == ":id":
			parts[i] = b[parts[i-1]]
		case part == ":what":
			parts[i] = "text"
		case strings.HasPrefix(part, ":") || part == "*":
			parts[i] = "x1"
		}
	}
	return strings.Join(parts, "/")
}

// belongingsOf makes one thing of each kind.
func (l *sharedLab) belongingsOf(t *testing.T, who tenant, s farm.Session) belongings {
	keyed := client.WithIdempotencyKey(t.Context(), "same key")
	b := belongings{"sessions": s.ID, "browser": s.ID, "live": s.ID, "tokens": who.ID}
	b["states"] = mustGet(who.SaveState(keyed, s.ID, farm.SaveStateRequest{}))(t).ID
	audit := l.call(t, who.Secret, "POST", "/v1/audits", `{"url": "`+l.site+`", "cpu_rate": 1, "network": "No Throttle", "wait_s": 110}`, "Idempotency-Key", "same key")
	done := decodeAudit(t, audit.body)
	if done.Report == nil || len(done.Report.Artifacts) < 2 {
		t.Fatalf("the audit gave %.500s", audit.body)
	}
	b["audits"], b["jobs"], b["artifacts"] = done.ID, done.ID, done.Report.Artifacts[0].ID
	for _, file := range done.Report.Artifacts { // The worker sent them with the admin's token.
		wantCode(t, "the owner's own "+file.Kind, l.call(t, who.Secret, "GET", "/v1/artifacts/"+file.ID, ""), "")
	}
	tunnel := mustGet(who.OpenTunnel(keyed, 3000))(t)
	t.Cleanup(tunnel.Close)
	b["tunnels"] = tunnel.ID
	const har = `{"log": {"entries": [{"request": {"method": "GET", "url": "https://shop.example/"}, "response": {"status": 200, "content": {"mimeType": "text/html", "text": "Shop"}}}]}}`
	b["recordings"] = mustGet(who.ImportRecording(keyed, strings.NewReader(har)))(t).ID
	asked := experiment.Request{Request: recording.Request{SiteOptions: farm.SiteOptions{RecordingID: b["recordings"]}, WaitS: new(110.0)}}
	asked.Network, asked.CPURate = "No Throttle", new(1.0)
	b["experiments"] = mustGet(who.StartExperiment(keyed, asked))(t).ID
	watched := sweep.Plan{URLs: []string{l.site}, Networks: []string{"No Throttle"}, CPURates: []float64{1}}
	b["monitors"] = mustGet(who.CreateMonitor(keyed, monitor.Request{Plan: &watched, Settings: monitor.Settings{Schedule: new("@daily"), Paused: new(true)}}))(t).ID
	b["sweeps"] = l.sweep(t, who, 1)
	wantCode(t, "the sweep", l.call(t, who.Secret, "GET", "/v1/sweeps/"+b["sweeps"]+"?wait_s=110", ""), "")
	return b
}

func (l *sharedLab) testWalk(t *testing.T) {
	alice, bob, revoked := l.tenant(t, `{"owner": "Alice"}`), l.tenant(t, `{"owner": "bob", "allow_emulation": true}`), l.tenant(t, `{"owner": "alice"}`)
	s, second := l.lease(t, alice, farm.OpenRequest{URL: l.site}), l.lease(t, alice, farm.OpenRequest{})
	hers, key, view := l.belongingsOf(t, alice, s), keyIn(s.LiveURL), keyIn(s.ViewURL)
	shown := mustGet(revoked.Session(t.Context(), s.ID))(t)
	mustGet(l.RevokeToken(t.Context(), revoked.ID, farm.RevokeRequest{}))(t)
	ghosts, asHers := hers.ghosts()
	inventory := func() (all string) {
		for _, path := range []string{"/v1/sessions", "/v1/audits/" + hers["audits"], "/v1/artifacts/" + hers["artifacts"], "/v1/states/" + hers["states"], "/v1/sweeps/" + hers["sweeps"],
			"/v1/recordings/" + hers["recordings"], "/v1/experiments/" + hers["experiments"], "/v1/monitors/" + hers["monitors"]} {
			all += l.call(t, alice.Secret, "GET", path, "").body
		}
		return all
	}
	ft.Eventually(t, func() error {
		if list := mustGet(alice.Sessions(t.Context(), farm.ListRequest{}))(t); len(list.Sessions) != 2 {
			return fmt.Errorf("the sweep's browser is still there: %+v", list)
		}
		return nil
	})
	before := inventory()
	noLeak := func(t *testing.T, what, asked string, reply labReply) {
		t.Helper()
		for _, secret := range append(slices.Collect(maps.Values(hers)), second.ID, key, view, "alice") {
			if strings.Contains(reply.body, secret) && !strings.Contains(asked, secret) {
				t.Errorf("%s shows %s to another owner: %.300s", what, secret, reply.body)
			}
		}
	}
	strangers := map[string][3]string{ // token, key, other Authorization
		"no token": {}, "a wrong token": {"wrong"}, "a token's id with a wrong secret": {alice.Secret[:len(alice.Secret)-26] + strings.Repeat("A", 26)},
		"Basic": {2: "Basic " + ft.Token}, "a revoked token": {revoked.Secret}, "a key as a token": {key},
		"a revoked token's key": {1: keyIn(shown.LiveURL)}, "a revoked token's view key": {1: keyIn(shown.ViewURL)},
		"another session's key": {1: keyIn(second.LiveURL)}, "another session's view key": {1: keyIn(second.ViewURL)},
		"a view key made to steer": {1: "k" + view[1:]},
	}

	routes := api.New(api.Config{Service: service.New(service.Config{})}).Routes()
	if len(routes) < 40 {
		t.Fatalf("the router has only %d routes", len(routes))
	}
	for _, route := range routes {
		name, path := route.Method+" "+route.Path, hers.fill(t, route.Path)
		if publicRoutes.MatchString(name) {
			reply := l.call(t, "", route.Method, path, "")
			noLeak(t, name, path, reply)
			if reply.status == http.StatusUnauthorized {
				t.Errorf("%s is not public", name)
			}
			continue
		}
		for who, has := range strangers {
			headers := []string{"Slowlane-Key", has[1]}
			if has[2] != "" {
				headers = []string{"Authorization", has[2]}
			}
			query := "?session_id=" + s.ID + "&token=" + has[0] + "&key=" + has[1]
			wantCode(t, name+" with "+who, l.call(t, has[0], route.Method, path+query, "", headers...), "unauthorized")
		}

		// A body or a query that is refused tells an open door from a shut one, and changes nothing.
		knock := func(key string) labReply {
			query := "?no_such_field=1"
			if !strings.Contains(path, s.ID) {
				query += "&session_id=" + s.ID
			}
			return l.call(t, "", route.Method, path+query, "", "Slowlane-Key", key)
		}
		forKey, forView := []int{400, 404, 426, 200}, []int{400, 426, 200}
		if !viewRoutes.MatchString(name) {
			forView = []int{403}
			if !keyRoutes.MatchString(name) {
				forKey, forView = []int{401}, []int{401}
			}
		}
		if byKey, byView := knock(key), knock(view); !slices.Contains(forKey, byKey.status) || !slices.Contains(forView, byView.status) {
			t.Errorf("%s: the session's key got %+v, want %v; its view key got %+v, want %v", name, byKey, forKey, byView, forView)
		}

		switch {
		case adminRoutes.MatchString(name):
			wantCode(t, name+" with an owner's token", l.call(t, alice.Secret, route.Method, path, `{"owner": "mallory"}`), "admin_only")
		case strings.Contains(route.Path, ":id"):
			var headers []string
			if strings.HasSuffix(route.Path, "/live") || strings.HasPrefix(route.Path, "/devtools") {
				headers = upgradeHeaders
			}
			missing := false
			for _, body := range walkBodies {
				real := l.call(t, bob.Secret, route.Method, path, body, headers...)
				ghost := l.call(t, bob.Secret, route.Method, ghosts.fill(t, route.Path), body, headers...)
				ghost.body = asHers.Replace(ghost.body)
				if real != ghost {
					t.Errorf("%s %s: another owner got %+v, and for what does not exist %+v", name, body, real, ghost)
				}
				missing = missing || real.status == http.StatusNotFound
			}
			if !missing {
				t.Errorf("%s: no body of walkBodies got as far as its 404", name)
			}
		case route.Method == http.MethodGet:
			for _, query := range []string{"", "?limit=1", "?state=all", "?session_id=" + s.ID} {
				noLeak(t, name+query, query, l.call(t, bob.Secret, route.Method, path+query, ""))
			}
		}
	}

	if home := l.call(t, "", "GET", "/", "", "Accept", "text/html"); home.status != http.StatusOK || !strings.Contains(home.body, "<html") {
		t.Errorf("a browser gets %.200v at /", home)
	}
	wantCode(t, "a WebSocket that accepts HTML", l.call(t, "", "GET", "/", "", append([]string{"Accept", "text/html"}, upgradeHeaders...)...), "unauthorized")

	t.Run("tools", func(t *testing.T) {
		for _, tool := range l.listTools(t) {
			for who, has := range strangers {
				wantCode(t, tool.Name+" with "+who, l.tool(t, has[0], tool.Name, `{}`, "Slowlane-Key", has[1]), "unauthorized")
			}
			for _, own := range []string{key, view} {
				wantCode(t, tool.Name+" with a key", l.tool(t, "", tool.Name, `{"session_id": "`+s.ID+`"}`, "Slowlane-Key", own), "unauthorized")
			}
			missing := false
			for _, arguments := range tool.calls(hers) {
				real, ghost := l.tool(t, bob.Secret, tool.Name, arguments), arguments
				for kind, id := range hers {
					ghost = strings.ReplaceAll(ghost, id, ghosts[kind])
				}
				noLeak(t, tool.Name+arguments, arguments, real)
				// Replies that ignore the id, such as health, differ from call to call.
				if other := l.tool(t, bob.Secret, tool.Name, ghost); real.code()+other.code() != "" && real.body != asHers.Replace(other.body) {
					t.Errorf("%s %s: another owner got %s, and for what does not exist %s", tool.Name, arguments, real.body, other.body)
				}
				missing = missing || strings.HasSuffix(real.code(), "_not_found")
			}
			if !missing {
				t.Errorf("no call of %s got as far as looking for what it names", tool.Name)
			}
		}
	})

	t.Run("ids in bodies, and keys", func(t *testing.T) {
		own := l.lease(t, bob, farm.OpenRequest{})
		upload := `{"steps": [{"action": "upload", "target": "input", "files": [{"artifact_id": "` + hers["artifacts"] + `"}]}]}`
		for _, c := range [][3]string{
			{"/v1/sessions", `{"state_id": "` + hers["states"] + `"}`, "state_not_found"},
			{"/v1/audits", `{"url": "` + l.site + `", "state_id": "` + hers["states"] + `"}`, "state_not_found"},
			{"/v1/sweeps", `{"urls": ["` + l.site + `"], "state_id": "` + hers["states"] + `"}`, "state_not_found"},
			{"/v1/audits", `{"session_id": "` + s.ID + `"}`, "session_not_found"},
			{"/v1/sessions/" + own.ID + "/steps", upload, "artifact_not_found"},
			{"/v1/artifacts?id=" + hers["artifacts"], "x", "invalid_request"},
			{"/v1/artifacts?owner=alice", "x", "invalid_request"},
		} {
			wantCode(t, c[0]+c[1], l.call(t, bob.Secret, "POST", c[0], c[1]), c[2])
		}
		his := l.sweep(t, bob, 1)
		wantCode(t, "another's sweep as the base", l.call(t, bob.Secret, "GET", "/v1/sweeps/"+his+"/compare?base="+hers["sweeps"], ""), "sweep_not_found")
		if reply := l.call(t, bob.Secret, "GET", "/v1/sweeps/"+his+"?wait_s=110", ""); his == hers["sweeps"] || !strings.Contains(reply.body, `"done"`) {
			t.Errorf("his sweep under the same key is %s", reply.body)
		}
		wantCode(t, "a key, for a file of no session", l.call(t, "", "POST", "/v1/sessions/"+s.ID+"/steps?key="+key, upload), "artifact_not_found")
		var made []string
		for _, token := range []string{alice.Secret, bob.Secret, ft.Token} {
			for path, body := range map[string]string{"/v1/sessions": `{"wait_s": 0}`, "/v1/artifacts": "x", "/v1/states": `{"cookies": [], "origins": []}`} {
				var first, again struct {
					ID      string
					StateID string `json:"state_id"`
				}
				ft.Must(t, json.Unmarshal([]byte(l.call(t, token, "POST", path, body, "Idempotency-Key", "k").body), &first))
				ft.Must(t, json.Unmarshal([]byte(l.call(t, token, "POST", path, body, "Idempotency-Key", "k").body), &again))
				id := first.ID + first.StateID
				if id == "" || first != again || slices.Contains(made, id) {
					t.Errorf("%s with one key gave %v and %v, after %v for others", path, first, again, made)
				}
				made = append(made, id)
				wantCode(t, "deleting "+id, l.call(t, token, "DELETE", path+"/"+id, ""), "")
			}
		}
		ft.Eventually(t, func() error { // the sweep's browser may still be ending
			if health := mustGet(bob.Health(t.Context()))(t); len(health.Sessions) != 1 || health.Sessions[0].ID != own.ID || health.Queue.Running != 3 {
				return fmt.Errorf("health shows %+v, want one session and a total of 3", health)
			}
			return nil
		})
		page := mustGet(alice.Sessions(t.Context(), farm.ListRequest{Limit: 1}))(t)
		rest := mustGet(alice.Sessions(t.Context(), farm.ListRequest{Limit: 1, Cursor: page.Cursor}))(t)
		if len(page.Sessions) != 1 || page.Sessions[0].ID != second.ID || len(rest.Sessions) != 1 || rest.Sessions[0].ID != s.ID || rest.Cursor != "" {
			t.Errorf("the pages are %+v and %+v", page, rest)
		}
	})

	if after := inventory(); after != before || !strings.Contains(after, s.ID) {
		t.Errorf("the owner's things went from\n%.2000s\nto\n%.2000s", before, after)
	}
	t.Run("what the keys open", func(t *testing.T) { l.testKeys(t, s) })
}

type listedTool struct {
	Name        string
	InputSchema struct {
		Properties map[string]struct{ Enum []string }
	}
}

func (l *sharedLab) listTools(t *testing.T) []listedTool {
	_, data, _ := strings.Cut(l.call(t, ft.Token, "POST", "/mcp", `{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}`, mcpHeaders...).body, "data: ")
	var list struct{ Result struct{ Tools []listedTool } }
	ft.Must(t, json.Unmarshal([]byte(data), &list))
	if len(list.Result.Tools) < 5 {
		t.Fatalf("tools/list gave %s", data)
	}
	return list.Result.Tools
}

// calls are the tool's arguments for each of its actions, each id that it takes and each body that fits it.
func (tool listedTool) calls(b belongings) (calls []string) {
	if tool.Name == "experiment" { // It takes ids that its schema does not list.
		calls = []string{
			fmt.Sprintf(`{"action": "cancel", "job_id": %q}`, b["experiments"]), fmt.Sprintf(`{"recording_id": %q}`, b["recordings"]),
			fmt.Sprintf(`{"url": "http://127.0.0.1:1/", "state_id": %q}`, b["states"]),
			fmt.Sprintf(`{"action": "record", "url": "http://127.0.0.1:1/", "state_id": %q}`, b["states"]),
		}
	}
	fields, verbs := tool.InputSchema.Properties, []string{""}
	for _, name := range []string{"action", "what"} {
		for _, verb := range fields[name].Enum {
			verbs = append(verbs, fmt.Sprintf(`%q: %q, `, name, verb))
		}
	}
	for name := range fields {
		id := b[strings.TrimSuffix(name, "_id")+"s"]
		if id == "" || !strings.HasSuffix(name, "_id") {
			continue
		}
		for _, body := range walkBodies {
			field, _, _ := strings.Cut(strings.TrimPrefix(body, `{"`), `"`)
			rest := "}"
			if _, takes := fields[field]; takes {
				rest = ", " + body[1:]
			} else if body != `{}` {
				continue
			}
			for _, verb := range verbs {
				if name != "session_id" || !strings.Contains(verb, `"open"`) { // which would only open one more
					calls = append(calls, fmt.Sprintf(`{%s%q: %q%s`, verb, name, id, rest))
				}
			}
		}
	}
	return calls
}
