package e2e

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/coder/websocket"

	"slowlane/emulation"
	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

// backend is a driver as these tests see it from outside.
type backend struct {
	flags []string
	// leftovers lists what exists of the farm's browsers.
	leftovers func(*ft.Farm) []string
	// signal sends a signal to the farm's processes whose command line has text.
	signal func(f *ft.Farm, text string, s syscall.Signal)
}

var localBackend = backend{
	leftovers: func(f *ft.Farm) []string {
		dirs, _ := filepath.Glob(filepath.Join(f.Temp, "*agt_*"))
		return slices.AppendSeq(dirs, maps.Values(localBrowsers(f)))
	},
	signal: func(f *ft.Farm, text string, s syscall.Signal) {
		for pid, command := range localBrowsers(f) {
			if strings.Contains(command, text) {
				_ = syscall.Kill(pid, s)
			}
		}
	},
}

func localBrowsers(f *ft.Farm) map[int]string {
	found := ft.Processes(f.Temp + "/slowlane-")
	maps.DeleteFunc(found, func(_ int, command string) bool { return strings.Contains(command, "redis") })
	return found
}

const chromeMain, agentMain = "--remote-debugging-pipe", "slowlane agent"

func (b backend) with(flags ...string) []string { return append(flags, b.flags...) }

func (b backend) awaitClean(t *testing.T, f *ft.Farm) {
	t.Helper()
	ft.Eventually(t, func() error {
		if left := b.leftovers(f); len(left) > 0 {
			return fmt.Errorf("left behind: %.200q", left)
		}
		return nil
	})
}

func wantEnd(t *testing.T, f *ft.Farm, id, reason string) farm.Session {
	t.Helper()
	s := f.AwaitState(id, farm.StateEnded)
	if s.EndReason != reason {
		t.Errorf("the session ended as %s, want %s", s.EndReason, reason)
	}
	return s
}

// checkEndings ends a lease in every way, on a farm with one slot, so that a kept slot would show.
func checkEndings(t *testing.T, b backend) {
	f := ft.Up(t, b.with("--warm", "0", "--slots", "1")...)
	release := func(s farm.Session) {
		_, err := f.Release(t.Context(), s.ID)
		ft.Must(t, err)
	}
	for _, c := range []struct {
		name, request, reason string
		act                   func(farm.Session)
	}{
		{"release", `{"cpu_rate": 2}`, farm.EndReleased, release},
		{"expiry", `{"ttl_s": 4}`, farm.EndExpired, func(s farm.Session) {
			if err := dialCDP(t, s.CDPURL).awaitClose(); websocket.CloseStatus(err) != websocket.StatusGoingAway || !strings.Contains(err.Error(), "expired") {
				t.Errorf("the socket ended with %v", err)
			}
		}},
		{"idleness", `{"idle_s": 2}`, farm.EndIdle, func(farm.Session) {}},
		{"a killed Chrome", `{}`, farm.EndCrashed, func(farm.Session) { b.signal(f, chromeMain, syscall.SIGKILL) }},
		{"a killed agent", `{}`, farm.EndLost, func(farm.Session) { b.signal(f, agentMain, syscall.SIGKILL) }},
		{"a frozen Chrome", `{}`, farm.EndReleased, func(s farm.Session) {
			b.signal(f, chromeMain, syscall.SIGSTOP)
			if list, err := f.Sessions(t.Context(), farm.ListRequest{}); err != nil || len(list.Sessions) != 1 {
				t.Errorf("the list is %+v, %v", list, err)
			}
			release(s)
		}},
	} {
		t.Log(c.name)
		s := f.Lease(c.request)
		if len(b.leftovers(f)) == 0 {
			t.Fatal("the test cannot see the browser")
		}
		c.act(s)
		wantEnd(t, f, s.ID, c.reason)
		b.awaitClean(t, f)
		_, err := f.Emulate(t.Context(), s.ID, emulation.Change{Reset: true})
		if again, _ := f.Release(t.Context(), s.ID); !farm.HasCode(err, "session_ended") || !strings.Contains(err.Error(), c.reason) || again.EndReason != c.reason {
			t.Errorf("afterwards a call gives %v, and a release %+v", err, again)
		}
	}
	f.Lease(`{}`)
	f.Process.Stop()
	if left := b.leftovers(f); len(left) > 0 {
		t.Errorf("slowlane up left behind: %.200q", left)
	}
}

func TestEveryEndingLeavesNothing(t *testing.T) { checkEndings(t, localBackend) }

// checkKilledWorker has a lease, and a warm browser beside it, outlive every part of the farm.
func checkKilledWorker(t *testing.T, b backend) {
	f := ft.API(t)
	worker := f.Worker(b.with()...)
	s := f.Lease(`{"ttl_s": 15, "timezone": "Asia/Tokyo"}`)
	worker.Kill()
	c := dialCDP(t, s.CDPURL)
	if zone := c.eval("Intl.DateTimeFormat().resolvedOptions().timeZone"); zone != "Asia/Tokyo" {
		t.Errorf("without its worker the lease says %v", zone)
	}
	f.Redis.Stop()
	if err := c.awaitClose(); !strings.Contains(err.Error(), "expired") || time.Until(s.ExpiresAt) > time.Second || time.Since(s.ExpiresAt) > 10*time.Second {
		t.Errorf("the lease ended %s after its time: %v", time.Since(s.ExpiresAt), err)
	}
	b.awaitClean(t, f)
	f.Redis.Restart()
	wantEnd(t, f, s.ID, farm.EndExpired)
	awaitNoSessions(t, f)
}

