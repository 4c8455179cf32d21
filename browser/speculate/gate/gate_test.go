package gate

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	"slowlane/browser/chrome"
	ct "slowlane/browser/chrome/chrometest"
	"slowlane/farm"
	"slowlane/internal/writesite"
)

// TestInChrome shares one browser between all that needs one.
func TestInChrome(t *testing.T) {
	r := newRig(t)
	t.Run("channels", r.testChannels)
	t.Run("reports", r.testReports)
	t.Run("policy", r.testPolicy)
	t.Run("pins", r.testPins)
	t.Run("cache", r.testCache)
	t.Run("bodies of unknown size", r.testUnsized)
	t.Run("an opening that fails", r.testFailedOpen)
	t.Run("prefetch", r.testPrefetch)
}

func (r *rig) testChannels(t *testing.T) {
	for name, origin := range map[string]string{"http": r.site.URL, "https": r.site.SecureURL} {
		// The parent and its workers are older than the gate, as in a real fork.
		ct.Navigate(t, r.parent, origin+"/?"+name)
		ct.Eval[any](t, r.parent, `Promise.all([viaSharedWorker("old"), viaServiceWorker("old")])`)
		r.site.Reset()

		t.Run(name+" is held in a branch, also as it closes", func(t *testing.T) {
			g, tab := r.branch(t, r.scope(t, ""), "")
			ct.Navigate(t, tab, origin)
			ct.Eval[any](t, tab, "fire()")
			awaitHeld(t, g, writesite.Channels...)
			r.noWrites(t)
			report := g.Report()
			for _, source := range []string{"page", "popup", "frame", "worker", "shared_worker", "service_worker"} {
				if !slices.ContainsFunc(report.HeldBack, func(r farm.GatedRequest) bool { return r.Source == source }) {
					t.Errorf("nothing is reported of a %s", source)
				}
			}
			if report.BlockedWrites != len(writesite.Channels) || report.SentCount != 0 || report.NetworkBytes == 0 {
				t.Errorf("the report is %+v", report)
			}
			ct.Navigate(t, tab, origin+"/?next")
			awaitHeld(t, g, "closing-beacon", "closing-keepalive")
			ct.Eval[any](t, tab, `addEventListener("pagehide", () => navigator.sendBeacon("/write/last")); fetchLater("/write/later", {method: "POST"}); setInterval(() => post("flood"))`)
			g.Close()
			r.noWrites(t)
			eventually(t, "the branch's targets to go", func() bool { return len(r.targetsOf(g)) == 0 })
		})

		t.Run(name+" sockets are held by the door alone", func(t *testing.T) {
			g, tab := r.branch(t, r.scope(t, ""), "")
			ct.Navigate(t, tab, origin)
			ct.Eval[any](t, tab, releaseCall)
			if ct.Eval[bool](t, tab, `socket("websocket")`) {
				t.Error("the socket opened")
			}
			if held := g.Report().HeldBack; len(held) != 1 || held[0].Channel != "websocket" || strings.Contains(held[0].URL, "/write/") {
				t.Errorf("the door reported %+v", held)
			}
			r.noWrites(t)
			noWebTransport(t, tab)
		})

		t.Run(name+" is held in a commit's tab that never opens", func(t *testing.T) {
			g, tab := r.commit(t, r.scope(t, ""))
			ct.Navigate(t, tab, origin)
			ct.Eval[any](t, tab, "fire()")
			awaitHeld(t, g, writesite.Channels...)
			r.noWrites(t)
			g.Close()
			awaitHeld(t, g, writesite.ClosingChannels...)
			r.noWrites(t)
		})

		t.Run(name+" arrives once the gate is open, and nothing from before", func(t *testing.T) {
			g, tab := r.commit(t, r.scope(t, ""))
			ct.Navigate(t, tab, origin)
			ct.Eval[any](t, tab, `Promise.all([both("early"), viaSharedWorker("early-worker")])`)
			ct.Eval[any](t, tab, `for (let i = 0; i < 60; i++) navigator.sendBeacon("/write/last-moment")`)
			ct.Must(t, g.Open(ct.Context(t)))
			eventually(t, "the last beacons", func() bool { return g.Report().HeldBackCount+g.Report().SentCount == 64 })
			r.noWrites(t)
			ct.Eval[any](t, tab, "fire()")
			r.site.Await(t, writesite.Channels...)
			if missing := unlisted(g.Report().Sent, writesite.Channels); len(missing) > 0 {
				t.Errorf("not listed as sent: %v", missing)
			}
			g.Close()
			ct.Must(t, r.Browser.CloseTab(ct.Context(t), tab))
			r.site.Await(t, writesite.ClosingChannels...)
			for channel, n := range r.site.Writes() {
				if n != 1 || !slices.Contains(slices.Concat(writesite.Channels, writesite.ClosingChannels), channel) {
					t.Errorf("%d writes on %s", n, channel)
				}
			}
		})
	}
}

// noWebTransport holds that the first datagram at a port is the test's own, sent after the page's try.
func noWebTransport(t *testing.T, tab *chrome.Target) {
	port, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	ct.Must(t, err)
	defer port.Close()
	ct.Eval[any](t, tab, fmt.Sprintf(`new WebTransport("https://%s/").ready.catch(() => {})`, port.LocalAddr()))
	_, err = port.WriteTo([]byte("own"), port.LocalAddr())
	ct.Must(t, err)
	first := make([]byte, 16)
	n, _, err := port.ReadFrom(first)
	ct.Must(t, err)
	want(t, "the first datagram", string(first[:n]), "own")
}

func (r *rig) testReports(t *testing.T) {
	r.start(t, r.site.URL)
	g, tab := r.branch(t, r.scope(t, ""), "")
	ct.Navigate(t, tab, r.site.SecureURL+"/reporting")
	if state := ct.Eval[string](t, tab, `navigator.permissions.query({name: "background-sync"}).then(p => p.state)`); state != "denied" {
		t.Errorf("background-sync is %s in a branch", state)
	}

	// The parent's report is younger, so the branch's would have come by the time that it has.
	// Full Chrome grants this by default, and the headless shell does not.
	ct.Must(t, r.Browser.Root().Call(ct.Context(t), "Browser.setPermission", map[string]any{"permission": map[string]any{"name": "background-sync"}, "setting": "granted"}, nil))
	ct.Navigate(t, r.parent, r.site.SecureURL+"/reporting")
	r.site.Await(t, writesite.ReportChannel)
	g.Close()
	if writes := r.site.Writes(); len(writes) != 1 || writes[writesite.ReportChannel] != 1 {
		t.Errorf("the server got %v, and should have the parent's report alone", writes)
	}
}

func (r *rig) testFailedOpen(t *testing.T) {
	ctx, cancel := context.WithCancel(ct.Context(t))
	defer cancel()
	r.site.Mux.HandleFunc("/halfway", func(http.ResponseWriter, *http.Request) { cancel() })
	r.start(t, r.site.URL+"/")
	g, tab := r.commit(t, r.scope(t, ""))
	ct.Navigate(t, tab, r.site.URL+"/")
	// The caller gives up while the page is being released.
	ct.Eval[any](t, tab, `Object.defineProperty(self, Symbol.for("slowlane.release"), {value() {
		const x = new XMLHttpRequest(); x.open("GET", "/halfway", false); x.send();
	}}); onpagehide = () => navigator.sendBeacon("/write/leaving"); 0`)
	if g.Open(ctx) == nil {
		t.Fatal("the gate opened")
	}
	g.Close()
	want(t, "the tab is gone", r.Browser.Target(tab.ID) == nil, true)
	r.noWrites(t)
}
