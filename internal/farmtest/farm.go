package farmtest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"slowlane/farm"
	"slowlane/farm/client"
)

// Token guards the farms that tests start.
const Token = "test-token-4f7a"

// Farm is a running API, with a client for it.
type Farm struct {
	*client.Client
	Process *Process
	// Redis is nil for a farm that Up started.
	Redis *Redis
	// Temp is TMPDIR for all of the farm's processes, and so holds its leases' directories.
	Temp    string
	DataDir string
	t       testing.TB
}

func newFarm(t testing.TB) *Farm {
	f := &Farm{t: t, Temp: TempDir(t), DataDir: TempDir(t)}
	t.Cleanup(func() { // A lease outlives a farm that was stopped before it could be released.
		for pid := range Processes(f.Temp + "/slowlane-") {
			_ = syscall.Kill(pid, syscall.SIGKILL)
		}
	})
	return f
}

// Up runs slowlane up, with one warm browser unless flags say otherwise.
func Up(t testing.TB, flags ...string) *Farm {
	t.Helper()
	f := newFarm(t)
	f.Serve("up", append([]string{"--warm", "1"}, flags...)...)
	return f
}

// API runs slowlane api on a Redis of its own. Add workers with Worker.
func API(t testing.TB, flags ...string) *Farm {
	t.Helper()
	f := newFarm(t)
	f.Redis = StartRedis(t)
	f.Serve("api", flags...)
	return f
}

func (f *Farm) start(role string, flags []string) *Process {
	f.t.Helper()
	args := []string{role, "--token", Token, "--data-dir", f.DataDir, "--drain-timeout", "0"}
	if f.Redis != nil {
		args = append(args, "--redis", f.Redis.URL, "--secret-key", "a secret key for tests, long enough")
	}
	p := Start(f.t, []string{"TMPDIR=" + f.Temp}, binary, append(args, flags...)...)
	p.Await("is up")
	return p
}

// Serve starts up or api, again or as another replica, and points the client at it.
func (f *Farm) Serve(role string, flags ...string) {
	f.t.Helper()
	f.Process = f.start(role, append([]string{"--listen", "127.0.0.1:0"}, flags...))
	var err error
	f.Client, err = client.New(f.Process.Await(`REST +(\S+)`), Token)
	Must(f.t, err)
}

// Worker adds a worker to a farm that API started. Its leases are released when the test ends.
func (f *Farm) Worker(flags ...string) *Process {
	f.t.Helper()
	p := f.start("worker", append([]string{"--warm", "1"}, flags...))
	f.t.Cleanup(func() {
		_, body := f.request(http.MethodGet, "/v1/sessions", "")
		var list farm.SessionList
		_ = json.Unmarshal([]byte(body), &list)
		for _, s := range list.Sessions {
			f.request(http.MethodDelete, "/v1/sessions/"+s.ID, "")
		}
	})
	return p
}

// Env makes the command line and Node clients use this farm.
func (f *Farm) Env() []string {
	return []string{"SLOWLANE_URL=" + f.URL(), "SLOWLANE_TOKEN=" + Token, "SLOWLANE_BIN=" + binary}
}

// CLI runs slowlane against this farm.
func (f *Farm) CLI(args ...string) Result {
	f.t.Helper()
	return Run(f.t, f.Env(), binary, args...)
}

// Node runs a script against this farm, and decodes the JSON that it prints into out, unless that is nil.
func (f *Farm) Node(out any, script string, args ...string) {
	f.t.Helper()
	r := Run(f.t, f.Env(), "node", append([]string{script}, args...)...)
	if r.Code != 0 {
		f.t.Fatalf("%s exited with %d:\n%s%s", script, r.Code, r.Stdout, r.Stderr)
	}
	if out != nil {
		Must(f.t, json.Unmarshal([]byte(r.Stdout), out))
	}
}

// Request makes a raw call. headers are names and values in turn.
func (f *Farm) Request(method, path, body string, headers ...string) (*http.Response, string) {
	f.t.Helper()
	resp, reply := f.request(method, path, body, headers...)
	if resp == nil {
		f.t.Fatal(reply)
	}
	return resp, reply
}

func (f *Farm) request(method, path, body string, headers ...string) (*http.Response, string) {
	req, err := http.NewRequest(method, f.URL()+path, strings.NewReader(body))
	if err != nil {
		return nil, err.Error()
	}
	req.Header.Set("Authorization", "Bearer "+Token)
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
		if pair[0] == "Host" {
			req.Host = pair[1]
		}
	}
	resp, err := (&http.Client{Timeout: Patience}).Do(req)
	if err != nil {
		return nil, err.Error()
	}
	defer resp.Body.Close()
	reply, _ := io.ReadAll(resp.Body)
	return resp, string(reply)
}

// Ask posts a request for a session, written as JSON, and returns it in whatever state it is.
func (f *Farm) Ask(request string) farm.Session {
	f.t.Helper()
	var req farm.OpenRequest
	Must(f.t, farm.Decode([]byte(request), &req))
	if req.WaitS == nil {
		req.WaitS = new(Patience.Seconds())
	}
	s, err := f.Open(f.t.Context(), req)
	Must(f.t, err)
	return s
}

// Lease is Ask for a session that must become ready.
func (f *Farm) Lease(request string) farm.Session {
	f.t.Helper()
	s := f.Ask(request)
	if s.State != farm.StateReady {
		f.t.Fatalf("the session is %s, not ready: %+v", s.State, s)
	}
	return s
}

// AwaitState waits until a session is in a state.
func (f *Farm) AwaitState(id, state string) (s farm.Session) {
	f.t.Helper()
	Eventually(f.t, func() (err error) {
		if s, err = f.Session(f.t.Context(), id); err == nil && s.State != state {
			if s.State == farm.StateEnded {
				f.t.Fatalf("the session ended (%s) before it was %s", s.EndReason, state)
			}
			err = fmt.Errorf("the session is %s, not %s", s.State, state)
		}
		return err
	})
	return s
}
