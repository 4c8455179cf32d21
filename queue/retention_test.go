package queue

import (
	"fmt"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/job"
	"slowlane/farm/session"
	ft "slowlane/internal/farmtest"
)

func TestATeamKeepsOnlyItsNewestSessionsAndAudits(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	finish := func(owner string, n int) {
		r := &session.Record{ID: fmt.Sprint("ses_", owner, n), State: farm.StateEnded, CreatedAt: farm.Now(), Caller: access.Caller{Owner: owner}}
		_, err := store.CreateSession(t.Context(), r, 50)
		ft.Must(t, err)
		j := &job.Record{ID: fmt.Sprint("audit_", owner, n), Durable: true, State: farm.JobRunning, CreatedAt: r.CreatedAt, Caller: r.Caller}
		for _, j.State = range []string{farm.JobRunning, farm.JobDone} {
			_, err = store.writeJob(t.Context(), j, 50)
			ft.Must(t, err)
		}
	}
	finish("quiet", 0)

	// These expire, and their keys are used again.
	finish("busy", -1)
	ft.Must(t, store.redis.Del(t.Context(), keySession+"ses_busy-1", keyJob+"audit_busy-1").Err())
	busy := access.Caller{Owner: "busy"}
	_, err := store.CreateSession(t.Context(), &session.Record{ID: "ses_busy-1", State: farm.StateQueued, CreatedAt: farm.Now(), Caller: busy}, 50)
	ft.Must(t, err)
	_, err = store.writeJob(t.Context(), &job.Record{ID: "audit_busy-1", Durable: true, State: farm.JobRunning, CreatedAt: farm.Now(), Caller: busy}, 50)
	ft.Must(t, err)

	for n := range max(endedOfOwner, job.MaxOwnerJobs) + 1 {
		finish("busy", n)
		finish("", n)
	}
	if oldest, next := store.redis.Exists(t.Context(), keyJob+"audit_0").Val(), store.redis.Exists(t.Context(), keyJob+"audit_1").Val(); oldest != 0 || next != 1 {
		t.Errorf("of the admin's audits, %d of the oldest and %d of the next are kept", oldest, next)
	}
	for name, want := range map[string]int64{"quiet0": 2, "busy-1": 2, "busy0": 0, "busy1": 2} {
		if got := store.redis.Exists(t.Context(), keySession+"ses_"+name, keyJob+"audit_"+name).Val(); got != want {
			t.Errorf("%d records of %s are kept, want %d", got, name, want)
		}
	}
}

func TestTheFarmKeepsItsIDWhenRedisLosesItsData(t *testing.T) {
	url := ft.StartRedis(t).URL
	running, _ := open(t, url)
	want, err := running.FarmID(t.Context())
	ft.Must(t, err)
	ft.Must(t, running.redis.FlushAll(t.Context()).Err())
	ft.Must(t, running.Heartbeat(t.Context(), worker("w", 1), time.Minute))
	later, _ := open(t, url)
	if got, err := later.FarmID(t.Context()); err != nil || got != want {
		t.Errorf("a later worker got %q, %v, want %q", got, err, want)
	}
}
