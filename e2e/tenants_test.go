package e2e

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/browser/relay"
	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

const evalStep = `{"steps": [{"action": "eval", "value": "document.title = 'changed'"}]}`

// testKeys uses the keys of s, whose token has no emulation, and so ends it.
func (l *sharedLab) testKeys(t *testing.T, s farm.Session) {
	session, key, view := "/v1/sessions/"+s.ID, keyIn(s.LiveURL), keyIn(s.ViewURL)
	with := func(key, method, path, body string) labReply {
		return l.call(t, "", method, path, body, "Slowlane-Key", key)
	}
	seen := with(view, "GET", session, "")
	if !strings.Contains(seen.body, s.ID) || strings.Contains(seen.body, key) || strings.Contains(seen.body, "cdp_url") || strings.Contains(seen.body, "live_url") {
		t.Errorf("a viewer reads %s", seen.body)
	}
	for _, what := range []string{
		"storage", "har", "pdf", "snapshot", "network_body?target=r1", "network_waterfall?secrets=true", "network_waterfall?target=r1", "network_waterfall?cursor=1.1",
	} {
		wantCode(t, "a viewer's "+what, with(view, "GET", session+"/observe/"+what, ""), "view_only")
	}
	wantCode(t, "a viewer's tabs", with(view, "GET", session+"/observe/tabs", ""), "")
	wantCode(t, "a key's forks", with(key, "GET", session+"/forks?thumbnails=true", ""), "")
	wantCode(t, "a key's steps", with(key, "POST", session+"/steps", evalStep), "")
	failed := with(key, "POST", session+"/steps", `{"steps": [{"action": "eval", "value": "missing()"}]}`)
	if last := mustGet(l.Activity(t.Context(), farm.ActivityRequest{Owner: "alice"}))(t).Activity[0]; last.Error == "" || last.Error != failed.code() {
		t.Errorf("%s is logged as %+v", failed.body, last)
	}
	wantCode(t, "a key's throttle", with(key, "PATCH", session+"/emulation", `{"cpu_rate": 2}`), "emulation_disabled")
	var har farm.Observation
	ft.Must(t, json.Unmarshal([]byte(with(key, "GET", session+"/observe/har", "").body), &har))
	if har.Artifact == nil || har.Artifact.Owner != "alice" {
		t.Fatalf("the HAR is %+v", har)
	}
	wantCode(t, "a key's own file", with(key, "GET", "/v1/artifacts/"+har.Artifact.ID+"?session_id="+s.ID, ""), "")
	wantCode(t, "a key's release", with(key, "DELETE", session, ""), "")

	// The key of the admin's session is not the admin.
	admins := l.lease(t, tenant{Client: l.Client}, farm.OpenRequest{})
	file := mustGet(l.Upload(t.Context(), farm.UploadRequest{}, "", strings.NewReader("x")))(t)
	wantCode(t, "the admin's file", with(keyIn(admins.LiveURL), "GET", "/v1/artifacts/"+file.ID+"?session_id="+admins.ID, ""), "artifact_not_found")
}

