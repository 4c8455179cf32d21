package auditreport_test

import (
	"bytes"
	"fmt"
	"image"
	"image/jpeg"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"
	"testing"
	"unicode"

	"pgregory.net/rapid"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/budget"
	"slowlane/farm/report/auditreport"
)

var must = chrometest.Must

func sample(t testing.TB) *farm.AuditRun {
	var frame bytes.Buffer
	must(t, jpeg.Encode(&frame, image.NewGray(image.Rect(0, 0, 20, 40)), nil))
	profile, err := emulation.Conditions{Device: "mobile", Network: "Slow 4G", CPURate: new(4.0)}.Resolve(emulation.Host{})
	must(t, err)
	run := &farm.AuditRun{
		Filmstrip: []farm.FilmstripFrame{{TimeMS: 300, JPEG: frame.Bytes()}},
		Waterfall: []farm.AuditRequest{
			{URL: "https://shop.example/", Type: "document", Status: 200, ResponseMS: 500, EndMS: 1000},
			{URL: "https://cdn.example/app.js", Type: "js", StartMS: 1000, EndMS: 3000, Error: "unfinished", RenderBlocking: true},
		},
	}
	run.Metadata = farm.AuditMetadata{
		URL: "https://shop.example", FinalURL: "https://shop.example/", Device: "mobile", Engine: "native", Cache: "cold", Runs: 3,
		Conditions: profile.Report(), Fidelity: farm.Fidelity{Status: farm.FidelityContended, Reason: "a busy neighbour"},
	}
	run.Report = farm.AuditReport{
		Score: new(42), Warnings: []string{"A warning."}, Recommendations: []string{"Defer app.js."},
		Metrics: []farm.AuditMetric{
			{
				ID: "lcp", Value: new(4200.0), Score: new(0.44), Spread: &farm.MetricSpread{Min: 4100, Median: 4200, Max: 4900, Runs: 3},
				ElementType: "image", ElementSelector: "img#hero", ElementURL: "https://cdn.example/hero.jpg",
				Phases: &farm.LCPPhases{TTFB: 500, LoadDuration: 3700},
			},
			{ID: "cls", Value: new(0.0), Score: new(1.0)},
			{ID: "tti", Reason: "the page was never quiet"},
		},
		Opportunities: []farm.Opportunity{{
			ID: farm.FindingRenderBlocking, SavingsMS: 2100, Severity: "critical", Omitted: 7,
			Resources: []farm.OpportunityResource{{URL: "https://cdn.example/app.js", SizeKB: 300}},
		}},
		Diagnostics: farm.AuditDiagnostics{
			LongTasks:    []farm.ScriptTasks{{URL: "https://cdn.example/ads.js", Count: 2, BlockingMS: 350}},
			LayoutShifts: []farm.LayoutShift{{Selector: "main", Score: 0.2, Cause: "web_font", CauseURL: "https://cdn.example/a.woff2"}},
		},
		PageStats: farm.PageStats{TotalRequests: 2, TotalSizeKB: 2048, ThirdParties: []farm.ThirdParty{{Domain: "cdn.example"}}},
	}
	return run
}

// overwrite puts text in every string that v holds.
func overwrite(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		v.SetString(text)
	case reflect.Pointer:
		overwrite(v.Elem(), text)
	case reflect.Slice:
		for i := range v.Len() {
			overwrite(v.Index(i), text)
		}
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() {
				overwrite(value, text)
			}
		}
	default:
	}
}

// show opens the report on a phone's screen, and returns its tab and how many requests the server got.
func show(t *testing.T, b *chrome.Browser, run *farm.AuditRun) (*chrome.Target, *atomic.Int32) {
	var page bytes.Buffer
	must(t, auditreport.HTML(&page, run))
	var requests atomic.Int32
	site := chrometest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		_, _ = w.Write(page.Bytes())
	}))
	tab := chrometest.Tab(t, b)
	must(t, tab.Call(t.Context(), "Emulation.setDeviceMetricsOverride", map[string]any{"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": false}, nil))
	chrometest.Navigate(t, tab, site.URL)
	return tab, &requests
}

