// Package proof measures what a lease really delivers: how fast its host is,
// whether its pages were starved of CPU, and whether the conditions hold.
package proof

import (
	"slices"
	"sort"
	"sync"
	"time"

	"slowlane/emulation/governor/procfs"
	"slowlane/farm"
)

const (
	sampleEvery = 200 * time.Millisecond

	// maxHistory bounds the samples kept. Older ones are thinned, not dropped,
	// so a window may start any time in the lease.
	maxHistory = 1024

	engineGovernor = "governor"
)

// Monitor watches one Chrome for CPU starvation. Its methods may be called from
// any goroutine.
type Monitor struct {
	// Fixed after construction.
	unavailable error
	stop        func()

	// Guarded by mu.
	mu      sync.Mutex
	sampler sampler
	pace    float64 // wall time that a unit of CPU time is meant to take
	history []mark
	closed  bool
}

// mark is the usage from the monitor's start until at.
type mark struct {
	at time.Time
	usage
}

// NewMonitor starts to watch the renderers that descend from chromePID.
func NewMonitor(chromePID int) *Monitor {
	m := &Monitor{unavailable: procfs.Available(), stop: func() {}, sampler: sampler{chrome: procfs.Family{Root: chromePID}}, pace: 1}
	if m.unavailable != nil {
		return m
	}
	before := usage{own: m.sampler.next(1).own} // nothing else that came before counts
	m.history = []mark{{time.Now(), before}}

	quit := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		ticker := time.NewTicker(sampleEvery)
		defer ticker.Stop()
		for {
			select {
			case <-quit:
				return
			case <-ticker.C:
				m.mu.Lock()
				m.sample()
				m.mu.Unlock()
			}
		}
	})
	m.stop = sync.OnceFunc(func() { close(quit); running.Wait() })
	return m
}

// SetCPU tells the monitor the CPU engine ("cdp" or "governor") and the rate now
// in force.
func (m *Monitor) SetCPU(engine string, rate float64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	pace := 1.0 // Chrome's own throttle spins, so its pauses are CPU time already
	if engine == engineGovernor && rate > 1 {
		pace = rate
	}
	if pace != m.pace {
		m.sample()
		m.pace = pace
	}
}

// Since judges the time from t until now. The window may begin up to one sample
// before t. Call it before closing the pages that were timed: the kernel forgets
// a thread when it ends.
func (m *Monitor) Since(t time.Time) farm.Fidelity {
	if m.unavailable != nil {
		return farm.Fidelity{Status: farm.FidelityUnknown, Reason: "starvation was not watched for: " + m.unavailable.Error()}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sampler.chrome.Walk()
	m.sample()
	after := sort.Search(len(m.history), func(i int) bool { return m.history[i].at.After(t) })
	from, to := m.history[max(after-1, 0)], m.history[len(m.history)-1]
	return judge(to.minus(from.usage), to.at.Sub(from.at), m.sampler.host.Cores)
}

// Used returns the CPU time that Chrome and this process have taken since they started, or 0 where that is not known.
func (m *Monitor) Used() time.Duration {
	if m.unavailable != nil {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sample()
	return farm.Seconds(m.history[len(m.history)-1].own)
}

// Startup is the part of Used that came before the monitor.
func (m *Monitor) Startup() time.Duration {
	if m.unavailable != nil {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return farm.Seconds(m.history[0].own)
}

// Close stops the monitor. Since still answers for the time before.
func (m *Monitor) Close() {
	m.stop()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	m.sampler.close()
}

func (m *Monitor) sample() {
	if m.unavailable != nil || m.closed {
		return
	}
	total := m.history[len(m.history)-1].plus(m.sampler.next(m.pace))
	m.history = thin(append(m.history, mark{time.Now(), total}))
}

// thin halves the older half of a full history, keeping its first mark.
func thin(history []mark) []mark {
	if len(history) < maxHistory {
		return history
	}
	half := len(history) / 2
	for i := range half / 2 {
		history[i] = history[2*i]
	}
	return slices.Delete(history, half/2, half)
}
