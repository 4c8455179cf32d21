package e2e

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"

	"slowlane/farm"
	"slowlane/farm/client"
	ft "slowlane/internal/farmtest"
)

func forkScheduling(t *testing.T, l *forkLab) {
	session := l.open(t, "/forks/shop.html")
	const wait = `{"action": "wait", "value": 100000}`
	counting := clicks("#count", "#count", "#count")
	noise := evals(`Promise.allSettled(Array.from({length: 100}, () => fetch("/write/noise", {method: "POST"}))).then(() => 0)`)
	for _, test := range []struct{ name, request, endedBy, outcomes, winner string }{
		{"first leaves a slow branch behind", `"goal": {"url": "/forks/item.html", "text": "about  COFFEE", "selector": "#buy"}, ` + branches(wait, clicks("#coffee")),
			"goal", "stopped 0, done 1", "1"},
		{"greedy leaves a branch that goes wrong", `"strategy": "greedy", "goal": {"script": "(window.clicks ?? 0) / 3"}, ` + branches(clicks("#broken", "#more"), counting, counting),
			"goal", "stopped 1, done 3, stopped 0", "1"},
		{"beam drops the weak", `"strategy": "beam", "beam_width": 1, "goal": {"script": "() => (window.clicks ?? 0) / 3"}, ` + branches(clicks("#tea", "#buy"), counting),
			"done", "pruned 1, done 3", "1"},
		{"ucb1 tries each before one again", `"strategy": "ucb1", "budget": {"parallel": 1, "steps": 3}, "goal": {"script": "(window.clicks ?? 0) / 3"}, ` + branches(clicks("#more", "#more"), counting),
			"steps", "stopped 1, stopped 2", ""},
		{"priors order the turns", `"budget": {"parallel": 1}, "goal": {"url": "*item*"}, "branches": [{"steps": [` + clicks("#tea") + `]}, {"prior": 0.9, "steps": [` + clicks("#coffee") + `]}]`,
			"goal", "stopped 0, done 1", "1"},
		{"time runs out", `"budget": {"time_s": 0.5}, ` + branches(wait), "time", "stopped 0", ""},
		{"bytes run out", `"budget": {"bytes": 100000}, "prefetch": {"off": true}, ` + branches(fmt.Sprintf(`{"action": "navigate", "value": "%s/heavy"}, `, l.site.URL)+wait), "bytes", "pruned", ""},
		{"a goal's write counts when the report is full", `"goal": {"write": "POST /write/buy-*"}, ` + branches(noise+", "+clicks("#tea", "#buy")),
			"goal", "done 3", "0"},
		{"a failed branch does not win", `"goal": {"text": "Shop"}, ` + branches(`{"action": "click", "target": "#none", "timeout_ms": 50}`), "done", "failed 0", ""},
	} {
		t.Run(test.name, func(t *testing.T) {
			s := session.in(t)
			f := s.fork("{%s}", test.request)
			defer s.discard(f)
			winner := ""
			for i, b := range f.Branches {
				if b.ID == f.Winner {
					winner = fmt.Sprint(i)
				}
			}
			if f.EndedBy != test.endedBy || !strings.HasPrefix(outcomes(f), test.outcomes) || winner != test.winner {
				t.Errorf("want %s, by %s:\n%s", test.outcomes, test.endedBy, f)
			}
		})
	}
	if runtime.GOOS == "linux" {
		t.Run("memory runs short", func(t *testing.T) {
			s := session.in(t)
			f := s.fork(`{"budget": {"memory_mb": 50}, "branches": [{"prior": 0.1}, {"prior": 0.9, "steps": [%s]}]}`, evals("(window.kept = new Uint8Array(200e6).fill(1)).length"))
			defer s.discard(f)
			ft.Eventually(t, func() (err error) {
				if f, err = s.f.ShowFork(t.Context(), s.ID, f.ID, farm.ShowForkRequest{}); err == nil && f.Branches[0].Open {
					err = fmt.Errorf("the weak branch is open: %+v", f)
				}
				return err
			})
			if !f.Branches[1].Open || f.Telemetry.Pruned != 1 || f.Telemetry.PeakMemoryMB < 50 || !strings.Contains(f.String(), "prefetching was paused") {
				t.Errorf("%+v", f)
			}
		})
	}
	t.Run("a branch that was cut short is committed whole", func(t *testing.T) {
		s := session.in(t)
		f := s.fork(`{"budget": {"steps": 1}, %s}`, branches(clicks("#tea", "#buy")))
		_, err := s.f.Commit(t.Context(), s.ID, f.ID, farm.CommitRequest{})
		wantForkError(t, err, "no_winner", f.ID)
		if reply := s.commit(f, farm.CommitRequest{BranchID: f.Branches[0].ID}); !strings.Contains(reply.News(), "untried") {
			t.Errorf("the reply is %s", reply.News())
		}
		s.wantWrites("buy-tea")
	})
	t.Run("a ref's link is prefetched unless it looks like an action", func(t *testing.T) {
		s := session.in(t)
		s.steps(fmt.Sprintf(`{"action": "navigate", "value": "%s/account"}`, l.site.URL))
		snapshot := s.observe("snapshot").Text
		f := s.fork(`{"budget": {"parallel": 1, "steps": 1}, %s}`, branches(clicks(s.ref(snapshot, `link "Log out"`)), clicks(s.ref(snapshot, `link "Tea"`))))
		ft.Eventually(t, func() error {
			now, err := s.f.ShowFork(t.Context(), s.ID, f.ID, farm.ShowForkRequest{})
			if m := now.Telemetry; err == nil && (m.PrefetchRefused == 0 || m.Prefetched == 0) {
				err = fmt.Errorf("the telemetry is %+v", m)
			}
			return err
		})
		s.discard(f)
		if s.site.Reads("/bye") != 0 {
			t.Error("the link that logs out was fetched")
		}
	})
}

