package watch_test

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/monitor"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm"
	"slowlane/internal/simfarm/simtest"
)

func hasRun(n int) func(monitor.Monitor) bool {
	return func(m monitor.Monitor) bool { return m.LastRun != nil && m.LastRun.Number >= n }
}

func (l *lab) pause(id string) {
	_, err := l.Monitors.Change(l.t.Context(), id, monitor.Request{Settings: monitor.Settings{Paused: new(true)}})
	ft.Must(l.t, err)
}

func (l *lab) sweeps() []sweep.Sweep {
	list, err := l.Sweeps.List(l.t.Context(), farm.PageRequest{})
	ft.Must(l.t, err)
	return list.Sweeps
}

func TestEachSlotRunsOnceOnThreeReplicas(t *testing.T) {
	l := newLab(t)
	for range 3 {
		l.replica()
	}
	m := l.create(t.Context(), l.request("@every 3s", home))
	l.until(m.ID, hasRun(4))
	l.pause(m.ID)
	m = l.until(m.ID, isIdle)
	points := l.history(m.ID).Points
	if len(l.sweeps()) != len(points) || len(points) != m.LastRun.Number || m.Health != monitor.HealthSteady || m.State != monitor.Paused || l.told() != "[]" {
		t.Errorf("%d sweeps gave %d points, the alerts %s and %+v", len(l.sweeps()), len(points), l.told(), m)
	}
	for i, p := range points[1:] {
		if gap := p.At.Sub(points[i].At); gap < time.Second {
			t.Errorf("run %d came %v after the one before", p.Number, gap)
		}
	}
}

func TestSlotsThatWereMissedAreOneRun(t *testing.T) {
	l := newLab(t)
	m := l.create(t.Context(), l.request("@yearly", home))
	l.edit(m.ID, "next_at", time.Now().AddDate(-3, 0, 0)) // Its ticket is for next year, so it counts as lost too.
	l.replica()
	l.replica()
	m = l.until(m.ID, func(m monitor.Monitor) bool { return hasRun(1)(m) && isIdle(m) })
	if !m.LastRun.Late || len(l.sweeps()) != 1 || !m.NextRunAt.After(time.Now()) {
		t.Errorf("after %d sweeps, it is %+v", len(l.sweeps()), m)
	}
}

func TestRunsDoNotPileUp(t *testing.T) {
	l := newLab(t)
	l.replica()
	release := make(chan struct{})
	l.serve(func(ctx context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		select {
		case <-release:
		case <-ctx.Done():
		}
		return simfarm.Load(v, 2000), nil
	})
	m := l.create(t.Context(), l.request("@every 2s", home))
	m = l.until(m.ID, func(m monitor.Monitor) bool { return m.SkippedSlots >= 2 })
	if len(l.sweeps()) != 1 || !strings.Contains(fmt.Sprint(m.Warnings), "faster than its plan") {
		t.Errorf("there are %d sweeps, and the warnings %q", len(l.sweeps()), m.Warnings)
	}
	l.pause(m.ID)
	var ids []string
	for _, label := range []string{"", "v1", "v1", "v2"} {
		run, err := l.Monitors.Run(t.Context(), m.ID, monitor.RunRequest{Label: label}, "")
		ft.Must(t, err)
		ids = append(ids, run.SweepID)
	}
	_, err := l.Monitors.Run(t.Context(), m.ID, monitor.RunRequest{Label: "v3"}, "")
	simtest.Refused(t, err, farm.CodeMonitorBusy)
	close(release)
	l.until(m.ID, isIdle)
	points := l.history(m.ID).Points
	if len(points) != 3 || points[0].SweepID != ids[0] || points[1].SweepID != ids[2] || points[2].Label != "v2" || len(l.sweeps()) != 3 {
		t.Errorf("the runs %q gave %+v", ids, points)
	}
}

func TestAKeyRunsOnce(t *testing.T) {
	l := newLab(t)
	req := l.request("@yearly", home)
	first, err := l.Monitors.Create(t.Context(), req, "k")
	ft.Must(t, err)
	if again, err := l.Monitors.Create(t.Context(), req, "k"); err != nil || again.ID != first.ID || again.WebhookSecret != first.WebhookSecret {
		t.Errorf("asking again gave %+v, %v", again, err)
	}
	_, err = l.Monitors.Create(t.Context(), l.request("@daily", home), "k")
	simtest.Refused(t, err, farm.CodeKeyReused)
	for range 2 {
		_, err := l.Monitors.Run(t.Context(), first.ID, monitor.RunRequest{Label: "v1"}, "deploy")
		ft.Must(t, err)
		l.until(first.ID, isIdle)
	}
	if points := l.history(first.ID).Points; len(points) != 1 {
		t.Errorf("it has %d points", len(points))
	}
}