func (l *sharedLab) testGrants(t *testing.T) {
	full, plain := l.tenant(t, `{"owner": "carol", "allow_emulation": true}`), l.tenant(t, `{"owner": "carol"}`)
	s := l.lease(t, full, farm.OpenRequest{URL: l.site})
	session := "/v1/sessions/" + s.ID
	for _, throttle := range []string{
		`"cpu_rate": 2`, `"cpu_tier": "low-tier-mobile"`, `"network": "slow-4g"`, `"network": "wpt-cable"`, `"offline": true`,
		`"custom_network": {"latency": 5}`, `"network_engine": "link", "jitter_ms": 5`,
	} {
		for what, reply := range map[string]labReply{
			"open":      l.call(t, plain.Secret, "POST", "/v1/sessions", `{`+throttle+`}`),
			"change":    l.call(t, plain.Secret, "PATCH", session+"/emulation", `{`+throttle+`}`),
			"audit":     l.call(t, plain.Secret, "POST", "/v1/audits", `{"url": "`+l.site+`", `+throttle+`}`),
			"session":   l.tool(t, plain.Secret, "session", `{"action": "open", `+throttle+`}`),
			"configure": l.tool(t, plain.Secret, "configure", `{"action": "emulate", "session_id": "`+s.ID+`", `+throttle+`}`),
		} {
			wantCode(t, what+" "+throttle, reply, "emulation_disabled")
			if !strings.Contains(reply.body, "--allow-emulation") {
				t.Errorf("no hint in %s", reply.body)
			}
		}
	}
	wantCode(t, "an audit's defaults", l.call(t, plain.Secret, "POST", "/v1/audits", `{"url": "`+l.site+`"}`), "emulation_disabled")
	wantCode(t, "a sweep's defaults", l.call(t, plain.Secret, "POST", "/v1/sweeps", `{"urls": ["`+l.site+`"]}`), "emulation_disabled")
	wantCode(t, "the sweep tool's defaults", l.tool(t, plain.Secret, "sweep", `{"action": "start", "urls": ["`+l.site+`"]}`), "emulation_disabled")
	wantCode(t, "the audit tool's defaults", l.tool(t, plain.Secret, "runPerformanceAudit", `{"url": "`+l.site+`"}`), "emulation_disabled")
	for _, path := range []string{"/chromium", "/", "/json/version"} {
		wantCode(t, path, l.call(t, "", "GET", path+"?cpu_rate=4&token="+plain.Secret, "", upgradeHeaders...), "emulation_disabled")
	}
	wantCode(t, "no throttle", l.call(t, plain.Secret, "PATCH", session+"/emulation", `{"device": "mobile", "cpu_rate": 1, "network": "No Throttle"}`), "")
	wantCode(t, "the grant", l.call(t, full.Secret, "PATCH", session+"/emulation", `{"network": "4G"}`), "")
	wantCode(t, "a reset", l.call(t, plain.Secret, "PATCH", session+"/emulation", `{"reset": true, "cpu_rate": 4}`), "")

	// A weaker token of the same owner gains nothing from the links of this session.
	for _, c := range []struct {
		who    tenant
		online bool
	}{{plain, true}, {full, false}} {
		raw := dialCDP(t, mustGet(c.who.Session(t.Context(), s.ID))(t).CDPURL)
		raw.call("Network.enable", nil, nil)
		command := `{"id": 1000, "sessionId": "` + raw.session + `", "method": "Network.emulateNetworkConditions",
			"params": {"offline": true, "latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}}`
		ft.Must(t, raw.Write(raw.ctx, websocket.MessageText, []byte(command)))
		var answer []byte
		for !strings.Contains(string(answer), `"id":1000`) {
			var err error
			_, answer, err = raw.Read(raw.ctx)
			ft.Must(t, err)
		}
		if online := raw.eval(`fetch("?" + Math.random()).then(() => true, () => false)`); online != c.online || strings.Contains(string(answer), "emulation_disabled") != c.online {
			t.Errorf("with emulation %t, going offline over CDP gave %s, and a fetch %v", c.who.Grants.Emulation, answer, online)
		}
		_ = raw.CloseNow()
	}
	for _, withheld := range []string{"no_cdp", "no_eval"} {
		weak := l.tenant(t, `{"owner": "carol", "`+withheld+`": true}`)
		shown := mustGet(weak.Session(t.Context(), s.ID))(t)
		key := keyIn(shown.LiveURL)
		if list := l.tool(t, weak.Secret, "session", `{"action": "list"}`).body; shown.CDPURL != "" || key == "" || strings.Contains(list, keyIn(s.CDPURL)) {
			t.Errorf("with %s the session is %+v in %s", withheld, shown, list)
		}
		for _, path := range []string{"/devtools/browser/" + s.ID + "?key=" + key, "/devtools/browser/" + s.ID + "?token=" + weak.Secret, "/chromium?token=" + weak.Secret} {
			wantCode(t, withheld+" at "+path, l.call(t, "", "GET", path, "", upgradeHeaders...), "cdp_disabled")
		}
		if withheld == "no_eval" {
			wantCode(t, "eval", l.call(t, weak.Secret, "POST", session+"/steps", evalStep), "eval_disabled")
			wantCode(t, "eval by key", l.call(t, "", "POST", session+"/steps?key="+key, evalStep), "eval_disabled")
			wantCode(t, "eval by tool", l.tool(t, weak.Secret, "interact", `{"session_id": "`+s.ID+`", `+evalStep[1:]), "eval_disabled")
			for _, c := range [][2]string{
				{"/v1/sweeps", `{"urls": ["` + l.site + `"], "cpu_rates": [1], "networks": ["No Throttle"], ` + evalStep[1:]},
				{session + "/forks", `{"branches": [` + evalStep + `]}`},
				{session + "/forks", `{"branches": [{"steps": []}], "goal": {"script": "true"}}`},
				{session + "/forks/f1/branches/b1/steps", evalStep},
			} {
				wantCode(t, c[0]+c[1], l.call(t, weak.Secret, "POST", c[0], c[1]), "eval_disabled")
			}
			script := `{"steps": [{"action": "navigate", "value": "javascript:document.title = 'changed'"}]}`
			wantCode(t, "a javascript: URL", l.call(t, weak.Secret, "POST", session+"/steps", script), "invalid_url")
		}
	}
	if tabs := mustGet(full.Observe(t.Context(), s.ID, "tabs", farm.ObserveOptions{}))(t).Tabs; tabs[0].Title != "Lease" {
		t.Errorf("a refused script ran: %+v", tabs)
	}
}

