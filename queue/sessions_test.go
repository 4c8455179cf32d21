package queue

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/ledger"
	"slowlane/farm/session"
	ft "slowlane/internal/farmtest"
)

func TestALongQueueOfOneOwnerHidesNobody(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	services.Sessions.QueueLimit = 600
	ask := func(owner string) (farm.Session, error) {
		return services.Sessions.Open(access.WithCaller(t.Context(), access.Caller{Owner: owner}), noWait, "")
	}
	for i := range 301 {
		if _, err := ask("greedy"); farm.HasCode(err, "queue_full") != (i == 300) {
			t.Fatalf("request %d gave %v, want half of the queue and no more", i, err)
		}
	}
	late, err := ask("late")
	ft.Must(t, err)
	ft.Must(t, store.Heartbeat(t.Context(), worker("w", 2), time.Hour))
	services.Sessions.Admit(t.Context())
	if s, err := services.Sessions.Get(t.Context(), late.ID); err != nil || s.State != farm.StateStarting {
		t.Errorf("the late owner's session is %s, %v", s.State, err)
	}
}

func TestOneCallReadsOnlySoManyOfOtherOwnersSessions(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	var want, got []string
	began := farm.Now()
	for i := range 2100 { // newest first, seven in each millisecond
		r := &session.Record{ID: fmt.Sprintf("ses_%04d", 9999-i), State: farm.StateEnded, EndReason: farm.EndReleased}
		r.CreatedAt, r.Caller.Owner = began.Add(-time.Duration(i/7)*time.Millisecond), "busy"
		if i == 0 || i == 1996 || i == 2000 || i == 2099 {
			r.Caller.Owner, want = "ann", append(want, r.ID)
		}
		_, err := store.CreateSession(t.Context(), r, 50)
		ft.Must(t, err)
	}
	ann, calls := access.WithCaller(t.Context(), access.Caller{Owner: "ann"}), 0
	for req := (farm.ListRequest{State: "all"}); calls == 0 || req.Cursor != "" && calls < 5; calls++ {
		page, err := services.Sessions.List(ann, req)
		ft.Must(t, err)
		for _, s := range page.Sessions {
			got = append(got, s.ID)
		}
		req.Cursor = page.Cursor
		if strings.Contains(page.Cursor, "ses_") {
			t.Errorf("the cursor %s names a session", page.Cursor)
		}
	}
	if calls != 2 || !slices.Equal(got, want) {
		t.Errorf("%d calls gave %v, want 2 and %v", calls, got, want)
	}
}

func TestAGroupThatIsGivenUpLeavesNothing(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	ft.Must(t, store.Heartbeat(t.Context(), worker("w", 3), time.Hour))
	if err := services.Sessions.CheckGroup(t.Context(), noWait, 4); !farm.HasCode(err, "group_too_large") || services.Sessions.CheckGroup(t.Context(), noWait, 3) != nil {
		t.Errorf("four browsers on three slots gave %v", err)
	}
	ctx, giveUp := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, err := services.Sessions.LeaseGroup(ctx, noWait, 3)
		done <- err
	}()
	held := func(n int) error {
		if l, err := store.Ledger(t.Context()); err != nil || len(l.Held) != n || l.Queued > 0 {
			return fmt.Errorf("the ledger is %+v, %w", l, err)
		}
		return nil
	}
	ft.Eventually(t, func() error { return held(3) })
	giveUp()
	if err := <-done; !errors.Is(err, context.Canceled) || held(0) != nil {
		t.Errorf("got %v, and %v", err, held(0))
	}
}

func TestAGroupFailsWhenAMemberEndsBeforeAllAreReady(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	ft.Must(t, store.Heartbeat(t.Context(), worker("w", 3), time.Hour))
	var first sync.Once // becomes ready and expires; the other never starts
	stop, err := store.ServeTickets("w", 1, func(ctx context.Context, id string) {
		first.Do(func() {
			_, _ = store.UpdateSession(ctx, id, func(r *session.Record) bool {
				r.State, r.ExpiresAt = farm.StateReady, farm.Now()
				return true
			})
		})
	})
	ft.Must(t, err)
	defer stop()
	if _, err := services.Sessions.LeaseGroup(t.Context(), noWait, 2); !farm.HasCode(err, "session_ended") || !strings.Contains(err.Error(), farm.EndExpired) {
		t.Errorf("got %v", err)
	}
}

