package lighthouse

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"image/png"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"slowlane/browser/chrome/chrometest"
	"slowlane/browser/emulate"
	"slowlane/emulation"
	"slowlane/farm"
)

const (
	modules = "../../../node_modules/"
	latency = 300
)

var must = chrometest.Must

func install(t *testing.T, name string) *Install {
	t.Helper()
	in, err := Find(t.Context(), modules+name)
	must(t, err)
	return in
}

// leasedTab starts a browser under conditions, and returns the options that lead Lighthouse to its tab.
func leasedTab(t *testing.T, url string) Options {
	t.Helper()
	dir := t.TempDir()
	b := chrometest.Launch(t, "--remote-debugging-port=0", "--user-data-dir="+dir)
	e := emulate.New(b, nil)
	t.Cleanup(func() { must(t, e.Close()) })
	_, err := e.Apply(t.Context(), emulation.Change{Conditions: emulation.Conditions{
		Viewport: &emulation.Viewport{Width: 390, Height: 700}, UserAgent: "lease",
		CustomNetwork: &emulation.CustomNetwork{Latency: latency, Download: new(1e6)},
	}})
	must(t, err)
	var port []string
	for ctx := chrometest.Context(t); len(port) < 2; time.Sleep(10 * time.Millisecond) {
		must(t, ctx.Err())
		data, _ := os.ReadFile(filepath.Join(dir, "DevToolsActivePort"))
		port = strings.Fields(string(data))
	}
	return Options{Endpoint: "ws://127.0.0.1:" + port[0] + port[1], TargetID: chrometest.Tab(t, b).ID, URL: url, Dir: t.TempDir()}
}

func noise(t *testing.T, side int) []byte {
	img := image.NewGray(image.Rect(0, 0, side, side))
	_, _ = rand.NewChaCha8([32]byte{}).Read(img.Pix)
	var out bytes.Buffer
	must(t, png.Encode(&out, img))
	return out.Bytes()
}

// site serves the test pages, and sends what slow.html saw of its conditions.
func site(t *testing.T) (url string, saw <-chan string) {
	seen := make(chan string, 1)
	mux := http.NewServeMux()
	serve := func(path, contentType string, body []byte) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery == "late" {
				time.Sleep(2 * time.Second)
			}
			w.Header().Set("Content-Type", contentType)
			_, _ = w.Write(body)
		})
	}
	var css, js bytes.Buffer
	for i := range 2000 {
		fmt.Fprintf(&css, ".unused-%d { margin: %dpx }\n", i, i)
		fmt.Fprintf(&js, "function unused%d() { return %d }\n", i, i)
	}
	page, err := os.ReadFile("testdata/slow.html")
	must(t, err)
	serve("/unused.css", "text/css", css.Bytes())
	serve("/unused.js", "text/javascript", js.Bytes())
	serve("/photo.png", "image/png", noise(t, 800))
	serve("/small.png", "image/png", noise(t, 100))
	mux.HandleFunc("/slow", func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(900 * time.Millisecond)
		_, _ = fmt.Fprintf(w, "%s<!-- %s -->", page, strings.Repeat("filler ", 4000))
	})
	mux.HandleFunc("/saw", func(_ http.ResponseWriter, r *http.Request) { seen <- r.URL.RawQuery })
	mux.Handle("/old", http.RedirectHandler("/slow", http.StatusFound))
	mux.Handle("/gone", http.RedirectHandler("/missing", http.StatusFound))
	mux.Handle("/", http.FileServer(http.Dir("testdata")))
	return chrometest.Serve(t, mux).URL, seen
}

func TestBothVersionsGiveTheSameReport(t *testing.T) {
	for name, major := range map[string]string{"lighthouse12": "12.", "lighthouse": "13."} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, saw := site(t)
			o := leasedTab(t, url+"/old")
			run, err := install(t, name).Run(t.Context(), o)
			must(t, err)
			if m := run.Metadata; !strings.HasPrefix(m.LighthouseVersion, major) || m.FinalURL != url+"/slow" || m.Engine != "lighthouse" {
				t.Errorf("metadata: %+v", m)
			}
			if got := <-saw; got != "width=390&agent=lease" {
				t.Errorf("the page saw %s, not the lease's screen and user agent", got)
			}
			for _, row := range run.Waterfall {
				if row.Status == 200 && row.EndMS-row.StartMS < latency*0.9 {
					t.Errorf("%s took %.0f ms, less than the lease's latency", row.URL, row.EndMS-row.StartMS)
				}
			}
			checkFindings(t, &run.Report, url)
			checkMetrics(t, run, url)
			checkFiles(t, o.Dir, &run.Report)
			if t.Failed() {
				text, _ := json.Marshal(run.AuditResult)
				t.Logf("%s", text)
			}
		})
	}
}