func (l *sharedLab) testQuotas(t *testing.T) {
	brief := l.tenant(t, `{"owner": "dave", "max_ttl_s": 600, "sessions": 1, "queued": 1, "storage_mb": 1, "sweep_runs": 2}`)
	plan := `{"urls": ["` + l.site + `"], "cpu_rates": [1], "networks": ["No Throttle"], "runs": 3}`
	wantCode(t, "a large sweep", l.call(t, brief.Secret, "POST", "/v1/sweeps", plan), "quota_exceeded")
	wantCode(t, "a long life", l.call(t, brief.Secret, "POST", "/v1/sessions", `{"ttl_s": 601}`), "invalid_request")
	wantCode(t, "a long timeout", l.call(t, brief.Secret, "GET", "/chromium?timeout=601000", "", upgradeHeaders...), "invalid_request")
	s := l.lease(t, brief, farm.OpenRequest{})
	if life := s.ExpiresAt.Sub(s.ReadyAt).Seconds(); life != 600 {
		t.Errorf("by default it lives %g s", life)
	}
	wantCode(t, "an extension", l.call(t, brief.Secret, "POST", "/v1/sessions/"+s.ID+"/extend", `{"ttl_s": 1}`), "invalid_request")
	wantCode(t, "an extension by key", l.call(t, "", "POST", "/v1/sessions/"+s.ID+"/extend?key="+keyIn(s.LiveURL), `{"ttl_s": 1}`), "invalid_request")
	connect := "/devtools/browser/" + s.ID
	for range relay.MaxClients {
		resp := labRequest(t, "GET", l.URL()+connect, brief.Secret, "", upgradeHeaders...)
		t.Cleanup(func() { _ = resp.Body.Close() })
		if resp.StatusCode != http.StatusSwitchingProtocols {
			t.Fatalf("a raw client got %s", resp.Status)
		}
	}
	wantCode(t, "one raw client too many", l.call(t, brief.Secret, "GET", connect, "", upgradeHeaders...), "too_many_clients")
	waiting := mustGet(brief.Open(t.Context(), farm.OpenRequest{WaitS: new(0.0)}))(t)
	if reply := l.call(t, brief.Secret, "POST", "/v1/sessions", `{"wait_s": 0}`); waiting.State != farm.StateQueued || reply.status != http.StatusTooManyRequests {
		t.Errorf("a second session is %s, and a third got %+v", waiting.State, reply)
	}
	mustGet(brief.Release(t.Context(), waiting.ID))(t)

	var files []string
	upload := func(kb int) (farm.Artifact, error) {
		return brief.Upload(t.Context(), farm.UploadRequest{}, "", strings.NewReader(strings.Repeat("x", kb<<10)))
	}
	kept := func() (ids []string) {
		for _, id := range files {
			if l.call(t, brief.Secret, "GET", "/v1/artifacts/"+id, "").status == http.StatusOK {
				ids = append(ids, id)
			}
		}
		return ids
	}
	for range 3 {
		files = append(files, mustGet(upload(400))(t).ID)
	}
	if _, err := upload(1025); !farm.HasCode(err, "artifact_too_large") || !slices.Equal(kept(), files[1:]) {
		t.Errorf("of %v, %v are kept, and one over the quota gave %v", files, kept(), err)
	}
	ft.Must(t, brief.DeleteArtifact(t.Context(), files[2]))
	if files = append(files, mustGet(upload(400))(t).ID); !slices.Equal(kept(), []string{files[1], files[3]}) {
		t.Errorf("a deleted file must free its room: of %v, %v are kept", files, kept())
	}

	slow := l.tenant(t, `{"owner": "dave", "requests_per_s": 0.001}`)
	wantCode(t, "the first call", l.call(t, slow.Secret, "GET", "/v1/whoami", ""), "")
	resp := labRequest(t, "GET", l.replica+"/v1/whoami", slow.Secret, "")
	defer resp.Body.Close()
	if wait, _ := strconv.Atoi(resp.Header.Get("Retry-After")); resp.StatusCode != http.StatusTooManyRequests || wait < 500 || wait > 1000 {
		t.Errorf("the second call, on the other replica, got %s and a wait of %d s", resp.Status, wait)
	}
}