func TestALeaseEndsOnTimeWithNoWorkerAndNoRedis(t *testing.T) {
	t.Parallel()
	checkKilledWorker(t, localBackend)
}

func TestAnotherWorkerAdoptsLeasesAndReapsOrphans(t *testing.T) {
	t.Parallel()
	f := ft.API(t)
	first := f.Worker("--warm", "0")
	localBackend.awaitClean(t, f) // of the browser that proved the driver, which must not be frozen as it exits
	orphan := f.Lease(`{}`)
	localBackend.signal(f, "", syscall.SIGSTOP) // It can neither end itself nor be told to.
	kept := f.Lease(`{}`)
	dialCDP(t, kept.CDPURL).eval("window.mark = 42")
	first.Kill()
	f.Process.Kill()
	f.Serve("api")
	_, err := f.Release(t.Context(), orphan.ID)
	ft.Must(t, err)
	unstarted := f.Ask(`{"wait_s": 0}`)

	f.Worker("--warm", "0")
	f.AwaitState(unstarted.ID, farm.StateReady)
	ft.Eventually(t, func() error {
		if now := f.AwaitState(kept.ID, farm.StateReady); now.Worker == kept.Worker {
			return fmt.Errorf("%s is not adopted", kept.ID)
		}
		return nil
	})
	if mark := dialCDP(t, f.AwaitState(kept.ID, farm.StateReady).CDPURL).eval("mark"); mark != 42.0 {
		t.Errorf("the adopted page says %v", mark)
	}
	localBackend.signal(f, chromeMain, syscall.SIGKILL)
	wantEnd(t, f, kept.ID, farm.EndCrashed)
	localBackend.awaitClean(t, f)
}

func TestAPlacedSessionMovesOnWhenItsWorkerDies(t *testing.T) {
	t.Parallel()
	f := ft.API(t)
	first := f.Worker("--warm", "0")
	ft.Must(t, syscall.Kill(first.PID(), syscall.SIGSTOP))
	s := f.Ask(`{"wait_s": 0}`)
	first.Kill()
	f.Worker("--warm", "0")
	if now := f.AwaitState(s.ID, farm.StateReady); s.State != farm.StateStarting || now.Worker == s.Worker {
		t.Errorf("it went from %+v to %+v", s, now)
	}
}

func TestALeaseSurvivesRedisRestarting(t *testing.T) {
	t.Parallel()
	f := ft.API(t)
	f.Worker("--warm", "0")
	s := f.Lease(`{}`)
	c := dialCDP(t, s.CDPURL)
	f.Redis.Stop()
	_, err := f.Open(t.Context(), farm.OpenRequest{})
	ready, _ := f.Request(http.MethodGet, "/readyz", "")
	alive, _ := f.Request(http.MethodGet, "/healthz", "")
	if !farm.HasCode(err, "redis_unavailable") || ready.StatusCode != http.StatusServiceUnavailable || alive.StatusCode != http.StatusOK || c.eval("6*7") != 42.0 {
		t.Errorf("without Redis: %v, readyz %s, healthz %s", err, ready.Status, alive.Status)
	}
	f.Redis.Restart()
	f.AwaitState(s.ID, farm.StateReady)
	f.Lease(`{}`)
	if c.eval("6*7") != 42.0 {
		t.Error("the lease is gone")
	}
}

func TestExtendingAndActivityKeepALeaseAlive(t *testing.T) {
	t.Parallel()
	f := ft.Up(t, "--max-ttl", "100s")
	s := f.Lease(`{"ttl_s": 6, "idle_s": 4}`)
	longer, err := f.Extend(t.Context(), s.ID, farm.ExtendRequest{TTLS: new(90.0)})
	if err != nil || longer.ExpiresAt.Sub(s.ExpiresAt) != 90*time.Second {
		t.Fatalf("extended to %+v, %v", longer, err)
	}
	if _, err := f.Extend(t.Context(), s.ID, farm.ExtendRequest{TTLS: new(5.0)}); err == nil || !strings.Contains(err.Error(), "at most 4 s") {
		t.Errorf("beyond --max-ttl: %v", err)
	}
	if got := dialCDP(t, s.CDPURL).eval(`new Promise(done => setTimeout(done, 8000, "slow"))`); got != "slow" {
		t.Errorf("a call longer than idle_s gave %v", got)
	}
	if ended := wantEnd(t, f, s.ID, farm.EndIdle); !ended.ExpiresAt.Equal(longer.ExpiresAt) {
		t.Errorf("the refused extension moved the expiry to %s", ended.ExpiresAt)
	}
}

