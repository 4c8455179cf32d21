package emulate

import (
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp/jsonv2"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
	"slowlane/emulation"
)

// cost is what the fixed work took at best, in milliseconds. Only Chrome's throttle, which spins, adds to cpu.
type cost struct{ wall, cpu float64 }

func costOfWork(t *testing.T, tab *chrome.Target) cost {
	t.Helper()
	threadTime := func() float64 {
		var reply struct {
			Metrics []struct {
				Name  string  `json:"name"`
				Value float64 `json:"value"`
			} `json:"metrics"`
		}
		ct.Must(t, tab.Call(ct.Context(t), "Performance.getMetrics", nil, &reply))
		for _, m := range reply.Metrics {
			if m.Name == "ThreadTime" {
				return m.Value * 1000
			}
		}
		t.Fatal("Chrome reports no ThreadTime")
		return 0
	}
	ct.Must(t, tab.Call(ct.Context(t), "Performance.enable", nil, nil))
	before := threadTime()
	wall := ct.Eval[float64](t, tab, "Math.min(work(), work())")
	return cost{wall, (threadTime() - before) / 2}
}

func TestTheGovernorIsTheDefaultWhereItCanRun(t *testing.T) {
	r := newRig(t)
	if engine := r.apply(`{"cpu_rate": 2}`).CPU.Engine; engine != "governor" || r.SpinningRenderers() != 0 {
		t.Errorf("the engine is %s, and %d renderers spin", engine, r.SpinningRenderers())
	}
	r.SetHost(emulation.Host{NoGovernor: true})
	if engine := r.apply(`{"cpu_rate": 2}`).CPU.Engine; engine != "cdp" || r.SpinningRenderers() != 1 {
		t.Errorf("with no governor the engine is %s, and %d renderers spin", engine, r.SpinningRenderers())
	}
	if _, err := r.try(`{"cpu_engine": "governor"}`); err == nil || !strings.Contains(err.Error(), "cannot run") {
		t.Errorf("naming a governor that cannot run: %v", err)
	}
}

func TestEnginesOfALeaseAndItsTab(t *testing.T) {
	r := newRig(t)
	for _, c := range []struct{ lease, tab, want string }{
		{`{}`, `"cpu_rate": 2`, "governor cdp"},
		{`{"cpu_engine": "governor"}`, `"cpu_rate": 2`, "governor cdp"},
		{`{"cpu_rate": 2}`, `"locale": "de"`, "governor governor"},
		{`{"cpu_rate": 2}`, `"cpu_rate": 2`, "governor governor"},
		{`{"cpu_rate": 2}`, `"cpu_rate": 3`, "cdp cdp"},
		{`{"cpu_rate": 2}`, `"cpu_engine": "cdp"`, "cdp cdp"},
		{`{"cpu_rate": 2}`, `"cpu_rate": 1`, "cdp cdp"},
		{`{"cpu_rate": 2}`, `"reset": true`, "cdp cdp"},
		{`{"cpu_rate": 2, "cpu_engine": "cdp"}`, `"cpu_rate": 3`, "cdp cdp"},
		{`{"cpu_rate": 2, "cpu_engine": "governor"}`, `"cpu_rate": 3`, "refused"},
		{`{"cpu_rate": 2, "cpu_engine": "cdp"}`, `"cpu_engine": "governor"`, "refused"},
		{`{}`, `"cpu_rate": 2, "cpu_engine": "Governor"`, "refused"},
	} {
		r.apply(`{"reset": true}`)
		r.apply(c.lease)
		got := "refused"
		if _, err := r.try(`{"tab_id": 1, ` + c.tab + `}`); err == nil {
			got = r.Report(0).CPU.Engine + " " + r.Report(1).CPU.Engine
		}
		if got != c.want {
			t.Errorf("%s, then for the tab %s: %s, want %s", c.lease, c.tab, got, c.want)
		}
	}
}

