package e2e

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/farm/journey"
	ft "slowlane/internal/farmtest"
)

const (
	toOrders = `[{action: click, target: button "Enter", name: enter}, {action: wait, value: Home}, {action: click, target: link "Orders", name: Orders}]`
	price    = `{action: click, target: button "Price", name: price}`
)

func TestJourneys(t *testing.T) {
	f, app := ft.Up(t, "--confine", "--allow-net", "127.0.0.1"), serveJourneyApp(t)
	m := newTeam(t, f, "")
	t.Run("an agent is told which function to mend", func(t *testing.T) {
		var got struct{ Profile, Error string }
		f.Node(&got, "clients/journey.js", app.URL)
		_, functions, _ := strings.Cut(got.Profile, "costliest first:\n")
		if first, _, _ := strings.Cut(functions, "\n"); !strings.Contains(first, " priceOrders (") || !strings.Contains(first, "src/pricing.js:2)") || len(got.Profile) > 2048 {
			t.Errorf("the profile is:\n%s", got.Profile)
		}
		wantText(t, "the error", got.Error, "TypeError", "at refund (", "src/pricing.js:9:")
	})
	t.Run("an audit times each step, and explains it", func(t *testing.T) { testAuditOfAJourney(t, m.in(t), f, app) })
	t.Run("a slow route change fails a gate", func(t *testing.T) { testSlowRoute(t, m.in(t), app) })
	t.Run("a step ends with what it caused", func(t *testing.T) { testWhatStepsCause(t, m.in(t), app) })
	t.Run("source maps", func(t *testing.T) { testSourceMaps(t, m.in(t), app) })
	t.Run("bad input", func(t *testing.T) {
		for says, args := range map[string][]string{
			`no step is called "order"`: {"--steps", toOrders, "--budget", "order.duration=1"},
			"without steps":             {"--budget", "inp=200"},
			"is called \"PRICE\" too":   {"--steps", price, "--steps", `{action: reload, name: PRICE}`},
			"has no .map file":          {"--source-maps", t.TempDir()},
			"there is no artifact":      {"--source-maps", "art_none"},
		} {
			wantExit(t, m.in(t).cli(append([]string{"audit", app.URL}, args...)...), 2, says)
		}
		if _, err := newTeam(t, f, `{"owner": "plain", "no_eval": true}`).audit(`{"url": %q, "steps": [{"action": "eval", "value": "1"}], %s}`, app.URL, unthrottledJSON); !farm.HasCode(err, farm.CodeEvalDisabled) {
			t.Errorf("a script without the grant gave %v", err)
		}
	})
}

func testAuditOfAJourney(t *testing.T, m team, f *ft.Farm, app *journeyApp) {
	app.ordersMS.Store(600)
	app.logins.Store(0)
	out := t.TempDir()
	r := m.cli(slices.Concat([]string{"audit", app.URL, "--steps", toOrders, "--steps", price, "--out", out,
		"--budget", "Price.inp=200", "--budget", "orders.duration=60000", "--budget", "orders.measure:orders-fetch=500"}, unthrottled)...)
	wantExit(t, r, 1, "Budget FAILED: price.inp")
	wantText(t, "the summary", r.Stdout, "Budget met: orders.duration", "Budget FAILED: orders.measure:orders-fetch", "Speed up price", "priceOrders (", "package react-dom")
	report := decodeAudit(t, string(mustGet(os.ReadFile(filepath.Join(out, "report.json")))(t))).Report
	if len(report.Journey) != 4 || app.logins.Load() != 1 {
		t.Fatalf("the site saw %d logins, and the journey is %+v", app.logins.Load(), report.Journey)
	}
	enter, orders, click := report.Journey[0], report.Journey[2], report.Journey[3]
	if n := enter.Navigation; n == nil || n.Kind != journey.NewDocument || n.URL != app.URL+"/home" || *n.TTFBMS > *n.FCPMS || *n.LCPMS > enter.DurationMS || enter.Requests < 3 {
		t.Errorf("the navigation is %s", enter)
	}
	if n := orders.Navigation; n == nil || n.Kind != journey.RouteChange || *n.LCPMS < 600 || orders.DurationMS < *n.LCPMS || orders.Requests != 1 {
		t.Errorf("the route change is %s", orders)
	}
	inp := click.INP
	if inp.ProcessingMS < 295 || inp.InputDelayMS+inp.ProcessingMS+inp.PresentationMS != inp.ValueMS || inp.Selector != "button:nth-child(2)" && !strings.HasSuffix(inp.Selector, "> button:nth-child(2)") ||
		click.BlockingMS < 245 || click.DurationMS < inp.ValueMS || click.Navigation != nil {
		t.Errorf("the click on %s is %s", inp.Selector, click)
	}
	if got := report.Diagnostics.Functions; len(got) == 0 || got[0].Name != "priceOrders" || got[0].Line != 2 || got[0].Step != "price" || click.Functions[0].Place != got[0].Place {
		t.Errorf("the functions are %+v; %v", got, report.Diagnostics.Notes)
	}
	if !slices.ContainsFunc(report.Diagnostics.Packages, func(p journey.Package) bool { return p.Name == "react-dom" && p.UnusedKB > 20 && p.SizeKB > p.UnusedKB }) {
		t.Errorf("the packages are %v", report.Diagnostics.Packages)
	}
	wantText(t, "the HTML report", string(mustGet(os.ReadFile(filepath.Join(out, "report.html")))(t)), `alt="The screen after price"`, "priceOrders (")
	var drawn []string
	if f.Node(&drawn, "clients/flamechart.js", filepath.Join(out, "trace.json")); !slices.Contains(drawn, app.URL+"/app.js") {
		t.Errorf("DevTools draws long calls in %q", drawn)
	}
}

