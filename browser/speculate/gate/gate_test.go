package gate

import (
	"slices"
	"testing"

	ct "slowlane/browser/chrome/chrometest"
	"slowlane/farm"
	"slowlane/internal/writesite"
)

func TestEveryChannel(t *testing.T) {
	r := newRig(t)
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
			g.Close()
			r.noWrites(t)
			if left := r.targetsOf(g); len(left) > 0 {
				eventually(t, "the branch's targets to go", func() bool { return len(r.targetsOf(g)) == 0 })
			}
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
			ct.Eval[any](t, tab, `for (let i = 0; i < 20; i++) navigator.sendBeacon("/write/last-moment")`)
			ct.Must(t, g.Open(ct.Context(t)))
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
