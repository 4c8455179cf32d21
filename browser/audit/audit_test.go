package audit_test

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp/jsonv2"

	"slowlane/browser/audit"
	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/browser/emulate"
	"slowlane/browser/reach"
	"slowlane/emulation"
	"slowlane/emulation/intercept"
	"slowlane/farm"
)

func impose(t *testing.T, b *chrome.Browser, c emulation.Conditions) {
	e := emulate.New(b, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { _ = e.Close() })
	_, err := e.Apply(chrometest.Context(t), emulation.Change{Conditions: c})
	chrometest.Must(t, err)
}

func TestMetricsEqualLighthousesFromTheSameTrace(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	impose(t, b, emulation.Conditions{Device: "mobile"})
	var mu sync.Mutex
	var protocol []map[string]any
	defer b.Watch(chrome.Hook{Attached: func(target *chrome.Target) {
		for _, event := range []string{"requestWillBeSent", "responseReceived", "dataReceived", "loadingFinished", "loadingFailed"} {
			target.Handle("Network."+event, func(p jsonv2.Value) {
				mu.Lock()
				defer mu.Unlock()
				protocol = append(protocol, map[string]any{"method": "Network." + event, "params": json.RawMessage(p.Clone())})
			})
		}
	}})()
	var trace bytes.Buffer
	run := measure(t, b, audit.Options{URL: s.URL + "/shop.html", Trace: &trace, Lean: true}) // so that the trace is of one load

	mu.Lock()
	log, err := json.Marshal(protocol)
	mu.Unlock()
	chrometest.Must(t, err)
	traceFile, logFile := filepath.Join(t.TempDir(), "trace.json"), filepath.Join(t.TempDir(), "log.json")
	chrometest.Must(t, os.WriteFile(traceFile, trace.Bytes(), 0o600))
	chrometest.Must(t, os.WriteFile(logFile, log, 0o600))
	node := exec.CommandContext(chrometest.Context(t), "node", "testdata/lighthouse-metrics.mjs", traceFile, logFile)
	node.Stderr = t.Output()
	output, err := node.Output()
	chrometest.Must(t, err)
	var theirs struct {
		Values, Scores, Phases map[string]float64
		MainThread             float64
	}
	chrometest.Must(t, json.Unmarshal(output, &theirs))

	near := func(what string, ours, theirs, tolerance float64) {
		t.Logf("%s: ours %v, Lighthouse's %v", what, ours, theirs)
		if theirs <= 0 || math.Abs(ours-theirs) > tolerance {
			t.Errorf("%s differs, or the page does not show it", what)
		}
	}
	// Ours are rounded. Two JPEG decoders also round pixels differently, which moves progress by a point.
	for id, tolerance := range map[string]float64{"fcp": 0.51, "lcp": 0.51, "tti": 0.51, "tbt": 0.51, "cls": 0.00051, "si": theirs.Values["si"] / 50} {
		near(id, value(t, run, id), theirs.Values[id], tolerance)
		if ours := *run.Report.Metric(id).Score; math.Abs(ours-theirs.Scores[id]) > 0.011 {
			t.Errorf("%s scores %v, and in Lighthouse %v", id, ours, theirs.Scores[id])
		}
	}
	near("main thread", run.Report.PageStats.MainThreadMS, theirs.MainThread, theirs.MainThread/20)
	// Lighthouse's first phase ends as the headers begin, ours as the page gets them.
	phases := run.Report.Metric(farm.MetricLCP).Phases
	near("LCP until the request", phases.TTFB+phases.LoadDelay, theirs.Phases["ttfb"]+theirs.Phases["loadDelay"], 25)
	near("LCP until the image had loaded", phases.TTFB+phases.LoadDelay+phases.LoadDuration,
		theirs.Phases["ttfb"]+theirs.Phases["loadDelay"]+theirs.Phases["loadDuration"], 5)
}

func TestReportOfAPageUnderAThrottle(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	impose(t, b, emulation.Conditions{Device: "mobile", CustomNetwork: &emulation.CustomNetwork{Download: new(100_000.0), Latency: 800}})
	run := measure(t, b, audit.Options{URL: s.URL + "/encoding.html"})
	r, lcp := run.Report, run.Report.Metric(farm.MetricLCP)
	if ttfb := value(t, run, farm.MetricTTFB); ttfb < 790 || finding(run, farm.FindingSlowServer) != nil {
		t.Errorf("800 ms of latency belongs in TTFB (%v) and is not the server's fault: %+v", ttfb, r.Opportunities)
	}
	if p := lcp.Phases; p.TTFB+p.LoadDelay+p.LoadDuration+p.RenderDelay != *lcp.Value || p.LoadDuration < 1500 {
		t.Errorf("LCP %v has phases %+v", *lcp.Value, p)
	}
	if lcp.ElementType != "image" || lcp.ElementSelector != "body > img" || lcp.ElementContent != "Sky" || lcp.ElementURL != s.URL+"/grainy.png?w=400" {
		t.Errorf("the LCP element is %+v", lcp)
	}
	if o := finding(run, farm.FindingImageEncoding); o == nil || o.SavingsMS < o.SavingsKB*8 {
		t.Errorf("at 100 KB/s the saving is %+v", o)
	}
	if c := r.AuditCounts; c.Failed < 1 || c.Failed+c.Passed+c.Informative+c.NotApplicable != 23 || r.Score == nil {
		t.Errorf("counts %+v, score %v", c, r.Score)
	}
	if data, _ := json.Marshal(run.AuditResult); len(data) > 4096 || len(run.Filmstrip) == 0 || len(run.Waterfall) < 2 {
		t.Errorf("%d frames, %d requests, and %d bytes: %s", len(run.Filmstrip), len(run.Waterfall), len(data), data)
	}
}

