package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/cmd/slowlane/connect"
	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// connected is a running slowlane connect.
type connected struct {
	*ft.Process
	connect.Endpoint
}

func startConnect(t *testing.T, env []string, args ...string) (c connected) {
	c.Process = ft.Start(t, env, ft.Binary(), append([]string{"connect", "--port", "0", "--json"}, args...)...)
	ft.Must(t, json.Unmarshal([]byte(c.Await(`(?m)^\{"port".*\}$`)), &c.Endpoint))
	return c
}

// ask makes a request of the port. headers are names and values in turn.
func (c connected) ask(t *testing.T, method, path string, headers ...string) (status int, body string) {
	req := mustGet(http.NewRequestWithContext(t.Context(), method, c.URL+path, nil))(t)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	req.Host = req.Header.Get("Host")
	resp := mustGet(http.DefaultClient.Do(req))(t)
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusSwitchingProtocols {
		return resp.StatusCode, ""
	}
	return resp.StatusCode, string(mustGet(io.ReadAll(resp.Body))(t))
}

func (c connected) wantEnd(t *testing.T, code int, says string) {
	t.Helper()
	c.Wait()
	wantExit(t, ft.Result{Stdout: c.Output(), Code: c.ExitCode()}, code, says)
}

func TestConnectsGuards(t *testing.T) {
	f := ft.Up(t)
	team := teamEnv(t, f, farm.TokenRequest{})
	c := startConnect(t, team, "--", "sleep", "600")

	t.Run("a foreign caller gets nothing, not even a lease", func(t *testing.T) {
		for _, foreign := range [][]string{
			{"Host", fmt.Sprint("rebound.test:", c.Port)}, {"Host", fmt.Sprint("0.0.0.0:", c.Port)}, {"Host", "127.0.0.1.rebound.test"},
			{"Origin", "http://site.test"}, {"Origin", "null"}, {"Origin", c.URL}, {"Origin", "devtools://devtools.test"},
			{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Referer", "http://site.test/"},
			{"Sec-Fetch-Site", "none", "Sec-Fetch-Mode", "navigate"}, {"Sec-Fetch-Site", "none", "User-Agent", "Mozilla/5.0"},
		} {
			for _, route := range []string{"GET /json/version", "GET /json", "PUT /json/new", "GET /json/close/1", "POST /hub/session", "GET /hub/cdp", "GET /devtools/browser/x"} {
				method, path, _ := strings.Cut(route, " ")
				if status, body := c.ask(t, method, path, slices.Concat(foreign, upgradeHeaders)...); status != http.StatusForbidden || !strings.Contains(body, farm.CodeForbiddenOrigin) {
					t.Errorf("%s with %s: %d %s", route, foreign, status, body)
				}
			}
		}
		if list := mustGet(f.Sessions(t.Context(), farm.ListRequest{State: "all"}))(t); len(list.Sessions) > 0 {
			t.Errorf("there are sessions: %+v", list)
		}
	})
	t.Run("a real page causes nothing", func(t *testing.T) {
		_, before := c.ask(t, "GET", "/json/list")
		var tabs []struct{ ID string }
		ft.Must(t, json.Unmarshal([]byte(before), &tabs))
		visitor := f.Lease(`{"url": "` + serveLeaseSite(t) + `/foreign.html"}`)
		if got := dialCDP(t, visitor.CDPURL).eval(fmt.Sprintf("tryPort(%d, %q)", c.Port, tabs[0].ID)); got != "3 answered, socket refused" {
			t.Errorf("the page says %v", got)
		}
		if _, after := c.ask(t, "GET", "/json/list"); after != before {
			t.Errorf("the tabs were %s, and are %s", before, after)
		}
		mustGet(f.Release(t.Context(), visitor.ID))(t)
	})
	t.Run("programs, DevTools and a person who looks get in, and see no secret", func(t *testing.T) {
		_, token, _ := strings.Cut(team[1], "=")
		for _, own := range [][]string{nil, {"Host", "localhost:9222"}, {"Origin", "devtools://devtools"}, {"Sec-Fetch-Site", "none", "Sec-Fetch-Mode", "navigate"}} {
			for _, path := range []string{"/json", "/json/version"} {
				status, body := c.ask(t, "GET", path, own...)
				if status != http.StatusOK || !strings.Contains(body, "webSocketDebuggerUrl") || strings.Contains(body+c.Output(), token) || strings.Contains(body+c.Output(), "key=") {
					t.Errorf("%s with %s: %d %s", path, own, status, body)
				}
			}
		}
		socket, _, err := websocket.Dial(t.Context(), c.BrowserURL, &websocket.DialOptions{HTTPHeader: http.Header{"Origin": {"devtools://devtools"}}})
		ft.Must(t, err)
		ft.Must(t, socket.CloseNow())
	})
	t.Run("bad requests are refused", func(t *testing.T) {
		for route, want := range map[string]int{
			"GET /json/new": 405, "PUT /json/new?file:///": 400, "GET /json/activate/none": 404, "GET /devtools/page/none": 404, "POST /hub/session": 500,
		} {
			method, path, _ := strings.Cut(route, " ")
			if status, body := c.ask(t, method, path, upgradeHeaders...); status != want {
				t.Errorf("%s: %d %s", route, status, body)
			}
		}
	})
	t.Run("what cannot work is named before a command runs", func(t *testing.T) {
		gone := mustGet(connect.Listen(0))(t)
		ft.Must(t, gone.Close())
		for code, try := range map[string]struct{ env, args []string }{
			farm.CodeListenFailed:      {team, []string{"--port", fmt.Sprint(c.Port), "--", "echo", "it ran"}},
			farm.CodeCDPDisabled:       {teamEnv(t, f, farm.TokenRequest{NoCDP: true}), []string{"--", "echo", "it ran"}},
			farm.CodeEmulationDisabled: {team, []string{"--cpu-rate", "4", "--", "echo", "it ran"}},
			farm.CodeInvalidConditions: {team, []string{"--network", "Pigeon", "--", "echo", "it ran"}},
			farm.CodeFarmUnreachable:   {[]string{"SLOWLANE_URL=http://" + gone.Addr().String()}, []string{"--", "echo", "it ran"}},
			farm.CodeCommandFailed:     {team, []string{"--", "no-such-program"}},
			farm.CodeInvalidRequest:    {team, []string{"--auth", "for:anybody", "--", "echo", "it ran"}},
		} {
			r := ft.Run(t, try.env, ft.Binary(), append([]string{"connect", "--json", "--port", "0"}, try.args...)...)
			if r.Code == 0 || !strings.Contains(r.Stdout, `"error": "`+code+`"`) || strings.Contains(r.Stdout, `"hint": ""`) || strings.Contains(r.Stdout, "it ran") {
				t.Errorf("want %s, got %+v", code, r)
			}
		}
	})
}

func TestConnectsEndings(t *testing.T) {
	f := ft.Up(t, "--slots", "2")
	team := teamEnv(t, f, farm.TokenRequest{MaxTTLS: new(7000.0)})
	liveSessions := func() []farm.Session { return mustGet(f.Sessions(t.Context(), farm.ListRequest{}))(t).Sessions }

	t.Run("a session has the token's longest life, and a signal releases it", func(t *testing.T) {
		c := startConnect(t, team)
		if s := f.AwaitState(c.SessionID, farm.StateReady); s.ExpiresAt.Sub(s.ReadyAt) != 7000*time.Second {
			t.Errorf("got %+v", s)
		}
		dialCDP(t, c.BrowserURL)
		c.Stop()
		c.wantEnd(t, 0, "")
		wantEnd(t, f, c.SessionID, farm.EndReleased)
	})
	t.Run("a quiet session does not idle", func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		_, err := connect.Run(ctx, mustGet(connect.Listen(0))(t), connect.Options{
			Client: f.Client, Request: farm.OpenRequest{IdleS: new(2.0), TTLS: new(4.0)}, Ready: func(connect.Endpoint) {}, Notes: log.Default(),
		})
		if !farm.HasCode(err, farm.CodeSessionEnded) || !strings.HasSuffix(err.Error(), farm.EndExpired) {
			t.Errorf("it ended with %v", err)
		}
	})
	t.Run("the session's end is told", func(t *testing.T) {
		c := startConnect(t, team)
		mustGet(f.Release(t.Context(), c.SessionID))(t)
		c.wantEnd(t, 2, "has ended: released")
	})
	t.Run("the session's end stops the command", func(t *testing.T) {
		c := startConnect(t, team, "--", "sh", "-c", `trap 'echo stopped; exit 0' TERM; echo waiting; while :; do sleep 0.05; done`)
		c.Await("waiting")
		c.ask(t, "GET", "/json")
		mustGet(f.Release(t.Context(), liveSessions()[0].ID))(t)
		c.wantEnd(t, 2, "has ended: released")
		c.wantEnd(t, 2, "stopped")
	})
	t.Run("a signal reaches the command, which keeps its browser and gives the exit code", func(t *testing.T) {
		c := startConnect(t, team, "--", "sh", "-c", `trap 'echo heard' TERM; trap 'exit 7' USR1; echo waiting; while :; do sleep 0.05; done`)
		c.Await("waiting")
		client := dialCDP(t, c.BrowserURL)
		ft.Must(t, syscall.Kill(c.PID(), syscall.SIGTERM))
		c.Await("heard")
		if client.eval("6*7") != 42.0 {
			t.Error("the browser is gone")
		}
		ft.Must(t, syscall.Kill(c.PID(), syscall.SIGUSR1))
		c.wantEnd(t, 7, "")
		if left := liveSessions(); len(left) > 0 {
			t.Errorf("sessions remain: %+v", left)
		}
		wantExit(t, ft.Run(t, team, ft.Binary(), "connect", "--port", "0", "--", "sh", "-c", "kill -9 $$"), 137, "")
	})
	t.Run("kill -9 ends the shared, the workers' and the queued sessions", func(t *testing.T) {
		c := startConnect(t, team)
		if dialCDP(t, fmt.Sprintf("ws://127.0.0.1:%d/hub/cdp", c.Port)).session != "" {
			t.Error("a worker's browser came with a tab")
		}
		queued := ft.Start(t, team, ft.Binary(), "connect", "--port", "0")
		id := queued.Await(`session (\S+) is queued`)
		queued.Kill()
		wantEnd(t, f, id, farm.EndDisconnected)
		held := liveSessions()
		if len(held) != 2 {
			t.Fatalf("it holds %+v", held)
		}
		c.Kill()
		for _, s := range held {
			wantEnd(t, f, s.ID, farm.EndDisconnected)
		}
	})
	t.Run("the farm's end is told", func(t *testing.T) {
		c := startConnect(t, team)
		f.Process.Kill()
		c.wantEnd(t, 3, "is cut off")
	})
}
