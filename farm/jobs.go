package farm

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"net/http"
	"sync"
	"time"
)

// JobFormat is the latest version of Job's stored form.
const JobFormat = sealedFormat

// The states of a job.
const (
	JobQueued  = "queued"
	JobRunning = "running"
	JobDone    = "done"
	JobFailed  = "failed"
)

// Limits of jobs.
const (
	// JobRetention is how long a durable job can be read.
	JobRetention = 7 * 24 * time.Hour
	// CallRetention is how long the reply to a long or keyed call can be read.
	CallRetention = 30 * time.Minute
	// MaxOwnerCalls is how many such replies one owner may have kept.
	MaxOwnerCalls = 10_000
	// MaxOwnerJobs is how many finished durable jobs of one owner are kept. The oldest go first.
	MaxOwnerJobs = 5000
	// JobLapse is how long a running job may go without a sign of life.
	JobLapse = 15 * time.Second

	maxJobAttempts = 3
	maxCallTime    = 30 * time.Minute
)

// Job is work whose outcome is kept in the store. A durable job waits in the
// queue for any worker, and runs again if that worker dies. Any other runs at
// most once, in the process that took the call.
type Job struct {
	Format      int             `json:"v"`
	Rev         int64           `json:"rev"`
	ID          string          `json:"id"`
	Kind        string          `json:"kind"`
	Durable     bool            `json:"durable,omitempty"`
	Caller      Caller          `json:"caller,omitzero"`
	State       string          `json:"state"`
	Request     json.RawMessage `json:"request,omitempty"` // dropped when the job ends
	Fingerprint string          `json:"fingerprint,omitempty"`
	Progress    Progress        `json:"progress,omitzero"`
	Result      json.RawMessage `json:"result,omitempty"`
	Sealed      []byte          `json:"sealed,omitempty"` // takes the place of Request or Result
	Failure     *Error          `json:"failure,omitempty"`
	Status      int             `json:"status,omitempty"` // Failure's
	Attempts    int             `json:"attempts,omitempty"`
	HandedBack  int             `json:"handed_back,omitempty"` // those of Attempts that ended with their worker's shutdown
	CreatedAt   time.Time       `json:"created_at"`
	SeenAt      time.Time       `json:"seen_at,omitzero"`
}

// JobStore holds jobs.
type JobStore interface {
	AuditIndex
	// CreateJob stores j, and queues it if it is durable. If its id is taken it
	// returns that job instead; if limit durable jobs are unfinished, or as many of
	// its owner's as Quotas.Queued, it fails with queue_full. Other jobs fail with
	// too_many_calls beyond MaxOwnerCalls.
	CreateJob(ctx context.Context, j *Job, limit int) (stored *Job, created bool, err error)
	// Job fails with job_not_found.
	Job(ctx context.Context, id string) (*Job, error)
	// UpdateJob works as UpdateSession does.
	UpdateJob(ctx context.Context, id string, change func(*Job) bool) (*Job, error)
}

// ErrNoJob is the error for a job that does not exist, or is another owner's.
func ErrNoJob(id string) *Error {
	return Errorf(http.StatusNotFound, "job_not_found", "there is no job %.80q", id).
		WithHint("Check the id. Audits are kept for 7 days (an owner's newest 5,000), and the replies to long calls for 30 minutes.")
}

// Finished reports whether the job is done or has failed.
func (j *Job) Finished() bool { return j.State == JobDone || j.State == JobFailed }

// Lapsed reports whether whoever ran the job has gone silent.
func (j *Job) Lapsed() bool { return j.State == JobRunning && time.Since(j.SeenAt) > JobLapse }

// Outcome decodes a finished job's result into out, or returns its failure.
func (j *Job) Outcome(out any) error {
	if j.Failure != nil {
		failure := *j.Failure
		failure.Status = j.Status
		return &failure
	}
	return json.Unmarshal(j.Result, out)
}

func (j *Job) finish(result any, err error) {
	j.Request, j.Sealed, j.Format, j.State = nil, nil, plainFormat, JobDone
	if err == nil {
		j.Result, err = json.Marshal(result)
	}
	if err != nil {
		j.State, j.Failure = JobFailed, AsError(err)
		j.Status = j.Failure.Status
	}
}

func (j *Job) sealedPart() *json.RawMessage {
	if j.Finished() {
		return &j.Result
	}
	return &j.Request
}

// KeyedID is the id that an idempotency key always leads to.
func KeyedID(prefix, key string) string { return prefix + "_" + fingerprint(key)[:24] }

