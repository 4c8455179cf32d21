package session

import (
	"cmp"
	"net/http"
	"time"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/agent"
	"slowlane/farm/ledger"
	"slowlane/farm/seal"
)

// Format is the latest version of Record's stored form.
const Format = seal.SealedFormat

// Record is a session as it is stored. It changes only by compare-and-set on Rev, in the ways of transitions.go.
type Record struct {
	Format int    `json:"v"`
	Rev    int64  `json:"rev"`
	ID     string `json:"id"`
	// Key opens this session for the token that asked for it. Keys derives the others from it.
	Key     string           `json:"key"`
	Request farm.OpenRequest `json:"request"`
	// SealedURL is Request.URL with its secrets, if it has any.
	SealedURL []byte `json:"sealed_url,omitempty"`
	// SealedSite is Request.Site, until the session has started. SiteFingerprint tells it from another.
	SealedSite      []byte `json:"sealed_site,omitempty"`
	SiteFingerprint string `json:"site_fingerprint,omitempty"`
	// MaxCPURate is the ceiling of the API that took the request.
	MaxCPURate float64 `json:"max_cpu_rate"`
	// Run marks a lease that the farm took for a measurement. It queues behind sessions.
	Run    bool          `json:"run,omitempty"`
	Caller access.Caller `json:"caller,omitzero"`
	// Group names leases that are placed all at once or not at all.
	Group     string `json:"group,omitempty"`
	GroupSize int    `json:"group_size,omitempty"`

	State     string      `json:"state"`
	EndReason string      `json:"end_reason,omitempty"`
	Failure   *farm.Error `json:"failure,omitempty"`
	// FailureStatus is Failure's HTTP status, if the request was at fault.
	FailureStatus int    `json:"failure_status,omitempty"`
	Warning       string `json:"warning,omitempty"`
	// LoginWarning says that cookies of the saved login had expired when the session was asked for.
	LoginWarning string `json:"login_warning,omitempty"`
	// Delay is what holds up the browser of a session that is not ready yet.
	Delay string `json:"delay,omitempty"`
	// Attempts counts the workers that it was placed on.
	Attempts int `json:"attempts,omitempty"`

	CreatedAt time.Time `json:"created_at"`
	StartBy   time.Time `json:"start_by"`
	PlacedAt  time.Time `json:"placed_at,omitzero"`
	ReadyAt   time.Time `json:"ready_at,omitzero"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
	EndedAt   time.Time `json:"ended_at,omitzero"`

	Worker  string  `json:"worker,omitempty"`
	Host    string  `json:"host,omitempty"`
	Backend string  `json:"backend,omitempty"`
	Share   float64 `json:"share_cores,omitempty"`
	// HostIndex is the calibration of the worker that started it, or 0 if that was not known.
	HostIndex float64 `json:"benchmark_index,omitempty"`
	// Need is Placing.Need.
	Need float64 `json:"min_share_cores,omitempty"`
	// On is the worker that it waits for, or "" for any.
	On      string    `json:"on,omitempty"`
	Agent   agent.Ref `json:"agent,omitzero"`
	Browser string    `json:"browser,omitempty"`

	// Emulation is a copy of the agent's, as of its status number AgentSeq, so
	// that lists need not ask any browser.
	Emulation emulation.Report `json:"emulation"`
	AgentSeq  int64            `json:"agent_seq,omitempty"`
}

// Claim is r's entry in the ledger.
func (r *Record) Claim() ledger.Claim {
	c := ledger.Claim{
		ID: r.ID, Since: r.CreatedAt, Reserve: r.Request.ReserveCPU, Run: r.Run,
		Owner: r.Caller.Owner, Quota: r.Caller.Quotas.Sessions, Group: r.Group, GroupSize: r.GroupSize,
	}
	if r.State == farm.StateQueued {
		c.Need, c.On = r.Need, r.On
		c.CPU = emulation.Conditions{CPURate: r.Request.CPURate, CPUTier: r.Request.CPUTier, CPUEngine: r.Request.CPUEngine}
	} else {
		c.Worker, c.Host, c.Share = r.Worker, r.Host, r.Share
	}
	return c
}

// QueuedQuota is how many of its lane may wait when r joins a queue of this
// length. No owner's sessions fill more than half of it, unless their token says so.
func (r *Record) QueuedQuota(limit int) int {
	if r.Caller.Admin() || r.Run {
		return limit
	}
	return cmp.Or(r.Caller.Quotas.Queued, max(1, limit/2))
}

// usable says why calls cannot reach r's browser, or is nil.
func (r *Record) usable() error {
	switch r.State {
	case farm.StateReady:
		return nil
	case farm.StateEnded:
		if r.Failure != nil {
			return farm.ErrEnded(r.ID, r.EndReason+": "+r.Failure.Message)
		}
		return farm.ErrEnded(r.ID, r.EndReason)
	}
	return farm.Errorf(http.StatusConflict, farm.CodeSessionNotReady, "session %s is still %s", r.ID, r.State).
		WithHint("Poll the session until its state is ready.")
}