func TestARegressionIsMeasuredAgainAndToldOnce(t *testing.T) {
	l := newLab(t)
	l.replica()
	l.replica()
	req := l.request("@yearly", home, cart)
	req.Plan.Budgets = results.Budgets{{URL: "/$", Limits: map[string]float64{"lcp": 5000}}}
	m := l.create(t.Context(), req)
	l.run(m.ID, "")
	l.run(m.ID, "v1")
	l.serve(func(_ context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		if v.URL != cart {
			return simfarm.Load(v, 2000), nil
		}
		run := simfarm.Load(v, 2600)
		run.Waterfall = append(run.Waterfall, farm.AuditRequest{URL: home + "<ads>.js", SizeKB: 90})
		return run, nil
	})
	l.run(m.ID, "v2")
	if now := l.run(m.ID, "v3"); now.Health != monitor.HealthSlower || l.told() != "[[regressed]]" {
		t.Fatalf("its health is %s, and its alerts are %s", now.Health, l.told())
	}
	alert := l.alerts()[0]
	for _, says := range []string{
		"<https://farm.example/#/monitors/" + m.ID + "|Shop &lt;!channel&gt;>", cart + " (mobile, No Throttle, 1x CPU) got slower: LCP went from 2.00 s to 2.60 s (+30%)",
		"First bad run: 3 “v2”", "What grew: the request https://shop.example/&lt;ads&gt;.js is new (90 KB)",
	} {
		if !strings.Contains(alert.Text, says) {
			t.Errorf("the alert lacks %q: %s", says, alert.Text)
		}
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(m.WebhookSecret, "whsec_"))
	ft.Must(t, err)
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte(alert.header.Get("Webhook-Id") + "." + alert.header.Get("Webhook-Timestamp") + "." + string(alert.body)))
	if got := alert.header.Get("Webhook-Signature"); len(key) != 32 || got != "v1,"+base64.StdEncoding.EncodeToString(mac.Sum(nil)) {
		t.Errorf("the signature is %q", got)
	}
	again, err := l.Sweeps.Results(t.Context(), alert.Changes[0].Found.RecheckID)
	if err != nil || len(again.Cells) != 1 || again.Cells[0].URL != cart || !again.Summary.Passed || len(l.sweeps()) != 5 {
		t.Errorf("of %d sweeps, the second look is %+v, %v", len(l.sweeps()), again, err)
	}
	l.lcp(2000, 2000)
	if now := l.run(m.ID, "v4"); now.Health != monitor.HealthSteady || l.told() != "[[regressed] [recovered]]" {
		t.Errorf("its health is %s, and its alerts are %s", now.Health, l.told())
	}
	l.lcp(4000, 2000)
	slower := l.run(m.ID, "v5").Slower
	accepted, err := l.Monitors.Change(t.Context(), m.ID, monitor.Request{Settings: monitor.Settings{Accept: true}})
	if err != nil || len(slower) != 1 || *slower[0].After != 4000 || accepted.Health != monitor.HealthSteady {
		t.Errorf("accepting %+v gave %+v, %v", slower, accepted, err)
	}
}

func TestBudgetsAndFailuresAreToldOnce(t *testing.T) {
	l := newLab(t)
	l.replica()
	req := l.request("@yearly", home)
	req.Plan.Budgets = results.Budgets{{Limits: map[string]float64{"lcp": 1500}}}
	m := l.create(t.Context(), req)
	l.run(m.ID, "")
	if now := l.run(m.ID, ""); now.Health != monitor.HealthOverBudget || !strings.Contains(l.alerts()[0].Text, "misses its budget: LCP 2.00 s &gt; 1.50 s") {
		t.Errorf("its health is %s, after %+v", now.Health, l.alerts())
	}
	if verdict := l.sweeps()[0].Verdict; verdict != sweep.Failed {
		t.Errorf("the list of sweeps says %q", verdict)
	}
	l.serve(func(context.Context, simfarm.Visit) (*farm.AuditRun, error) {
		return nil, farm.Errorf(http.StatusUnprocessableEntity, farm.CodeHTTPError, "the page answered HTTP 500")
	})
	l.run(m.ID, "")
	if now := l.run(m.ID, ""); now.Health != monitor.HealthFailing {
		t.Errorf("its health is %s", now.Health)
	}
	l.lcp(1000, 0)
	l.run(m.ID, "")
	if got := l.told(); got != "[[over_budget] [failed] [recovered recovered]]" || len(l.history(m.ID).Points) != 5 {
		t.Errorf("its alerts are %s", got)
	}
}

