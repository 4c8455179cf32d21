package queue

import (
	"context"
	_ "embed"
	"encoding/json"
	"net/http"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
)

var (
	//go:embed job.lua
	jobLua    string
	jobScript = redis.NewScript(jobLua)
)

func (s *Store) writeJob(ctx context.Context, j *farm.Job, limit int) (int, error) {
	j.Rev++
	data, err := json.Marshal(j)
	if err != nil {
		return 0, err
	}
	retention := farm.CallRetention
	if j.Durable {
		retention = farm.JobRetention
	}
	outcome, err := jobScript.Run(ctx, s.redis, []string{keyJob + j.ID, keyJobs},
		j.ID, j.Rev-1, data, j.Durable && !j.Finished(), limit, int(retention.Seconds()), keyChanges).Int()
	return outcome, s.failed(ctx, err)
}

// CreateJob implements farm.JobStore.
func (s *Store) CreateJob(ctx context.Context, j *farm.Job, limit int) (*farm.Job, bool, error) {
	switch outcome, err := s.writeJob(ctx, j, limit); {
	case err != nil:
		return nil, false, err
	case outcome == conflict:
		j, err = s.Job(ctx, j.ID)
		return j, false, err
	case outcome == full:
		return nil, false, errFull("jobs", limit)
	case j.Durable:
		// The job is stored; ReviveJobs sends its ticket if this does not.
		_ = s.sendJobTicket(ctx, j)
	}
	return j, true, nil
}

// Job implements farm.JobStore.
func (s *Store) Job(ctx context.Context, id string) (*farm.Job, error) {
	var j farm.Job
	missing := farm.Errorf(http.StatusNotFound, "job_not_found", "there is no job %.80q", id).
		WithHint("Check the id. Audits are kept for 7 days, and the replies to long calls for 30 minutes.")
	if err := s.read(ctx, keyJob+id, farm.JobFormat, &j, missing); err != nil {
		return nil, err
	}
	return &j, nil
}

// UpdateJob implements farm.JobStore.
func (s *Store) UpdateJob(ctx context.Context, id string, change func(*farm.Job) bool) (*farm.Job, error) {
	return update(
		func() (*farm.Job, error) { return s.Job(ctx, id) }, change,
		func(j *farm.Job) (int, error) { return s.writeJob(ctx, j, 0) })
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
		case farm.HasCode(err, "job_not_found"):
			err = s.failed(ctx, s.redis.SRem(ctx, keyJobs, id).Err())
		case err == nil && (j.State == farm.JobQueued || j.Lapsed()):
			err = s.sendJobTicket(ctx, j)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
