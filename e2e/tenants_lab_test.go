package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"slowlane/farm"
	"slowlane/farm/client"
	ft "slowlane/internal/farmtest"
)

// sharedLab is a farm of two API replicas, and a worker that sends its files through them.
type sharedLab struct {
	*ft.Farm
	replica   string
	site      string
	processes []*ft.Process
	// secrets are all the tokens and keys so far, which no log may hold.
	secrets []string
}

// tenant is a token, with a client that sends it.
type tenant struct {
	*client.Client
	farm.NewToken
}

func TestASharedLab(t *testing.T) {
	site := httptest.NewServer(leaseSite())
	t.Cleanup(site.Close)
	l := &sharedLab{Farm: ft.API(t, "--log-level", "debug"), site: site.URL + "/page.html", secrets: []string{ft.Token}}
	l.replica, l.processes = l.URL(), []*ft.Process{l.Process}
	l.Serve("api", "--log-level", "debug")
	l.processes = append(l.processes, l.Process, l.Worker("--log-level", "debug", "--cpus", "8"))

	t.Run("every route and tool", l.testWalk)
	t.Run("grants", l.testGrants)
	t.Run("quotas", l.testQuotas)
	t.Run("revoking", l.testRevoking)
	t.Run("ending work that runs", l.testEndWork)
	t.Run("the command line", l.testCommands)
	t.Run("no log holds a secret", func(t *testing.T) {
		var logs []string
		for _, p := range l.processes {
			logs = append(logs, p.Output())
		}
		for req := (farm.ActivityRequest{}); len(logs) == len(l.processes) || req.Cursor != ""; {
			page, err := l.Activity(t.Context(), req)
			ft.Must(t, err)
			logs, req.Cursor = append(logs, fmt.Sprint(page)), page.Cursor
		}
		all := strings.Join(logs, "\n")
		for _, secret := range l.secrets {
			if strings.Contains(all, secret) {
				t.Errorf("a log holds %s", secret)
			}
		}
	})
}

// tenant makes a token from a request written as JSON.
func (l *sharedLab) tenant(t *testing.T, request string) tenant {
	t.Helper()
	req := farm.TokenRequest{RequestsPerS: new(0.0)}
	ft.Must(t, farm.Decode([]byte(request), &req))
	token, err := l.CreateToken(t.Context(), req)
	ft.Must(t, err)
	l.secrets = append(l.secrets, token.Secret)
	c, err := client.New(l.URL(), token.Secret)
	ft.Must(t, err)
	return tenant{c, token}
}

// lease opens a session for who, which ends with the test.
func (l *sharedLab) lease(t *testing.T, who tenant, req farm.OpenRequest) farm.Session {
	t.Helper()
	req.WaitS, req.IdleS = new(ft.Patience.Seconds()), new(0.0)
	s, err := who.Open(t.Context(), req)
	ft.Must(t, err)
	t.Cleanup(func() { _, _ = l.Release(context.Background(), s.ID) })
	l.secrets = append(l.secrets, keyIn(s.LiveURL), keyIn(s.ViewURL))
	return s
}

// sweep starts one that needs no grant, always under the same idempotency key. It is cancelled with the test.
func (l *sharedLab) sweep(t *testing.T, who tenant, runs int) string {
	t.Helper()
	plan := fmt.Sprintf(`{"urls": [%q], "cpu_rates": [1], "networks": ["No Throttle"], "runs": %d, "retries": 0, "concurrency": 1}`, l.site, runs)
	reply := l.call(t, who.Secret, "POST", "/v1/sweeps", plan, "Idempotency-Key", "same key")
	var started struct{ ID string }
	if json.Unmarshal([]byte(reply.body), &started) != nil || started.ID == "" {
		t.Fatalf("a sweep gave %+v", reply)
	}
	t.Cleanup(func() { l.Request("DELETE", "/v1/sweeps/"+started.ID, "") })
	return started.ID
}

func keyIn(link string) string {
	_, key, _ := strings.Cut(link, "key=")
	return key
}

// labReply is an answer as the tests compare it.
type labReply struct {
	status int
	body   string
}

// code is that of the error in the reply, or "".
func (r labReply) code() string {
	var e farm.Error
	_ = json.Unmarshal([]byte(r.body), &e)
	return e.Code
}

var labRequests atomic.Uint32

func labRequest(t *testing.T, method, url, token, body string, headers ...string) *http.Response {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	ft.Must(t, err)
	if token != "" {
		req.Header.Set("Authorization", "Bearer "+token)
	}
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	// The walks send more wrong tokens than one address may.
	from := &net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(1+labRequests.Add(1)%250))}}
	resp, err := (&http.Client{Timeout: ft.Patience, Transport: &http.Transport{DialContext: from.DialContext, DisableKeepAlives: true}}).Do(req)
	ft.Must(t, err)
	return resp
}

// call makes a request with this token, or with none.
func (l *sharedLab) call(t *testing.T, token, method, path, body string, headers ...string) labReply {
	t.Helper()
	resp := labRequest(t, method, l.URL()+path, token, body, headers...)
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return labReply{status: resp.StatusCode}
	}
	reply, err := io.ReadAll(resp.Body)
	ft.Must(t, err)
	return labReply{resp.StatusCode, string(reply)}
}

var (
	mcpHeaders     = []string{"Content-Type", "application/json", "Accept", "application/json, text/event-stream", "MCP-Protocol-Version", "2025-03-26"}
	upgradeHeaders = []string{"Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "dGhlIHNhbXBsZSBub25jZQ=="}
)

func toolCall(name, arguments string) string {
	return fmt.Sprintf(`{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": %q, "arguments": %s}}`, name, arguments)
}

// tool calls an MCP tool. The body of its reply is the tool's text, if it was reached.
func (l *sharedLab) tool(t *testing.T, token, name, arguments string, headers ...string) labReply {
	t.Helper()
	reply := l.call(t, token, http.MethodPost, "/mcp", toolCall(name, arguments), slices.Concat(mcpHeaders, headers)...)
	var message struct {
		Result struct{ Content []struct{ Text string } }
	}
	if _, data, _ := strings.Cut(reply.body, "data: "); json.Unmarshal([]byte(data), &message) == nil && len(message.Result.Content) > 0 {
		reply.body = message.Result.Content[0].Text
	}
	return reply
}

func wantCode(t *testing.T, what string, got labReply, code string) {
	t.Helper()
	if got.code() != code || code == "" && got.status >= http.StatusBadRequest {
		t.Errorf("%s: got %d %.300s, want the error %q", what, got.status, got.body, code)
	}
}

// mustGet is for a call that has to succeed.
func mustGet[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		ft.Must(t, err)
		return value
	}
}
