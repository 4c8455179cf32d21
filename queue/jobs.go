package queue

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/job"
)

const (
	keyOwnerJobs  = "slowlane:jobs:"  // + owner: its durable jobs that have not finished, by age
	keyOwnerCalls = "slowlane:calls:" // + owner: its other jobs, by age
	keyOwnerDone  = "slowlane:done:"  // + owner: its newest finished durable jobs
	// Further answers of job.lua.
	ownerFull, callsFull = 3, 4
	// jobsAtOnce is the most jobs of one owner that have a ticket, unless its quota of sessions says otherwise.
	jobsAtOnce = 4
)

var (
	//go:embed job.lua
	jobLua    string
	jobScript = redis.NewScript(jobLua)
)

func (s *Store) writeJob(ctx context.Context, j *job.Record, limit int) (int, error) {
	j.Rev++
	data, err := json.Marshal(j)
	if err != nil {
		return 0, err
	}
	retention := job.CallRetention
	if j.Durable {
		retention = job.Retention
	}
	owner := j.Caller.Owner
	outcome, err := jobScript.Run(ctx, s.redis, []string{keyJob + j.ID, keyJobs, keyOwnerJobs + owner, keyOwnerCalls + owner, keyOwnerDone + owner},
		j.ID, j.Rev-1, data, j.Durable && !j.Finished(), limit, int(retention.Seconds()), channelOf(j.ID), j.Caller.Quotas.Queued, j.CreatedAt.UnixMicro(),
		job.MaxOwnerCalls, job.MaxOwnerJobs, keyJob).Int()
	return outcome, s.failed(ctx, err)
}

// CreateJob implements job.Store.
func (s *Store) CreateJob(ctx context.Context, j *job.Record, limit int) (*job.Record, bool, error) {
	if err := s.admitting(ctx); err != nil {
		return nil, false, err
	}
	switch outcome, err := s.writeJob(ctx, j, limit); {
	case err != nil:
		return nil, false, err
	case outcome == conflict:
		j, err = s.Job(ctx, j.ID)
		return j, false, err
	case outcome == full:
		return nil, false, errFull("jobs", limit)
	case outcome == ownerFull:
		return nil, false, farm.Errorf(http.StatusTooManyRequests, farm.CodeQueueFull, "%s has %d unfinished jobs already", j.Caller.Owner, j.Caller.Quotas.Queued).
			WithHint("Try again when some have finished, or ask the admin for a token with a higher --queued.")
	case outcome == callsFull:
		return nil, false, farm.Errorf(http.StatusTooManyRequests, farm.CodeTooManyCalls, "the replies of %d keyed or long calls of %s are being kept", job.MaxOwnerCalls, cmp.Or(j.Caller.Owner, farm.AdminName)).
			WithHint("Each is kept for 30 minutes. Try again later, or send fewer calls with a key.")
	case j.Durable:
		// The job is stored; ReviveJobs sends its ticket if this does not.
		_ = s.offerJob(ctx, j)
	}
	return j, true, nil
}

// Job implements job.Store.
func (s *Store) Job(ctx context.Context, id string) (*job.Record, error) {
	var j job.Record
	if err := s.read(ctx, keyJob+id, job.Format, &j, job.ErrNotFound(id)); err != nil {
		return nil, err
	}
	return &j, nil
}

// keepDigest does not bring back a job that has expired.
var keepDigest = redis.NewScript(`
if redis.call("EXISTS", KEYS[1]) == 1 then redis.call("HSET", KEYS[1], unpack(ARGV)) end
return 0`)

// KeepJobDigest implements job.Store.
func (s *Store) KeepJobDigest(ctx context.Context, id string, digest []byte) error {
	return s.failed(ctx, keepDigest.Run(ctx, s.redis, []string{keyJob + id}, "digest", digest, "digest_by", farm.Version).Err())
}

// JobDigest implements job.Store.
func (s *Store) JobDigest(ctx context.Context, id string) ([]byte, error) {
	fields, err := s.redis.HMGet(ctx, keyJob+id, "digest", "digest_by").Result()
	if err != nil || fields[1] != farm.Version {
		return nil, s.failed(ctx, err)
	}
	digest, _ := fields[0].(string)
	return []byte(digest), nil
}

// OpenJobs implements job.Store.
func (s *Store) OpenJobs(ctx context.Context, owner string) ([]string, error) {
	ids, err := s.redis.ZRange(ctx, keyOwnerJobs+owner, 0, -1).Result()
	return ids, s.failed(ctx, err)
}

// UpdateJob implements job.Store.
func (s *Store) UpdateJob(ctx context.Context, id string, change func(*job.Record) bool) (*job.Record, error) {
	j, err := update(
		func() (*job.Record, error) { return s.Job(ctx, id) }, change,
		func(j *job.Record) (int, error) { return s.writeJob(ctx, j, 0) })
	if err == nil && j.Durable && j.Finished() && j.Caller.Owner != "" {
		_ = s.offerNextJobs(ctx, j.Caller) // or else ReviveJobs does
	}
	return j, err
}

func turnsOf(c access.Caller) int64 { return int64(cmp.Or(c.Quotas.Sessions, jobsAtOnce)) }

// offerJob sends j's ticket if it is among its owner's oldest. Tickets are served
// in order, so one owner's long line would otherwise stand before everyone else.
func (s *Store) offerJob(ctx context.Context, j *job.Record) error {
	if j.Caller.Owner != "" {
		// Jobs that are past their retention hold no turn.
		since := strconv.FormatInt(time.Now().Add(-job.Retention).UnixMicro(), 10)
		ahead, err := s.redis.ZCount(ctx, keyOwnerJobs+j.Caller.Owner, since, "("+strconv.FormatInt(j.CreatedAt.UnixMicro(), 10)).Result()
		if err != nil || ahead >= turnsOf(j.Caller) {
			return s.failed(ctx, err)
		}
	}
	return s.sendJobTicket(ctx, j)
}

// offerNextJobs sends the tickets of an owner's jobs whose turn has come.
func (s *Store) offerNextJobs(ctx context.Context, c access.Caller) error {
	ids, err := s.redis.ZRange(ctx, keyOwnerJobs+c.Owner, 0, turnsOf(c)-1).Result()
	for _, id := range ids {
		switch j, readErr := s.Job(ctx, id); {
		case farm.HasCode(readErr, farm.CodeJobNotFound): // past its retention
			err = cmp.Or(err, s.redis.ZRem(ctx, keyOwnerJobs+c.Owner, id).Err())
		case readErr == nil && j.State == farm.JobQueued:
			err = cmp.Or(err, s.offerJob(ctx, j))
		}
	}
	return err
}

// ReviveJobs sends a ticket for each durable job that nobody runs and that has
// none. asynq would take minutes to notice a dead worker.
func (s *Store) ReviveJobs(ctx context.Context) error {
	ids, err := s.redis.SMembers(ctx, keyJobs).Result()
	if err != nil {
		return s.failed(ctx, err)
	}
	for _, id := range ids {
		j, err := s.Job(ctx, id)
		switch {
		case farm.HasCode(err, farm.CodeJobNotFound):
			err = s.failed(ctx, s.redis.SRem(ctx, keyJobs, id).Err())
		case err == nil && (j.State == farm.JobQueued || j.Lapsed()):
			err = s.offerJob(ctx, j)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
