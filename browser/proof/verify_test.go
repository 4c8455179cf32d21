package proof

import (
	"log/slog"
	"strings"
	"testing"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
	"slowlane/browser/emulate"
	"slowlane/emulation"
	"slowlane/farm"
)

type lease struct {
	*emulate.Emulator
	t       *testing.T
	browser *chrome.Browser
	monitor *Monitor
}

func newLease(t *testing.T) *lease {
	b := ct.Launch(t)
	l := &lease{emulate.New(b, slog.Default()), t, b, NewMonitor(b.PID())}
	t.Cleanup(func() {
		l.monitor.Close()
		ct.Must(t, l.Close())
	})
	return l
}

func (l *lease) apply(change string) {
	l.t.Helper()
	var c emulation.Change
	ct.Must(l.t, farm.Decode([]byte(change), &c))
	_, err := l.Apply(ct.Context(l.t), c)
	ct.Must(l.t, err)
	l.monitor.SetCPU(l.Profile(0).CPU.Engine, l.Profile(0).CPU.Rate)
}

func (l *lease) verify(c Conditions) farm.Verification {
	l.t.Helper()
	v, err := Verify(ct.Context(l.t), l.browser, c, l.monitor)
	ct.Must(l.t, err)
	l.t.Logf("%s, %s; slowdown %v; %s", v.Status, v.Fidelity.Status, *v.CPU.Slowdown.Delivered, v.Warning)
	return v
}

// liar claims a CPU rate that it does not apply.
type liar struct {
	Conditions
	cpu emulation.CPU
}

func (l liar) Profile(tabID int) emulation.Profile {
	p := l.Conditions.Profile(tabID)
	p.CPU = l.cpu
	return p
}

func TestVerifyMeasuresWithoutTouchingTabs(t *testing.T) {
	l := newLease(t)
	tab := ct.Tab(t, l.browser)
	ct.Eval[any](t, tab, `window.events = []; for (const e of ["blur", "visibilitychange", "resize"]) addEventListener(e, () => events.push(e), true)`)
	l.apply(`{"cpu_rate": 5, "cpu_engine": "cdp", "network": "Fast 4G", "network_engine": "link"}`)

	v := l.verify(l)
	if c := v.CPU.Slowdown; *c.Asked != 5 || *c.Delivered < 2.5 || v.CPU.Engine != "cdp" {
		t.Errorf("slowdown: asked %v, delivered %v by %s", *c.Asked, *c.Delivered, v.CPU.Engine)
	}
	if c := v.Network.DownloadKbps; *c.Asked != 9000 || *c.Delivered <= 0 || *c.Delivered > 2*9000 {
		t.Errorf("download: asked %v, delivered %v", *c.Asked, *c.Delivered)
	}
	if c := v.Network.LatencyMS; *c.Asked != 60 || *c.Delivered < 50 {
		t.Errorf("latency: asked %v, delivered %v", *c.Asked, *c.Delivered)
	}
	if events := ct.Eval[[]string](t, tab, "events"); len(events) > 0 || len(l.browser.Tabs()) != 1 {
		t.Errorf("the tab saw %v, and %d tabs are open", events, len(l.browser.Tabs()))
	}
}

func TestVerifyFindsOutARateThatIsNotApplied(t *testing.T) {
	l := newLease(t)
	for _, engine := range []string{"cdp", "governor"} {
		v := l.verify(liar{l, emulation.CPU{Rate: 100, Engine: engine}})
		if v.Status != farm.Deviates || v.CPU.Slowdown.OK || !strings.Contains(v.Warning, "not 100") {
			t.Errorf("%s: %s, with the warning %q", engine, v.Status, v.Warning)
		}
	}
}

func TestVerifyOfflineAndATabOfItsOwn(t *testing.T) {
	l := newLease(t)
	l.apply(`{"network": "Offline"}`)
	l.apply(`{"tab_id": 1, "cpu_rate": 1.5}`)
	v := l.verify(l)
	if n := v.Network; !n.Offline || !n.DownloadKbps.OK || n.DownloadKbps.Delivered != nil {
		t.Errorf("network: %+v", n)
	}
	if !strings.Contains(v.Warning, "conditions of their own") {
		t.Errorf("warning: %q", v.Warning)
	}
}

func TestJudgeNetwork(t *testing.T) {
	slow := emulation.Network{Speed: emulation.Speed{Download: 50_000, Upload: 25_000, LatencyMs: 400}}
	none, offline := emulation.None().Network, emulation.Network{Offline: true}
	for name, c := range map[string]struct {
		asked emulation.Network
		got   NetDelivered
		want  string
	}{
		"close enough":       {slow, NetDelivered{Down: 45_000, Up: 26_000, LatencyMs: 420}, ""},
		"too fast":           {slow, NetDelivered{Down: 100_000, Up: 25_000, LatencyMs: 3}, "download_kbps is 800, not 400; latency_ms is 3, not 400"},
		"not measured":       {slow, NetDelivered{Down: 50_000, LatencyMs: 400}, "upload_kbps could not be measured"},
		"unlimited":          {none, NetDelivered{Down: 1e8, LatencyMs: 30}, ""},
		"offline":            {offline, NetDelivered{Offline: true}, ""},
		"offline leaks":      {offline, NetDelivered{Down: 1000, Up: 1000, LatencyMs: 2}, "download_kbps is 8, not 0; upload_kbps is 8, not 0; latency_ms is 2, not 0"},
		"offline by mistake": {none, NetDelivered{Offline: true}, "download_kbps could not be measured; upload_kbps could not be measured; latency_ms could not be measured"},
	} {
		v := farm.Verification{CPU: farm.CPUProof{Slowdown: farm.Check{OK: true}}, Network: judgeNetwork(c.asked, c.got)}
		if got := strings.Join(deviations(v), "; "); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestCalibrateFollowsTheSpeedOfTheBrowser(t *testing.T) {
	l := newLease(t)
	full, err := Calibrate(ct.Context(t), l.browser)
	ct.Must(t, err)
	l.apply(`{"cpu_rate": 6, "cpu_engine": "cdp"}`)
	slowed, err := Calibrate(ct.Context(t), l.browser)
	ct.Must(t, err)
	if slowed <= 0 || full < 1.5*slowed {
		t.Errorf("the index is %v, and %v in a browser that is six times slower", full, slowed)
	}
}