func fingerprint(v any) string {
	data, _ := json.Marshal(v) // requests came from JSON
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

var errKeyReused = Errorf(http.StatusConflict, "key_reused", "this key was first used with another request").
	WithHint("Repeat a request exactly, or give it a new key.")

func newJob(id, kind string, request any) *Job {
	now := Now()
	return &Job{Format: plainFormat, ID: id, Kind: kind, State: JobRunning, Fingerprint: fingerprint(request), CreatedAt: now, SeenAt: now}
}

// Submit queues a durable job, whose id starts with its kind. With a key,
// submitting again returns the same job.
func (s *Service) Submit(ctx context.Context, kind, key string, request any) (j *Job, err error) {
	j = newJob(NewID(kind), kind, request)
	if key != "" {
		j.ID = KeyedID(kind, OwnKey(ctx, key))
	}
	j.Durable, j.State, j.Caller = true, JobQueued, CallerOf(ctx)
	if j.Request, err = json.Marshal(request); err != nil {
		return nil, err
	}
	if r, ok := request.(interface{ holdsSecrets() bool }); ok && r.holdsSecrets() {
		if err := s.sealJob(j); err != nil {
			return nil, err
		}
	}
	stored, _, err := s.Store.CreateJob(ctx, j, s.QueueLimit)
	if err == nil && stored.Fingerprint != j.Fingerprint {
		return nil, errKeyReused
	}
	return stored, err
}

// JobFunc does one kind of durable job. It may run more than once for a job.
type JobFunc func(ctx context.Context, j *Job) (result any, err error)

// RunJob takes a durable job and runs it, unless it is finished or in other
// hands. If ctx ends first, the job is left for another worker.
func (s *Service) RunJob(ctx context.Context, id string, kinds map[string]JobFunc) error {
	var taken bool
	j, err := s.Store.UpdateJob(ctx, id, func(j *Job) bool {
		if taken = j.State == JobQueued || j.Lapsed(); !taken {
			return false
		}
		j.State, j.SeenAt = JobRunning, Now()
		if j.Attempts++; j.Attempts-j.HandedBack > maxJobAttempts || kinds[j.Kind] == nil {
			j.finish(nil, Errorf(http.StatusServiceUnavailable, "job_lost", "no worker could finish this %s job in %d tries", j.Kind, j.Attempts-1).
				WithHint("Check the workers' logs and versions, then ask again."))
		}
		return true
	})
	if err == nil && taken && !j.Finished() {
		s.perform(WithCaller(ctx, j.Caller), j, func(ctx context.Context) (any, error) {
			if err := s.unsealJob(j); err != nil {
				return nil, err
			}
			return kinds[j.Kind](ctx, j)
		})
	}
	return err
}

// perform runs work for a job that the caller holds, and stores its progress,
// signs of life and outcome.
func (s *Service) perform(outer context.Context, j *Job, work func(context.Context) (any, error)) {
	ctx, cancel := context.WithCancel(outer)
	defer cancel()
	update := func(change func(*Job)) {
		storeCtx, done := lastly(ctx)
		defer done()
		_, err := s.Store.UpdateJob(storeCtx, j.ID, func(now *Job) bool {
			if now.Attempts != j.Attempts || now.Finished() {
				cancel() // it was taken from us
				return false
			}
			now.SeenAt = Now()
			change(now)
			return true
		})
		if err != nil {
			s.Logger.Warn("a job's state was not stored", "job", j.ID, "error", err)
		}
	}
	var beating sync.WaitGroup
	beating.Go(func() { s.untilFinished(ctx, j.ID, cancel) })
	beating.Go(func() {
		for Sleep(ctx, JobLapse/5) {
			update(func(*Job) {})
		}
	})
	result, err := guarded(WithProgress(ctx, func(p Progress) { update(func(j *Job) { j.Progress = p }) }), work)
	cancel()
	beating.Wait()
	update(func(j *Job) {
		if err != nil && j.Durable && outer.Err() != nil {
			j.HandedBack++
			j.SeenAt = time.Time{} // lapsed at once
			return
		}
		j.finish(result, err)
		if j.Failure == nil && !j.Durable { // a call's reply holds whatever its caller asked for
			_ = s.sealJob(j) // which fails only without a key, and then does nothing
		}
	})
}

// guarded keeps a panic in work that runs on its own goroutine from ending the process.
func guarded[T any](ctx context.Context, work func(context.Context) (T, error)) (result T, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = Errorf(http.StatusInternalServerError, "internal", "the call panicked: %v", p).WithHint("This is a bug in Slowlane.")
		}
	}()
	return work(ctx)
}

// AwaitJob waits for a job to finish, passing its progress on to ctx. When
// patience runs out it returns the job as it is; a negative patience has no end.
func (s *Service) AwaitJob(ctx context.Context, id string, patience time.Duration) (*Job, error) {
	var told Progress
	return await(ctx, s, id, patience, func() (*Job, bool, error) {
		j, err := s.Store.Job(ctx, id)
		if err == nil && !CallerOf(ctx).Sees(j.Caller.Owner) {
			err = ErrNoJob(id)
		}
		if err == nil && j.Finished() {
			err = s.unsealJob(j)
		}
		if err != nil {
			return nil, false, err
		}
		if j.Lapsed() && !j.Durable {
			j.finish(nil, Errorf(http.StatusServiceUnavailable, "interrupted", "the server that ran this call stopped; part of it may have happened").
				WithHint("Look at the page before you try again."))
		}
		if j.Progress != told {
			told = j.Progress
			ReportProgress(ctx, told)
		}
		return j, j.Finished(), nil
	})
}
