package proof

import (
	"io"
	"log/slog"
	"math"
	"net/http"
	"strings"
	"testing"
	"time"

	"slowlane/browser/chrome"
	"slowlane/browser/chrome/chrometest"
	"slowlane/browser/emulate"
	"slowlane/emulation"
)

// netLease is a Chrome with its conditions.
type netLease struct {
	*chrome.Browser
	emulator *emulate.Emulator
}

func newNetLease(t *testing.T, flags ...string) netLease {
	b := chrometest.Launch(t, flags...)
	e := emulate.New(b, slog.New(slog.DiscardHandler))
	t.Cleanup(func() { chrometest.Must(t, e.Close()) })
	return netLease{b, e}
}

func (l netLease) set(t *testing.T, c emulation.Conditions) emulation.Network {
	t.Helper()
	_, err := l.emulator.Apply(chrometest.Context(t), emulation.Change{Conditions: c})
	chrometest.Must(t, err)
	return l.emulator.Profile(0).Network
}

func (l netLease) measure(t *testing.T, asked emulation.Network) NetDelivered {
	t.Helper()
	start := time.Now()
	got, err := MeasureNetwork(chrometest.Context(t), l.Browser, asked)
	chrometest.Must(t, err)
	t.Logf("asked %+v, got %+v in %v", asked.Speed, got, time.Since(start))
	return got
}

func netCustom(engine string, down, up, latencyMs float64) emulation.Conditions {
	return emulation.Conditions{NetworkEngine: engine, CustomNetwork: &emulation.CustomNetwork{Download: &down, Upload: &up, Latency: latencyMs}}
}

// Stacked engines would double the latency, and a forgotten one would drop it.
func TestNetIsMeasuredAcrossChangesOfEngine(t *testing.T) {
	t.Parallel()
	l := newNetLease(t)
	for _, engine := range []string{emulation.EngineCDP, emulation.EngineLink, emulation.EngineCDP} {
		got := l.measure(t, l.set(t, netCustom(engine, 200_000, 80_000, 600)))
		if got.LatencyMs < 590 || got.LatencyMs > 1100 {
			t.Errorf("%s: latency %v ms, want 600", engine, got.LatencyMs)
		}
		if math.Abs(got.Down/200_000-1) > 0.4 || math.Abs(got.Up/80_000-1) > 0.4 || got.Offline || len(got.Notes) > 0 {
			t.Errorf("%s: got %+v", engine, got)
		}
	}
	if tabs := l.Tabs(); len(tabs) != 1 || tabs[0].URL() != "about:blank" {
		t.Errorf("the lease has %d tabs, the first at %s", len(tabs), tabs[0].URL())
	}
}

func TestNetReportsWhatIsDeliveredNotWhatIsAsked(t *testing.T) {
	t.Parallel()
	l := newNetLease(t)
	asked := l.set(t, netCustom(emulation.EngineLink, 100_000, 100_000, 1000))
	l.set(t, netCustom(emulation.EngineLink, 400_000, 50_000, 20))
	if got := l.measure(t, asked); got.Down < 200_000 || got.Up == 0 || got.Up > 75_000 || got.LatencyMs > 500 {
		t.Errorf("got %+v", got)
	}
}

func TestNetOfflineAndUnthrottled(t *testing.T) {
	t.Parallel()
	l := newNetLease(t)
	offline := l.set(t, emulation.Conditions{Network: "Offline"})
	if got := l.measure(t, offline); !got.Offline {
		t.Errorf("offline: got %+v", got)
	}
	none := l.set(t, emulation.Conditions{Network: "No Throttle"})
	for _, asked := range []emulation.Network{none, offline} {
		if got := l.measure(t, asked); got.Offline || got.Down < 1e6 || got.Up < 1e6 || got.LatencyMs == 0 {
			t.Errorf("unthrottled: got %+v", got)
		}
	}
}

func TestNetDoesNotPassSlowStartOffAsBandwidth(t *testing.T) {
	t.Parallel()
	l := newNetLease(t)
	got := l.measure(t, l.set(t, netCustom(emulation.EngineLink, emulation.Unlimited, 100_000, 50)))
	if got.Down != 0 || got.Up == 0 || got.LatencyMs < 49 || len(got.Notes) != 1 || !strings.Contains(got.Notes[0], "unlimited") {
		t.Errorf("got %+v", got)
	}
}

func TestNetNotesATabThatUsesTheLink(t *testing.T) {
	t.Parallel()
	l := newNetLease(t)
	site := chrometest.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var err error
		for _, err = io.WriteString(w, "<p>hello"); r.URL.Path == "/endless" && err == nil; {
			_, err = w.Write(make([]byte, 32<<10))
		}
	}))
	tab := chrometest.Tab(t, l.Browser)
	chrometest.Navigate(t, tab, site.URL)
	asked := l.set(t, netCustom(emulation.EngineLink, 200_000, 200_000, 20))
	chrometest.Eval[any](t, tab, `fetch("/endless").then(r => { r.body.pipeTo(new WritableStream()) })`)
	if got := l.measure(t, asked); got.Down > 150_000 || !strings.Contains(strings.Join(got.Notes, ""), "same link") {
		t.Errorf("got %+v, want half the link and a note", got)
	}
}

func TestNetRateIgnoresSlowStartAndLateMarks(t *testing.T) {
	marks := []netMark{{0, 100}, {900, 200}}
	for i := range 20 {
		marks = append(marks, netMark{2000 + 10*float64(i), 1000 + 500*i})
	}
	marks[2].Ms += 9
	marks[21].Ms += 300
	if got := netRate(marks, 1000); got != 50_000 {
		t.Errorf("rate = %v, want 50000", got)
	}
	steps := []netMark{{300, 100}, {300.01, 400}, {300.02, 1000}, {800, 2000}}
	if got := netRate(steps, 0); math.Round(got) != 2000 {
		t.Errorf("rate of two bursts = %v, want 2000", got)
	}
	if got := netRate([]netMark{{0, 73_852}, {27, 75_000}}, 0); got != 0 {
		t.Errorf("rate of a tail = %v, want none", got)
	}
	if got := netRate(marks[:3], 1000); got != 0 {
		t.Errorf("rate of one mark = %v, want none", got)
	}
}

func TestNetSaysWhyAFigureIsMissing(t *testing.T) {
	for _, c := range []struct {
		error    string
		requests int
		note     string
	}{
		{"TimeoutError", 0, "too slow to measure"},
		{"TypeError", 2, "part of the way"},
		{"", 5, "too few pieces"},
	} {
		got := netPlan{DownBytes: 1, UpBytes: 1}.read(netSeen{Error: c.error}, netRecord{requests: c.requests}, emulation.Network{})
		if got.Offline || got.Down+got.Up+got.LatencyMs != 0 || len(got.Notes) != 1 || !strings.Contains(got.Notes[0], c.note) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}
