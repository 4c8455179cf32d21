package audit_test

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"slowlane/browser/audit"
	"slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
	"slowlane/farm"
)

// Each of these pushes the article down by 350 of the phone's 823 pixels: a shift of 0.425.
const (
	push    = "document.body.prepend(Object.assign(document.createElement('div'), {style: 'height: 350px'}))"
	growing = "<style>@keyframes g { to { height: 350px } } div { height: 0; animation: g 1ms 2s forwards }</style><div></div>"
)

func TestEveryWayInWhichAPageChangesLateIsSeen(t *testing.T) {
	t.Parallel()
	script := func(code string) string { return "<script>const push = () => " + push + "; " + code + "</script>" }
	for name, html := range map[string]string{
		"a timer just after the paint": script("new PerformanceObserver((_, o) => { o.disconnect(); setTimeout(push, 100) }).observe({type: 'paint', buffered: true})"),
		"an animation":                 growing,
		"a declared shadow root":       "<x-bar style=display:block><template shadowrootmode=closed>" + growing + "</template></x-bar>",
		"an attached shadow root":      "<x-bar id=x style=display:block></x-bar>" + script("x.attachShadow({mode: 'closed'}).innerHTML = '"+growing+"'"),
		"an animation of nothing":      script("const a = new Animation(new KeyframeEffect(null, null, 2000)); a.onfinish = push; a.play()"),
		"a posted task":                script("scheduler.postTask(push, {delay: 2000})"),
		"a signal's timeout":           script("window.s = AbortSignal.timeout(2000); s.onabort = push"),
		"a worker":                     script("new Worker(URL.createObjectURL(new Blob(['setTimeout(() => postMessage(0), 2000)']))).onmessage = push"),
		"a frame of another site":      "<iframe hidden src={{other}}/caller.html></iframe>" + script("onmessage = push"),
		"a sound's clock":              script("const c = new OfflineAudioContext(1, 3e7, 44100), o = c.createOscillator(); o.connect(c.destination); o.start(); c.startRendering().then(push)"),
		"a socket":                     script("new WebSocket(location.origin.replace('http', 'ws') + '/socket').onmessage = push"),
		"an SVG animation":             "<svg width=9 height=0 style=display:block><set attributeName=height to=350 begin=2s /></svg>",
		"a job that is polled":         script("(async () => { for (let i = 0; i < 4; i++) await (await fetch('small.js?delay=1500&' + i)).text(); push() })()"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, b := serve(t), chrometest.Launch(t)
			impose(t, b, emulation.Conditions{Device: "mobile"})
			s.add("caller.html", "<script>setTimeout(() => parent.postMessage(0, '*'), 2000)</script>")
			run := measure(t, b, audit.Options{URL: s.add("page.html", "<body style=margin:0>"+html+article), Lean: true})
			if cls := value(t, run, farm.MetricCLS); cls < 0.3 {
				t.Errorf("CLS is %v", cls)
			}
		})
	}
}

func TestAShiftJustAfterThePaintOfASlowPageIsNotTakenForOneAfterInput(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	impose(t, b, emulation.Conditions{Device: "mobile"})
	// The style sheet puts the first paint long after the viewport was read.
	page := s.add("page.html", "<link rel=stylesheet href=small.css?delay=1000><body style=margin:0>"+article+"<script>"+
		"new PerformanceObserver((_, o) => { o.disconnect(); "+push+" }).observe({type: 'paint', buffered: true})</script>")
	if cls := value(t, measure(t, b, audit.Options{URL: page, Lean: true}), farm.MetricCLS); cls < 0.3 {
		t.Errorf("CLS is %v", cls)
	}
}

func TestTimesCountFromTheFirstNavigation(t *testing.T) {
	t.Parallel()
	s := serve(t)
	run := measure(t, chrometest.Launch(t), audit.Options{URL: s.add("hop.html", "<script>location.replace('plain.html')</script>") + "?delay=2000"})
	for _, id := range []string{farm.MetricLCP, farm.MetricFCP, farm.MetricTTFB, farm.MetricSI} {
		if got := value(t, run, id); got < 2000 {
			t.Errorf("%s is %v", id, got)
		}
	}
}

func TestWhatNeverEndsHoldsNoRunOpen(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		html   string
		expect farm.Expect
		// partial names the request that a run which ran out of time must blame.
		partial string
	}{
		"a long poll":            {html: "<script>(async () => { for (;;) await fetch('small.js?delay=3000&' + Math.random()) })()</script>"},
		"a quick poll":           {html: "<script>setInterval(() => fetch('small.js?t=' + Date.now()), 400)</script>"},
		"a widget that hangs":    {html: "<script async src={{other}}/silence></script>"},
		"a request that's named": {html: "<script>fetch('silence')</script>", expect: farm.Expect{IgnoreRequests: []string{"/silence"}}},
		"one that is not":        {html: "<script>fetch('silence')</script>", partial: "/silence"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := serve(t)
			run, err := attempt(t, chrometest.Launch(t), audit.Options{URL: s.add("page.html", article+c.html), Expect: c.expect, Timeout: 20 * time.Second, Lean: true})
			chrometest.Must(t, err)
			r := run.Report
			if (r.Partial == "") != (c.partial == "") || !strings.Contains(fmt.Sprint(r.Warnings), c.partial) || c.partial == "" && r.Metric(farm.MetricLCP).Reason != "" {
				t.Errorf("partial %q, with %q", r.Partial, r.Warnings)
			}
		})
	}
}

