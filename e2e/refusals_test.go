package e2e

import (
	"encoding/json"
	"net/http"
	"strings"
	"testing"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	f := ft.Up(t)
	s := f.Lease(`{"cpu_rate": 1.5, "network": "4G"}`)
	session := "/v1/sessions/" + s.ID
	state := func() string {
		_, list := f.Request(http.MethodGet, "/v1/sessions?state=all", "")
		_, conditions := f.Request(http.MethodGet, session+"/emulation", "")
		return list + conditions
	}
	before := state()
	type refusal struct {
		method, path, body string
		status             int
		mentions           string
	}
	refusals := []refusal{
		{"POST", "/v1/sessions", `{"url": "file:///etc/passwd"}`, 400, "http://"},
		{"POST", "/v1/sessions", `{"url": "example.com"}`, 400, "http://"},
		{"POST", "/v1/sessions", `{"ttl_s": 0}`, 400, "from 1 to 14400"},
		{"POST", "/v1/sessions", `{"ttl_s": 1e30}`, 400, "--max-ttl"},
		{"POST", "/v1/sessions", `{"wait_s": -1}`, 400, "from 0 to 300"},
		{"POST", "/v1/sessions", `{"tab_id": 1}`, 400, "unknown_field"},
		{"POST", "/v1/sessions?cpu_rate=4", ``, 400, "in the body"},
		{"POST", "/v1/sessions", `{"user_agent": "` + strings.Repeat("x", 2<<20) + `"}`, 413, "too_large"},
		{"PATCH", session + "/emulation", `{"tab_id": 5, "cpu_rate": 2}`, 404, "[1]"},
		{"POST", session + "/extend", `{"ttl_s": -5}`, 400, "from 1 to"},
		{"GET", "/v1/sessions/nope", ``, 404, "session_not_found"},
		{"GET", "/v1/sessions?cursor=x", ``, 400, "cursor"},
		{"GET", "/chromium?cpu_rate=fast", ``, 400, "1 to 6"},
		{"GET", "/chromium?timeout=500", ``, 400, "milliseconds"},
		{"GET", "/chromium", ``, 426, "WebSocket"},
		{"GET", "/v2", ``, 404, "/openapi.json"},
		{"PUT", "/v1/sessions", ``, 405, "method_not_allowed"},
	}
	for body, mentions := range map[string]string{
		`{"network": "Offline", "cpu_rate": 0}`: "1 to 6", `{"cpu_rate": -1}`: "1 to 6", `{"cpu_rate": 7}`: "1 to 6", `{"cpu_rate": "fast"}`: "1 to 6",
		`{"cpu_rate": 2, "network": "5G"}`: "Slow 4G", `{"custom_network": {"download": 0}}`: "Offline", `{"networks": "4G"}`: `mean \"network\"`,
	} {
		refusals = append(refusals, refusal{"POST", "/v1/sessions", body, 400, mentions}, refusal{"PATCH", session + "/emulation", body, 400, mentions})
	}
	for _, r := range refusals {
		resp, body := f.Request(r.method, r.path, r.body)
		var e farm.Error
		if json.Unmarshal([]byte(body), &e) != nil || resp.StatusCode != r.status || !strings.Contains(body, r.mentions) || e.Code == "" || e.Hint == "" {
			t.Errorf("%s %s %.60s: got %s %s", r.method, r.path, r.body, resp.Status, body)
		}
	}
	if after := state(); after != before {
		t.Errorf("the farm went from\n%s\nto\n%s", before, after)
	}
}

