package audit_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"slowlane/browser/audit"
	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/farm"
)

func TestEachFindingShowsOnItsPageAndNotOnTheMendedTwin(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		id, page, mended, culprit, advice string
		minMS, minKB                      float64
	}{
		{farm.FindingRenderBlocking, "blocking.html", "blocking-mended.html", "small.css", "render-blocking", 390, 0},
		{farm.FindingCompression, "uncompressed.html", "uncompressed-mended.html", "used.js", "compression", 0, 30},
		{farm.FindingImageSize, "oversized.html", "oversized-mended.html", "smooth.jpg", "Resize", 0, 30},
		{farm.FindingImageEncoding, "encoding.html", "encoding-mended.html", "grainy.png", "WebP", 0, 30},
		{farm.FindingLazyLCP, "lazy.html", "lazy-mended.html", "smooth.jpg", "loading=lazy", 190, 0},
		{farm.FindingLateLCP, "late.html", "late-mended.html", "smooth.jpg", "Preload", 190, 0},
		{farm.FindingRedirects, "redirect?delay=300&to=/plain.html", "plain.html", "redirect", "redirects", 290, 0},
		{farm.FindingSlowServer, "plain.html?delay=1200", "plain.html", "plain.html", "server", 1000, 0},
		{farm.FindingUnusedJS, "unused-js.html", "unused-js-mended.html", "unused.js", "unused JavaScript", 0, 45},
		{farm.FindingUnusedCSS, "unused-css.html", "unused-css-mended.html", "unused.css", "unused CSS", 0, 35},
	} {
		t.Run(c.id, func(t *testing.T) {
			t.Parallel()
			s, b := serve(t), chrometest.Launch(t)
			run := measure(t, b, audit.Options{URL: s.URL + "/" + c.page})
			o := finding(run, c.id)
			if o == nil || !strings.Contains(o.Resources[0].URL, c.culprit) || o.SavingsMS < c.minMS || o.SavingsKB < c.minKB {
				t.Errorf("want %s on %s, saving %v ms and %v KB; got %+v", c.id, c.culprit, c.minMS, c.minKB, run.Report.Opportunities)
			}
			if !slices.ContainsFunc(run.Report.Recommendations, func(r string) bool { return strings.Contains(r, c.advice) }) {
				t.Errorf("no recommendation says %q: %q", c.advice, run.Report.Recommendations)
			}
			if o := finding(measure(t, b, audit.Options{URL: s.URL + "/" + c.mended}), c.id); o != nil {
				t.Errorf("the mended page still has %+v", o)
			}
		})
	}
}

func TestHTTP1ShowsAndHTTP2DoesNot(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	o := finding(measure(t, b, audit.Options{URL: s.URL + "/many.html"}), farm.FindingHTTP2)
	if o == nil || o.SavingsMS < 190 || len(o.Resources)+o.Omitted != 15 {
		t.Errorf("15 requests on 6 connections, 200 ms each, gave %+v", o)
	}
	h2 := httptest.NewUnstartedServer(s)
	h2.EnableHTTP2 = true
	h2.Config.ErrorLog = log.New(io.Discard, "", 0)
	h2.StartTLS()
	defer h2.Close()
	run := measure(t, b, audit.Options{URL: h2.URL + "/many.html"}, func(tab *chrome.Target) {
		tab.Send("Security.setIgnoreCertificateErrors", map[string]bool{"ignore": true})
	})
	if o := finding(run, farm.FindingHTTP2); o != nil || run.Report.PageStats.ResourceCounts.Img != 14 {
		t.Errorf("over HTTP/2: %+v, %+v", o, run.Report.PageStats)
	}
}

func TestLongTasksAreBlamedOnTheirScript(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	busy := func(page string) (farm.ScriptTasks, farm.AuditDiagnostics) {
		d := measure(t, b, audit.Options{URL: s.URL + page}).Report.Diagnostics
		if i := slices.IndexFunc(d.LongTasks, func(t farm.ScriptTasks) bool { return t.URL == s.URL+"/busy.js" }); i >= 0 {
			return d.LongTasks[i], d
		}
		return farm.ScriptTasks{}, d
	}
	if got, d := busy("/tasks.html"); got.Count < 2 || got.BlockingMS < 495 || d.ScriptTimeMS < 595 {
		t.Errorf("two tasks of 300 ms gave %+v", d)
	}
	if got, d := busy("/tasks-mended.html"); got.Count != 0 || d.ScriptTimeMS > 300 {
		t.Errorf("the mended page gave %+v", d)
	}
}

func TestAHotLoopsProfileIsNotStretchedByTheSearchForUnusedCode(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	var unused strings.Builder
	for range 2000 {
		fmt.Fprintf(&unused, "function f%s() { return %q }\n", rand.Text(), rand.Text())
	}
	s.add("loop.js", unused.String()+`
function dropDuplicates(items) {
  const kept = [];
  for (const item of items) if (!kept.some((other) => other.id === item.id)) kept.push(item);
  return kept;
}
document.title = dropDuplicates(Array.from({ length: 30000 }, (_, id) => ({ id }))).length;`)
	run := measure(t, b, audit.Options{URL: s.add("loop.html", `<h1>Items</h1><script src=loop.js></script>`)})
	var sampled float64
	for _, f := range run.Report.Diagnostics.Functions {
		sampled += f.SelfMS
	}
	if timed := run.Report.Diagnostics.ScriptTimeMS; sampled == 0 || sampled > 3.5*timed || finding(run, farm.FindingUnusedJS) == nil {
		t.Errorf("the scripts took %.0f ms, and the profile has %+v", timed, run.Report.Diagnostics.Profile)
	}
}

func TestLayoutShiftsNameTheirCause(t *testing.T) {
	t.Parallel()
	for page, want := range map[string]farm.LayoutShift{
		"shift.html":        {Cause: "unsized_media", CauseSelector: "body > img#photo", CauseURL: "smooth.jpg"},
		"font.html":         {Cause: "web_font", CauseURL: "font.woff"},
		"advert.html":       {Cause: "injected_iframe", CauseURL: "advert.html"},
		"banner.html":       {Cause: "injected_content", CauseURL: "banner.html"},
		"shift-mended.html": {},
	} {
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			run := measure(t, chrometest.Launch(t), audit.Options{URL: serve(t).URL + "/" + page})
			shifts, cls := run.Report.Diagnostics.LayoutShifts, value(t, run, farm.MetricCLS)
			if want.Cause == "" {
				if len(shifts) > 0 || cls != 0 {
					t.Errorf("CLS %v with %+v", cls, shifts)
				}
				return
			}
			if cls == 0 || len(shifts) == 0 || shifts[0].Selector == "" || shifts[0].Cause != want.Cause ||
				shifts[0].CauseSelector != want.CauseSelector || !strings.Contains(shifts[0].CauseURL, want.CauseURL) {
				t.Errorf("CLS %v with %+v, want %+v", cls, shifts, want)
			}
		})
	}
}