func TestTheQueueIsOrderedAndBounded(t *testing.T) {
	f := ft.Up(t, "--slots", "1", "--queue-limit", "2")
	holder := f.Lease(`{}`)
	dialCDP(t, holder.CDPURL).eval("window.mark = 42")

	ctx, giveUp := context.WithCancel(t.Context())
	go func() { _, _ = f.Open(ctx, farm.OpenRequest{}) }()
	ft.Eventually(t, func() error {
		if h, err := f.Health(t.Context()); err != nil || h.Queue.Queued != 1 {
			return fmt.Errorf("not queued yet: %w", err)
		}
		return nil
	})
	resp, body := f.Request(http.MethodPost, "/v1/sessions", `{"wait_s": 0, "ttl_s": 30}`, "Idempotency-Key", "k")
	if resp.StatusCode != http.StatusAccepted || !strings.Contains(body, `"queue_position":2,"waiting_for":"a free slot"`) {
		t.Errorf("got %s %s", resp.Status, body)
	}
	id := strings.TrimPrefix(resp.Header.Get("Location"), "/v1/sessions/")
	if _, again := f.Request(http.MethodPost, "/v1/sessions", `{"wait_s": 0, "ttl_s": 30}`, "Idempotency-Key", "k"); again != body {
		t.Errorf("the same key gave %s", again)
	}
	if resp, _ := f.Request(http.MethodPost, "/v1/sessions", `{"cpu_rate": 2}`, "Idempotency-Key", "k"); resp.StatusCode != http.StatusConflict {
		t.Errorf("another request under the key gave %s", resp.Status)
	}
	if resp, _ := f.Request(http.MethodPost, "/v1/sessions", ``); resp.StatusCode != http.StatusTooManyRequests || resp.Header.Get("Retry-After") == "" {
		t.Errorf("a full queue gave %s", resp.Status)
	}
	giveUp()
	ft.Eventually(t, func() error {
		if position := f.AwaitState(id, farm.StateQueued).QueuePosition; position != 1 {
			return fmt.Errorf("the caller that gave up still holds its place: we are at %d", position)
		}
		return nil
	})
	_, err := f.Release(t.Context(), holder.ID)
	ft.Must(t, err)
	next := f.AwaitState(id, farm.StateReady)
	if next.ExpiresAt.Sub(next.ReadyAt) != 30*time.Second || dialCDP(t, next.CDPURL).eval("typeof mark") != "undefined" {
		t.Errorf("the next session is not fresh, or lost time in the queue: %+v", next)
	}
}

func TestAChromeThatGoesMissingFailsTheRequestAndKeepsNoSlot(t *testing.T) {
	chrome := filepath.Join(ft.TempDir(t), "chrome")
	install := func() {
		ft.Must(t, os.WriteFile(chrome, []byte("#!/bin/sh\nexec chromium-headless-shell \"$@\"\n"), 0o700))
	}
	install()
	f := ft.Up(t, "--chrome", chrome, "--warm", "0", "--slots", "1")
	ft.Must(t, os.Remove(chrome))
	_, err := f.Open(t.Context(), farm.OpenRequest{})
	if !farm.HasCode(err, "chrome_missing") {
		t.Errorf("got %v", err)
	}
	install()
	f.Lease(`{}`)
}

func TestUpKeepsItsRecordsOverARestart(t *testing.T) {
	// Under nohup the farm would inherit an ignored SIGHUP. A signal that is caught here is reset for it.
	hangups := make(chan os.Signal, 1)
	signal.Notify(hangups, syscall.SIGHUP)
	defer signal.Stop(hangups)
	f := ft.Up(t, "--slots", "1")
	s, queued := f.Lease(`{}`), f.Ask(`{"wait_s": 0}`)
	if second := ft.Run(t, nil, ft.Binary(), "up", "--listen", "127.0.0.1:0", "--data-dir", f.DataDir); second.Code != 2 || !strings.Contains(second.Stderr, "another slowlane up") {
		t.Errorf("a second farm on the directory gave %+v", second)
	}
	ft.Must(t, syscall.Kill(f.Process.PID(), syscall.SIGHUP)) // Its terminal has closed.
	f.Process.Wait()
	localBackend.awaitClean(t, f)
	here, _ := os.Getwd()
	f.DataDir, _ = filepath.Rel(here, f.DataDir)
	f.Serve("up")
	wantEnd(t, f, s.ID, farm.EndShutdown)
	wantEnd(t, f, queued.ID, farm.EndShutdown)
}

func TestASessionReleasedAsItStartsLetsGoOfItsPage(t *testing.T) {
	asked, dropped := make(chan struct{}), make(chan struct{})
	site := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		close(asked)
		<-r.Context().Done()
		close(dropped)
	}))
	defer site.Close()
	f := ft.Up(t, "--warm", "0")
	s := f.Ask(`{"wait_s": 0, "url": "` + site.URL + `"}`)
	<-asked
	_, err := f.Release(t.Context(), s.ID)
	ft.Must(t, err)
	select {
	case <-dropped:
	case <-time.After(10 * time.Second): // It would give the page 15 s.
		t.Error("the browser is still loading")
	}
	localBackend.awaitClean(t, f)
}
