package farm

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"slowlane/emulation"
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

// share is the CPU that a lease is charged. spinning counts the renderers that
// the cdp engine throttles, each of which keeps a core busy.
func share(engine string, rate float64, spinning int, reserved bool) float64 {
	switch {
	case engine == emulation.EngineGovernor && rate > 1:
		return min(1, 1/rate+governedOverhead)
	case spinning > 0 || rate > 1:
		return float64(max(1, spinning))
	case reserved:
		return 1
	}
	return casualShare
}

// WorkerInfo is what a worker says of itself with each heartbeat.
type WorkerInfo struct {
	Format  int     `json:"v"`
	ID      string  `json:"id"`
	Driver  string  `json:"driver"`
	Backend string  `json:"backend" doc:"Workers with the same back end adopt each other's leases"`
	Host    string  `json:"host"`
	Cores   float64 `json:"cores"`
	Slots   int     `json:"slots"`
	Warm    int     `json:"warm" doc:"Browsers that are started and not yet leased"`
	Browser string  `json:"browser"`
	Sandbox bool    `json:"sandbox" doc:"Chrome's sandbox is on"`
	Index   float64 `json:"benchmark_index" doc:"The host's speed on Lighthouse's scale, from which tiers get their rate"`
	Version string  `json:"version"`
	Problem string  `json:"problem,omitempty" doc:"Why its last browser did not start"`
}

// Claim is the part of a session that the ledger counts.
type Claim struct {
	ID      string    `json:"id"`
	Since   time.Time `json:"since"`
	Reserve bool      `json:"reserve,omitempty"`
	// While it waits: what its share follows from.
	CPU emulation.Conditions `json:"cpu,omitzero"`
	// Once it is placed.
	Worker string  `json:"worker,omitempty"`
	Host   string  `json:"host,omitempty"`
	Share  float64 `json:"share_cores,omitempty"`
}

// Claim is r's entry in the ledger.
func (r *Record) Claim() Claim {
	c := Claim{ID: r.ID, Since: r.CreatedAt, Reserve: r.Request.ReserveCPU}
	if r.State == StateQueued {
		c.CPU = emulation.Conditions{CPURate: r.Request.CPURate, CPUTier: r.Request.CPUTier, CPUEngine: r.Request.CPUEngine}
	} else {
		c.Worker, c.Host, c.Share = r.Worker, r.Host, r.Share
	}
	return c
}

func (c Claim) shareOn(w WorkerInfo) float64 {
	p, _ := c.CPU.Resolve(emulation.Host{MaxCPURate: emulation.HighestCPURate, Index: w.Index}) // checked when it was made
	return share(p.CPU.Engine, p.CPU.Rate, 0, c.Reserve)
}

// Ledger is one consistent view of who holds and who waits for what.
type Ledger struct {
	// Version grows with each placement.
	Version int64
	Workers []WorkerInfo // those that are alive
	Held    []Claim
	Waiting []Claim // the front of the queue, in order
	Queued  int     // the length of the whole queue
}

// HostLoad is one host's page of the ledger.
type HostLoad struct {
	Name     string  `json:"name"`
	Cores    float64 `json:"cores"`
	Charged  float64 `json:"charged_cores" doc:"The shares of all its leases"`
	Reserved float64 `json:"reserved_cores" doc:"The part that is promised to audits and to sessions with reserve_cpu"`
	Leases   int     `json:"leases"`
}

// Host sums up a host, once, however many workers share it.
func (l Ledger) Host(name string) HostLoad {
	h := HostLoad{Name: name}
	for _, w := range l.Workers {
		if w.Host == name && (h.Cores == 0 || w.Cores < h.Cores) {
			h.Cores = w.Cores
		}
	}
	for _, c := range l.Held {
		if c.Host != name {
			continue
		}
		h.Leases++
		if h.Charged += c.Share; c.Reserve {
			h.Reserved += c.Share
		}
	}
	return h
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
	Worker    WorkerInfo
	Share     float64
}

// Apply moves a queued record to p's worker.
func (p Placement) Apply(r *Record) {
	r.State, r.PlacedAt, r.Share = StateStarting, Now(), p.Share
	r.Worker, r.Host, r.Backend = p.Worker.ID, p.Worker.Host, p.Worker.Backend
	r.Attempts++
}