func TestATabWithItsOwnCPUDisplacesTheGovernorUntilItCloses(t *testing.T) {
	r := newRig(t)
	second := r.newTab()
	r.load(r.tab)
	r.load(second)
	plain := costOfWork(t, r.tab)
	r.apply(`{"cpu_rate": 6}`)
	if report := r.apply(`{"tab_id": 2, "cpu_rate": 1}`); report.CPU.Engine != "cdp" || !strings.Contains(report.Warning, "workers") {
		t.Errorf("the tab's report is %+v", report)
	}
	if slow, fast := costOfWork(t, r.tab), costOfWork(t, second); slow.cpu < 2*plain.cpu || slow.wall < 1.5*fast.wall {
		t.Errorf("the work costs %+v unthrottled, %+v at 6x, and %+v in the tab at 1x", plain, slow, fast)
	}

	changed := make(chan struct{}, 1)
	r.OnCPUChange(func() { changed <- struct{}{} })
	ct.Must(t, r.browser.CloseTab(ct.Context(t), second))
	select {
	case <-changed:
	case <-time.After(20 * time.Second):
	}
	if report, got := r.Report(0), costOfWork(t, r.tab); report.CPU.Engine != "governor" || report.Warning != "" || got.wall < 3*got.cpu {
		t.Errorf("after the tab has closed the work costs %+v, under %+v", got, report)
	}
}

func TestAClientsCPUThrottleNeitherAddsToNorUndoesTheGovernor(t *testing.T) {
	r := newRig(t)
	r.load(r.tab)
	plain := costOfWork(t, r.tab)
	ask := func(rate string) {
		if _, adopted := r.Adopt(r.tab, "client", "Emulation.setCPUThrottlingRate", jsonv2.Value(`{"rate": `+rate+`}`)); !adopted {
			t.Fatal("the command was left to Chrome")
		}
	}
	ask("10") // before the lease has a rate, too
	r.apply(`{"cpu_rate": 4}`)
	for _, rate := range []string{"10", "1"} {
		ask(rate)
		if got := costOfWork(t, r.tab); got.cpu > 3*plain.cpu || got.wall < 2.5*got.cpu {
			t.Errorf("the work costs %+v unthrottled, and %+v at 4x once a client has asked for %sx", plain, got, rate)
		}
	}
}

func TestLiftSuspendsTheGovernor(t *testing.T) {
	r := newRig(t)
	r.load(r.tab)
	r.SetHost(emulation.Host{MaxCPURate: 20})
	r.apply(`{"cpu_rate": 20}`)
	ct.Must(t, r.Lift(true))
	lifted := costOfWork(t, r.tab)
	ct.Must(t, r.Lift(false))
	if restored := costOfWork(t, r.tab); restored.wall < 2*lifted.wall {
		t.Errorf("the work costs %+v while lifted, and %+v afterwards", lifted, restored)
	}
}

func TestPrivatePagesThatSpinAreCounted(t *testing.T) {
	r := newRig(t)
	r.apply(`{"cpu_rate": 1.5, "cpu_engine": "cdp"}`)
	private, dispose, err := r.browser.NewPrivateContext(ct.Context(t))
	ct.Must(t, err)
	defer dispose()
	tab, err := r.browser.NewTab(ct.Context(t), private)
	ct.Must(t, err)
	r.load(tab)
	ct.Eval[any](t, tab, "start.frame()")
	if n := r.SpinningRenderers(); n != 3 {
		t.Errorf("%d renderers are counted for a tab, a private tab and its frame", n)
	}

	announced := -1
	r.OnCPUChange(func() { announced = r.SpinningRenderers() })
	r.Pin(private, emulation.None())
	if announced != 1 {
		t.Errorf("%d renderers were announced once the private ones were exempt", announced)
	}
	r.Pin(private, r.Profile(0))
	r.apply(`{"cpu_engine": "governor"}`)
	if n := r.SpinningRenderers(); n != 0 {
		t.Errorf("%d pinned renderers spin on top of the governor", n)
	}
}
