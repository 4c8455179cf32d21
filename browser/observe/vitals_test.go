package observe

import (
	"log/slog"
	"math"
	"strings"
	"testing"

	"slowlane/browser/chrome/chrometest"
	"slowlane/browser/emulate"
	"slowlane/emulation"
	"slowlane/farm"
)

func TestVitalsAgreeWithTheLibrary(t *testing.T) {
	l := newLease(t, "")
	l.wantError("no_page", "vitals", options{})
	chrometest.Navigate(t, l.tab, l.site.URL+"/vitals.html")
	l.eval("disturb()")
	if inp := l.await("vitals", options{}, "Late and large").Vitals.INP; inp.Value != nil || inp.Reason == "" {
		t.Errorf("INP before any input = %+v, want null and a reason", inp)
	}
	for _, phase := range []string{"mousePressed", "mouseReleased"} {
		must(t, l.tab.Call(t.Context(), "Input.dispatchMouseEvent", map[string]any{"type": phase, "x": 20, "y": 20, "button": "left", "clickCount": 1}, nil))
	}
	var library map[string]float64
	eventually(t, "the library's INP", func() bool {
		library = chrometest.Eval[map[string]float64](t, l.tab, "library")
		return library["INP"] >= 112
	})
	if seen := chrometest.Eval[[]string](t, l.tab, `Object.getOwnPropertyNames(window).filter((name) => /slowlane/i.test(name))`); len(seen) > 0 {
		t.Errorf("the page can see %q", seen)
	}
	l.eval("forge()")

	v := l.observe("vitals", options{}).Vitals
	for name, ours := range map[string]farm.Vital{"TTFB": v.TTFB, "FCP": v.FCP, "LCP": v.LCP, "CLS": v.CLS, "INP": v.INP} {
		rounding := map[string]float64{"ms": 0.051, "unitless": 0.000051}[ours.Unit]
		if library[name] == 0 || ours.Value == nil || math.Abs(*ours.Value-library[name]) > rounding {
			t.Errorf("%s is %s, and the library says %v", name, ours, library[name])
		}
	}
	if v.LCP.Element != "#hero > h1.big" || v.CLS.Element != "#intro" || v.INP.Element != "body > button" {
		t.Errorf("elements: LCP %q, CLS %q, INP %q", v.LCP.Element, v.CLS.Element, v.INP.Element)
	}

	p := l.await("performance", options{}, "/vitals.html", "conditions: ").Performance
	named := false
	for _, task := range p.LongTasks {
		named = named || task.DurationMS >= 119 && strings.Contains(task.Script, "onclick")
	}
	if !named || p.BlockingMS < 69 || p.LoadMS == nil || p.Metrics["script_ms"] < 100 || p.Metrics["dom_nodes"] < 10 {
		t.Errorf("performance misses the click's task:\n%s", p)
	}

	chrometest.Navigate(t, l.tab, l.site.OtherURL+"/network.html")
	if v := l.observe("vitals", options{}).Vitals; v.TTFB.Value == nil || v.LCP.Value != nil || v.CLS.Value != nil || v.INP.Value != nil {
		t.Errorf("an empty page has %+v, want only TTFB", v)
	}
}

func TestCapturesLeaveVitalsAlone(t *testing.T) {
	l := newLease(t, "/vitals.html")
	l.eval(`document.getElementById("hero").innerHTML = "<h1 style='margin-top:9000px;font-size:90px'>Far below</h1>"; painted()`)
	before := l.await("vitals", options{}, "Some text").String()
	l.observe("screenshot", options{FullPage: true})
	l.observe("screenshot", options{Target: "h1"})
	l.observe("pdf", options{})
	l.eval("painted().then(painted)")
	if after := l.observe("vitals", options{}).String(); after != before {
		t.Errorf("the vitals were\n%s\nand are now\n%s", before, after)
	}
}

func TestVitalsOfAPhoneOnASlowNetwork(t *testing.T) {
	l := newLease(t, "")
	e := emulate.New(l.browser, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { _ = e.Close() })
	_, err := e.Apply(t.Context(), emulation.Change{Conditions: emulation.Conditions{Device: "mobile", CustomNetwork: &emulation.CustomNetwork{Latency: 900}}})
	must(t, err)
	chrometest.Navigate(t, l.tab, l.site.URL+"/early-shift.html")
	l.eval("shifted")
	var v *farm.Vitals
	eventually(t, "a shift that no input caused", func() bool {
		v = l.observe("vitals", options{}).Vitals
		return v.CLS.Value != nil && *v.CLS.Value > 0.2
	})
	if *v.TTFB.Value < 890 || v.TTFB.Rating == "good" {
		t.Errorf("TTFB is %s", v.TTFB)
	}
}

func TestVitalsCountWhatHappensInAFrame(t *testing.T) {
	l := newLease(t, "")
	for name, origin := range map[string]string{"of the same site": l.site.URL, "of another site": l.site.OtherURL} {
		chrometest.Navigate(t, l.tab, l.site.URL+"/framing.html?"+origin+"/framed.html")
		var v *farm.Vitals
		read := func() *farm.Vitals { v = l.observe("vitals", options{}).Vitals; return v }
		eventually(t, "the content of a frame "+name, func() bool { return read().LCP.Element == "#late" && v.CLS.Value != nil && *v.CLS.Value > 0 })
		// The block fills the frame and moves by a quarter of its longer side. The frame covers half of the screen.
		if *v.LCP.Value < 500 || math.Abs(*v.CLS.Value-0.125) > 0.01 {
			t.Errorf("with a frame %s, LCP is %s and CLS %s", name, v.LCP, v.CLS)
		}
		for _, phase := range []string{"mousePressed", "mouseReleased"} {
			must(t, l.tab.Call(t.Context(), "Input.dispatchMouseEvent", map[string]any{"type": phase, "x": 20, "y": 100, "button": "left", "clickCount": 1}, nil))
		}
		eventually(t, "a slow click in a frame "+name, func() bool { return read().INP.Value != nil && *v.INP.Value >= 240 })
	}
}
