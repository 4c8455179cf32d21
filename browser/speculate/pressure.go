package speculate

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"time"

	"slowlane/emulation/governor/procfs"
	"slowlane/farm"
	"slowlane/internal/wait"
)

// The shares of a budget at which a fork begins to give way.
const (
	pausePrefetchAt = 0.75
	pruneBytesAt    = 0.9
)

const (
	sampleEvery = 250 * time.Millisecond
	// pruneEvery leaves a closed branch's renderer the time to give back its memory.
	pruneEvery = 750 * time.Millisecond
)

// pressure is how near a fork is to its budgets.
type pressure struct {
	maxBytes, maxMemory int64
	// memory is the growth over baseline.
	baseline, memory, peakMemory int64
	paused                       bool
	lastPruned                   time.Time
}

func (p *pressure) memoryIsShort() bool {
	return float64(p.memory) >= pausePrefetchAt*float64(p.maxMemory)
}

// memoryOf sums the memory that Chrome's processes do not share. Without /proc it is 0.
func memoryOf(root int) (bytes int64) {
	for _, p := range procfs.Tree(root) {
		var size, resident, shared int64
		statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.PID))
		if _, err := fmt.Sscan(string(statm), &size, &resident, &shared); err == nil {
			bytes += (resident - shared) * int64(os.Getpagesize())
		}
	}
	return bytes
}

// watch keeps an open fork within its budgets and its time.
func (f *fork) watch() {
	for wait.Sleep(f.alive, sampleEvery) {
		memory := memoryOf(f.Browser.PID())
		f.mu.Lock()
		p := &f.pressure
		p.memory = max(0, memory-p.baseline)
		p.peakMemory = max(p.peakMemory, p.memory)
		switch {
		case f.state != farm.ForkOpen:
		case f.calls == 0 && time.Now().After(f.expires):
			f.end(farm.ForkExpired)
		default:
			f.relieve()
		}
		f.mu.Unlock()
	}
}

// relieve pauses the prefetcher, then closes weak branches, and reports whether
// the bytes are spent, which closes them all. It needs mu.
func (f *fork) relieve() (spent bool) {
	p := &f.pressure
	bytes := float64(f.scope.Traffic().NetworkBytes) / float64(p.maxBytes)
	if pause := bytes >= pausePrefetchAt || p.memoryIsShort(); pause != p.paused {
		p.paused = pause
		f.scope.PausePrefetch(pause)
		f.note("prefetching was paused near a budget")
	}
	open := f.weakestFirst()
	if bytes >= 1 {
		for _, b := range open {
			b.prune("budget.bytes is spent")
		}
		return true
	}
	open = slices.DeleteFunc(open, func(b *branch) bool { return b.gate == nil }) // These hold nothing yet.
	if len(open) < 2 || time.Since(p.lastPruned) < pruneEvery {
		return false
	}
	switch {
	case p.memory >= p.maxMemory:
		open[0].prune("it was the weakest when budget.memory_mb was reached")
	case bytes >= pruneBytesAt:
		open[0].prune("it was the weakest when budget.bytes was nearly spent")
	default:
		return false
	}
	p.lastPruned = time.Now()
	return false
}

// weakestFirst lists the branches that are not closed; of equals, the later is weaker. It needs mu.
func (f *fork) weakestFirst() []*branch {
	open := slices.DeleteFunc(slices.Clone(f.branches), func(b *branch) bool { return b.life.Err() != nil })
	slices.Reverse(open)
	slices.SortStableFunc(open, func(a, b *branch) int {
		x, _ := a.facts().score()
		y, _ := b.facts().score()
		return cmp.Compare(x, y)
	})
	return open
}
