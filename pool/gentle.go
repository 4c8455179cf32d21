package pool

import (
	"context"
	"os"
	"time"

	"slowlane/emulation/governor/procfs"
	"slowlane/internal/wait"
)

// A browser's start takes all the CPU that it can get, and would spoil the timings of the runs beside it. So
// unless somebody waits for a session, browsers start gently while runs go on: on half of the cores at
// most, and when a core is idle.
const (
	// gentleFor is how long after a run asked for a browser it is assumed to be timing a page.
	gentleFor = 10 * time.Second
	// idleOver is how long a core must have been idle, and idleWithin how long a start waits for that.
	idleOver   = 50 * time.Millisecond
	idleWithin = time.Second
	// idleShare is how much of a core counts as one. The kernel's counters move in steps of a fifth of idleOver.
	idleShare = 0.7
)

// isGentle reports whether starts are to spare runs. The caller holds mu.
func (b *browsers) isGentle() bool { return b.hurried == 0 && time.Since(b.runAt) < gentleFor }

// awaitIdleCore returns at once where the host's load is not known.
func (b *browsers) awaitIdleCore(ctx context.Context) {
	spares := func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return b.isGentle() && len(b.owned) > len(b.warm)
	}
	for began := time.Now(); b.hostLoad != nil && spares() && time.Since(began) < idleWithin; {
		at, before := time.Now(), b.hostLoad()
		if before.Cores == 0 || !wait.Sleep(ctx, idleOver) {
			return
		}
		busy, cores := (b.hostLoad().Busy-before.Busy).Seconds()/time.Since(at).Seconds(), float64(before.Cores)
		if busy <= max(cores-idleShare, cores/2) {
			return
		}
	}
}

func ownHostLoad() procfs.Host { return procfs.HostOf(os.Getpid()) }
