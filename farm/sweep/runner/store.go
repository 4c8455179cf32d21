package runner

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/internal/wait"
)

// Format is the version of the stored form of sweeps: the record, its plan and its runs.
const Format = 3

// plainFormat is that of a sweep with neither variants nor a recording, which an older release can run too.
const plainFormat = 2

// Limits of sweeps.
const (
	// Retention is how long a sweep can be read after it has ended.
	Retention = 30 * 24 * time.Hour
	// MaxKeptSweepBytes bounds the plans and runs of all ended sweeps together. The oldest sweeps of the
	// owner who keeps most make room. An owner's monitors count as an owner of their own.
	MaxKeptSweepBytes = 512 << 20
	// MaxOpenSweeps bounds the sweeps that have not ended, and MaxOwnerSweeps those of one owner.
	MaxOpenSweeps  = 200
	MaxOwnerSweeps = 50
	// Lapse is how long a turn may go without a sign of life before it is handed out again.
	Lapse = 10 * time.Second
)

// ErrNotFound is the error for a sweep that does not exist, or is another owner's.
func ErrNotFound(id string) error {
	return farm.Errorf(http.StatusNotFound, farm.CodeSweepNotFound, "there is no sweep %.80q", id).
		WithHint("List the sweeps. One is kept for %g days after it has ended.", Retention.Hours()/24)
}

// Record is the small part of a stored sweep, whose size does not depend on the number of runs.
type Record struct {
	Format      int           `json:"v"`
	ID          string        `json:"id"`
	Name        string        `json:"name,omitempty"`
	Caller      access.Caller `json:"caller,omitzero"`
	Fingerprint string        `json:"fingerprint"`
	CreatedAt   time.Time     `json:"created_at"`
	Runs        int           `json:"runs"`
	Pages       int           `json:"pages"`
	Cells       int           `json:"cells"`
	// Variants is how many the plan has, or 0. With them, Runs and the Tally count rounds.
	Variants int `json:"variants,omitempty"`
	// PerOrigin bounds the turns at once of one lane, and AtOnce, unless 0, the sweep's browsers.
	PerOrigin     int      `json:"per_origin"`
	AtOnce        int      `json:"at_once,omitempty"`
	CPUEngine     string   `json:"cpu_engine"`
	NetworkEngine string   `json:"network_engine"`
	EstimateS     float64  `json:"estimate_s"`
	Warnings      []string `json:"warnings,omitempty"`
	MonitorID     string   `json:"monitor_id,omitempty"`

	Tally `json:"-"`
}

// Tally is the part of a sweep that changes.
type Tally struct {
	State              string
	StartedAt, EndedAt time.Time
	// Recorded counts runs, those that Failed or stayed Contended included.
	Recorded, Failed, Contended int
	// Open counts the browsers of the turns that are handed out.
	Open                          int
	RetriedContended, RetriedLost int
	// Verdict is "" until NoteVerdict.
	Verdict string
}

// Ended reports whether no more runs will be recorded.
func (t Tally) Ended() bool { return t.State == farm.SweepDone || t.State == farm.SweepCancelled }

// Content is the large part of a stored sweep. It never changes.
type Content struct {
	Plan json.RawMessage
	// Secret is what runs need and reports must not show. It is dropped when the sweep ends.
	Secret []byte
}

// Lanes lays out a sweep's turns. A turn is one run, or all the runs of one load step or round. A lane is
// the turns of one origin, numbered from 0 and handed out in that order.
type Lanes struct {
	// Turns is the length of each lane.
	Turns []int
	// Browsers is what the turns of every lane take: turn i takes Browsers[i % len(Browsers)].
	Browsers []int
}

// Window is the room that a farm has for sweeps.
type Window struct {
	// Browsers is how many all sweeps may ask for at once.
	Browsers int
	// Sessions counts, by owner, what takes from a quota beside its sweeps.
	Sessions map[string]int
}

// Turn names a turn.
type Turn struct {
	Sweep       string
	Lane, Index int
}

// Claim is a turn in the hands of one worker. Only the newest claim of a turn can change it.
type Claim struct {
	Turn
	Token int64
	// Instance tells apart the sweeps that have had this id: a key leads to it again after a purge.
	Instance string
	// How many earlier tries were contended, and how many were lost.
	Contended, Lost int
}

// Why a turn is handed out again.
const (
	RetryContended = "contended"
	RetryLost      = "lost"
	// RetryLater is not counted: the turn never got its browsers, or its worker is stopping.
	RetryLater = "later"
)

// Outcome is what a turn leaves behind.
type Outcome struct {
	Runs              json.RawMessage
	Failed, Contended int
	// Audit is the id of the artifact with one run's report, or "".
	Audit string
}

// StoredTurn is a recorded turn.
type StoredTurn struct {
	Turn
	Runs  json.RawMessage
	Audit string
}

// Store holds sweeps and their runs, and hands out their turns.
//
//	unsent --window has room--> sent --ClaimTurn--> claimed --RecordTurn--> recorded
//	                             ^  |                  |
//	                             +--+--- lapsed, or RetryTurn
type Store interface {
	// CreateSweep stores a sweep. If its id is taken it returns that one instead; beyond MaxOpenSweeps or
	// MaxOwnerSweeps it fails with queue_full.
	CreateSweep(ctx context.Context, r *Record, content Content, lanes Lanes) (*Record, error)
	// Sweep and Content fail with sweep_not_found.
	Sweep(ctx context.Context, id string) (*Record, error)
	SweepContent(ctx context.Context, id string) (Content, error)
	// Sweeps returns up to limit of an owner's sweeps, or of all for "", newest first, and a cursor for more.
	Sweeps(ctx context.Context, owner, cursor string, limit int) ([]*Record, string, error)
	// CancelSweep ends a sweep, unless it has ended. Watch signals the end of a sweep.
	CancelSweep(ctx context.Context, id string) error
	// NoteVerdict keeps what the results of a sweep that is done come to.
	NoteVerdict(ctx context.Context, id, verdict string) error
	// DeleteSweep forgets a sweep that has ended.
	DeleteSweep(ctx context.Context, id string) error

	// TendSweeps sends the tickets of lapsed turns and of those that the window has room for, and forgets
	// old sweeps. Unless now is set, it does nothing if anyone has done so within the last second.
	TendSweeps(ctx context.Context, now bool, window func() (Window, error)) error
	// ServeTurns calls run for each ticket that this process takes. A ticket may come twice, or late.
	ServeTurns(atOnce int, run func(context.Context, Turn)) (stop func())
	// ClaimTurn returns nil unless the turn is sent and not claimed.
	ClaimTurn(ctx context.Context, turn Turn) (*Claim, error)
	// KeepTurn is a sign of life. It, RetryTurn and RecordTurn report whether the claim still held.
	KeepTurn(ctx context.Context, c Claim) (bool, error)
	RetryTurn(ctx context.Context, c Claim, why string) (bool, error)
	// RecordTurn may be repeated after an error: it records once, and answers the same.
	RecordTurn(ctx context.Context, c Claim, outcome Outcome) (bool, error)

	// Turns returns those of the given turns, all of one sweep, that are recorded.
	Turns(ctx context.Context, turns []Turn) ([]StoredTurn, error)
	// EachTurn visits every recorded turn of a sweep once, in no order.
	EachTurn(ctx context.Context, id string, visit func(StoredTurn) error) error
	// DropAudits forgets the audits of drop, and reports true, if that of keep is still there.
	DropAudits(ctx context.Context, keep Turn, drop []Turn) (bool, error)
	wait.Watcher
}
