package farm

import (
	"cmp"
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
	Format     int     `json:"v"`
	ID         string  `json:"id"`
	Driver     string  `json:"driver"`
	Backend    string  `json:"backend" doc:"Workers with the same back end adopt each other's leases"`
	Host       string  `json:"host"`
	Cores      float64 `json:"cores" doc:"0 where a cluster's scheduler keeps the count"`
	Slots      int     `json:"slots"`
	Warm       int     `json:"warm" doc:"Browsers that are started and not yet leased"`
	Browser    string  `json:"browser"`
	Sandbox    bool    `json:"sandbox" doc:"Chrome's sandbox is on"`
	Index      float64 `json:"benchmark_index" doc:"The host's speed on Lighthouse's scale, from which tiers get their rate"`
	Version    string  `json:"version"`
	Problem    string  `json:"problem,omitempty" doc:"Why its last browser did not start"`
	NoGovernor bool    `json:"no_governor,omitempty" doc:"Its browsers cannot use cpu_engine governor"`
	Draining   bool    `json:"draining,omitempty" doc:"It is shutting down, and takes no more leases"`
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
	CPU      emulation.Conditions `json:"cpu,omitzero"`
	MinShare float64              `json:"min_share_cores,omitempty"`
	// Once it is placed.
	Worker string  `json:"worker,omitempty"`
	Host   string  `json:"host,omitempty"`
	Share  float64 `json:"share_cores,omitempty"`
}

// Claim is r's entry in the ledger.
func (r *Record) Claim() Claim {
	c := Claim{
		ID: r.ID, Since: r.CreatedAt, Reserve: r.Request.ReserveCPU, Run: r.Run,
		Owner: r.Caller.Owner, Quota: r.Caller.Quotas.Sessions, Group: r.Group, GroupSize: r.GroupSize,
	}
	if r.State == StateQueued {
		c.MinShare = r.MinShare
		c.CPU = emulation.Conditions{CPURate: r.Request.CPURate, CPUTier: r.Request.CPUTier, CPUEngine: r.Request.CPUEngine}
	} else {
		c.Worker, c.Host, c.Share = r.Worker, r.Host, r.Share
	}
	return c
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

func (c Claim) shareOn(w WorkerInfo) float64 {
	host := emulation.Host{MaxCPURate: emulation.HighestCPURate, Index: w.Index, NoGovernor: w.NoGovernor}
	engine := cmp.Or(c.CPU.CPUEngine, host.DefaultCPUEngine())
	if c.CPU.CPUTier == "" && (engine == emulation.EngineCDP || engine == emulation.EngineGovernor) {
		// Resolving is too slow to do for every claim on every worker.
		rate := 1.0
		if c.CPU.CPURate != nil {
			rate = *c.CPU.CPURate
		}
		return max(c.MinShare, share(engine, rate, 0, c.Reserve))
	}
	p, _ := c.CPU.Resolve(host) // checked when it was made
	return max(c.MinShare, share(p.CPU.Engine, p.CPU.Rate, 0, c.Reserve))
}

// Ledger is one consistent view of who holds and who waits for what.
type Ledger struct {
	// Version grows with each placement.
	Version int64
	Workers []WorkerInfo // those that are alive
	Held    []Claim
	Waiting []Claim // the front of each lane, by turn
	Queued  int     // the length of the whole queue
}

// HostLoad is one host's page of the ledger.
type HostLoad struct {
	Name     string  `json:"name"`
	Cores    float64 `json:"cores" doc:"0 where a cluster's scheduler keeps the count"`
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
		if c.Host == name {
			h.charge(c.Share, c.Reserve)
		}
	}
	return h
}

func (h *HostLoad) charge(share float64, reserved bool) {
	h.Leases++
	if h.Charged += share; reserved {
		h.Reserved += share
	}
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