func TestADeadOrSlowWebhookIsNamedAndLosesNothing(t *testing.T) {
	for says, answer := range map[string]http.HandlerFunc{
		"HTTP 503":       func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) },
		"HTTP 302":       func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/login", http.StatusFound) },
		"did not answer": func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
		"EOF":            func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(says, func(t *testing.T) {
			l := newLab(t)
			l.replica()
			l.locked(func() { l.answer = answer })
			m := l.create(t.Context(), l.request("@yearly", home))
			for _, lcp := range []float64{2000, 3000, 3000} {
				l.lcp(lcp, 0)
				_, err := l.Monitors.Run(t.Context(), m.ID, monitor.RunRequest{}, "")
				ft.Must(t, err)
				l.until(m.ID, func(m monitor.Monitor) bool { return len(m.Running) == 0 })
			}
			now := l.until(m.ID, func(m monitor.Monitor) bool { return strings.Contains(fmt.Sprint(m.Warnings), says) })
			if h := l.history(m.ID); len(h.Points) != 3 || len(h.Changes) != 1 || now.Webhook.Waiting != 1 || strings.Contains(fmt.Sprint(now.Warnings), "hook-secret") {
				t.Errorf("it has %d points, %d changes and %+v", len(h.Points), len(h.Changes), now)
			}
			l.locked(func() { l.answer = func(http.ResponseWriter, *http.Request) {} })
			now = l.until(m.ID, isIdle)
			tries := l.alerts()
			if len(now.Warnings) > 0 || len(tries) < 2 || slices.ContainsFunc(tries, func(p post) bool { return p.header.Get("Webhook-Id") != tries[0].header.Get("Webhook-Id") }) {
				t.Errorf("after %d tries, it is %+v", len(tries), now)
			}
		})
	}
}

func (l *lab) token(req farm.TokenRequest) (context.Context, string) {
	made, err := l.Tokens.Create(l.t.Context(), req, "")
	ft.Must(l.t, err)
	who, err := l.Tokens.Authenticate(l.t.Context(), made.Secret)
	ft.Must(l.t, err)
	return access.WithCaller(l.t.Context(), who.Caller), made.ID
}

func TestItRunsAsItsOwnerAndStopsWithTheToken(t *testing.T) {
	l := newLab(t)
	l.replica()
	hers, id := l.token(farm.TokenRequest{Owner: "qa", AllowEmulation: true})
	weaker, _ := l.token(farm.TokenRequest{Owner: "qa"})
	req := l.request("@every 3s", home)
	req.Plan.CPURates = []float64{2}
	_, err := l.Monitors.Create(weaker, req, "")
	simtest.Refused(t, err, farm.CodeEmulationDisabled)
	m := l.create(hers, req)
	l.until(m.ID, hasRun(1))
	_, err = l.Monitors.Get(simtest.As(t, "other"), m.ID)
	simtest.Refused(t, err, farm.CodeMonitorNotFound)
	_, err = l.Tokens.Revoke(t.Context(), id, farm.RevokeRequest{})
	ft.Must(t, err)
	m = l.until(m.ID, func(m monitor.Monitor) bool { return m.State == monitor.Stopped && isIdle(m) })
	if told := l.alerts(); len(told) != 1 || !strings.Contains(told[0].Text, "has stopped: the token "+id+" is revoked") || m.Health == monitor.HealthSteady || l.sweeps()[0].Owner != "qa" {
		t.Errorf("it is %+v, after %+v", m, told)
	}
	resume := monitor.Request{Settings: monitor.Settings{Paused: new(false)}}
	_, err = l.Monitors.Change(t.Context(), m.ID, resume)
	simtest.Refused(t, err, farm.CodeMonitorStopped)
	_, err = l.Monitors.Change(weaker, m.ID, resume)
	simtest.Refused(t, err, farm.CodeEmulationDisabled)
	newer, _ := l.token(farm.TokenRequest{Owner: "qa", AllowEmulation: true})
	_, err = l.Monitors.Change(newer, m.ID, resume)
	ft.Must(t, err)
	l.until(m.ID, hasRun(m.LastRun.Number+1))
}

