// Package ledger is the scheduler: from who holds and who waits for which slots and CPU, it works out who
// may start. It does no I/O.
package ledger

import (
	"cmp"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
)

// What leases cost, in cores.
const (
	// governedOverhead is for Chrome's other processes and the governor itself.
	governedOverhead = 0.25
	// casualShare is an unthrottled session that reserves nothing: it is mostly idle.
	casualShare = 0.25
	// slack absorbs rounding in sums of shares.
	slack = 1e-6
)

// Ageing is how long a request may be overtaken. Sessions go ahead of runs that
// have waited less, and reservations ahead of a request that is too large for now.
// Sessions that reserve nothing always may overtake: they are limited by slots.
const Ageing = 30 * time.Second

// Share is the CPU that a lease is charged. spinning counts the renderers that
// the cdp engine throttles, each of which keeps a core busy. need, unless it is 0,
// is what such a lease was seen to need. It counts only under the governor: a page
// that is not paused anyway is slowed by any wait for a core.
func Share(engine string, rate float64, spinning int, reserved bool, need float64) float64 {
	switch {
	case engine == emulation.EngineGovernor && rate > 1:
		return min(1, max(1/rate, cmp.Or(need, 1/rate+governedOverhead)))
	case spinning > 0 || rate > 1:
		return float64(max(1, spinning))
	case reserved:
		return 1
	}
	return casualShare
}

// Claim is the part of a session that the ledger counts.
type Claim struct {
	ID      string    `json:"id"`
	Since   time.Time `json:"since"`
	Reserve bool      `json:"reserve,omitempty"`
	Run     bool      `json:"run,omitempty"`
	Owner   string    `json:"owner,omitempty"`
	// Quota is the most leases that Owner may hold, or 0.
	Quota     int    `json:"quota,omitempty"`
	Group     string `json:"group,omitempty"`
	GroupSize int    `json:"group_size,omitempty"`
	// While it waits: what its share follows from.
	CPU  emulation.Conditions `json:"cpu,omitzero"`
	Need float64              `json:"min_share_cores,omitempty"`
	// On is the one worker that it may get, as long as that can start browsers.
	On string `json:"on,omitempty"`

	// Once it is placed.
	Worker string  `json:"worker,omitempty"`
	Host   string  `json:"host,omitempty"`
	Share  float64 `json:"share_cores,omitempty"`
}

// Turn is c's place in the queue.
func (c Claim) Turn() time.Time {
	if c.Run {
		return c.Since.Add(Ageing)
	}
	return c.Since
}

// Lane names the claims that wait strictly one behind the other: one owner's
// sessions, one owner's runs, or one group.
func (c Claim) Lane() string {
	switch {
	case c.Group != "":
		return "group:" + c.Group
	case c.Run:
		return "runs:" + c.Owner
	}
	return "sessions:" + c.Owner
}

func (c Claim) shareOn(w farm.WorkerInfo) float64 {
	host := emulation.Host{MaxCPURate: emulation.HighestCPURate, Index: w.Index, NoGovernor: w.NoGovernor}
	engine := cmp.Or(c.CPU.CPUEngine, host.DefaultCPUEngine())
	if c.CPU.CPUTier == "" && (engine == emulation.EngineCDP || engine == emulation.EngineGovernor) {
		// Resolving is too slow to do for every claim on every worker.
		rate := 1.0
		if c.CPU.CPURate != nil {
			rate = *c.CPU.CPURate
		}
		return Share(engine, rate, 0, c.Reserve, c.Need)
	}
	p, _ := c.CPU.Resolve(host) // checked when it was made
	return Share(p.CPU.Engine, p.CPU.Rate, 0, c.Reserve, c.Need)
}

// Ledger is one consistent view of who holds and who waits for what.
type Ledger struct {
	// Version grows with each placement.
	Version int64
	Workers []farm.WorkerInfo // those that are alive
	Held    []Claim
	Waiting []Claim // the front of each lane, by turn
	Queued  int     // the length of the whole queue
}

// Host sums up a host, once, however many workers share it.
func (l Ledger) Host(name string) farm.HostLoad {
	h := farm.HostLoad{Name: name}
	for _, w := range l.Workers {
		if w.Host == name && (h.Cores == 0 || w.Cores < h.Cores) {
			h.Cores = w.Cores
		}
	}
	for _, c := range l.Held {
		if c.Host == name {
			charge(&h, c.Share, c.Reserve)
		}
	}
	return h
}

func charge(h *farm.HostLoad, share float64, reserved bool) {
	h.Leases++
	h.Charged += share
	if reserved {
		h.Reserved += share
	}
}

// Overloaded reports whether a host's leases together need more CPU than it has.
func Overloaded(h farm.HostLoad) bool {
	return h.Cores > 0 && h.Leases > 1 && h.Charged > h.Cores+slack
}

// Leased counts the slots of a worker that are taken.
func (l Ledger) Leased(worker string) (n int) {
	for _, c := range l.Held {
		if c.Worker == worker {
			n++
		}
	}
	return n
}

// Placement gives a session a worker and a share of its host.
type Placement struct {
	SessionID string
	Worker    farm.WorkerInfo
	Share     float64
}
