package api

import (
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"slowlane/emulation/egress"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/artifact"
	"slowlane/farm/service"
	"slowlane/farm/session"
	ft "slowlane/internal/farmtest"
	"slowlane/queue"
)

// rig is an API on a real Redis, with no worker, so all that it accepts stays queued.
type rig struct {
	*Server
	t     *testing.T
	url   string
	redis *ft.Redis
}

func newRig(t *testing.T) *rig {
	redis, log := ft.StartRedis(t), slog.New(slog.DiscardHandler)
	store, err := queue.Open(t.Context(), redis.URL, log)
	ft.Must(t, err)
	files, err := artifact.OpenDir(t.TempDir(), artifact.Limits{})
	ft.Must(t, err)
	services := service.New(service.Config{Store: store, Artifacts: files, Logger: log, Egress: access.Egress{Policy: egress.Policy{Open: true}}})
	r := &rig{Server: New(Config{Service: services, Token: ft.Token}), t: t, redis: redis}
	server := httptest.NewServer(r.Server)
	t.Cleanup(func() {
		server.Close()
		services.Close()
		_ = store.Close()
	})
	r.url = server.URL
	return r
}

// reply holds the fields that the tests read, whatever the route.
type reply struct {
	ID, Token, State, Error string
	Ended                   farm.EndedWork
	Failure                 farm.Error
	Activity                []farm.Activity
}

// send gives the error cut if no answer comes.
func (r *rig) send(token, method, path string, body io.Reader) (got reply) {
	req, _ := http.NewRequestWithContext(r.t.Context(), method, r.url+path, body)
	req.Header = http.Header{
		"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}, "Accept": {"application/json, text/event-stream"},
	}
	resp, err := (&http.Client{Timeout: ft.Patience}).Do(req)
	if err != nil {
		return reply{Error: "cut"}
	}
	defer resp.Body.Close()
	if json.NewDecoder(resp.Body).Decode(&got) != nil && resp.StatusCode >= http.StatusBadRequest {
		got.Error = resp.Status
	}
	return got
}

// want makes a call, and fails the test unless that gives the error code, or none for "".
func (r *rig) want(code, token, method, path, body string) reply {
	r.t.Helper()
	got := r.send(token, method, path, strings.NewReader(body))
	if got.Error != code {
		r.t.Fatalf("%s %s gave %+v, want the error %q", method, path, got, code)
	}
	return got
}

func (r *rig) token(request string) reply {
	r.t.Helper()
	return r.want("", ft.Token, "POST", "/v1/tokens", request)
}

// stall begins a POST, and returns when the API has read the start of its body. finish sends the rest.
func (r *rig) stall(token reply, path, start string) (finish func(rest string) reply) {
	r.t.Helper()
	read := func() int {
		r.loads.mu.Lock()
		defer r.loads.mu.Unlock()
		if held := r.loads.open[loadKey{holder: token.ID}]; held != nil {
			return held.bodyBytes + held.uploadBytes
		}
		return 0
	}
	before, answer := read(), make(chan reply, 1)
	body, sender := io.Pipe()
	r.t.Cleanup(func() { _ = sender.Close() })
	go func() { answer <- r.send(token.Token, "POST", path, body) }()
	_, _ = io.WriteString(sender, start)
	ft.Eventually(r.t, func() error {
		if got := read() - before; got != len(start) {
			return fmt.Errorf("the API has read %d of %d bytes", got, len(start))
		}
		return nil
	})
	return func(rest string) reply {
		_, _ = io.WriteString(sender, rest)
		_ = sender.Close()
		return <-answer
	}
}

