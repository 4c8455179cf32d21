package session

import (
	"errors"
	"reflect"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/ledger"
)

func TestNoOrderOfEventsMakesAnIllegalTransition(t *testing.T) {
	legal := []string{"queued>starting", "starting>queued", "starting>ready", "queued>ended", "starting>ended", "ready>ended"}
	rapid.Check(t, func(t *rapid.T) {
		r := &Record{State: farm.StateQueued, StartBy: time.Now().Add(time.Hour), Request: farm.OpenRequest{TTLS: new(60.0)}}
		// while runs an event as its caller does: only in one state, or for "" in any.
		while := func(state string, event func(*rapid.T)) func(*rapid.T) {
			return func(t *rapid.T) {
				before := *r
				if state == "" || r.State == state {
					event(t)
				}
				if r.State != before.State && !slices.Contains(legal, before.State+">"+r.State) {
					t.Fatalf("it went from %s to %s", before.State, r.State)
				}
				if before.State == farm.StateEnded && !reflect.DeepEqual(before, *r) {
					t.Fatalf("an ended session changed from %+v to %+v", before, *r)
				}
			}
		}
		reasons := rapid.SampledFrom([]string{farm.EndLost, farm.EndIdle, farm.EndReleased})
		t.Repeat(map[string]func(*rapid.T){
			"place": while(farm.StateQueued, func(*rapid.T) {
				r.Place(ledger.Placement{Worker: farm.WorkerInfo{ID: "first", Backend: "here"}, Share: 1})
			}),
			"start":           while(farm.StateStarting, func(*rapid.T) { r.markReady(agent.Ref{ID: "agt"}, agent.LeaseReply{}, 0) }),
			"fail to start":   while(farm.StateStarting, func(*rapid.T) { r.failStart(errors.New("no Chrome")) }),
			"hand back":       while(farm.StateStarting, func(*rapid.T) { r.requeue() }),
			"wait for room":   while(farm.StateStarting, func(*rapid.T) { r.waitForRoom() }),
			"pass a deadline": while(farm.StateReady, func(*rapid.T) { r.ExpiresAt = time.Now().Add(-time.Minute) }),
			"lose the worker": while("", func(t *rapid.T) {
				r.passTo(farm.WorkerInfo{ID: "heir", Backend: rapid.SampledFrom([]string{"here", "elsewhere"}).Draw(t, "backend")})
			}),
			"learn": while("", func(t *rapid.T) {
				if r.Agent.ID != "" {
					r.learn(agent.Status{Seq: rapid.Int64Range(0, 9).Draw(t, "seq")})
				}
			}),
			"extend":     while("", func(*rapid.T) { _ = r.extend(time.Minute, 3*time.Minute) }),
			"lease ends": while("", func(t *rapid.T) { r.endWithLease(reasons.Draw(t, "reason"), &farm.Error{}) }),
			"unwatched":  while("", func(t *rapid.T) { r.endUnwatched(reasons.Draw(t, "reason")) }),
			"settle":     while("", func(*rapid.T) { r.endIfOverdue() }),
			"": func(t *rapid.T) {
				holdsRoom := r.Worker != "" || r.Share > 0
				switch {
				case r.State == farm.StateQueued && holdsRoom,
					r.State == farm.StateReady && (r.Agent.ID == "" || r.ExpiresAt.Sub(r.ReadyAt) > 3*time.Minute),
					(r.State == farm.StateEnded) != (r.EndReason != ""),
					r.Attempts > maxAttempts:
					t.Fatalf("the record is %+v", r)
				}
			},
		})
	})
}

func TestWhyASessionEndsWithItsLease(t *testing.T) {
	evicted := &farm.Error{Code: farm.CodeEvicted}
	for name, c := range map[string]struct {
		left         time.Duration
		reason, want string
		fate         *farm.Error
	}{
		"it goes on":                   {left: time.Hour},
		"its agent says why":           {left: time.Hour, reason: farm.EndIdle, want: farm.EndIdle},
		"it left on time, unheard":     {reason: farm.EndLost, want: farm.EndExpired},
		"the cluster took it":          {left: time.Hour, reason: farm.EndShutdown, fate: evicted, want: farm.EndLost},
		"it is past its deadline only": {left: -time.Minute, want: farm.EndExpired},
	} {
		r := Record{State: farm.StateReady, ExpiresAt: time.Now().Add(c.left)}
		changed := r.endWithLease(c.reason, c.fate)
		if r.EndReason != c.want || changed != (c.want != "") || r.Failure != c.fate {
			t.Errorf("%s: it ended with %q and %v, want %q", name, r.EndReason, r.Failure, c.want)
		}
	}
}