func wantFinding(t *testing.T, r *farm.AuditReport, id, url string) {
	t.Helper()
	if !slices.ContainsFunc(r.Opportunities, func(o farm.Opportunity) bool {
		return o.ID == id && (o.Omitted > 0 || slices.ContainsFunc(o.Resources, func(r farm.OpportunityResource) bool { return r.URL == url }))
	}) {
		t.Errorf("no %s finding names %s", id, url)
	}
}

func checkFindings(t *testing.T, r *farm.AuditReport, url string) {
	t.Helper()
	for id, path := range map[string]string{
		farm.FindingRenderBlocking: "/unused.css", farm.FindingCompression: "/slow",
		farm.FindingImageSize: "/photo.png", farm.FindingImageEncoding: "/photo.png", farm.FindingLazyLCP: "/photo.png",
		farm.FindingRedirects: "/old", farm.FindingSlowServer: "/slow",
		farm.FindingUnusedJS: "/unused.js", farm.FindingUnusedCSS: "/unused.css",
	} {
		wantFinding(t, r, id, url+path)
	}
	if !slices.ContainsFunc(r.Diagnostics.LongTasks, func(s farm.ScriptTasks) bool { return s.URL == url+"/work.js" && s.LongestMS >= 390 }) {
		t.Error("the long task of work.js is not listed")
	}
	if s := r.Diagnostics.LayoutShifts; len(s) == 0 || s[0].Selector == "" {
		t.Error("no layout shift names its element")
	}
	if p := r.PageStats; len(p.ThirdParties) != 1 || p.ThirdParties[0].Domain != "localhost" || p.ResourceCounts.Img != 11 || p.TotalSizeKB < 700 {
		t.Errorf("page stats: %+v", p)
	}
}

func checkMetrics(t *testing.T, run *farm.AuditRun, url string) {
	t.Helper()
	for _, m := range run.Report.Metrics {
		if m.Value == nil {
			t.Fatalf("%s is null: %s", m.ID, m.Reason)
		}
	}
	lcp := run.Report.Metric(farm.MetricLCP)
	if lcp.ElementType != "image" || lcp.ElementURL != url+"/photo.png" || !strings.HasSuffix(lcp.ElementSelector, "img#hero") || lcp.ElementContent != "Noise" {
		t.Errorf("LCP: %+v", lcp)
	}
	if p := lcp.Phases; p == nil || p.TTFB < 900 || p.LoadDuration < 500 {
		t.Errorf("LCP's phases: %+v", p)
	}
	if len(run.Filmstrip) == 0 || !bytes.HasPrefix(run.Filmstrip[0].JPEG, []byte("\xff\xd8")) {
		t.Error("the filmstrip has no JPEG")
	}
}

func checkFiles(t *testing.T, dir string, r *farm.AuditReport) {
	t.Helper()
	read := func(name string) []byte {
		data, err := os.ReadFile(filepath.Join(dir, name))
		must(t, err)
		return data
	}
	var own struct {
		Categories map[string]struct{ Score float64 }
	}
	must(t, json.Unmarshal(read(JSONFile), &own))
	if want := math.Round(own.Categories["performance"].Score * 100); r.Score == nil || math.Abs(float64(*r.Score)-want) > 1 {
		t.Errorf("the score is %v, and Lighthouse's own %v", r.Score, want)
	}
	var trace struct{ TraceEvents []struct{ Name string } }
	must(t, json.Unmarshal(read(TraceFile), &trace))
	if !slices.Contains(trace.TraceEvents, struct{ Name string }{"firstContentfulPaint"}) {
		t.Error("the trace has no first paint")
	}
	if !bytes.Contains(read(HTMLFile), []byte("__LIGHTHOUSE_JSON__")) {
		t.Error("the HTML file is not Lighthouse's report")
	}
	if entries, _ := os.ReadDir(dir); len(entries) != 3 {
		t.Errorf("the run left %v", entries)
	}
}