// traceLength is the time from the last event of a name to the end of a trace, in milliseconds.
func traceLength(t *testing.T, data []byte, from string) float64 {
	var trace struct {
		TraceEvents []struct {
			Name string
			TS   float64
		}
	}
	chrometest.Must(t, json.Unmarshal(data, &trace))
	var start, end float64
	for _, e := range trace.TraceEvents {
		end = max(end, e.TS)
		if e.Name == from {
			start = e.TS
		}
	}
	return (end - start) / 1000
}

func TestRunEndsEarlyOnlyIfNothingIsLeftToDo(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	var trace bytes.Buffer
	run := measure(t, b, audit.Options{URL: s.URL + "/faraway.html", Trace: &trace})
	if waited := traceLength(t, trace.Bytes(), "firstContentfulPaint"); waited >= 5000 || value(t, run, farm.MetricTTI) == 0 {
		t.Errorf("a quiet page was watched for %v ms", waited)
	}
	run = measure(t, b, audit.Options{URL: s.URL + "/afterthought.html"})
	if lcp := run.Report.Metric(farm.MetricLCP); lcp.ElementSelector != "body > img#late" || value(t, run, farm.MetricTBT) < 345 || value(t, run, farm.MetricTTI) < 3400 {
		t.Errorf("work 3 s after the load was missed: %+v", run.Report.Metrics)
	}
}

func TestSlowlyStreamedBodyIsWaitedFor(t *testing.T) {
	t.Parallel()
	run := measure(t, chrometest.Launch(t), audit.Options{URL: serve(t).URL + "/streamed.html"})
	if lcp := run.Report.Metric(farm.MetricLCP); lcp.ElementSelector != "body > img#slow" || *lcp.Value < 5800 || run.Report.PageStats.TotalSizeKB < 50 {
		t.Errorf("LCP %+v at %v, %+v", lcp, *lcp.Value, run.Report.PageStats)
	}
}

func TestFramesOfOtherSitesAndWorkersCount(t *testing.T) {
	t.Parallel()
	s := serve(t)
	run := measure(t, chrometest.Launch(t), audit.Options{URL: s.URL + "/framed.html"})
	stats := run.Report.PageStats
	if len(stats.ThirdParties) != 1 || stats.ThirdParties[0].Domain != "localhost" || stats.ThirdParties[0].Requests != 2 || stats.ThirdPartySizeKB < 10 {
		t.Errorf("the frame and its image are missing from %+v", stats)
	}
	if !slices.ContainsFunc(run.Waterfall, func(r farm.AuditRequest) bool { return strings.HasSuffix(r.URL, "from=worker") && r.SizeKB > 30 }) {
		t.Errorf("the worker's request is missing from %+v", run.Waterfall)
	}
	if shifts := run.Report.Diagnostics.LayoutShifts; value(t, run, farm.MetricCLS) == 0 || !strings.HasPrefix(shifts[0].Selector, "body") {
		t.Errorf("the frame's shift is missing: %+v", shifts)
	}
}

// withHeaders starts a browser that sends headers to a page's origin.
func withHeaders(t *testing.T, page string, headers map[string]string) *chrome.Browser {
	b := chrometest.Launch(t)
	sites := reach.New(b)
	t.Cleanup(sites.Close)
	chrometest.Must(t, sites.Begin(t.Context(), intercept.Config{Sites: []intercept.Site{{Site: farm.Site{Headers: headers}, Page: page}}}, nil))
	return b
}

