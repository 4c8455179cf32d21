package pool

import (
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"slowlane/emulation/governor/procfs"
)

func TestAStartWaitsForAnIdleCoreOnlyBesideRuns(t *testing.T) {
	for name, c := range map[string]struct {
		busyFor         time.Duration
		leased, hurried int
		least, most     time.Duration
	}{
		"a host that becomes idle": {busyFor: 300 * time.Millisecond, leased: 1, least: 300 * time.Millisecond, most: idleWithin / 2},
		"one that never does":      {busyFor: time.Hour, leased: 1, least: idleWithin, most: 2 * idleWithin},
		"a lone run":               {busyFor: time.Hour},
		"a session that waits":     {busyFor: time.Hour, leased: 1, hurried: 1},
	} {
		synctest.Test(t, func(t *testing.T) {
			b, began := newBrowsers(nil, "w", 0, 2, slog.Default()), time.Now()
			defer b.stop()
			b.runAt, b.hurried = began, c.hurried
			b.own("agent", c.leased > 0)
			b.hostLoad = func() procfs.Host { return procfs.Host{Cores: 2, Busy: 2 * min(time.Since(began), c.busyFor)} }
			if b.awaitIdleCore(t.Context()); time.Since(began) < c.least || time.Since(began) > c.most {
				t.Errorf("%s: it waited for %v", name, time.Since(began))
			}
		})
	}
}
