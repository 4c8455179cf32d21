package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"slowlane/farm"
	"slowlane/farm/sweep"
	"slowlane/farm/sweep/results"
	ft "slowlane/internal/farmtest"
)

// sweepQuickly keeps runs short, and a busy test machine from repeating them.
const sweepQuickly = "networks: [No Throttle]\nretries: 0\ntimeout_s: 120\n"

func writePlan(t *testing.T, text string) (plan, out string) {
	dir := t.TempDir()
	ft.Must(t, os.WriteFile(filepath.Join(dir, "plan.yaml"), []byte(text), 0o600))
	return filepath.Join(dir, "plan.yaml"), filepath.Join(dir, "out")
}

func savedResults(t *testing.T, out string) *results.Results {
	t.Helper()
	file, err := os.Open(filepath.Join(out, "results.json"))
	ft.Must(t, err)
	defer file.Close()
	r, err := results.Read(file)
	ft.Must(t, err)
	return r
}

func TestSweeps(t *testing.T) {
	site := newAuditSite(t)
	site.Handle("/slow-click.html", http.FileServer(http.Dir("testdata/sweep")))
	f := ft.API(t)
	victim := f.Worker("--cpus", "2")
	var survived string

	t.Run("every run is recorded once although the command, a worker and the API are killed", func(st *testing.T) {
		var arrived atomic.Int32
		killed := make(chan struct{})
		site.HandleFunc("/held", func(w http.ResponseWriter, r *http.Request) {
			if arrived.Add(1) > 2 {
				select {
				case <-killed:
				case <-r.Context().Done():
				}
			}
			w.Header().Set("Content-Type", "text/html")
			fmt.Fprint(w, "<h1>Held</h1>")
		})
		plan, out := writePlan(st, "urls: ["+site.URL+"/held]\nruns: 5\nper_origin: 2\n"+sweepQuickly)
		cli := ft.Start(st, f.Env(), ft.Binary(), "sweep", plan)
		survived = cli.Await(`(sweep_\w+): 5 runs`)
		ft.Eventually(st, func() error {
			if s, err := f.Sweep(st.Context(), survived, sweep.Query{}); s.Progress.Done != 2 || arrived.Load() != 4 {
				return fmt.Errorf("%d loads have begun: %+v %w", arrived.Load(), s, err)
			}
			return nil
		})
		if partial, err := f.SweepResults(st.Context(), survived); err != nil || partial.Cells[0].Valid != 2 {
			st.Errorf("the partial results are %+v, %v", partial, err)
		}
		cli.Kill()
		victim.Kill()
		f.Process.Kill()
		close(killed)
		f.Serve("api")
		f.Worker("--cpus", "2")
		if r := f.CLI("sweep", "attach", survived, "--out", out); r.Code != 0 {
			st.Fatalf("attach gave %+v", r)
		}
		var rounds []int
		for _, run := range savedResults(st, out).Cells[0].Runs {
			if run.Metrics.LCP != nil {
				rounds = append(rounds, run.Round)
			}
		}
		if s, err := f.Sweep(st.Context(), survived, sweep.Query{}); err != nil || fmt.Sprint(rounds) != "[0 1 2 3 4]" || s.RetriedLost < 2 || int(arrived.Load()) < 7 {
			st.Errorf("the rounds are %v after %d loads: %+v %v", rounds, arrived.Load(), s, err)
		}
	})

	t.Run("a login, headers, a warm cache and steps; a failing page fails its cell only", func(t *testing.T) {
		_, body := f.Request(http.MethodPost, "/v1/states", `{"cookies": [], "origins": [{"origin": "`+site.URL+`", "localStorage": [{"name": "login", "value": "ann"}]}]}`)
		var state farm.SavedState
		ft.Must(t, json.Unmarshal([]byte(body), &state))
		site.HandleFunc("/sitemap.xml", func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, "<urlset><url><loc>%s/slow-click.html</loc></url><url><loc>%[1]s/missing</loc></url></urlset>", site.URL)
		})
		plan, out := writePlan(t, "sitemap: "+site.URL+"/sitemap.xml\nstate_id: "+state.ID+"\ncache: warm\nruns: 1\n"+sweepQuickly+
			"steps: [{action: click, target: button, timeout_ms: 60000}]\nbudgets: [{url: /slow-click, inp: 200}]\n")
		cli := f.CLI("sweep", plan, "--out", out, "--header", "X-Token: hunter2")
		if cli.Code != 1 {
			t.Fatalf("a missed budget gave %+v", cli)
		}
		cells := savedResults(t, out).Cells
		if cells[0].Status != results.CellOverBudget || cells[0].Stats["inp"].Median < 300 || cells[1].Status != results.CellFailed || cells[1].Runs[0].Failure.Code != "http_error" {
			t.Fatalf("the cells are %+v", cells)
		}
		pages, clicks := site.requests("/slow-click.html"), site.requests("/clicked")
		if len(pages) == 0 || pages[0].Header.Get("X-Token") != "hunter2" || len(clicks) != 1 || clicks[0].URL.RawQuery != "login=ann" || cells[0].Runs[0].Resources["css_kb"] != 0 {
			t.Errorf("the site saw %v and %v, and the run has %v", pages, clicks, cells[0].Runs[0].Resources)
		}
		for _, name := range []string{"report.html", "results.json", "runs.csv", "junit.xml", cells[0].Runs[0].AuditURL} {
			if data, err := os.ReadFile(filepath.Join(out, name)); err != nil || !strings.Contains(string(data), "slow-click") || strings.Contains(string(data), "hunter2") {
				t.Errorf("%s is missing, or has the wrong content: %v", name, err)
			}
		}
	})

	t.Run("a load step's browsers are on the page together, and events follow it", func(t *testing.T) {
		var arrived atomic.Int32
		together := make(chan struct{})
		all := sync.OnceFunc(func() { close(together) })
		site.HandleFunc("/crowd", func(w http.ResponseWriter, r *http.Request) {
			if arrived.Add(1) == 3 {
				all()
			}
			select {
			case <-together:
				w.Header().Set("Content-Type", "text/html")
				fmt.Fprint(w, "<h1>Crowd</h1>")
			case <-r.Context().Done():
			}
		})
		plan := "urls: [" + site.URL + "/crowd]\nruns: 1\n" + sweepQuickly
		if resp, body := f.Request(http.MethodPost, "/v1/sweeps", plan+"users: [50]"); resp.StatusCode != http.StatusBadRequest || !strings.Contains(body, "line 6: users[0]") {
			t.Errorf("a step that cannot be held gave %s", body)
		}
		resp, body := f.Request(http.MethodPost, "/v1/sweeps", plan+"users: [3]")
		if resp.StatusCode != http.StatusAccepted {
			t.Fatal(body)
		}
		at := resp.Header.Get("Location")
		_, events := f.Request(http.MethodGet, at+"/events", "")
		if _, last, _ := strings.Cut(events, "event: end\n"); !strings.HasPrefix(events, "event: progress\n") || !strings.Contains(last, `"done":3,`) || !strings.Contains(last, `"failed_runs":0`) {
			t.Errorf("the events are %s", events)
		}
		if _, csv := f.Request(http.MethodGet, at+"/report?format=csv", ""); strings.Count(csv, "\n"+site.URL+"/crowd,") != 3 {
			t.Errorf("the runs are %s", csv)
		}
		if resp, body := f.Request(http.MethodGet, at+"/compare?base="+filepath.Base(at), ""); resp.StatusCode != http.StatusOK || !strings.Contains(body, `"verdict"`) {
			t.Errorf("comparing gave %s", body)
		}
	})

	t.Run("MCP", func(t *testing.T) {
		var got struct {
			ToolBytes int
			Progress  []string
			Sweep     struct {
				Passed  *bool
				Summary string
			}
			Compared  string
			Cancelled sweep.Sweep
		}
		f.Node(&got, "clients/sweep.js", site.URL+"/held", survived)
		if got.ToolBytes > 2000 || !strings.Contains(fmt.Sprint(got.Progress), "0/1") || got.Sweep.Passed == nil || *got.Sweep.Passed || !strings.Contains(got.Sweep.Summary, "/held") ||
			!strings.Contains(strings.ToLower(got.Compared), "too few") || got.Cancelled.State != farm.SweepCancelled {
			t.Errorf("got %+v", got)
		}
		if list := f.CLI("sweep", "list"); !strings.Contains(list.Stdout, got.Cancelled.ID+"  cancelled") {
			t.Errorf("the list is %+v", list)
		}
	})

	t.Run("bad input and dry runs start nothing", func(t *testing.T) {
		plan, out := writePlan(t, "urls: ["+site.Page+"]\ncpu_rates:\n  - 4\n  - 7\n")
		if r := f.CLI("sweep", plan, "--out", out); r.Code != 2 || !strings.Contains(r.Stderr, "plan.yaml: line 4: cpu_rates[1]") {
			t.Errorf("a rate above the farm's ceiling gave %+v", r)
		}
		plan, _ = writePlan(t, "urls: ["+site.Page+"]\ndevices: [mobile, desktop]\n")
		if r := f.CLI("sweep", plan, "--dry-run", "--out", out); r.Code != 0 || !strings.Contains(r.Stdout, "10 runs") {
			t.Errorf("a dry run gave %+v", r)
		}
		if _, err := os.Stat(out); err == nil || len(site.requests("/page.html")) > 0 {
			t.Error("something was started or written")
		}
	})
}
