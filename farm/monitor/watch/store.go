package watch

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/monitor/trend"
)

// Format is the version of a monitor's stored form.
const Format = 1

// MaxMonitors bounds those of a farm, and MaxOwnerMonitors those of one owner.
const MaxMonitors, MaxOwnerMonitors = 2000, 250

// ErrNotFound is the error for a monitor that does not exist, or is another owner's.
func ErrNotFound(id string) error {
	return farm.Errorf(http.StatusNotFound, farm.CodeMonitorNotFound, "there is no monitor %.80q", id).WithHint("List the monitors.")
}

// Record is a stored monitor, apart from its definition and its history.
type Record struct {
	Format      int       `json:"v"`
	Rev         int64     `json:"rev"`
	ID          string    `json:"id"`
	Fingerprint string    `json:"fingerprint"`
	CreatedAt   time.Time `json:"created_at"`
	Owner       string    `json:"owner,omitempty"`
	// TokenID names whose grants and quotas it runs with. They are read anew for each run.
	TokenID     string    `json:"token_id,omitempty"`
	TokenEndsAt time.Time `json:"token_ends_at,omitzero"`
	// Home is the farm's address as its maker reached it, for the links in alerts.
	Home string `json:"home,omitempty"`

	Name        string      `json:"name"`
	Schedule    string      `json:"schedule"`
	TimeZone    string      `json:"time_zone"`
	PlanVersion int         `json:"plan_version"`
	Pages       int         `json:"pages"`
	Cells       int         `json:"cells"`
	Paused      bool        `json:"paused,omitempty"`
	Stopped     *farm.Error `json:"stopped,omitempty"`

	// NextAt is its next slot, which stays in the past until its run has begun.
	NextAt time.Time `json:"next_at,omitzero"`
	// Skipped counts the slots that were left out, the last of them for the run SkippedFor.
	Skipped    int `json:"skipped,omitempty"`
	SkippedFor int `json:"skipped_for,omitempty"`
	// Hindrance is why the last look could not go on, since HinderedAt.
	Hindrance  *farm.Error `json:"hindrance,omitempty"`
	HinderedAt time.Time   `json:"hindered_at,omitzero"`
	// Begun is the newest run, Running those that have not been judged, and Last that of the newest point.
	Begun   monitor.Run  `json:"begun,omitzero"`
	Running []run        `json:"running,omitempty"`
	Last    *monitor.Run `json:"last,omitempty"`
	// Health and Warnings are those of the newest point.
	Health   string       `json:"health,omitempty"`
	Warnings []string     `json:"warnings,omitempty"`
	Memory   trend.Memory `json:"memory,omitempty"`

	Webhook *monitor.Webhook `json:"webhook,omitempty"`
	Outbox  []delivery       `json:"outbox,omitempty"`
}

// run is one that has not been judged.
type run struct {
	monitor.Run
	PlanVersion int  `json:"plan_version"`
	Scheduled   bool `json:"scheduled,omitempty"`
	// Failure is why it has no sweep, or why that was given up.
	Failure string `json:"failure,omitempty"`
	// Kept is set once its point is stored.
	Kept bool `json:"kept,omitempty"`
	// Done is how many runs its sweep had recorded at the last look, and IdleLooks for how many looks that has not moved.
	Done      int `json:"done,omitempty"`
	IdleLooks int `json:"idle_looks,omitempty"`
}

// delivery is an alert that the webhook has not accepted yet.
type delivery struct {
	ID     string          `json:"id"`
	Body   json.RawMessage `json:"body"`
	MadeAt time.Time       `json:"made_at"`
	TryAt  time.Time       `json:"try_at"`
	Tries  int             `json:"tries,omitempty"`
}

// Write is what is stored together with a record, or not at all.
type Write struct {
	// LookAt is when the monitor next needs a look; never, if it is zero.
	LookAt time.Time
	// Definition, unless it is nil, takes the place of the stored one.
	Definition []byte
	// Point takes the place of any at its time.
	Point   *monitor.Point
	Changes []monitor.Change
}

// Span chooses the points or changes from one time until before another. A zero time sets no bound.
type Span struct{ From, Before time.Time }

// Store holds monitors and their histories.
type Store interface {
	// SaveMonitor stores r if its revision is still the stored one, or 0 for a new monitor, and sends a ticket for LookAt.
	// Beyond MaxMonitors or MaxOwnerMonitors it fails with monitors_full.
	SaveMonitor(ctx context.Context, r *Record, w Write) (saved bool, err error)
	// Monitor and MonitorDefinition fail with monitor_not_found.
	Monitor(ctx context.Context, id string) (*Record, error)
	MonitorDefinition(ctx context.Context, id string) ([]byte, error)
	// Monitors returns up to limit of an owner's, or of all for "", newest first, and a cursor for more.
	Monitors(ctx context.Context, owner, cursor string, limit int) ([]*Record, string, error)
	DeleteMonitor(ctx context.Context, r *Record) error
	// Points returns the newest limit of a span's points, and Changes all that were found in it. Both are oldest first.
	Points(ctx context.Context, id string, span Span, limit int) ([]monitor.Point, error)
	Changes(ctx context.Context, id string, span Span) ([]monitor.Change, error)
	// ServeMonitors calls look for each ticket whose time has come, with the revision that sent it. A monitor whose ticket
	// is lost gets another, of revision 0.
	ServeMonitors(look func(ctx context.Context, id string, rev int64)) (stop func(), err error)
}