func forkBadInput(t *testing.T, l *forkLab) {
	s, ctx := l.open(t, "/forks/shop.html"), t.Context()
	s.steps(clicks("#count"))
	one := branches(clicks("#tea"))
	for _, bad := range []struct{ request, code, words string }{
		{``, "invalid_request", "branches has 0 entries"},
		{`"branches": [{}` + strings.Repeat(", {}", farm.MaxBranches) + `]`, "invalid_request", "branches has 9 entries"},
		{branches(clicks("#tea"), `{"action": "clik"}`), "invalid_request", "branch 2: step 1 (clik)"},
		{branches(`{"action": "press", "value": "Hyper+Nothing"}`), "invalid_request", "branch 1: step 1 (press)"},
		{branches(clicks("e999")), "stale_ref", "branch 1: step 1 (click): e999"},
		{`"branches": [{"state_id": "state_none"}]`, "state_not_found", "branch 1"},
		{`"goal": {}, ` + one, "invalid_goal", "no condition"},
		{`"goal": {"url": "cart"}, ` + one, "invalid_goal", "goal.url"},
		{`"goal": {"selector": "a[["}, ` + one, "invalid_goal", "not valid CSS"},
		{`"goal": {"script": "window.clicks++ +"}, ` + one, "invalid_goal", "SyntaxError"},
		{`"strategy": "best", ` + one, "invalid_request", "strategy"},
		{`"budget": {"steps": -1}, ` + one, "invalid_request", "negative"},
		{`"tab_id": 9, ` + one, "tab_not_found", "9"},
	} {
		_, err := s.f.Fork(ctx, s.ID, decoded[farm.ForkRequest](t, "{%s}", bad.request))
		wantForkError(t, err, bad.code, bad.words)
	}
	if list, err := s.f.Forks(ctx, s.ID, farm.ShowForkRequest{}); err != nil || len(list.Forks) > 0 {
		t.Errorf("refused forks left %+v, %v", list, err)
	}

	keyed := client.WithIdempotencyKey(ctx, "once")
	f, err := s.f.Fork(keyed, s.ID, decoded[farm.ForkRequest](t, "{%s}", one))
	ft.Must(t, err)
	if again, err := s.f.Fork(keyed, s.ID, decoded[farm.ForkRequest](t, "{%s}", one)); err != nil || again.ID != f.ID {
		t.Errorf("a repeat with the same key gave %s, %v", again.ID, err)
	}
	_, err = s.f.Commit(ctx, s.ID, f.ID, farm.CommitRequest{BranchID: "b99"})
	wantForkError(t, err, "branch_not_found", "b99")
	_, err = s.f.Commit(ctx, s.ID, "fork_none", farm.CommitRequest{})
	wantForkError(t, err, "fork_not_found", "fork_none")
	s.discard(f)
	s.discard(f)
	_, err = s.f.Commit(ctx, s.ID, f.ID, farm.CommitRequest{})
	wantForkError(t, err, "fork_discarded", f.ID)
	_, err = s.f.ObserveBranch(ctx, s.ID, f.ID, f.Winner, "text", farm.ObserveOptions{})
	wantForkError(t, err, "fork_discarded", f.ID)

	f = s.fork(`{"ttl_s": 0.1, %s}`, one)
	ft.Eventually(t, func() (err error) {
		if f, err = s.f.ShowFork(ctx, s.ID, f.ID, farm.ShowForkRequest{}); err == nil && (f.State != farm.ForkExpired || f.Branches[0].Open) {
			err = fmt.Errorf("the fork is %s", f.State)
		}
		return err
	})
	_, err = s.f.Commit(ctx, s.ID, f.ID, farm.CommitRequest{})
	wantForkError(t, err, "fork_expired", f.ID)
	if errs := s.observe("errors"); s.eval("String(window.clicks)") != "1" || len(s.observe("tabs").Tabs) != 1 || len(errs.Errors) > 0 {
		t.Errorf("the parent is not as it was: %s", &errs)
	}

	f = s.fork("{%s}", branches(clicks("#tea"), clicks("#coffee")))
	s.steps(clicks("#post")) // The parent's own traffic is not gated.
	s.wantWrites("form")
	_, err = s.f.Fork(ctx, s.ID, decoded[farm.ForkRequest](t, "{%s}", one))
	wantForkError(t, err, "page_reached_by_post", "POST")
	_, err = s.f.Commit(ctx, s.ID, f.ID, farm.CommitRequest{In: farm.CommitInParent})
	wantForkError(t, err, "parent_changed", "tab 1")
	s.commit(f, farm.CommitRequest{BranchID: f.Branches[0].ID})
	_, err = s.f.Commit(ctx, s.ID, f.ID, farm.CommitRequest{BranchID: f.Branches[1].ID})
	wantForkError(t, err, "fork_committed", f.Branches[0].ID)
	if resp, body := s.f.Request(http.MethodDelete, "/v1/sessions/"+s.ID+"/forks/"+f.ID, ""); resp.StatusCode != http.StatusConflict {
		t.Errorf("a discard after the commit gave %s %s", resp.Status, body)
	}
	s.wantWrites("form")
}