func testSlowRoute(t *testing.T, m team, app *journeyApp) {
	sweep := func(ms int64, code int, says string) string {
		app.ordersMS.Store(ms)
		plan, out := writePlan(t, fmt.Sprintf(`{urls: [%s], runs: 2, retries: 0, %s, steps: %s, budgets: {step: orders, duration: 3500}}`, app.URL, unthrottledJSON, toOrders))
		wantExit(t, m.cli("sweep", plan, "--out", out), code, says)
		return out
	}
	fast, slow := sweep(50, 0, "orders duration"), sweep(4000, 1, "> 3.50 s")
	for format, says := range map[string]string{"text": "orders duration", "markdown": "orders duration", "csv": "orders.duration", "junit": "orders duration", "html": "orders duration"} {
		wantExit(t, m.cli("compare", filepath.Join(fast, "results.json"), filepath.Join(slow, "results.json"), "--format", format), 1, says)
		wantText(t, "the sweep as "+format, m.cli("sweep", "report", savedResults(t, slow).ID, "--format", format).Stdout, says)
	}
}

func testWhatStepsCause(t *testing.T, m team, app *journeyApp) {
	var steps []string
	for _, id := range []string{"timer", "shadow", "remove", "layout", "shift", "upload", "work", "retry", "ticker", "toast"} {
		steps = append(steps, fmt.Sprintf(`{"action": "click", "target": "#%s", "name": %[1]q}`, id))
	}
	r := mustGet(m.audit(`{"url": "%s/steps.html", "steps": [%s], %s}`, app.URL, strings.Join(steps, ","), unthrottledJSON))(t).Report
	value := func(id string) float64 { return *r.Reading(id).Value }
	for id, least := range map[string]float64{"timer.duration": 1500, "shadow.duration": 700, "remove.duration": 1500, "shift.cls": 0.01,
		"upload.duration": 3000, "work.duration": 1800, "retry.duration": 3000} {
		if value(id) < least {
			t.Errorf("%s is %g", id, value(id))
		}
	}
	// Neither the toast's end nor what ticks is the result, though the run waits for both.
	if value("toast.duration") > 3900 || value("ticker.duration") > 1900 || slices.ContainsFunc(r.Journey, func(s journey.StepTiming) bool { return s.Reason != "" }) {
		t.Errorf("the journey is %v", r.Journey)
	}
	wantText(t, "the warnings", strings.Join(r.Warnings, " "), "In ticker, #progress never stopped changing")
	if got := r.Diagnostics.ForcedLayouts; len(got) == 0 || got[0].Name != "thrash" || got[0].Line != 31 || got[0].Count < 2 {
		t.Errorf("the forced layouts are %v", got)
	}
	wantText(t, "the notes", strings.Join(r.Diagnostics.Notes, " "), "steps.html has no source map")

	r = mustGet(m.audit(`{"url": "%s/steps.html", "steps": [{"action": "click", "target": "a"}], %s}`, app.URL, unthrottledJSON))(t).Report
	if len(r.Problems) != 1 || r.Problems[0].Code != farm.ProblemBrokenPage {
		t.Errorf("a step to a page that is missing gave %v", r.Problems)
	}
	s := mustGet(m.open(`{"url": "%s/steps.html"}`, app.URL))(t)
	reply := mustGet(m.Steps(t.Context(), s.ID, farm.StepsRequest{Steps: []farm.Step{{Action: "click", Target: "#timer"}, {Action: "wait", Value: "Late"}}}))(t)
	if reply.Results[0].DurationMS < 1500 {
		t.Errorf("in a session: %+v", reply.Results)
	}
	paused := []farm.Step{{Action: "click", Target: "#upload"}, {Action: "wait", Value: "Sent"}, {Action: "wait", Value: "3500"}}
	if reply = mustGet(m.Steps(t.Context(), s.ID, farm.StepsRequest{Steps: paused}))(t); reply.Results[0].DurationMS >= 3000 {
		t.Errorf("a pause after the result counts: %+v", reply.Results)
	}
}