func TestTokensThroughARedisOutage(t *testing.T) {
	r := newRig(t)
	good, revoked := r.token(`{"owner": "ann"}`), r.token(`{"owner": "ann"}`)
	r.want("", ft.Token, "DELETE", "/v1/tokens/"+revoked.ID, "")
	outlasting, doomed := r.stall(good, artifactsPath, "first"), r.stall(good, artifactsPath, "second")

	r.redis.Stop()
	for _, token := range []string{good.Token, revoked.Token} { // Neither is let in, nor told to sign in again.
		r.want("redis_unavailable", token, "GET", "/v1/whoami", "")
	}
	r.want("unauthorized", "wrong", "GET", "/v1/whoami", "")
	r.want("", ft.Token, "GET", "/v1/whoami", "")
	r.want("redis_unavailable", ft.Token, "DELETE", "/v1/tokens/"+good.ID, "")

	r.redis.Restart()
	ft.Eventually(t, func() error {
		if got := r.send(good.Token, "GET", "/v1/whoami", nil); got.Error != "" {
			return fmt.Errorf("the token gets %s", got.Error)
		}
		return nil
	})
	r.want("unauthorized", revoked.Token, "GET", "/v1/whoami", "")
	if got := outlasting(" half"); got.ID == "" {
		t.Errorf("an upload that was open all along gave %+v", got)
	}
	r.want("", ft.Token, "DELETE", "/v1/tokens/"+good.ID, "")
	ft.Eventually(t, func() error {
		r.loads.mu.Lock()
		defer r.loads.mu.Unlock()
		if len(r.loads.open) > 0 {
			return fmt.Errorf("a call of %s is still open", good.ID)
		}
		return nil
	})
	if got := doomed(" half"); got.ID != "" {
		t.Errorf("an upload outlived its token: %+v", got)
	}
}

func TestARevocationEndsOnlyThatTokensWorkAndOnlyIfAsked(t *testing.T) {
	r := newRig(t)
	const page = "http://127.0.0.1:1/" // No worker is there to load it.
	begin := func(token reply) (paths []string) {
		for _, work := range [][2]string{
			{"/v1/sessions", `{"wait_s": 0}`}, {"/v1/audits", `{"url": "` + page + `", "wait_s": 0}`}, {"/v1/sweeps", `{"urls": ["` + page + `"]}`},
		} {
			id := r.want("", token.Token, "POST", work[0], work[1]).ID
			if last := r.want("", ft.Token, "GET", "/v1/activity?limit=1", "").Activity[0]; last.Target != id {
				t.Errorf("making %s is logged as %+v", id, last)
			}
			paths = append(paths, work[0]+"/"+id)
		}
		return paths
	}
	wantStates := func(paths []string, want ...string) {
		t.Helper()
		var got []string
		for _, path := range paths {
			work := r.want("", ft.Token, "GET", path, "")
			got = append(got, strings.TrimSpace(work.State+" "+work.Failure.Code))
		}
		if !slices.Equal(got, want) {
			t.Errorf("%v are %q, want %q", paths, got, want)
		}
	}
	leaked, other := r.token(`{"owner": "ann", "allow_emulation": true}`), r.token(`{"owner": "ann", "allow_emulation": true}`)
	its, others := begin(leaked), begin(other)

	r.want("", ft.Token, "DELETE", "/v1/tokens/"+leaked.ID, "")
	wantStates(its, "queued", "queued", "queued")
	for _, want := range []farm.EndedWork{{Sessions: 1, Audits: 1, Sweeps: 1}, {}} {
		if got := r.want("", ft.Token, "DELETE", "/v1/tokens/"+leaked.ID+"?end_work=true", "").Ended; got != want {
			t.Errorf("it ended %+v, want %+v", got, want)
		}
	}
	wantStates(its, "ended", "failed token_revoked", "cancelled")
	wantStates(others, "queued", "queued", "queued")
}

func TestATokensOpenCallsAndTheirBodiesAreBounded(t *testing.T) {
	r := newRig(t)
	r.loads.most = load{calls: 1, bodyBytes: 100, uploadBytes: 1000}
	greedy, modest := r.token(`{"owner": "greedy", "sessions": 1, "queued": 1}`), r.token(`{"owner": "modest"}`)
	session := strings.Repeat(" ", 60) + `{"wait_s": 0}`

	first := r.stall(greedy, "/v1/sessions", session)
	r.want("too_many_calls", greedy.Token, "POST", "/v1/sessions", session)
	r.want("too_many_calls", greedy.Token, "POST", mcpPath, session)
	second := r.stall(greedy, artifactsPath, strings.Repeat("x", 600))
	r.want("too_many_calls", greedy.Token, "POST", artifactsPath, strings.Repeat("x", 600))
	third := r.stall(greedy, artifactsPath, "x")
	r.want("too_many_calls", greedy.Token, "GET", "/v1/whoami", "")
	r.want("", modest.Token, "POST", "/v1/sessions", session)
	r.want("", ft.Token, "POST", artifactsPath, strings.Repeat("x", 2000))

	for _, finish := range []func(string) reply{first, second} {
		if got := finish(""); got.ID == "" {
			t.Errorf("a call within the limits gave %+v", got)
		}
	}
	r.want("", greedy.Token, "POST", artifactsPath, strings.Repeat("x", 999))
	third("")
}