func forkFailures(t *testing.T, l *forkLab) {
	l.site.Reset()
	s, ctx := forking{openObserved(t, l.farm, `{}`), l.site}, t.Context()
	awaitNewest := func(state string) (f farm.Fork) {
		t.Helper()
		ft.Eventually(t, func() error {
			list, err := s.f.Forks(ctx, s.ID, farm.ShowForkRequest{})
			if err == nil && (len(list.Forks) == 0 || list.Forks[0].State != state || list.Forks[0].Branches[0].Open != (state == farm.ForkOpen)) {
				return fmt.Errorf("the forks are %v", list.Forks)
			} else if err == nil {
				f = list.Forks[0]
			}
			return err
		})
		return f
	}

	// A caller that hangs up takes its fork along.
	leaving, leave := context.WithCancel(ctx)
	var call sync.WaitGroup
	request := decoded[farm.ForkRequest](t, "{%s}", branches(`{"action": "wait", "value": 100000}`))
	call.Go(func() { _, _ = s.f.Fork(leaving, s.ID, request) })
	f := awaitNewest(farm.ForkOpen)
	_, err := s.f.Commit(ctx, s.ID, f.ID, farm.CommitRequest{BranchID: f.Branches[0].ID})
	wantForkError(t, err, "fork_busy", f.ID)
	_, err = s.f.BranchSteps(ctx, s.ID, f.ID, f.Branches[0].ID, decoded[farm.StepsRequest](t, `{"steps": [%s]}`, evals("1")))
	wantForkError(t, err, "fork_busy", f.ID)
	leave()
	call.Wait()
	awaitNewest(farm.ForkFailed)

	// A commit does not: it runs to its end, once. The boundary is a blank tab.
	f = s.fork("{%s}", branches(fmt.Sprintf(`{"action": "navigate", "value": "%s/stock"}, %s, {"action": "wait", "value": 300}, %s`, l.site.URL, clicks("#reserve"), clicks("#pay"))))
	leaving, leave = context.WithCancel(ctx)
	call.Go(func() { _, _ = s.f.Commit(leaving, s.ID, f.ID, farm.CommitRequest{}) })
	s.site.Await(t, "reserve")
	leave()
	call.Wait()
	if reply := s.commit(f, farm.CommitRequest{}); !reply.Repeated || reply.SentCount != 2 {
		t.Errorf("the retry gave %s", reply)
	}
	s.wantWrites("reserve", "pay")

	// A boundary that does not load again leaves the session as it was.
	f = s.fork("{%s}", branches(clicks("#tip")))
	l.down.Store(true)
	defer l.down.Store(false)
	_, err = s.f.Commit(ctx, s.ID, f.ID, farm.CommitRequest{})
	wantForkError(t, err, "boundary_failed", "did not load")
	awaitNewest(farm.ForkFailed)
	if tabs := s.observe("tabs").Tabs; len(tabs) != 2 || !tabs[1].Current {
		t.Errorf("the tabs are %v", tabs)
	}
	s.wantWrites("reserve", "pay")

	for range farm.MaxOpenForks {
		if f = s.fork(`{"branches": [{}]}`); f.Branches[0].Failure == nil || f.Branches[0].Failure.Code != "boundary_failed" || f.Winner != "" {
			t.Fatalf("%s", f)
		}
	}
	_, err = s.f.Fork(ctx, s.ID, request)
	wantForkError(t, err, "too_many_forks", "4 forks are open")
}