func testSourceMaps(t *testing.T, m team, app *journeyApp) {
	app.ordersMS.Store(0)
	sourceMap := mustGet(os.ReadFile(filepath.Join(app.dir, "app.js.map")))(t)
	s := mustGet(m.open(`{"url": %q}`, app.URL))(t)
	m.do(s.ID, "eval", `fetch("/api/login", {method: "POST"})`)
	profile := func(t *testing.T, req farm.StepsRequest) (first journey.Function, notes string) {
		m.do(s.ID, "navigate", app.URL+"/orders")
		req.Steps, req.Profile = []farm.Step{{Action: "click", Target: `button "Price"`}}, true
		reply := mustGet(m.Steps(t.Context(), s.ID, req))(t)
		if reply.Profile == nil || len(reply.Profile.Functions) == 0 || req.Trace != (reply.Trace != nil && reply.Trace.URL != "") {
			t.Fatalf("the reply is %s", reply)
		}
		return reply.Profile.Functions[0], strings.Join(reply.Profile.Notes, " ")
	}
	comment := "//# sourceMappingURL="
	serveMap := func(t *testing.T, write func(io.Writer)) {
		app.serveScript(t, "", comment+"/other.map")
		app.answer(t, "/other.map", func(w http.ResponseWriter, _ *http.Request) { write(w) })
	}
	for name, c := range map[string]struct {
		serve func(*testing.T)
		note  string
	}{
		"by header": {func(t *testing.T) { app.serveScript(t, "", "", "SourceMap", "/app.js.map") }, ""},
		"inline": {func(t *testing.T) {
			app.serveScript(t, "", comment+"data:application/json;charset=utf-8;base64,"+base64.StdEncoding.EncodeToString(sourceMap))
		}, ""},
		"an index": {func(t *testing.T) {
			serveMap(t, func(w io.Writer) {
				fmt.Fprintf(w, `{"version": 3, "sections": [{"offset": {"line": 1, "column": 0}, "map": %s}]}`, sourceMap)
			})
			app.serveScript(t, "// A banner\n", comment+"/other.map")
		}, ""},
		"none":      {func(t *testing.T) { app.serveScript(t, "", "") }, "app.js has no source map"},
		"missing":   {func(t *testing.T) { app.serveScript(t, "", comment+"/missing") }, "HTTP 404"},
		"stale":     {func(t *testing.T) { app.serveScript(t, "var edited=1;", comment+"app.js.map") }, "of another build"},
		"malformed": {func(t *testing.T) { serveMap(t, func(w io.Writer) { _, _ = w.Write(sourceMap[:5000]) }) }, "cannot be read"},
		"vast": {func(t *testing.T) {
			serveMap(t, func(w io.Writer) {
				for range 200 {
					_, _ = w.Write(make([]byte, 1<<20))
				}
			})
		}, "over 64 MiB"},
		// The policy refuses this address before anything is dialled.
		"denied": {func(t *testing.T) { app.serveScript(t, "", comment+"http://127.0.0.2:9/app.js.map") }, "--allow-net"},
	} {
		t.Run(name, func(t *testing.T) {
			c.serve(t)
			first, notes := profile(t, farm.StepsRequest{})
			if mapped := c.note == ""; (first.Name == "priceOrders") != mapped || (first.Column == 0) != mapped || (notes == "") != mapped || !strings.Contains(notes, c.note) {
				t.Errorf("it names %s, and notes %q", first, notes)
			}
		})
	}
	t.Run("the same step again", func(t *testing.T) {
		profile(t, farm.StepsRequest{})
		for range 2 {
			reply := mustGet(m.Steps(t.Context(), s.ID, farm.StepsRequest{Steps: []farm.Step{{Action: "click", Target: `button "Price"`}}, Profile: true}))(t)
			if got := reply.Profile.Functions; len(got) == 0 || got[0].Name != "priceOrders" {
				t.Errorf("it names %v", got)
			}
		}
	})
	t.Run("supplied", func(t *testing.T) {
		app.serveScript(t, "", "")
		hostile := strings.ReplaceAll(string(sourceMap), "src/pricing.js", `src/<b>\npricing.js`)
		file := mustGet(m.Upload(t.Context(), farm.UploadRequest{Name: "app.js.map"}, "", strings.NewReader(hostile)))(t)
		if first, _ := profile(t, farm.StepsRequest{SourceMaps: []string{file.ID}, Trace: true}); first.Name != "priceOrders" {
			t.Errorf("it names %s", first)
		}
		m.do(s.ID, "eval", `document.querySelectorAll("button")[1].click()`)
		wantText(t, "an error's stack", m.cli("session", "observe", s.ID, "errors").Stdout, "at refund (")

		out := t.TempDir()
		ft.Must(t, os.WriteFile(filepath.Join(out, "app.js.map"), []byte(hostile), 0o600))
		r := m.cli("audit", "--session-id", s.ID, "--steps", price, "--source-maps", out, "--out", out)
		wantExit(t, r, 0, "<b> pricing.js:2)")
		wantText(t, "the HTML report", string(mustGet(os.ReadFile(filepath.Join(out, "report.html")))(t)), "&lt;b&gt; pricing.js:2")
	})
}