// Sessions of several owners go through every transition, in any order.
func TestTheLeaseStateMachine(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	ctx := t.Context()
	legal := []string{"queued>starting", "starting>queued", "starting>ready", "queued>ended", "starting>ended", "ready>ended"}
	rapid.Check(t, func(rt *rapid.T) {
		ft.Must(t, store.redis.FlushAll(ctx).Err())
		ft.Must(t, store.Heartbeat(ctx, worker("w", 3), time.Hour))
		last, readied := map[string]*session.Record{}, uint64(0)
		var ids []string
		change := func(f func(*session.Record) bool) func(*rapid.T) {
			return func(rt *rapid.T) {
				if len(ids) > 0 {
					r, err := store.UpdateSession(ctx, rapid.SampledFrom(ids).Draw(rt, "id"), f)
					if err == nil {
						_, err = services.Sessions.Settle(ctx, r)
					}
					ft.Must(t, err)
				}
			}
		}
		rt.Repeat(map[string]func(*rapid.T){
			"open": func(rt *rapid.T) {
				caller := rapid.SampledFrom([]access.Caller{{}, {Owner: "a"}, {Owner: "b", Quotas: farm.Quotas{Sessions: 1, Queued: 2}}}).Draw(rt, "caller")
				if s, err := services.Sessions.Open(access.WithCaller(ctx, caller), noWait, ""); err == nil {
					ids = append(ids, s.ID)
				}
			},
			"admit": func(*rapid.T) { services.Sessions.Admit(ctx) },
			"start": change(func(r *session.Record) bool {
				starting := r.State == farm.StateStarting
				r.State, r.ReadyAt, r.ExpiresAt = farm.StateReady, farm.Now(), farm.Now().Add(time.Hour)
				if starting {
					readied++
				}
				return starting
			}),
			"requeue": change(func(r *session.Record) bool {
				starting := r.State == farm.StateStarting
				r.State = farm.StateQueued
				return starting
			}),
			"crash": change(func(r *session.Record) bool {
				live := r.State != farm.StateEnded
				r.State, r.EndReason = farm.StateEnded, farm.EndCrashed
				return live
			}),
			"pass every deadline": change(func(r *session.Record) bool {
				r.StartBy, r.PlacedAt, r.ExpiresAt = time.Unix(1, 0), time.Unix(1, 0), time.Unix(1, 0)
				return true
			}),
			"": func(rt *rapid.T) {
				current, err := store.Ledger(ctx)
				tallies, talliesErr := store.Tallies(ctx)
				ft.Must(t, errors.Join(err, talliesErr))
				ended, lanes, count := map[string]uint64{}, map[string]bool{}, map[string]int{}
				for _, id := range ids {
					r, err := store.Session(ctx, id)
					ft.Must(t, err)
					if was := last[id]; was != nil && (was.State != r.State && !slices.Contains(legal, was.State+">"+r.State) || was.EndReason != "" && was.EndReason != r.EndReason) {
						rt.Fatalf("%s went from %s %s to %s %s", id, was.State, was.EndReason, r.State, r.EndReason)
					}
					is := func(c ledger.Claim) bool { return c.ID == id }
					held := r.State == farm.StateStarting || r.State == farm.StateReady
					if slices.ContainsFunc(current.Held, is) != held || slices.ContainsFunc(current.Waiting, is) != (r.State == farm.StateQueued) {
						rt.Fatalf("%s is %s, and the ledger %+v", id, r.State, current)
					}
					switch last[id] = r; {
					case held:
						count[r.Caller.Owner]++
					case r.State == farm.StateQueued:
						lanes[r.Claim().Lane()] = true
					case store.redis.PTTL(ctx, keySession+id).Val() <= 0 || r.EndReason == "":
						rt.Fatalf("%s has ended as %q, and is kept for ever", id, r.EndReason)
					default:
						ended[r.EndReason]++
					}
				}
				waits := uint64(0)
				for _, n := range tallies.Waits {
					waits += n
				}
				if len(current.Held) > 3 || count["b"] > 1 || store.redis.SCard(ctx, keyLanes).Val() != int64(len(lanes)) || !maps.Equal(ended, tallies.Ended) || waits != readied {
					rt.Fatalf("records: held %v, lanes %v, ended %v, %d readied; tallies: %+v", count, lanes, ended, readied, tallies)
				}
			},
		})
	})
}
