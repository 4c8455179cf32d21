package farm

import (
	"context"
	"encoding/json"
	"net/http"
	"time"
)

// SweepFormat is the version of the stored form of sweeps: the record, its plan and its runs.
const SweepFormat = 2

// The states of a sweep: queued -> running -> done. The first two may be cancelled.
const (
	SweepQueued    = "queued"
	SweepRunning   = "running"
	SweepDone      = "done"
	SweepCancelled = "cancelled"
)

// Limits of sweeps.
const (
	// SweepRetention is how long a sweep can be read after it has ended.
	SweepRetention = 30 * 24 * time.Hour
	// MaxKeptSweepBytes bounds the plans and runs of all ended sweeps together. The oldest sweeps of the
	// owner who keeps most make room.
	MaxKeptSweepBytes = 512 << 20
	// MaxOpenSweeps bounds the sweeps that have not ended, and MaxOwnerSweeps those of one owner.
	MaxOpenSweeps  = 200
	MaxOwnerSweeps = 50
	// SweepLapse is how long a turn may go without a sign of life before it is handed out again.
	SweepLapse = 10 * time.Second
)

// ErrNoSweep is the error for a sweep that does not exist, or is another owner's.
func ErrNoSweep(id string) error {
	return Errorf(http.StatusNotFound, "sweep_not_found", "there is no sweep %.80q", id).
		WithHint("List the sweeps. One is kept for %g days after it has ended.", SweepRetention.Hours()/24)
}

// SweepRecord is the small part of a stored sweep, whose size does not depend on the number of runs.
type SweepRecord struct {
	Format      int       `json:"v"`
	ID          string    `json:"id"`
	Name        string    `json:"name,omitempty"`
	Caller      Caller    `json:"caller,omitzero"`
	Fingerprint string    `json:"fingerprint"`
	CreatedAt   time.Time `json:"created_at"`
	Runs        int       `json:"runs"`
	Pages       int       `json:"pages"`
	Cells       int       `json:"cells"`
	// PerOrigin bounds the turns at once of one lane, and AtOnce, unless 0, the sweep's browsers.
	PerOrigin     int      `json:"per_origin"`
	AtOnce        int      `json:"at_once,omitempty"`
	CPUEngine     string   `json:"cpu_engine"`
	NetworkEngine string   `json:"network_engine"`
	EstimateS     float64  `json:"estimate_s"`
	Warnings      []string `json:"warnings,omitempty"`

	SweepTally `json:"-"`
}

// SweepTally is the part of a sweep that changes.
type SweepTally struct {
	State              string
	StartedAt, EndedAt time.Time
	// Recorded counts runs, those that Failed or stayed Contended included.
	Recorded, Failed, Contended int
	// Open counts the browsers of the turns that are handed out.
	Open                          int
	RetriedContended, RetriedLost int
}

// Ended reports whether no more runs will be recorded.
func (t SweepTally) Ended() bool { return t.State == SweepDone || t.State == SweepCancelled }

// SweepContent is the large part of a stored sweep. It never changes.
type SweepContent struct {
	Plan json.RawMessage
	// Secret is what runs need and reports must not show. It is dropped when the sweep ends.
	Secret []byte
}

// SweepLanes lays out a sweep's turns. A turn is one run, or all the runs of one load step. A lane is
// the turns of one origin, numbered from 0 and handed out in that order.
type SweepLanes struct {
	// Turns is the length of each lane.
	Turns []int
	// Browsers is what the turns of every lane take: turn i takes Browsers[i % len(Browsers)].
	Browsers []int
}

// SweepWindow is the room that a farm has for sweeps.
type SweepWindow struct {
	// Browsers is how many all sweeps may ask for at once.
	Browsers int
	// Sessions counts, by owner, what takes from a quota beside its sweeps.
	Sessions map[string]int
}

// SweepTurn names a turn.
type SweepTurn struct {
	Sweep       string
	Lane, Index int
}

