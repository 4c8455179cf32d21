package job_test

import (
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/job"
	ft "slowlane/internal/farmtest"
	"slowlane/internal/simfarm/simtest"
	"slowlane/queue"
)

func TestALongCallBecomesAJob(t *testing.T) {
	jobs := simtest.Idle(t).Jobs
	ctx, endCall := context.WithCancel(t.Context())
	finish := make(chan struct{})
	_, j, err := job.Within(ctx, jobs, "call", time.Millisecond, func(ctx context.Context) (string, error) {
		<-finish
		return "done", ctx.Err()
	})
	if err != nil || j == nil || j.Finished() {
		t.Fatalf("got %+v, %v", j, err)
	}
	endCall()
	close(finish)
	var result string
	if j, err = jobs.Await(t.Context(), j.ID, -1); err != nil || j.Outcome(&result) != nil || result != "done" {
		t.Errorf("got %+v, %v", j, err)
	}
	if _, j, err := job.Within(t.Context(), jobs, "call", time.Hour, func(context.Context) (int, error) { panic("oops") }); j != nil || !farm.HasCode(err, "internal") {
		t.Errorf("a panic gave %v, %v", j, err)
	}
}

func TestCancellingAJobStopsItsWork(t *testing.T) {
	jobs, stopped := simtest.Idle(t).Jobs, make(chan struct{})
	j, err := jobs.StartHere(t.Context(), "job_endless", "endless", nil, func(ctx context.Context) (any, error) {
		<-ctx.Done()
		close(stopped)
		return "too late", nil
	})
	ft.Must(t, err)
	_, err = jobs.Cancel(t.Context(), j.ID)
	ft.Must(t, err)
	<-stopped
	j, err = jobs.Await(t.Context(), j.ID, -1)
	ft.Must(t, err)
	simtest.Refused(t, j.Outcome(new(string)), farm.CodeCancelled)
}

// alarm is a log that tells of its first line.
type alarm func()

func (a alarm) Write(line []byte) (int, error) {
	a()
	return len(line), nil
}

func TestAnOutcomeOutlastsARestartOfRedis(t *testing.T) {
	t.Parallel()
	redis, failed := ft.StartRedis(t), make(chan struct{})
	store, err := queue.Open(t.Context(), redis.URL, slog.New(slog.DiscardHandler))
	ft.Must(t, err)
	defer store.Close()
	jobs := &job.Manager{Store: store, Logger: slog.New(slog.NewTextHandler(alarm(sync.OnceFunc(func() { close(failed) })), nil)), QueueLimit: 1}
	j, err := jobs.Submit(t.Context(), "audit", "", "request", false)
	ft.Must(t, err)
	var running sync.WaitGroup
	running.Go(func() {
		_ = jobs.Run(t.Context(), j.ID, map[string]job.Func{"audit": func(context.Context, *job.Record) (any, error) {
			redis.Kill()
			return "measured", nil
		}})
	})
	<-failed
	redis.Restart()
	running.Wait()
	var result string
	if j, err = store.Job(t.Context(), j.ID); err != nil || !j.Finished() || j.Outcome(&result) != nil || result != "measured" {
		t.Errorf("got %+v, %v", j, err)
	}
}

func TestASecretRequestIsStoredSealedAndRunInClear(t *testing.T) {
	jobs, ann := simtest.Idle(t).Jobs, simtest.As(t, "ann")
	j, err := jobs.Submit(ann, "greet", "", "madeUpPassword", true)
	ft.Must(t, err)
	if stored, err := jobs.Store.Job(ann, j.ID); err != nil || stored.Request != nil || stored.Sealed == nil {
		t.Errorf("it is stored as %+v, %v", stored, err)
	}
	var got string
	ft.Must(t, jobs.Run(t.Context(), j.ID, map[string]job.Func{"greet": func(ctx context.Context, j *job.Record) (any, error) {
		got = access.CallerOf(ctx).Owner + " " + string(j.Request)
		return "done", nil
	}}))
	if got != `ann "madeUpPassword"` {
		t.Errorf("it ran as %s", got)
	}
	_, err = jobs.Await(simtest.As(t, "bob"), j.ID, 0)
	simtest.Refused(t, err, farm.CodeJobNotFound)
}

func TestAJobOfAnUnknownKindFailsAndDoesNotWait(t *testing.T) {
	jobs := simtest.Idle(t).Jobs
	j, err := jobs.Submit(t.Context(), "newer", "", nil, false)
	ft.Must(t, err)
	ft.Must(t, jobs.Run(t.Context(), j.ID, nil))
	j, err = jobs.Await(t.Context(), j.ID, 0)
	ft.Must(t, err)
	simtest.Refused(t, j.Outcome(nil), farm.CodeJobLost)
}