func forkOwners(t *testing.T, l *forkLab) {
	ctx := t.Context()
	open := func(req farm.TokenRequest) (*client.Client, string) {
		token, err := l.farm.CreateToken(ctx, req)
		ft.Must(t, err)
		c, err := client.New(l.farm.URL(), token.Secret)
		ft.Must(t, err)
		s, err := c.Open(ctx, decoded[farm.OpenRequest](t, `{"url": "%s/forks/shop.html", "wait_s": 100}`, l.site.URL))
		ft.Must(t, err)
		t.Cleanup(func() { l.farm.Request(http.MethodDelete, "/v1/sessions/"+s.ID, "") })
		return c, s.ID
	}
	request := decoded[farm.ForkRequest](t, `{"budget": {"parallel": 1}, "goal": {"text": "about coffee"}, %s}`, branches(clicks("#tea"), clicks("#coffee")))
	try := func(c *client.Client, id, want string) farm.Fork {
		t.Helper()
		f, err := c.Fork(ctx, id, request)
		ft.Must(t, err)
		if outcomes(f) != want {
			t.Errorf("want %s:\n%s", want, f)
		}
		return f
	}
	shop, first := open(farm.TokenRequest{Owner: "shop"})
	try(shop, first, "done 1, done 1")
	_, err := shop.Release(ctx, first)
	ft.Must(t, err)
	shop, second := open(farm.TokenRequest{Owner: "shop"})
	f := try(shop, second, "stopped 0, done 1") // What won goes first, also in another session.

	docs, own := open(farm.TokenRequest{Owner: "docs", NoEval: true})
	_, err = docs.Commit(ctx, second, f.ID, farm.CommitRequest{})
	wantForkError(t, err, "session_not_found", second)
	f = try(docs, own, "done 1, done 1")
	for _, scripted := range []string{branches(evals("1")), `"goal": {"script": "true"}, "branches": [{}]`} {
		_, err = docs.Fork(ctx, own, decoded[farm.ForkRequest](t, "{%s}", scripted))
		wantForkError(t, err, "eval_disabled", "scripts")
		_, err = docs.ForkBranch(ctx, own, f.ID, f.Winner, decoded[farm.ForkRound](t, "{%s}", scripted))
		wantForkError(t, err, "eval_disabled", "scripts")
	}
	_, err = docs.BranchSteps(ctx, own, f.ID, f.Winner, decoded[farm.StepsRequest](t, `{"steps": [%s]}`, evals("1")))
	wantForkError(t, err, "eval_disabled", "scripts")
}
