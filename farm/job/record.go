// Package job keeps the outcome of work that outlasts its call: durable jobs, which any worker may run, and
// long or keyed calls, which run once where they were made.
package job

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/seal"
	"slowlane/internal/wait"
)

// Format is the latest version of Record's stored form.
const Format = seal.SealedFormat

// Limits of jobs.
const (
	// Retention is how long a durable job can be read.
	Retention = 7 * 24 * time.Hour
	// CallRetention is how long the reply to a long or keyed call can be read.
	CallRetention = 30 * time.Minute
	// MaxOwnerCalls is how many such replies one owner may have kept.
	MaxOwnerCalls = 10_000
	// MaxOwnerJobs is how many finished durable jobs of one owner are kept. The oldest go first.
	MaxOwnerJobs = 5000
	// Lapse is how long a running job may go without a sign of life.
	Lapse = 15 * time.Second

	maxAttempts = 3
	maxCallTime = 30 * time.Minute
)

// Record is work whose outcome is kept in the store. A durable job waits in the
// queue for any worker, and runs again if that worker dies. Any other runs at
// most once, in the process that took the call.
type Record struct {
	Format      int             `json:"v"`
	Rev         int64           `json:"rev"`
	ID          string          `json:"id"`
	Kind        string          `json:"kind"`
	Durable     bool            `json:"durable,omitempty"`
	Caller      access.Caller   `json:"caller,omitzero"`
	State       string          `json:"state"`
	Request     json.RawMessage `json:"request,omitempty"` // dropped when the job ends
	Fingerprint string          `json:"fingerprint,omitempty"`
	Progress    farm.Progress   `json:"progress,omitzero"`
	Result      json.RawMessage `json:"result,omitempty"`
	Sealed      []byte          `json:"sealed,omitempty"` // takes the place of Request or Result
	Failure     *farm.Error     `json:"failure,omitempty"`
	Status      int             `json:"status,omitempty"` // Failure's
	Attempts    int             `json:"attempts,omitempty"`
	HandedBack  int             `json:"handed_back,omitempty"` // those of Attempts that ended with their worker's shutdown
	CreatedAt   time.Time       `json:"created_at"`
	SeenAt      time.Time       `json:"seen_at,omitzero"`
}

// Store holds jobs.
type Store interface {
	// KeepJobDigest keeps a summary for as long as its job. JobDigest is empty unless this release has kept one.
	KeepJobDigest(ctx context.Context, id string, digest []byte) error
	JobDigest(ctx context.Context, id string) ([]byte, error)
	wait.Watcher
	// CreateJob stores j, and queues it if it is durable. If its id is taken it
	// returns that job instead; if limit durable jobs are unfinished, or as many of
	// its owner's as Quotas.Queued, it fails with queue_full. Other jobs fail with
	// too_many_calls beyond MaxOwnerCalls.
	CreateJob(ctx context.Context, j *Record, limit int) (stored *Record, created bool, err error)
	// Job fails with job_not_found.
	Job(ctx context.Context, id string) (*Record, error)
	// OpenJobs lists the ids of an owner's durable jobs that have not finished.
	OpenJobs(ctx context.Context, owner string) ([]string, error)
	// UpdateJob works as UpdateSession does.
	UpdateJob(ctx context.Context, id string, change func(*Record) bool) (*Record, error)
}

// ErrNotFound is the error for a job that does not exist, or is another owner's.
func ErrNotFound(id string) *farm.Error {
	return farm.Errorf(http.StatusNotFound, farm.CodeJobNotFound, "there is no job %.80q", id).
		WithHint("Check the id. Audits are kept for 7 days (an owner's newest 5,000), and the replies to long calls for 30 minutes.")
}

// Finished reports whether the job is done or has failed.
func (j *Record) Finished() bool { return j.State == farm.JobDone || j.State == farm.JobFailed }

// Lapsed reports whether whoever ran the job has gone silent.
func (j *Record) Lapsed() bool { return j.State == farm.JobRunning && time.Since(j.SeenAt) > Lapse }

// News is the progress of a job that has not finished, and else nil.
func (j *Record) News() *farm.Progress {
	switch {
	case j.Finished():
		return nil
	case j.State == farm.JobQueued || j.Lapsed() || j.Progress.Message == "":
		return &farm.Progress{Message: "waiting for a worker"}
	}
	return &j.Progress
}

// Outcome decodes a finished job's result into out, or returns its failure.
func (j *Record) Outcome(out any) error {
	if j.Failure != nil {
		failure := *j.Failure
		failure.Status = j.Status
		return &failure
	}
	return json.Unmarshal(j.Result, out)
}

func (j *Record) finish(result any, err error) {
	j.Request, j.Sealed, j.Format, j.State = nil, nil, seal.PlainFormat, farm.JobDone
	if err == nil {
		j.Result, err = json.Marshal(result)
	}
	if err != nil {
		j.State, j.Failure = farm.JobFailed, farm.AsError(err)
		j.Status = j.Failure.Status
	}
}

func (j *Record) sealedPart() *json.RawMessage {
	if j.Finished() {
		return &j.Result
	}
	return &j.Request
}

func newRecord(id, kind string, request any) *Record {
	now := farm.Now()
	return &Record{Format: seal.PlainFormat, ID: id, Kind: kind, State: farm.JobRunning, Fingerprint: farm.Fingerprint(request), CreatedAt: now, SeenAt: now}
}