// Plan says which waiting sessions can start now, and what the others wait for.
func (l Ledger) Plan(now time.Time) (placements []Placement, waitingFor map[string]string) {
	waitingFor = map[string]string{}
	l.Held = slices.Clone(l.Held)
	leased, hosts := map[string]int{}, map[string]HostLoad{}
	for _, w := range l.Workers {
		leased[w.ID], hosts[w.Host] = l.Leased(w.ID), l.Host(w.Host)
	}
	kept := map[string]bool{} // hosts that drain for an aged request
	for _, c := range l.Waiting {
		var best, nearest *Placement
		spare := func(p *Placement) float64 { return hosts[p.Worker.Host].Cores - hosts[p.Worker.Host].Charged - p.Share }
		reason := cmp.Or(l.idleReason(), "a free slot")
		for _, w := range l.Workers {
			if leased[w.ID] >= w.Slots {
				continue
			}
			p, h := &Placement{c.ID, w, c.shareOn(w)}, hosts[w.Host]
			switch {
			case c.Reserve && kept[w.Host]:
				reason = "an earlier request that waits for CPU"
			case h.Leases > 0 && (c.Reserve || h.Reserved > 0) && spare(p) < -slack:
				if nearest == nil || spare(p) > spare(nearest) {
					nearest = p
					reason = fmt.Sprintf("CPU: it needs %.3g cores, and %.3g of %g are free", p.Share, math.Max(0, h.Cores-h.Charged), h.Cores)
				}
			case best == nil || cmp.Or(cmp.Compare(spare(p), spare(best)), cmp.Compare(leased[best.Worker.ID], leased[w.ID])) > 0:
				best = p
			}
		}
		if best == nil {
			if waitingFor[c.ID] = reason; nearest != nil && now.Sub(c.Since) >= Ageing {
				kept[nearest.Worker.Host] = true
			}
			continue
		}
		placements = append(placements, *best)
		l.Held = append(l.Held, Claim{ID: c.ID, Reserve: c.Reserve, Worker: best.Worker.ID, Host: best.Worker.Host, Share: best.Share})
		leased[best.Worker.ID]++
		hosts[best.Worker.Host] = l.Host(best.Worker.Host)
	}
	return placements, waitingFor
}

func (l Ledger) idleReason() string {
	if len(l.Workers) == 0 {
		return "a worker: none is running"
	}
	return ""
}

// explainer returns a function that says what a queued session waits for. It
// reads the ledger at most once.
func (s *Service) explainer(ctx context.Context) func(*Record) string {
	plan := sync.OnceValues(func() (map[string]string, string) {
		ledger, err := s.Store.Ledger(ctx)
		if err != nil {
			return nil, ""
		}
		_, waitingFor := ledger.Plan(time.Now())
		return waitingFor, ledger.idleReason()
	})
	return func(r *Record) string {
		waitingFor, idle := plan()
		return cmp.Or(waitingFor[r.ID], idle, "its turn in the queue")
	}
}

// admission lets a burst of callers share one pass over the ledger.
type admission struct {
	mu             sync.Mutex
	running, again bool
}

// Admit places every waiting session that fits. Anyone may call it at any time:
// after a session is made or ends, and with every heartbeat, which makes up for
// a pass that failed.
func (s *Service) Admit(ctx context.Context) {
	a := &s.admitting
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.again = true; a.running {
		return
	}
	a.running = true
	ctx, cancel := lastly(ctx)
	defer cancel()
	for a.again && ctx.Err() == nil {
		a.again = false
		a.mu.Unlock()
		raced, err := s.admit(ctx)
		if err != nil {
			s.Logger.Debug("admission failed", "error", err)
		}
		a.mu.Lock()
		a.again = a.again || raced
	}
	a.running = false
}

func (s *Service) admit(ctx context.Context) (raced bool, err error) {
	ledger, err := s.Store.Ledger(ctx)
	if err != nil {
		return false, err
	}
	placements, _ := ledger.Plan(time.Now())
	for i, p := range placements {
		if placed, err := s.Store.Place(ctx, ledger.Version+int64(i), p); err != nil || !placed {
			return err == nil, err
		}
	}
	return false, nil
}