func TestItStopsWhenItsTokenEndsAndNotAtItsNextSlot(t *testing.T) {
	l := newLab(t)
	l.replica()
	lasting, id := l.token(farm.TokenRequest{Owner: "qa"})
	brief, _ := l.token(farm.TokenRequest{Owner: "qa", ExpiresInS: new(8.0)})
	expiring, revoked := l.create(brief, l.request("@yearly", home)), l.create(lasting, l.request("@yearly", home))
	if !strings.Contains(fmt.Sprint(expiring.Warnings), "when its token expires") {
		t.Errorf("its warnings are %q", expiring.Warnings)
	}
	_, err := l.Tokens.Revoke(t.Context(), id, farm.RevokeRequest{})
	ft.Must(t, err)
	for _, m := range []monitor.Monitor{revoked, expiring} {
		l.until(m.ID, func(m monitor.Monitor) bool { return m.State == monitor.Stopped && isIdle(m) })
	}
	if told := l.alerts(); len(told) != 2 || !strings.Contains(told[0].Text+told[1].Text, "is expired") {
		t.Errorf("the alerts are %+v", told)
	}
}

func TestALoginThatHasExpiredOrIsGoneIsNamed(t *testing.T) {
	l := newLab(t)
	l.replica()
	state, err := l.Logins.Import(t.Context(), farm.SaveStateRequest{}, []byte(`{"cookies": [{"name": "sid", "value": "x", "domain": "shop.example", "path": "/", "expires": 1e9}], "origins": []}`), "")
	ft.Must(t, err)
	l.serve(func(_ context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		run := simfarm.Load(v, 300)
		run.Report.Problems = []farm.Problem{{Code: farm.ProblemWrongPage, Message: "it was led to a sign-in page"}}
		return run, nil
	})
	req := l.request("@yearly", home)
	req.Plan.StateID = state.ID
	m := l.create(t.Context(), req)
	l.run(m.ID, "")
	if told := l.alerts(); len(told) != 1 || !strings.Contains(told[0].Text, "sign-in page. The saved login's cookies have all expired") {
		t.Errorf("the alerts are %+v", told)
	}
	ft.Must(t, l.Logins.Delete(t.Context(), state.ID))
	l.edit(m.ID, "next_at", time.Now())
	l.until(m.ID, func(m monitor.Monitor) bool { return hasRun(2)(m) && isIdle(m) })
	points, told := l.history(m.ID).Points, l.alerts()
	if len(points) != 2 || !strings.Contains(points[1].Failure, state.ID) || len(told) != 2 || !strings.Contains(told[1].Text, state.ID) {
		t.Errorf("its points are %+v, and its alerts %+v", points, told)
	}
}

func TestASweepThatStandsStillIsGivenUpAndTold(t *testing.T) {
	l := newLab(t)
	l.serve(func(ctx context.Context, _ simfarm.Visit) (*farm.AuditRun, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	})
	m := l.create(t.Context(), l.request("@yearly", home))
	run, err := l.Monitors.Run(t.Context(), m.ID, monitor.RunRequest{}, "")
	ft.Must(t, err)
	l.edit(m.ID, "running", []any{map[string]any{"run": 1, "at": run.At, "sweep_id": run.SweepID, "idle_looks": 1800}})
	l.replica()
	if m = l.until(m.ID, isIdle); m.Health != monitor.HealthFailing || l.told() != "[[failed]]" || !strings.Contains(l.alerts()[0].Text, "no worker took a run") {
		t.Errorf("it is %+v, after %+v", m, l.alerts())
	}
}