func TestAPageThatWaitsForItsContentIsNotDone(t *testing.T) {
	t.Parallel()
	const show = "document.body.innerHTML = '<p style=font-size:80px>Here is your report</p>'"
	for name, c := range map[string]struct{ html, partial string }{
		"a placeholder and a timer": {html: "<p>Loading…</p><script>setTimeout(() => { " + show + " }, 7000)</script>"},
		"a job that is asked after": {html: "<p>Report</p><script>let n = 0; const ask = () => fetch('small.js').then((r) => r.text())" +
			".then(() => { if (++n < 6) setTimeout(ask, 1500); else " + show + " }); ask()</script>"},
		"one that is given up on": {html: "<p>Loading…</p><script>fetch('small.js?status=500')</script>", partial: "nothing left to do"},
		"one that never comes":    {html: "<p>Loading…</p><script>setInterval(() => {}, 500)</script>", partial: `only "Loading…"`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			run, err := attempt(t, chrometest.Launch(t), audit.Options{URL: serve(t).add("page.html", c.html), Timeout: 15 * time.Second, Lean: true})
			chrometest.Must(t, err)
			if lcp := run.Report.Metric(farm.MetricLCP); c.partial == "" && *lcp.Value < 7000 || !strings.Contains(lcp.Reason, c.partial) {
				t.Errorf("LCP is %v: %s", *lcp.Value, lcp.Reason)
			}
		})
	}
}

func TestWhatAServiceWorkerPassesOnCountsOnceAndByItsType(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.add("relay.js", "onactivate = (e) => e.waitUntil(clients.claim()); onfetch = (e) => e.respondWith(fetch(e.request))")
	page := s.add("page.html", article+"<script src=unused.js></script><script>navigator.serviceWorker.register('relay.js')</script>")
	run := measure(t, chrometest.Launch(t), audit.Options{URL: page, Warm: true, Lean: true})
	byType := map[string]farm.HostUsage{}
	for _, used := range run.Usage {
		byType[used.Type] = used
	}
	if js := byType["js"]; js.SizeKB < 50 || js.SizeKB > 70 || byType["document"].Requests != 1 || byType["other"].Requests != 0 {
		t.Errorf("got %+v", run.Usage)
	}
}

func TestAnInlinedFontThatIsUsedIsNotUnusedCSS(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	font, err := os.ReadFile(testFont)
	chrometest.Must(t, err)
	s.add("font.css", "@font-face { font-family: Own; src: url(data:font/woff;base64,"+base64.StdEncoding.EncodeToString(font)+") } h1 { font-family: Own }")
	for body, unused := range map[string]bool{"<h1>Teas</h1>": false, "<p>Teas</p>": true} {
		run := measure(t, b, audit.Options{URL: s.add("page.html", "<link rel=stylesheet href=font.css>"+body)})
		if o := finding(run, farm.FindingUnusedCSS); (o != nil) != unused {
			t.Errorf("%s: %+v", body, o)
		}
	}
}

func TestScriptBeforeTheFirstPaintIsTheFirstAdvice(t *testing.T) {
	t.Parallel()
	s, b := serve(t), chrometest.Launch(t)
	const work = "for (const end = performance.now() + 2000; performance.now() < end;);"
	s.add("boot.js", work)
	for html, culprit := range map[string]string{"<script src=boot.js></script>": "boot.js", "<script>" + work + "</script>": "page.html"} {
		run := measure(t, b, audit.Options{URL: s.add("page.html", html+article), Lean: true})
		if r := run.Report; len(r.Opportunities) == 0 || r.Opportunities[0].SavingsMS < 1800 || !strings.Contains(r.Recommendations[0], culprit) {
			t.Errorf("%s: %+v, %q", culprit, r.Opportunities, r.Recommendations)
		}
		if o := finding(run, farm.FindingRenderBlocking); culprit == "boot.js" && (o == nil || o.SavingsMS < 1800) {
			t.Errorf("a blocking script is rated without the time that it ran: %+v", o)
		}
	}
}

func TestCoreVitalsHaveOneLimitOnEveryDevice(t *testing.T) {
	t.Parallel()
	run := measure(t, chrometest.Launch(t), audit.Options{URL: serve(t).URL + "/plain.html?delay=1300", Desktop: true, Lean: true})
	for id, limit := range map[string]float64{farm.MetricLCP: 2500, farm.MetricFCP: 1800, farm.MetricTBT: 200, farm.MetricCLS: 0.1} {
		if m := run.Report.Metric(id); *m.PassesCoreWebVital != (*m.Value <= limit) {
			t.Errorf("%s of %v passes: %t", id, *m.Value, *m.PassesCoreWebVital)
		}
	}
}

func TestMediaAndTheLongestTaskAreMeasuredForBudgets(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.add("clip.mp4", strings.Repeat(" ", 20<<10))
	const task = "new PerformanceObserver((_, o) => { o.disconnect(); for (const end = performance.now() + 300; performance.now() < end;); }).observe({type: 'paint', buffered: true})"
	run, err := attempt(t, chrometest.Launch(t), audit.Options{URL: s.add("page.html", article+"<video preload=auto src=clip.mp4></video><script>"+task+"</script>"), Lean: true})
	chrometest.Must(t, err)
	if !slices.ContainsFunc(run.Usage, func(used farm.HostUsage) bool { return used.Type == "media" }) {
		t.Errorf("no media is among %+v", run.Usage)
	}
	if longest := *cmp.Or(run.Report.Diagnostics.MaxPotentialFIDMS, new(0.0)); longest < 250 {
		t.Errorf("the longest task after the paint took %v ms", longest)
	}
}