// SweepClaim is a turn in the hands of one worker. Only the newest claim of a turn can change it.
type SweepClaim struct {
	SweepTurn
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

// SweepOutcome is what a turn leaves behind.
type SweepOutcome struct {
	Runs              json.RawMessage
	Failed, Contended int
	// Audit is the id of the artifact with one run's report, or "".
	Audit string
}

// StoredTurn is a recorded turn.
type StoredTurn struct {
	SweepTurn
	Runs  json.RawMessage
	Audit string
}

// SweepStore holds sweeps and their runs, and hands out their turns.
//
//	unsent --window has room--> sent --ClaimTurn--> claimed --RecordTurn--> recorded
//	                             ^  |                  |
//	                             +--+--- lapsed, or RetryTurn
type SweepStore interface {
	// CreateSweep stores a sweep. If its id is taken it returns that one instead; beyond MaxOpenSweeps or
	// MaxOwnerSweeps it fails with queue_full.
	CreateSweep(ctx context.Context, r *SweepRecord, content SweepContent, lanes SweepLanes) (*SweepRecord, error)
	// Sweep and SweepContent fail with sweep_not_found.
	Sweep(ctx context.Context, id string) (*SweepRecord, error)
	SweepContent(ctx context.Context, id string) (SweepContent, error)
	// Sweeps returns up to limit of an owner's sweeps, or of all for "", newest first, and a cursor for more.
	Sweeps(ctx context.Context, owner, cursor string, limit int) ([]*SweepRecord, string, error)
	// CancelSweep ends a sweep, unless it has ended. Watch signals the end of a sweep.
	CancelSweep(ctx context.Context, id string) error
	// DeleteSweep forgets a sweep that has ended.
	DeleteSweep(ctx context.Context, id string) error

	// TendSweeps sends the tickets of lapsed turns and of those that the window has room for, and forgets
	// old sweeps. Unless now is set, it does nothing if anyone has done so within the last second.
	TendSweeps(ctx context.Context, now bool, window func() (SweepWindow, error)) error
	// ServeTurns calls run for each ticket that this process takes. A ticket may come twice, or late.
	ServeTurns(atOnce int, run func(context.Context, SweepTurn)) (stop func(), err error)
	// ClaimTurn returns nil unless the turn is sent and not claimed.
	ClaimTurn(ctx context.Context, turn SweepTurn) (*SweepClaim, error)
	// KeepTurn is a sign of life. It, RetryTurn and RecordTurn report whether the claim still held.
	KeepTurn(ctx context.Context, c SweepClaim) (bool, error)
	RetryTurn(ctx context.Context, c SweepClaim, why string) (bool, error)
	// RecordTurn may be repeated after an error: it records once, and answers the same.
	RecordTurn(ctx context.Context, c SweepClaim, outcome SweepOutcome) (bool, error)

	// Turns returns those of the given turns, all of one sweep, that are recorded.
	Turns(ctx context.Context, turns []SweepTurn) ([]StoredTurn, error)
	// EachTurn visits every recorded turn of a sweep once, in no order.
	EachTurn(ctx context.Context, id string, visit func(StoredTurn) error) error
	// DropAudits forgets the audits of drop, and reports true, if that of keep is still there.
	DropAudits(ctx context.Context, keep SweepTurn, drop []SweepTurn) (bool, error)
}

// The lease agent's calls for a sweep's run.
const (
	// AgentSweepRun takes a SweepRunRequest and answers with an AuditRun.
	AgentSweepRun = "/sweep/run"
	// AgentSweepArmed answers when a run with Hold is prepared, and AgentSweepStart lets it load.
	AgentSweepArmed = "/sweep/armed"
	AgentSweepStart = "/sweep/start"
)

// SweepRunRequest asks a lease agent for a lean run: one that does not look for unused code.
type SweepRunRequest struct {
	RunRequest
	// Steps follow the load, and give INP.
	Steps     []Step `json:"steps,omitempty"`
	Filmstrip bool   `json:"filmstrip,omitempty"`
	Hold      bool   `json:"hold,omitempty"`
}