func TestSecretsAreSealedAndNeverShown(t *testing.T) {
	l := newLab(t)
	req := l.request("@yearly", home+"?token=url-secret-1234")
	req.Plan.Headers, req.Plan.Auth = map[string]string{"X-Key": "header-secret"}, &farm.Auth{Username: "u", Password: "auth-secret"}
	req.Plan.Steps = []farm.Step{{Action: "fill", Target: "#p", Value: "step-secret"}}
	var visit simfarm.Visit
	l.serve(func(_ context.Context, v simfarm.Visit) (*farm.AuditRun, error) {
		l.locked(func() { visit = v })
		return simfarm.Load(v, 2000), nil
	})
	made := l.create(t.Context(), req)
	m := l.run(made.ID, "")
	shown, _ := json.Marshal([]any{m, l.history(m.ID)})
	for _, secret := range []string{"url-secret", "header-secret", "auth-secret", "step-secret", "hook-secret", made.WebhookSecret} {
		if strings.Contains(string(shown), secret) || strings.Contains(l.stored(m.ID), secret) {
			t.Errorf("%s is in clear", secret)
		}
	}
	l.locked(func() {
		if visit.Headers["X-Key"] != "header-secret" || fmt.Sprint(m.Sealed) != "[auth headers steps]" {
			t.Errorf("the run got %+v, and %q are sealed", visit.Site, m.Sealed)
		}
	})
}

func TestBadInputIsNamedAndChangesNothing(t *testing.T) {
	l := newLab(t)
	m := l.create(t.Context(), l.request("@yearly", home))
	before := l.stored(m.ID)
	for says, spoil := range map[string]func(*monitor.Request){
		"has 4 fields":       func(r *monitor.Request) { r.Schedule = new("0 3 * *") },
		"the plan takes":     func(r *monitor.Request) { r.Schedule, r.Plan.Runs = new("* * * * *"), new(500) },
		"an http(s) URL":     func(r *monitor.Request) { r.WebhookURL = new("hooks.example/hook-secret") },
		"webhook_url: ":      func(r *monitor.Request) { r.WebhookURL = new("http://127.0.0.1:1/") },
		"watches one side":   func(r *monitor.Request) { r.Plan.Variants = []sweep.Variant{{Name: "a"}, {Name: "b"}} },
		"a monitor may have": func(r *monitor.Request) { r.Plan.URLs = pages(monitor.MaxCells + 1) },
		"names no pages":     func(r *monitor.Request) { r.Plan.URLs = nil },
		"one line":           func(r *monitor.Request) { r.Name = new("a\nb") },
	} {
		req := l.request("@yearly", cart)
		spoil(&req)
		_, made := l.Monitors.Create(t.Context(), req, "")
		_, changed := l.Monitors.Change(t.Context(), m.ID, req)
		for _, err := range []error{made, changed} {
			if err == nil || !strings.Contains(err.Error(), says) || strings.Contains(err.Error(), "hook-secret") {
				t.Errorf("got %v, want %q", err, says)
			}
		}
	}
	if list, err := l.Monitors.List(t.Context(), farm.PageRequest{}); err != nil || len(list.Monitors) != 1 || l.stored(m.ID) != before {
		t.Errorf("the monitors are %+v, %v", list, err)
	}
}

func pages(n int) (urls []string) {
	for i := range n {
		urls = append(urls, fmt.Sprint(home, i))
	}
	return urls
}

func TestHistoryComesInPagesAndGoesWithItsMonitor(t *testing.T) {
	l := newLab(t)
	l.replica()
	m := l.create(t.Context(), l.request("@yearly", home, cart))
	for _, lcp := range []float64{2000, 2000, 3000, 3000, 3000} {
		l.lcp(2000, lcp)
		l.run(m.ID, "")
	}
	var got []string
	for q, more := (monitor.HistoryQuery{Limit: 2, URL: "cart", Metrics: []string{"LCP"}}), true; more; more = q.Cursor != "" {
		h, err := l.Monitors.History(t.Context(), m.ID, q)
		ft.Must(t, err)
		for _, p := range h.Points {
			got = append(got, fmt.Sprint(p.Number, len(p.Cells), p.Cells[0].Medians))
		}
		got, q.Cursor = append(got, fmt.Sprint(len(h.Changes), " changes")), h.Cursor
	}
	if want := "4 1 map[lcp:3000],5 1 map[lcp:3000],0 changes,2 1 map[lcp:2000],3 1 map[lcp:3000],1 changes,1 1 map[lcp:2000],0 changes"; strings.Join(got, ",") != want {
		t.Errorf("got %q", got)
	}
	ft.Must(t, l.Monitors.Delete(t.Context(), m.ID))
	if left := l.client().Keys(t.Context(), "slowlane:monitor*").Val(); len(left) > 0 {
		t.Errorf("%q are left", left)
	}
}