func wantAll(t *testing.T, text string) {
	t.Helper()
	for _, want := range []string{
		"42", "4.20 s", "4.10 s to 4.90 s", "0.000", "the page was never quiet", "mobile, 4x CPU (governor), Slow 4G (cdp)", "median of 3 runs",
		"a busy neighbour", "A warning.", "Defer app.js.", "img#hero", "load 3.70 s", "Render-blocking resources", "7 more", "ads.js", "a.woff2", "2.0 MB",
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}

func TestHTML(t *testing.T) {
	b := chrometest.Launch(t)
	t.Run("shows the audit and loads nothing", func(t *testing.T) {
		tab, requests := show(t, b, sample(t))
		wantAll(t, chrometest.Eval[string](t, tab, "document.body.innerText"))
		if width := chrometest.Eval[int](t, tab, "document.querySelector('.filmstrip img').naturalWidth"); width != 20 {
			t.Errorf("the filmstrip's frame is %d pixels wide", width)
		}
		bars := chrometest.Eval[[]struct{ Left, Right, Width float64 }](t, tab, "[...document.querySelectorAll('.bar')].map(e => e.getBoundingClientRect().toJSON())")
		if ratio := bars[1].Width / bars[0].Width; ratio < 1.9 || ratio > 2.1 || bars[1].Left < bars[0].Right-1 {
			t.Errorf("the second request follows the first and takes twice as long, but the bars are %+v", bars)
		}
		if n := requests.Load(); n != 1 {
			t.Errorf("the server got %d requests", n)
		}
	})
	t.Run("keeps text as text, within a narrow screen", func(t *testing.T) {
		run, text := sample(t), `"'></style></title><marquee onclick=x>`+strings.Repeat("w", 200)
		overwrite(reflect.ValueOf(&run.Report), text)
		overwrite(reflect.ValueOf(&run.Waterfall), text)
		run.Report.Opportunities[0].Severity = "minor"
		run.Metadata.URL, run.Metadata.Conditions.UserAgent = text, text
		tab, _ := show(t, b, run)
		if n := chrometest.Eval[int](t, tab, "document.querySelectorAll('marquee, script, [onclick]').length"); n != 0 {
			t.Errorf("the text became %d elements", n)
		}
		if title := chrometest.Eval[string](t, tab, "document.querySelector('h1').textContent"); title != text {
			t.Errorf("the heading is %q", title)
		}
		if width := chrometest.Eval[int](t, tab, "document.documentElement.scrollWidth"); width > 360 {
			t.Errorf("the page is %d pixels wide", width)
		}
	})
	t.Run("tells no score from a score of 0", func(t *testing.T) {
		for want, report := range map[string]farm.AuditReport{"No score": {}, "Score 0 of 100": {Score: new(0)}} {
			tab, _ := show(t, b, &farm.AuditRun{AuditResult: farm.AuditResult{Report: report}})
			if got := chrometest.Eval[string](t, tab, "document.querySelector('.gauge').ariaLabel"); got != want {
				t.Errorf("the gauge says %q, want %q", got, want)
			}
		}
	})
}

func TestText(t *testing.T) { wantAll(t, auditreport.Text(&sample(t).AuditResult)) }

func TestPagesCannotSteerTheTerminal(t *testing.T) {
	run := sample(t)
	overwrite(reflect.ValueOf(run), "x")
	lines := strings.Count(auditreport.Text(&run.AuditResult), "\n")
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOfN(rapid.OneOf(rapid.Rune(), rapid.RuneFrom([]rune("\x1b\a\b\r\n\u009b\u202e\u2028"))), 1, 20, -1).Draw(t, "text")
		overwrite(reflect.ValueOf(run), text+"\x9b")
		out := auditreport.Text(&run.AuditResult)
		if strings.Count(out, "\n") != lines || out != strings.ToValidUTF8(out, "") || strings.ContainsFunc(out, func(r rune) bool {
			return r != '\n' && (unicode.IsControl(r) || r == '\u202e' || r == '\u2028')
		}) {
			t.Fatalf("%q", out)
		}
	})
}

func ExampleVerdicts() {
	report := &farm.AuditReport{Score: new(80), Metrics: []farm.AuditMetric{{ID: "lcp", Value: new(3100.0)}, {ID: "tbt", Reason: "the page hung"}}}
	var verdicts []budget.Verdict
	for _, b := range []budget.Limit{{ID: "lcp", Limit: 2500}, {ID: "tbt", Limit: 200}, {ID: "score", Limit: 75}} {
		verdicts = append(verdicts, b.JudgeAudit(report))
	}
	fmt.Print(auditreport.Verdicts(verdicts))
	// Output:
	// Budget FAILED: lcp at most 2.50 s, got 3.10 s
	// Budget FAILED: tbt at most 200 ms, got no value: the page hung
	// Budget met: score at least 75, got 80
}