func TestEachMessageOfAnMCPBatchCountsAgainstTheRate(t *testing.T) {
	r := newRig(t)
	batch := func(size int) string {
		var messages []string
		for id := range size {
			messages = append(messages, fmt.Sprintf(`{"jsonrpc": "2.0", "id": %d, "method": "ping"}`, id))
		}
		return "\n[" + strings.Join(messages, ",") + "]"
	}
	slow, free := r.token(`{"owner": "ann", "requests_per_s": 0.001}`), r.token(`{"owner": "ann", "requests_per_s": 0}`)
	r.want("rate_limited", slow.Token, "POST", mcpPath, batch(2))
	r.want("", free.Token, "POST", mcpPath, batch(maxBatch))
	r.want("invalid_request", free.Token, "POST", mcpPath, batch(maxBatch+1))
	r.want("invalid_json", free.Token, "POST", mcpPath, "[{]")
}

func TestWhatASmallRequestMakesTheAPIReadCountsAsItsBody(t *testing.T) {
	r := newRig(t)
	r.loads.most.bodyBytes = 2000
	team := r.token(`{"owner": "team", "allow_emulation": true}`)
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		for i := range map[string]int{"/small": 3, "/large": 300}[req.URL.Path] {
			fmt.Fprintf(w, "http://%s/page/%d\n", req.Host, i)
		}
	}))
	defer site.Close()
	plan := `{"dry_run": true, "sitemap": "` + site.URL + `%s"}`
	r.want("too_many_calls", team.Token, "POST", "/v1/sweeps", fmt.Sprintf(plan, "/large"))
	r.want("", team.Token, "POST", "/v1/sweeps", fmt.Sprintf(plan, "/small"))
	r.want("", ft.Token, "POST", "/v1/sweeps", fmt.Sprintf(plan, "/large"))

	file, session := r.want("", team.Token, "POST", artifactsPath, strings.Repeat("x", 1800)), r.ready(team, "127.0.0.1:1")
	r.want("too_many_calls", team.Token, "POST", "/v1/sessions/"+session+"/steps",
		`{"request_key": "k", "steps": [{"action": "upload", "target": "input", "files": [{"artifact_id": "`+file.ID+`"}]}]}`)
	ft.Eventually(t, func() error {
		r.loads.mu.Lock()
		defer r.loads.mu.Unlock()
		if held := r.loads.open[loadKey{holder: team.ID}]; held != nil {
			return fmt.Errorf("the token still holds %+v", *held)
		}
		return nil
	})
}

// ready opens a session, and records that a worker which is gone gave it the agent at addr.
func (r *rig) ready(token reply, addr string) (id string) {
	id = r.want("", token.Token, "POST", "/v1/sessions", `{"wait_s": 0}`).ID
	_, err := r.farm.Sessions.Store.UpdateSession(r.t.Context(), id, func(s *session.Record) bool {
		s.State, s.Worker, s.Agent.Addr, s.ExpiresAt = farm.StateReady, "wrk_gone", addr, time.Now().Add(time.Hour)
		s.Agent.Protocol = agent.Protocol
		return true
	})
	ft.Must(r.t, err)
	return id
}

func TestNeitherAnEndedTokenNorAWorkerFloodsTheActivityLog(t *testing.T) {
	r := newRig(t)
	leaked := r.token(`{"owner": "team"}`)
	r.want("", ft.Token, "DELETE", "/v1/tokens/"+leaked.ID, "")
	for range 20 {
		r.want("unauthorized", leaked.Token, "GET", "/v1/whoami", "")
	}
	if got := r.want("", ft.Token, "GET", "/v1/activity?owner=team", "").Activity; len(got) == 0 || len(got) > 2 {
		t.Errorf("the log has %+v", got)
	}
	for owner, token := range map[string]string{"admin": ft.Token, "other": r.token(`{"owner": "other"}`).Token} {
		req := httptest.NewRequest(http.MethodPost, artifactsPath, strings.NewReader("a frame"))
		req.Header = http.Header{"Authorization": {"Bearer " + token}, farm.WorkerHeader: {"dev"}}
		stored := httptest.NewRecorder()
		r.ServeHTTP(stored, req)
		newest := r.want("", ft.Token, "GET", "/v1/activity?owner="+owner, "").Activity[0]
		if logged := newest.Action == "POST "+artifactsPath; stored.Code != http.StatusCreated || logged != (owner == "other") {
			t.Errorf("%s got %d, and its newest entry is %+v", owner, stored.Code, newest)
		}
	}
}
