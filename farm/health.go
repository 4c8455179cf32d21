package farm

import "slowlane/emulation"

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

// Presets are the names that conditions may use, with their numbers.
type Presets struct {
	Networks   []emulation.Preset `json:"networks"`
	Devices    []emulation.Device `json:"devices"`
	CPUTiers   []emulation.Tier   `json:"cpu_tiers"`
	MaxCPURate float64            `json:"max_cpu_rate"`
	MaxTTLS    float64            `json:"max_ttl_s"`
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
	Confined   bool    `json:"confined,omitempty" doc:"Its pages reach loopback and private addresses only where --allow-net lists them"`
	Draining   bool    `json:"draining,omitempty" doc:"It is shutting down, and takes no more leases"`
}

// HostLoad is one host's page of the ledger.
type HostLoad struct {
	Name     string  `json:"name"`
	Cores    float64 `json:"cores" doc:"0 where a cluster's scheduler keeps the count"`
	Charged  float64 `json:"charged_cores" doc:"The shares of all its leases"`
	Reserved float64 `json:"reserved_cores" doc:"The part that is promised to audits and to sessions with reserve_cpu"`
	Leases   int     `json:"leases"`
}

// The states of a sweep: queued -> running -> done. The first two may be cancelled.
const (
	SweepQueued    = "queued"
	SweepRunning   = "running"
	SweepDone      = "done"
	SweepCancelled = "cancelled"
)