func TestAFarmWithNoTokenServesLoopbackOnly(t *testing.T) {
	f := ft.API(t, "--token", "")
	for _, c := range []struct {
		header, value string
		status        int
	}{
		{"Origin", f.URL(), 200}, {"Host", "localhost:1234", 200}, {"Host", "[::1]", 200},
		{"Host", "rebound.example", 403}, {"Origin", "http://evil.example", 403}, {"Origin", "http://127.0.0.1:1", 403},
		{"Origin", "null", 403}, {"Sec-Fetch-Site", "cross-site", 403},
	} {
		if resp, _ := f.Request(http.MethodGet, "/v1/health", "", c.header, c.value); resp.StatusCode != c.status {
			t.Errorf("%+v: got %s", c, resp.Status)
		}
		if resp, _ := f.Request(http.MethodPost, "/mcp", "{}", c.header, c.value); (resp.StatusCode == http.StatusForbidden) != (c.status == 403) {
			t.Errorf("%+v: MCP gave %s", c, resp.Status)
		}
	}
	s := f.Ask(`{"wait_s": 0}`)
	if resp, _ := f.Request(http.MethodGet, "/devtools/browser/"+s.ID+"?key=wrong", ""); resp.StatusCode != http.StatusUnauthorized || !strings.Contains(s.WaitingFor, "worker") {
		t.Errorf("a wrong key gave %s for %+v", resp.Status, s)
	}
}

func TestTheCommandLine(t *testing.T) {
	f := ft.Up(t)
	var s farm.Session
	ft.Must(t, json.Unmarshal([]byte(f.CLI("session", "open", serveLeaseSite(t)+"/page.html", "--json", "--device", "mobile", "--label", "a=b").Stdout), &s))
	if got := dialCDP(t, s.CDPURL).eval("document.title + innerWidth"); got != "Lease412" || s.Labels["a"] != "b" {
		t.Errorf("opened %+v on %v", s, got)
	}
	server := []string{"--listen", "127.0.0.1:0", "--data-dir", ft.TempDir(t)}
	for _, c := range []struct {
		args     []string
		code     int
		mentions string
	}{
		{[]string{"session", "emulate", s.ID, "--cpu-rate", "2", "--custom-network", "1000,-1,50"}, 0, "mobile, 2x CPU (governor), Custom (cdp)"},
		{[]string{"session", "list"}, 0, "2x CPU"},
		{[]string{"session", "emulate", s.ID, "--reset", "--json"}, 0, `"cpu": "normal"`},
		{[]string{"session", "extend", s.ID, "--ttl-s", "3600"}, 0, "1h1"},
		{[]string{"session", "close", s.ID}, 0, "ended: released"},
		{[]string{"session", "show", s.ID}, 0, "ended: released"},
		{[]string{"session", "emulate", s.ID, "--json"}, 2, `"error": "session_ended"`},
		{[]string{"session", "open", "http://127.0.0.1:1234"}, 0, "ERR_CONNECTION_REFUSED"},
		{[]string{"session", "open", "--cpu-rate", "fast"}, 2, "from 1 to 6"},
		{[]string{"session", "open", "--network", "5G"}, 2, "Slow 4G"},
		{[]string{"session", "opne"}, 2, "--help"},
		{[]string{"session", "list", "--token", "wrong"}, 2, "Authorization"},
		{[]string{"session", "list", "--farm", "http://127.0.0.1:1"}, 3, "slowlane up"},
		{[]string{"version"}, 0, "slowlane dev"},
		{[]string{"doctor"}, 0, "ok      chrome"},
		{[]string{"doctor", "--chrome", "/no/chrome", "--redis", "redis://127.0.0.1:1"}, 3, "Install one"},
		{append([]string{"up", "--chrome", "/no/chrome"}, server...), 3, "--chrome"},
		{append([]string{"up", "--chrome", "false"}, server...), 3, "exited as it started"},
		{append([]string{"up", "--redis", "redis://127.0.0.1:1"}, server...), 3, "Start Redis"},
		{append([]string{"up", "--max-cpu-rate", "21"}, server...), 2, "from 1 to 20"},
		{[]string{"up", "--listen", ":0", "--token", ""}, 2, "loopback"},
		{[]string{"worker"}, 2, "--redis"},
	} {
		if r := f.CLI(c.args...); r.Code != c.code || !strings.Contains(r.Stdout+r.Stderr, c.mentions) {
			t.Errorf("slowlane %v: got %+v, want code %d and %q", c.args, r, c.code, c.mentions)
		}
	}
	if r := ft.Run(t, []string{"SLOWLANE_SLOTS=many"}, ft.Binary(), "up"); r.Code != 2 || !strings.Contains(r.Stderr, "SLOWLANE_SLOTS") {
		t.Errorf("a bad variable gave %+v", r)
	}
}