// awaitHangUp reads a WebSocket's bytes, and reports whether it was the farm that ended them.
func awaitHangUp(resp *http.Response) bool {
	defer resp.Body.Close()
	impatience := time.AfterFunc(ft.Patience/4, func() { _ = resp.Body.Close() })
	_, _ = io.Copy(io.Discard, resp.Body)
	return impatience.Stop()
}

func (l *sharedLab) testRevoking(t *testing.T) {
	erin, successor := l.tenant(t, `{"owner": "erin"}`), l.tenant(t, `{"owner": "erin"}`)
	s := l.lease(t, erin, farm.OpenRequest{URL: l.site})
	elsewhere := func(url string) string {
		return strings.Replace(url, strings.TrimPrefix(l.URL(), "http"), strings.TrimPrefix(l.replica, "http"), 1)
	}
	leasing := "ws" + strings.TrimPrefix(l.replica, "http") + "/chromium?token="
	byKey, byToken := dialCDP(t, elsewhere(s.CDPURL)), dialCDP(t, leasing+erin.Secret)
	stays := dialCDP(t, elsewhere(mustGet(successor.Session(t.Context(), s.ID))(t).CDPURL))

	// A tool's call that would go on for minutes, and an upload that never ends.
	forever := toolCall("interact", `{"session_id": "`+s.ID+`", "steps": [
		{"action": "eval", "value": "window.begun = true"}, {"action": "wait", "value": "never there", "timeout_ms": 300000}]}`)
	endless, sender := io.Pipe()
	defer sender.Close()
	ended := make(chan string, 2)
	for path, body := range map[string]io.Reader{"/mcp": strings.NewReader(forever), "/v1/artifacts": endless} {
		req := mustGet(http.NewRequestWithContext(t.Context(), http.MethodPost, l.replica+path, body))(t)
		for pair := range slices.Chunk(mcpHeaders, 2) {
			req.Header.Set(pair[0], pair[1])
		}
		req.Header.Set("Authorization", "Bearer "+erin.Secret)
		go func() {
			var reply []byte
			if resp, err := http.DefaultClient.Do(req); err == nil {
				reply, _ = io.ReadAll(resp.Body)
				_ = resp.Body.Close()
			}
			ended <- string(reply)
		}()
	}
	mustGet(sender.Write(make([]byte, 16<<20)))(t) // more than a socket's buffers, so the farm is reading
	stays.eval(`new Promise(done => setInterval(() => window.begun && done(), 20))`)

	viewer := labRequest(t, "GET", l.replica+"/v1/sessions/"+s.ID+"/live?key="+keyIn(s.ViewURL), "", "", upgradeHeaders...)
	defer viewer.Body.Close()
	events := labRequest(t, "GET", l.replica+"/v1/sweeps/"+l.sweep(t, erin, 25)+"/events", erin.Secret, "")
	defer events.Body.Close()

	mustGet(l.RevokeToken(t.Context(), erin.Secret, farm.RevokeRequest{}))(t)
	if stream, _ := io.ReadAll(events.Body); !strings.Contains(string(stream), "event: progress") || strings.Contains(string(stream), "event: end") {
		t.Errorf("the sweep's events were %s", stream)
	}
	if viewer.StatusCode != http.StatusSwitchingProtocols || !awaitHangUp(viewer) {
		t.Errorf("the live view got %s, or stayed open", viewer.Status)
	}
	for _, c := range []*rawCDP{byKey, byToken} {
		if err := c.awaitClose(); c.ctx.Err() != nil {
			t.Errorf("a socket stayed open: %v", err)
		}
	}
	go func() { // A client learns of a cut only when it writes.
		for err := error(nil); err == nil; {
			_, err = sender.Write([]byte("x"))
		}
	}()
	for range 2 {
		if reply := <-ended; strings.Contains(reply, "job_id") || strings.Contains(reply, "art_") {
			t.Errorf("a call outlived its token: %s", reply)
		}
	}
	l.AwaitState(byToken.lease, farm.StateEnded)
	if got := stays.eval("document.title"); got != "Lease" {
		t.Errorf("the owner's other token reads %v", got)
	}

	log := mustGet(l.Activity(t.Context(), farm.ActivityRequest{Owner: "erin"}))(t).Activity
	for _, want := range []farm.Activity{
		{Via: "token", Action: "POST /v1/sessions", Target: s.ID}, {Via: "session_key", Action: "GET /devtools/browser/{id}", Target: s.ID},
		{Via: "view_key", Action: "GET /v1/sessions/{id}/live", Target: s.ID},
		{Via: "token", Action: "GET /chromium", Target: byToken.lease}, {Via: "token", Action: "MCP interact", Target: s.ID, Error: "unauthorized"},
	} {
		if !slices.ContainsFunc(log, func(a farm.Activity) bool {
			return a.TokenID == erin.ID && strings.HasPrefix(a.From, "127.0.") && a.Via == want.Via && a.Action == want.Action && a.Target == want.Target && a.Error == want.Error
		}) {
			t.Errorf("the log lacks %+v: %+v", want, log)
		}
	}

	// On a slow machine a token may expire before its socket opens.
	for life := 2; ; life *= 2 {
		brief := l.tenant(t, `{"owner": "erin", "expires_in_s": `+strconv.Itoa(life)+`}`)
		resp := labRequest(t, "GET", l.replica+"/devtools/browser/"+s.ID, brief.Secret, "", upgradeHeaders...)
		if !awaitHangUp(resp) {
			t.Error("a socket outlived its token's expiry")
		}
		wantCode(t, "an expired token", l.call(t, brief.Secret, "GET", "/v1/sessions", ""), "unauthorized")
		if resp.StatusCode != http.StatusUnauthorized || life > 30 {
			if resp.StatusCode != http.StatusSwitchingProtocols {
				t.Errorf("its socket got %s", resp.Status)
			}
			break
		}
	}
}