func TestHeadersGoToTheAuditedSiteOnlyAndStayOutOfFiles(t *testing.T) {
	t.Parallel()
	s := serve(t)
	var trace, har bytes.Buffer
	headers := map[string]string{"Authorization": "Bearer token-secret", "X-Echo": "echo-secret", "Cookie": "given=jar-secret"}
	measure(t, withHeaders(t, s.URL, headers), audit.Options{URL: s.URL + "/headers.html", Trace: &trace, HAR: &har})
	requests := slices.Concat(s.requests("/headers.html"), s.requests("/smooth.jpg"), s.requests("/redirect"), s.requests("/used.css"))
	if len(requests) != 6 {
		t.Fatalf("the server got %d of 6 requests", len(requests))
	}
	for _, r := range requests {
		own := strings.HasPrefix(r.Host, "127.0.0.1")
		for name, value := range headers {
			if strings.Contains(r.Header.Get(name), value) != own || r.UserAgent() == "" {
				t.Errorf("%s%s got %v", r.Host, r.URL, r.Header)
			}
		}
	}
	if got := s.requests("/redirect")[0].Header.Get("Cookie"); got != "given=jar-secret; login=cookie-secret" {
		t.Errorf("the given cookie and the site's own came as %q", got)
	}
	for name, file := range map[string][]byte{"trace": trace.Bytes(), "HAR": har.Bytes()} {
		if !json.Valid(file) || !bytes.Contains(file, []byte("[redacted]")) {
			t.Errorf("the %s is not JSON with redacted headers", name)
		}
		for _, secret := range []string{"token-secret", "echo-secret", "cookie-secret", "jar-secret"} {
			if bytes.Contains(file, []byte(secret)) {
				t.Errorf("the %s holds %s", name, secret)
			}
		}
	}
}

func TestWarmRunUsesTheCacheAndColdDoesNot(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	warm := measure(t, b, audit.Options{URL: s.URL + "/cached.html", Warm: true})
	cold := measure(t, b, audit.Options{URL: s.URL + "/cached.html"})
	if n := len(s.requests("/grainy.png")); n != 2 || warm.Report.PageStats.TotalSizeKB > 5 || cold.Report.PageStats.TotalSizeKB < 50 {
		t.Errorf("%d downloads; warm %+v, cold %+v", n, warm.Report.PageStats, cold.Report.PageStats)
	}
	if warm.Metadata.Cache != "warm" || cold.Metadata.Cache != "cold" || finding(warm, farm.FindingRedirects) != nil {
		t.Errorf("warm %+v, cold %+v", warm.AuditResult, cold.Metadata)
	}
}

func TestSiteSeesOneVisitThoughUnusedCodeIsSought(t *testing.T) {
	t.Parallel()
	s := serve(t)
	run := measure(t, chrometest.Launch(t), audit.Options{URL: s.URL + "/unused-js.html"})
	for _, path := range []string{"/unused-js.html", "/unused.js", "/order"} {
		if n := len(s.requests(path)); n != 1 || finding(run, farm.FindingUnusedJS) == nil {
			t.Errorf("%s was asked for %d times, finding %+v", path, n, run.Report.Opportunities)
		}
	}
}

func TestDialogsAndScriptedRedirects(t *testing.T) {
	t.Parallel()
	s := serve(t)
	run := measure(t, chrometest.Launch(t), audit.Options{URL: s.URL + "/leave.html?dialog.html"})
	lcp := run.Report.Metric(farm.MetricLCP)
	if run.Metadata.FinalURL != s.URL+"/dialog.html" || finding(run, farm.FindingRedirects) == nil || len(run.Report.Warnings) != 1 {
		t.Errorf("got %+v", run.AuditResult)
	}
	if lcp.ElementType != "heading" || lcp.ElementContent != "Slow lane" || lcp.ElementURL != "" {
		t.Errorf("the LCP element is %+v", lcp)
	}
}

func TestPagesThatDefeatTheWatcherAreStillMeasured(t *testing.T) {
	t.Parallel()
	for _, page := range []string{"plain.html?csp=sandbox", "clobbered.html"} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			run := measure(t, chrometest.Launch(t), audit.Options{URL: serve(t).URL + "/" + page})
			if run.Report.Score == nil || run.Report.Metric(farm.MetricLCP).ElementContent != "Slow lane" {
				t.Errorf("got %+v", run.Report)
			}
		})
	}
}

func TestSocketKeepsARunOpenAndIsNotOpenedAgain(t *testing.T) {
	t.Parallel()
	s := serve(t)
	run := measure(t, chrometest.Launch(t), audit.Options{URL: s.URL + "/socket.html"})
	if tbt, n := value(t, run, farm.MetricTBT), len(s.requests("/socket")); tbt < 345 || n != 1 || finding(run, farm.FindingUnusedJS) == nil {
		t.Errorf("TBT %v, %d sockets, %+v", tbt, n, run.Report.Opportunities)
	}
}

func TestServiceWorkerGetsTheHeadersAndServesAWarmRun(t *testing.T) {
	t.Parallel()
	s := serve(t)
	run := measure(t, withHeaders(t, s.URL, map[string]string{"X-Echo": "1"}), audit.Options{URL: s.URL + "/offline.html", Warm: true})
	if !run.Waterfall[0].FromCache || run.Report.PageStats.TotalSizeKB > 5 || run.Report.Score == nil {
		t.Errorf("got %+v", run.Waterfall)
	}
	for _, r := range s.requests("/unused.js") {
		if r.Header.Get("X-Echo") != "1" {
			t.Errorf("%s got %v", r.URL, r.Header)
		}
	}
}
