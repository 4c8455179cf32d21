package queue

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/job"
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
	if _, err := job.Once(ctx, first.Jobs, "session", "key", "click", click); err == nil {
		t.Fatal("the caller that gave up got an answer")
	}
	close(gaveUp)
	if got, err := job.Once(t.Context(), second.Jobs, "session", "key", "click", click); got != 1 || err != nil || runs.Load() != 1 {
		t.Errorf("got %d, %v after %d runs", got, err, runs.Load())
	}
	if _, err := job.Once(t.Context(), second.Jobs, "session", "key", "another request", click); !farm.HasCode(err, "key_reused") {
		t.Errorf("another request under the key gave %v", err)
	}
	if got, _ := job.Once(t.Context(), second.Jobs, "another session", "key", "click", click); got != 2 {
		t.Error("a key reached into another session")
	}
}

func TestADurableJobPassesToAnotherWorker(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	serve := func(work job.Func) func() {
		stop, err := store.ServeJobs(t.Context(), 1, func(ctx context.Context, id string) {
			_ = services.Jobs.Run(ctx, id, map[string]job.Func{"sum": work})
		})
		ft.Must(t, err)
		return stop
	}
	asked, err := services.Jobs.Submit(t.Context(), "sum", "key", 21, false)
	ft.Must(t, err)
	if again, err := services.Jobs.Submit(t.Context(), "sum", "key", 21, false); err != nil || again.ID != asked.ID {
		t.Fatalf("the same key gave %+v, %v", again, err)
	}
	started := make(chan struct{})
	stop := serve(func(ctx context.Context, _ *job.Record) (any, error) {
		close(started)
		<-ctx.Done()
		return nil, ctx.Err()
	})
	<-started
	stop()

	defer serve(func(_ context.Context, j *job.Record) (any, error) { return string(j.Request) + " twice", nil })()
	ft.Must(t, store.ReviveJobs(t.Context()))
	var result string
	if asked, err = services.Jobs.Await(t.Context(), asked.ID, ft.Patience); err != nil || asked.Outcome(&result) != nil || result != "21 twice" || asked.Attempts != 2 {
		t.Errorf("got %+v, %v", asked, err)
	}
}

func TestAJobWhoseTicketIsLostGetsOneSpare(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	taken := make(chan string, 8)
	stop, err := store.ServeJobs(t.Context(), 1, func(ctx context.Context, id string) {
		taken <- id
		<-ctx.Done() // as a worker that died with the ticket
	})
	ft.Must(t, err)
	defer stop()
	asked, err := services.Jobs.Submit(t.Context(), "sum", "", 1, false)
	ft.Must(t, err)
	<-taken
	for range 5 {
		ft.Must(t, store.ReviveJobs(t.Context()))
	}
	next, err := services.Jobs.Submit(t.Context(), "sum", "", 2, false)
	ft.Must(t, err)

	stopOther, err := store.ServeJobs(t.Context(), 1, func(_ context.Context, id string) { taken <- id })
	ft.Must(t, err)
	defer stopOther()
	if first := <-taken; first != asked.ID {
		t.Fatalf("the other worker began with %s, want the spare of %s", first, asked.ID)
	}
	if second := <-taken; second != next.ID {
		t.Errorf("after the spare came %s, want %s", second, next.ID)
	}
}

func TestAWorkerThatDrainsFinishesItsJobAndLeavesTheNext(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	taking, drain := context.WithCancel(t.Context())
	taken, finish := make(chan string, 2), make(chan struct{})
	stop, err := store.ServeJobs(taking, 1, func(ctx context.Context, id string) {
		taken <- id
		<-finish
		if ctx.Err() != nil {
			t.Error("its job was cancelled")
		}
	})
	ft.Must(t, err)
	defer stop()
	defer close(finish)
	_, err = services.Jobs.Submit(t.Context(), "sum", "", 1, false)
	ft.Must(t, err)
	<-taken
	drain()
	next, err := services.Jobs.Submit(t.Context(), "sum", "", 2, false)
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
	_, services := open(t, ft.StartRedis(t).URL)
	asked, err := services.Jobs.Submit(t.Context(), "sum", "", 21, false)
	ft.Must(t, err)
	for range 5 {
		ctx, stop := context.WithCancel(t.Context())
		ft.Must(t, services.Jobs.Run(ctx, asked.ID, map[string]job.Func{"sum": func(ctx context.Context, _ *job.Record) (any, error) {
			stop()
			return nil, ctx.Err()
		}}))
		stop()
	}
	ft.Must(t, services.Jobs.Run(t.Context(), asked.ID, map[string]job.Func{"sum": func(context.Context, *job.Record) (any, error) { return 42, nil }}))
	if asked, err = services.Jobs.Await(t.Context(), asked.ID, 0); err != nil || asked.State != farm.JobDone {
		t.Errorf("got %+v, %v", asked, err)
	}
}
