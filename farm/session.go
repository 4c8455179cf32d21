package farm

import (
	"time"
	"unicode/utf8"

	"slowlane/emulation"
)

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
	Video      bool              `json:"video,omitempty" doc:"Keep a video of each tab, as an artifact, when the tab or the session ends"`
	Headers    map[string]string `json:"headers,omitempty" doc:"Extra request headers for the page's own origin and header_hosts; at most 50"`
	SiteOptions
}

// Site is what r says of its site.
func (r OpenRequest) Site() Site { return Site{r.Headers, r.SiteOptions} }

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
	Video         bool              `json:"video,omitempty" doc:"Its tabs are filmed; the videos are among its artifacts"`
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

// Defaults and limits of sessions.
const (
	DefaultTTL    = 900 * time.Second
	DefaultMaxTTL = 4 * time.Hour
	DefaultIdle   = 300 * time.Second
	DefaultWait   = 25 * time.Second
	MaxWait       = 300 * time.Second

	maxLabels      = 32
	maxLabelLength = 256
)

// CheckLabels refuses too many labels, or too long ones.
func CheckLabels(labels map[string]string) error {
	for name, value := range labels {
		if len(labels) > maxLabels || name == "" || max(utf8.RuneCountInString(name), utf8.RuneCountInString(value)) > maxLabelLength {
			return Invalid("labels are at most %d, with names of 1 to %d characters and values no longer", maxLabels, maxLabelLength).
				WithHint("Shorten or drop some.")
		}
	}
	return nil
}

// TabRequest names one tab, or without it the whole lease.
type TabRequest struct {
	TabID *int `json:"tab_id,omitempty" doc:"One tab; tabs are numbered from 1"`
}

// MaxGroup is the most browsers that can be reserved together.
const MaxGroup = 128