func (l *sharedLab) testCommands(t *testing.T) {
	var made farm.NewToken
	created := l.CLI("token", "create", " Frank ", "--json", "--allow-emulation", "--no-eval", "--expires-in", "1.5d", "--sessions", "0", "--max-ttl", "10m", "--sweep-runs", "7")
	ft.Must(t, json.Unmarshal([]byte(created.Stdout), &made))
	l.secrets = append(l.secrets, cmp.Or(made.Secret, "slt_"))
	quotas := farm.Quotas{Queued: 100, MaxTTLS: 600, SweepRuns: 7, RequestsPerS: 100, StorageMB: 1024}
	if made.Owner != "frank" || made.Grants != (farm.Grants{Emulation: true}) || made.Quotas != quotas || made.ExpiresAt.Sub(made.CreatedAt).Hours() != 36 {
		t.Errorf("made %+v", made)
	}
	for _, c := range []struct {
		args     string
		code     int
		mentions string
	}{
		{"create --owner grace --expires-in never", 0, "expires  never\ngrants   cdp,eval"},
		{"whoami --token " + made.Secret, 0, "owner    frank"},
		{"list --token " + made.Secret, 2, "only the admin"},
		{"list --owner FRANK", 0, "active"},
		{"revoke " + made.ID, 0, "revoked " + made.ID},
		{"revoke " + made.Secret, 0, "revoked " + made.ID},
		{"revoke --end-work " + made.ID, 0, "ended sessions=0 audits=0 sweeps=0"},
		{"whoami --token " + made.Secret, 2, "is revoked"},
		{"log --owner admin --limit 1", 0, "DELETE /v1/tokens/{id}  " + made.ID},
		{"log --owner frank", 0, "admin_only"},
		{"revoke tok_nope", 2, "token list"},
		{"create", 2, "--owner"},
		{"create admin", 2, "another name"},
		{"create a/b", 2, "letters"},
		{"create x --sessions -1", 2, "sessions must be from 1"},
		{"create x --max-ttl 5h", 2, "from 1 to 14400"},
		{"create x --expires-in soon", 2, "30d"},
		{"create x --expires-in -1h", 2, "expires_in_s"},
	} {
		if r := l.CLI(append([]string{"token"}, strings.Fields(c.args)...)...); r.Code != c.code || !strings.Contains(r.Stdout+r.Stderr, c.mentions) {
			t.Errorf("slowlane token %s: got %+v, want code %d and %q", c.args, r, c.code, c.mentions)
		}
	}
	if list := l.CLI("token", "list", "--json").Stdout; strings.Contains(list, "slt_") || strings.Contains(list, "sha256") || strings.Contains(list, `"x"`) {
		t.Errorf("the list is %s", list)
	}
	wantCode(t, "a keyed token", l.call(t, ft.Token, "POST", "/v1/tokens", `{"owner": "x"}`, "Idempotency-Key", "k"), "")
	wantCode(t, "its repeat", l.call(t, ft.Token, "POST", "/v1/tokens", `{"owner": "x"}`, "Idempotency-Key", "k"), "token_exists")
}
