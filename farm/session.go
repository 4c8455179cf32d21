package farm

import (
	"crypto/rand"
	"strings"
	"time"

	"slowlane/emulation"
)

// Version is the release, set by the linker.
var Version = "dev"

// The states of a session: queued -> starting -> ready -> ended. Any state may
// end, and a session whose worker dies while it starts is queued again.
const (
	StateQueued   = "queued"
	StateStarting = "starting"
	StateReady    = "ready"
	StateEnded    = "ended"
)

// Why a session ended.
const (
	EndReleased     = "released"
	EndExpired      = "expired"
	EndIdle         = "idle"
	EndDisconnected = "disconnected"
	EndCrashed      = "browser_crashed"
	EndLost         = "lost"
	EndStartFailed  = "start_failed"
	EndQueueTimeout = "queue_timeout"
	EndShutdown     = "shutdown"
)

// OpenRequest asks for a session.
type OpenRequest struct {
	emulation.Conditions
	URL        string            `json:"url,omitempty" doc:"An http(s) URL to load in the first tab"`
	TTLS       *float64          `json:"ttl_s,omitempty" doc:"Seconds from ready until the session ends; 900 by default, at most the farm's --max-ttl"`
	IdleS      *float64          `json:"idle_s,omitempty" doc:"Seconds without a call until the session ends; 300 by default, 0 for never"`
	WaitS      *float64          `json:"wait_s,omitempty" doc:"Seconds to wait for the browser before answering that it is queued, from 0 to 300; 25 by default"`
	Labels     map[string]string `json:"labels,omitempty" doc:"Your own notes: at most 32, each a string of at most 256 characters"`
	StateID    string            `json:"state_id,omitempty" doc:"A saved login state to start with"`
	ReserveCPU bool              `json:"reserve_cpu,omitempty" doc:"Start only when the lease's CPU share is free, and keep it free"`
}

// ExtendRequest lengthens a session.
type ExtendRequest struct {
	TTLS *float64 `json:"ttl_s,omitempty" doc:"Seconds to add to the session's life; 900 by default"`
}

// ListRequest selects a page of sessions.
type ListRequest struct {
	State  string `json:"state,omitempty" enum:"queued,starting,ready,ended,all" doc:"By default, all that have not ended"`
	Limit  int    `json:"limit,omitempty" doc:"From 1 to 500; 100 by default"`
	Cursor string `json:"cursor,omitempty" doc:"The cursor of the page before"`
}

// SessionList is a page of sessions, newest first.
type SessionList struct {
	Sessions []Session `json:"sessions"`
	Cursor   string    `json:"cursor,omitempty" doc:"Present when there may be more"`
}

// Session is what a user holds.
type Session struct {
	ID            string            `json:"id"`
	State         string            `json:"state" enum:"queued,starting,ready,ended"`
	EndReason     string            `json:"end_reason,omitempty" enum:"released,expired,idle,disconnected,browser_crashed,lost,start_failed,queue_timeout,shutdown"`
	Failure       *Error            `json:"failure,omitempty" doc:"Why the browser could not start, or what took it away"`
	QueuePosition int               `json:"queue_position,omitempty" doc:"From 1, while queued"`
	WaitingFor    string            `json:"waiting_for,omitempty" doc:"What a queued session waits for, or what holds up the pod of one that is starting"`
	CreatedAt     time.Time         `json:"created_at"`
	ReadyAt       time.Time         `json:"ready_at,omitzero" required:"false"`
	ExpiresAt     time.Time         `json:"expires_at,omitzero" required:"false"`
	EndedAt       time.Time         `json:"ended_at,omitzero" required:"false"`
	CDPURL        string            `json:"cdp_url,omitempty" doc:"For Puppeteer, Playwright or chromedp; its key opens this session only"`
	LiveURL       string            `json:"live_url,omitempty" doc:"A web page that shows and steers this session"`
	ViewURL       string            `json:"view_url,omitempty" doc:"The same page, for someone who may only watch"`
	Owner         string            `json:"owner,omitempty" doc:"Whose token opened it; absent for the admin"`
	Emulation     emulation.Report  `json:"emulation"`
	Labels        map[string]string `json:"labels,omitempty"`
	Browser       string            `json:"browser,omitempty" doc:"Chrome's name and version"`
	Worker        string            `json:"worker,omitempty"`
	Warning       string            `json:"warning,omitempty" doc:"Why url did not load, and that cookies of the saved login have expired"`
}

// RecordFormat is the latest version of Record's stored form.
const RecordFormat = sealedFormat

// Record is a session as it is stored. It changes only by compare-and-set on Rev.
type Record struct {
	Format int    `json:"v"`
	Rev    int64  `json:"rev"`
	ID     string `json:"id"`
	// Key opens this session for the token that asked for it. Keys derives the others from it.
	Key     string      `json:"key"`
	Request OpenRequest `json:"request"`
	// SealedURL is Request.URL with its secrets, if it has any.
	SealedURL []byte `json:"sealed_url,omitempty"`
	// MaxCPURate is the ceiling of the API that took the request.
	MaxCPURate float64 `json:"max_cpu_rate"`
	// Run marks a lease that the farm took for a measurement. It queues behind sessions.
	Run    bool   `json:"run,omitempty"`
	Caller Caller `json:"caller,omitzero"`
	// Group names leases that are placed all at once or not at all.
	Group     string `json:"group,omitempty"`
	GroupSize int    `json:"group_size,omitempty"`

	State     string `json:"state"`
	EndReason string `json:"end_reason,omitempty"`
	Failure   *Error `json:"failure,omitempty"`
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
	// MinShare is the least that it is charged, whatever its conditions.
	MinShare float64  `json:"min_share_cores,omitempty"`
	Agent    AgentRef `json:"agent,omitzero"`
	Browser  string   `json:"browser,omitempty"`

	// Emulation is a copy of the agent's, as of its status number AgentSeq, so
	// that lists need not ask any browser.
	Emulation emulation.Report `json:"emulation"`
	AgentSeq  int64            `json:"agent_seq,omitempty"`
}

// End moves r to its last state, and reports whether it was not there already.
func (r *Record) End(reason string) bool {
	if r.State == StateEnded {
		return false
	}
	r.State, r.EndReason, r.EndedAt = StateEnded, reason, Now()
	return true
}

// Overdue names the deadline that r has passed with nobody recording it, or is "".
func (r *Record) Overdue(now time.Time) string {
	const grace = 2 * time.Second // for the agent's own word, and for clocks that differ
	switch {
	case r.State == StateQueued && now.After(r.StartBy):
		return EndQueueTimeout
	case r.State == StateStarting && now.After(r.PlacedAt.Add(2*StartTimeout)):
		return EndLost
	case r.State == StateReady && now.After(r.ExpiresAt.Add(grace)):
		return EndExpired
	}
	return ""
}

// Learn copies into r what its agent says, unless r knows something newer.
func (r *Record) Learn(status AgentStatus) bool {
	if r.State == StateEnded || status.Seq <= r.AgentSeq {
		return false
	}
	r.AgentSeq, r.Emulation = status.Seq, status.Emulation
	r.Share = max(r.MinShare, share(status.Emulation.CPU.Engine, status.Emulation.CPU.Rate, status.SpinningRenderers, r.Request.ReserveCPU))
	return true
}

// NewID returns a random name that starts with prefix.
func NewID(prefix string) string { return prefix + "_" + strings.ToLower(rand.Text()[:16]) }
