// Package watch tests monitors, and the web page's views of them and of proving, from outside, with real browsers.
package watch

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/monitor"
	ft "slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { ft.Main(m) }

// slowServer is so long a wait that no noise of a busy machine could hide it. The page waits as long anyway, so that such noise is
// a small share of its time.
const slowServer = 3 * time.Second

func TestAMonitorOnTwoReplicas(t *testing.T) {
	var regressed atomic.Bool
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/":
			time.Sleep(slowServer)
			fmt.Fprint(w, `<!doctype html><title>Shop</title>`, map[bool]string{true: `<script src="/ads.js"></script>`}[regressed.Load()], `<h1>Tents and packs</h1>`)
		case "/ads.js":
			time.Sleep(slowServer)
			w.Header().Set("Content-Type", "text/javascript")
		}
	}))
	defer site.Close()
	var mu sync.Mutex
	var alerts []monitor.Alert
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var a monitor.Alert
		_ = json.NewDecoder(r.Body).Decode(&a)
		mu.Lock()
		defer mu.Unlock()
		alerts = append(alerts, a)
	}))
	defer hook.Close()

	f := ft.API(t)
	first := f.Process
	f.Serve("api")
	f.Worker()
	plan := filepath.Join(t.TempDir(), "plan.yaml")
	ft.Must(t, os.WriteFile(plan, []byte("\ufeffname: =Shop\r\nurls: "+site.URL+"/\r\nnetwork: No Throttle\r\ncpu_rate: 1\r\nruns: 3\r\nretries: 0\r\n"), 0o600))
	if r := f.CLI("monitor", "create", plan, "--schedule", "0 3 * *"); r.Code != 2 || !strings.Contains(r.Stderr, "has 4 fields") {
		t.Errorf("a wrong cron line gave %+v", r)
	}
	if r := f.CLI("monitor", "create", plan, "--schedule", "@daily", "--webhook-url", ""); r.Code != 2 || !strings.Contains(r.Stderr, "is empty") {
		t.Errorf("a webhook that was not set gave %+v", r)
	}
	var m monitor.Monitor
	made := f.CLI("monitor", "create", plan, "--schedule", "@every 8s", "--webhook-url", hook.URL, "--json")
	if err := json.Unmarshal([]byte(made.Stdout), &m); err != nil {
		t.Fatalf("%+v", made)
	}
	until := func(is func() bool) {
		t.Helper()
		ft.Eventually(t, func() (err error) {
			if m, err = f.Monitor(t.Context(), m.ID); err == nil && !is() {
				return fmt.Errorf("the monitor is %+v", m)
			}
			return err
		})
	}
	isIdle := func() bool { return len(m.Running)+m.Webhook.Waiting == 0 }

	until(func() bool { return m.LastRun != nil && len(m.Running) > 0 && m.Running[0].Number > 1 })
	first.Kill()
	f.Process.Kill()
	f.Serve("api")
	f.Serve("api")
	until(func() bool { return m.LastRun.Number >= 3 })
	f.CLI("monitor", "pause", m.ID)
	until(isIdle)
	steady := m.LastRun.Number

	regressed.Store(true)
	if r := f.CLI("monitor", "run", m.ID, "--label", "=v2", "--wait"); r.Code != 1 || !strings.Contains(r.Stdout, "got slower") {
		t.Errorf("the run after the deploy gave %+v", r)
	}
	if r := f.CLI("monitor", "run", m.ID, "--wait"); r.Code != 1 || !strings.Contains(r.Stderr, "Still slower") {
		t.Errorf("trying again gave %+v", r)
	}
	until(isIdle)

	mu.Lock()
	defer mu.Unlock()
	if len(alerts) != 1 || len(alerts[0].Changes) != 1 {
		t.Fatalf("the alerts are %+v", alerts)
	}
	if c := alerts[0].Changes[0]; c.Kind != monitor.Regressed || c.First.Number != steady+1 || c.First.Label != "=v2" || c.Cause != monitor.CausePage || !strings.Contains(c.Message, "/ads.js is new") {
		t.Errorf("the change is %+v", c)
	}
	h, err := f.MonitorHistory(t.Context(), m.ID, monitor.HistoryQuery{})
	ft.Must(t, err)
	sweeps, err := f.Sweeps(t.Context(), farm.PageRequest{})
	ft.Must(t, err)
	rechecks := 0
	for i, p := range h.Points {
		if p.Number != i+1 || p.Browser == "" || p.Cells[0].Runs != 3 {
			t.Errorf("point %d is %+v", i+1, p)
		}
		rechecks += min(1, len(p.RecheckID))
	}
	if len(sweeps.Sweeps) != len(h.Points)+rechecks {
		t.Errorf("%d points and %d second looks took %d sweeps", len(h.Points), rechecks, len(sweeps.Sweeps))
	}

	rows, err := csv.NewReader(strings.NewReader(f.CLI("monitor", "history", m.ID, "--csv", "--metrics", "lcp").Stdout)).ReadAll()
	if err != nil || len(rows) != 1+len(h.Points) || !slices.ContainsFunc(rows, func(row []string) bool { return row[2] == "'=v2" && row[8] == "lcp" }) {
		t.Errorf("the CSV is %q, %v", rows, err)
	}
	call := `{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "monitor", "arguments": {"action": "%s", "monitor_id": "` + m.ID + `"%s}}}`
	tool := func(action, more string) string {
		_, body := f.Request(http.MethodPost, "/mcp", fmt.Sprintf(call, action, more), "Content-Type", "application/json", "Accept", "application/json, text/event-stream")
		return body
	}
	if history := tool("history", ""); !strings.Contains(history, "/ads.js is new") {
		t.Errorf("the tool gave %s", history)
	}
	tool("change", `, "schedule": "@yearly", "paused": false`)
	_, scrape := f.Request(http.MethodGet, "/metrics", "")
	lcp := h.Points[len(h.Points)-1].Cells[0].Medians["lcp"]
	for _, line := range []string{
		fmt.Sprintf(`metric="lcp",monitor=%q,name="=Shop",network="No Throttle",url="%s/",users="1"} %g`, m.ID, site.URL, lcp),
		fmt.Sprintf(`slowlane_monitor_steady{monitor=%q,name="=Shop"} 0`, m.ID),
	} {
		if !strings.Contains(scrape, line) {
			t.Errorf("/metrics lacks %s", line)
		}
	}
}
