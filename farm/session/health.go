package session

import (
	"context"
	"slices"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/ledger"
	"slowlane/farm/paging"
)

// Health reads the store alone, so it answers whatever the browsers do.
func (m *Manager) Health(ctx context.Context) (farm.Health, error) {
	records, _, err := m.ownSessions(ctx, "", "", paging.MaxSize)
	if err != nil {
		return farm.Health{}, err
	}
	h := farm.Health{Status: "ok", Version: farm.Version, Workers: []farm.WorkerHealth{}, Hosts: []farm.HostLoad{}, Sessions: []farm.SessionHealth{}}
	for _, r := range records {
		if r, err = m.Settle(ctx, r); err != nil {
			return farm.Health{}, err
		}
		if r.State != farm.StateEnded {
			h.Sessions = append(h.Sessions, farm.SessionHealth{ID: r.ID, State: r.State, Emulation: r.Emulation})
		}
	}
	current, err := m.Store.Ledger(ctx)
	if err != nil {
		return farm.Health{}, err
	}
	h.Queue = farm.QueueHealth{Queued: current.Queued, Running: len(current.Held), Limit: m.QueueLimit}
	for _, w := range current.Workers {
		h.Workers = append(h.Workers, farm.WorkerHealth{WorkerInfo: w, Leased: current.Leased(w.ID)})
		if !slices.ContainsFunc(h.Hosts, func(host farm.HostLoad) bool { return host.Name == w.Host }) {
			h.Hosts = append(h.Hosts, current.Host(w.Host))
		}
	}
	if len(h.Workers) == 0 || slices.ContainsFunc(h.Workers, func(w farm.WorkerHealth) bool { return w.Problem != "" }) {
		h.Status = "degraded"
	}
	return h, nil
}

// Presets lists the names and this farm's ceilings.
func (m *Manager) Presets() farm.Presets {
	return farm.Presets{
		Networks: emulation.Presets(), Devices: emulation.Devices(), CPUTiers: emulation.Tiers(),
		MaxCPURate: m.MaxCPURate, MaxTTLS: m.MaxTTL.Seconds(),
	}
}

// WaitBounds are the buckets, in seconds, in which waits for a browser are counted.
var WaitBounds = []float64{0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300}

// Tallies count what has happened in the whole farm, so every replica reports the same.
type Tallies struct {
	Ended map[string]uint64 // sessions, by end reason
	Runs  map[string]uint64 // measured loads, by fidelity
	// Waits counts the sessions that became ready, by the least bound that
	// holds their wait. Waited is the sum of those waits.
	Waits  map[float64]uint64
	Waited time.Duration
}

// Ledger is who holds and who waits for what, now.
func (m *Manager) Ledger(ctx context.Context) (ledger.Ledger, error) { return m.Store.Ledger(ctx) }

// Tallies reads the farm's counters.
func (m *Manager) Tallies(ctx context.Context) (Tallies, error) { return m.Store.Tallies(ctx) }