func TestFindingsOfABackgroundImage(t *testing.T) {
	for _, name := range []string{"lighthouse12", "lighthouse"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, _ := site(t)
			// Lighthouse forgives HTTP/1.1 on loopback, but does not know this way to write it.
			url = strings.Replace(url, "127.0.0.1", "[::ffff:7f00:1]", 1)
			run, err := install(t, name).Run(t.Context(), leasedTab(t, url+"/background.html"))
			must(t, err)
			wantFinding(t, &run.Report, farm.FindingLateLCP, url+"/photo.png")
			wantFinding(t, &run.Report, farm.FindingHTTP2, url+"/photo.png")
		})
	}
}

func TestACleanPageHasNoFindings(t *testing.T) {
	t.Parallel()
	url, _ := site(t)
	run, err := install(t, "lighthouse").Run(t.Context(), leasedTab(t, url+"/plain.html"))
	must(t, err)
	if o := run.Report.Opportunities; len(o) != 0 {
		t.Errorf("findings: %+v", o)
	}
	if lcp := run.Report.Metric(farm.MetricLCP); lcp.ElementType != "heading" || lcp.ElementContent != "Nothing to mend" {
		t.Errorf("LCP: %+v", lcp)
	}
}

func TestAPageThatDoesNotLoad(t *testing.T) {
	t.Parallel()
	url, _ := site(t)
	o := leasedTab(t, url+"/gone")
	o.Timeout = 3 * time.Second
	_, err := install(t, "lighthouse").Run(t.Context(), o)
	load, ok := errors.AsType[*LoadError](err)
	if !ok || load.Status != 404 || load.URL != url+"/missing" || !farm.HasCode(err, "load_failed") {
		t.Fatalf("got %#v", err)
	}
	if entries, _ := os.ReadDir(o.Dir); len(entries) != 0 {
		t.Errorf("the run left %v", entries)
	}
}

func TestAPageThatNeverFinishesGivesLowerBounds(t *testing.T) {
	t.Parallel()
	o := leasedTab(t, chrometest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write([]byte(`<!doctype html><h1>Painted</h1><img src="/never">`))
		if r.URL.Path == "/never" {
			<-r.Context().Done()
		}
	})).URL)
	o.Timeout = 10 * time.Second
	run, err := install(t, "lighthouse").Run(t.Context(), o)
	must(t, err)
	if r := run.Report; r.Partial != "load_timeout" || !strings.Contains(r.Metric(farm.MetricLCP).Reason, "lower bound") || run.Waterfall[1].Error != "unfinished" {
		t.Errorf("got %+v and %+v", r, run.Waterfall)
	}
}

func TestAPageThatHangs(t *testing.T) {
	t.Parallel()
	url, _ := site(t)
	o := leasedTab(t, url+"/hang.html")
	o.Timeout = 2 * time.Second
	_, err := install(t, "lighthouse").Run(t.Context(), o)
	if load, ok := errors.AsType[*LoadError](err); !ok || load.Code != "PAGE_HUNG" {
		t.Fatalf("got %v", err)
	}
}

func TestRunEndsWithItsContext(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	url := chrometest.Serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	})).URL
	if _, err := install(t, "lighthouse").Run(ctx, leasedTab(t, url)); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
}

func TestAFailureNamesNoPathOrKey(t *testing.T) {
	t.Parallel()
	refusing := chrometest.Serve(t, http.NotFoundHandler()).URL
	in := install(t, "lighthouse")
	broken := *in
	broken.root = t.TempDir()
	for _, in := range []*Install{in, &broken} {
		_, err := in.Run(t.Context(), Options{Endpoint: "ws" + refusing[4:] + "/?key=hush", URL: refusing, Dir: t.TempDir()})
		if !farm.HasCode(err, "lighthouse_failed") || strings.Contains(err.Error(), "hush") || strings.Contains(err.Error(), os.TempDir()) {
			t.Errorf("got %v", err)
		}
	}
}
