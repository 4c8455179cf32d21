package farm

import (
	"context"
	"slices"

	"slowlane/emulation"
)

// Health is the farm at a glance.
type Health struct {
	Status   string          `json:"status" enum:"ok,degraded" doc:"degraded: there is no worker, or one cannot start browsers"`
	Version  string          `json:"version"`
	Workers  []WorkerHealth  `json:"workers"`
	Hosts    []HostLoad      `json:"hosts" doc:"The CPU ledger"`
	Queue    QueueHealth     `json:"queue"`
	Sessions []SessionHealth `json:"sessions" doc:"The caller's newest 500 that have not ended"`
}

// WorkerHealth is a worker and how full it is.
type WorkerHealth struct {
	WorkerInfo
	Leased int `json:"leased" doc:"Slots in use"`
}

// QueueHealth counts sessions.
type QueueHealth struct {
	Queued  int `json:"queued"`
	Running int `json:"running"`
	Limit   int `json:"limit" doc:"The most that may be queued"`
}

// SessionHealth is a session's state and conditions.
type SessionHealth struct {
	ID        string           `json:"id"`
	State     string           `json:"state"`
	Emulation emulation.Report `json:"emulation"`
}

// Health reads the store alone, so it answers whatever the browsers do.
func (s *Service) Health(ctx context.Context) (Health, error) {
	records, _, err := s.ownSessions(ctx, false, "", maxPage)
	if err != nil {
		return Health{}, err
	}
	h := Health{Status: "ok", Version: Version, Workers: []WorkerHealth{}, Hosts: []HostLoad{}, Sessions: []SessionHealth{}}
	for _, r := range records {
		if r, err = s.Settle(ctx, r); err != nil {
			return Health{}, err
		}
		if r.State != StateEnded {
			h.Sessions = append(h.Sessions, SessionHealth{r.ID, r.State, r.Emulation})
		}
	}
	ledger, err := s.Store.Ledger(ctx)
	if err != nil {
		return Health{}, err
	}
	h.Queue = QueueHealth{Queued: ledger.Queued, Running: len(ledger.Held), Limit: s.QueueLimit}
	for _, w := range ledger.Workers {
		h.Workers = append(h.Workers, WorkerHealth{w, ledger.Leased(w.ID)})
		if !slices.ContainsFunc(h.Hosts, func(host HostLoad) bool { return host.Name == w.Host }) {
			h.Hosts = append(h.Hosts, ledger.Host(w.Host))
		}
	}
	if len(h.Workers) == 0 || slices.ContainsFunc(h.Workers, func(w WorkerHealth) bool { return w.Problem != "" }) {
		h.Status = "degraded"
	}
	return h, nil
}

// Presets are the names that conditions may use, with their numbers.
type Presets struct {
	Networks   []emulation.Preset `json:"networks"`
	Devices    []emulation.Device `json:"devices"`
	CPUTiers   []emulation.Tier   `json:"cpu_tiers"`
	MaxCPURate float64            `json:"max_cpu_rate"`
	MaxTTLS    float64            `json:"max_ttl_s"`
}

// Presets lists the names and this farm's ceilings.
func (s *Service) Presets() Presets {
	return Presets{emulation.Presets(), emulation.Devices(), emulation.Tiers(), s.MaxCPURate, s.MaxTTL.Seconds()}
}
