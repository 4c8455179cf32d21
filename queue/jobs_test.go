package queue

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"slowlane/farm"
	ft "slowlane/internal/farmtest"
)

func TestAKeyedCallRunsOnceThoughItsFirstCallerGivesUp(t *testing.T) {
	url := ft.StartRedis(t).URL
	_, first := open(t, url)
	_, second := open(t, url)
	var runs atomic.Int32
	ctx, giveUp := context.WithCancel(t.Context())
	gaveUp := make(chan struct{})
	click := func(ctx context.Context) (int32, error) {
		giveUp()
		<-gaveUp
		return runs.Add(1), ctx.Err()
	}
	if _, err := farm.Once(ctx, first, "session", "key", "click", click); err == nil {
		t.Fatal("the caller that gave up got an answer")
	}
	close(gaveUp)
	if got, err := farm.Once(t.Context(), second, "session", "key", "click", click); got != 1 || err != nil || runs.Load() != 1 {
		t.Errorf("got %d, %v after %d runs", got, err, runs.Load())
	}
	if _, err := farm.Once(t.Context(), second, "session", "key", "another request", click); !farm.HasCode(err, "key_reused") {
		t.Errorf("another request under the key gave %v", err)
	}
	if got, _ := farm.Once(t.Context(), second, "another session", "key", "click", click); got != 2 {
		t.Error("a key reached into another session")
	}
}

func TestALongCallBecomesAJob(t *testing.T) {
	_, service := open(t, ft.StartRedis(t).URL)
	ctx, endCall := context.WithCancel(t.Context())
	finish := make(chan struct{})
	_, job, err := farm.Within(ctx, service, "call", time.Millisecond, func(ctx context.Context) (string, error) {
		<-finish
		return "done", ctx.Err()
	})
	if err != nil || job == nil || job.Finished() {
		t.Fatalf("got %+v, %v", job, err)
	}
	endCall()
	close(finish)
	var result string
	if job, err = service.AwaitJob(t.Context(), job.ID, -1); err != nil || job.Outcome(&result) != nil || result != "done" {
		t.Errorf("got %+v, %v", job, err)
	}
	if _, job, err := farm.Within(t.Context(), service, "call", time.Hour, func(context.Context) (int, error) { panic("oops") }); job != nil || !farm.HasCode(err, "internal") {
		t.Errorf("a panic gave %v, %v", job, err)
	}
}

func TestADurableJobPassesToAnotherWorker(t *testing.T) {
	store, service := open(t, ft.StartRedis(t).URL)
	serve := func(work farm.JobFunc) func() {
		stop, err := store.ServeJobs(t.Context(), 1, func(ctx context.Context, id string) {
			_ = service.RunJob(ctx, id, map[string]farm.JobFunc{"sum": work})
		})
		ft.Must(t, err)
		return stop
	}
	job, err := service.Submit(t.Context(), "sum", "key", 21)
	ft.Must(t, err)
	if again, err := service.Submit(t.Context(), "sum", "key", 21); err != nil || again.ID != job.ID {
		t.Fatalf("the same key gave %+v, %v", again, err)
	}
	started := make(chan struct{})
	stop := serve(func(ctx context.Context, _ *farm.Job) (any, error) {
		close(started)
		<-ctx.Done()
		return nil, ctx.Err()
	})
	<-started
	stop()

	defer serve(func(_ context.Context, j *farm.Job) (any, error) { return string(j.Request) + " twice", nil })()
	ft.Must(t, store.ReviveJobs(t.Context()))
	var result string
	if job, err = service.AwaitJob(t.Context(), job.ID, ft.Patience); err != nil || job.Outcome(&result) != nil || result != "21 twice" || job.Attempts != 2 {
		t.Errorf("got %+v, %v", job, err)
	}
}

func TestAJobWhoseTicketIsLostGetsOneSpare(t *testing.T) {
	store, service := open(t, ft.StartRedis(t).URL)
	taken := make(chan string, 8)
	stop, err := store.ServeJobs(t.Context(), 1, func(ctx context.Context, id string) {
		taken <- id
		<-ctx.Done() // as a worker that died with the ticket
	})
	ft.Must(t, err)
	defer stop()
	job, err := service.Submit(t.Context(), "sum", "", 1)
	ft.Must(t, err)
	<-taken
	for range 5 {
		ft.Must(t, store.ReviveJobs(t.Context()))
	}
	next, err := service.Submit(t.Context(), "sum", "", 2)
	ft.Must(t, err)

	stopOther, err := store.ServeJobs(t.Context(), 1, func(_ context.Context, id string) { taken <- id })
	ft.Must(t, err)
	defer stopOther()
	if first := <-taken; first != job.ID {
		t.Fatalf("the other worker began with %s, want the spare of %s", first, job.ID)
	}
	if second := <-taken; second != next.ID {
		t.Errorf("after the spare came %s, want %s", second, next.ID)
	}
}

func TestAWorkerThatDrainsFinishesItsJobAndLeavesTheNext(t *testing.T) {
	store, service := open(t, ft.StartRedis(t).URL)
	taking, drain := context.WithCancel(t.Context())
	taken, finish := make(chan string, 2), make(chan struct{})
	stop, err := store.ServeJobs(taking, 1, func(ctx context.Context, id string) {
		taken <- id
		if <-finish; ctx.Err() != nil {
			t.Error("its job was cancelled")
		}
	})
	ft.Must(t, err)
	defer stop()
	defer close(finish)
	_, err = service.Submit(t.Context(), "sum", "", 1)
	ft.Must(t, err)
	<-taken
	drain()
	next, err := service.Submit(t.Context(), "sum", "", 2)
	ft.Must(t, err)
	finish <- struct{}{}
	time.Sleep(300 * time.Millisecond) // in which it must not take that one
	stopOther, err := store.ServeJobs(t.Context(), 1, func(_ context.Context, id string) { taken <- "other: " + id })
	ft.Must(t, err)
	defer stopOther()
	if got := <-taken; got != "other: "+next.ID {
		t.Errorf("the next was taken as %q", got)
	}
}

func TestARolloutDoesNotUseUpAJobsTries(t *testing.T) {
	_, service := open(t, ft.StartRedis(t).URL)
	job, err := service.Submit(t.Context(), "sum", "", 21)
	ft.Must(t, err)
	for range 5 {
		ctx, stop := context.WithCancel(t.Context())
		ft.Must(t, service.RunJob(ctx, job.ID, map[string]farm.JobFunc{"sum": func(ctx context.Context, _ *farm.Job) (any, error) {
			stop()
			return nil, ctx.Err()
		}}))
		stop()
	}
	ft.Must(t, service.RunJob(t.Context(), job.ID, map[string]farm.JobFunc{"sum": func(context.Context, *farm.Job) (any, error) { return 42, nil }}))
	if job, err = service.AwaitJob(t.Context(), job.ID, 0); err != nil || job.State != farm.JobDone {
		t.Errorf("got %+v, %v", job, err)
	}
}
