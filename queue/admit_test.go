package queue

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/ledger"
	"slowlane/farm/service"
	"slowlane/farm/session"
	ft "slowlane/internal/farmtest"
)

func byID(claims []ledger.Claim) []ledger.Claim {
	return slices.SortedFunc(slices.Values(claims), func(a, b ledger.Claim) int { return strings.Compare(a.ID, b.ID) })
}

// Two processes take turns at placing, while sessions and workers change.
func TestAFollowedLedgerIsTheWholeOne(t *testing.T) {
	url, ctx := ft.StartRedis(t).URL, t.Context()
	first, firstFarm := open(t, url)
	second, secondFarm := open(t, url)
	rapid.Check(t, func(rt *rapid.T) {
		ft.Must(t, first.redis.FlushAll(ctx).Err())
		ids, workers := []string{"none"}, rapid.SampledFrom([]string{"a", "b"})
		retired := map[string]bool{}
		change := func(f func(*session.Record)) func(*rapid.T) {
			return func(rt *rapid.T) {
				_, _ = second.UpdateSession(ctx, rapid.SampledFrom(ids).Draw(rt, "id"), func(r *session.Record) bool {
					held := r.State == farm.StateStarting
					f(r)
					return held
				})
			}
		}
		rt.Repeat(map[string]func(*rapid.T){
			"open": func(rt *rapid.T) {
				if s, err := rapid.SampledFrom([]*service.Farm{firstFarm, firstFarm, secondFarm}).Draw(rt, "process").Sessions.Open(ctx, noWait, ""); err == nil {
					ids = append(ids, s.ID)
				}
			},
			"beat": func(rt *rapid.T) {
				ft.Must(t, second.Heartbeat(ctx, worker(workers.Draw(rt, "worker"), rapid.IntRange(0, 4).Draw(rt, "slots")), time.Hour))
			},
			"retire": func(rt *rapid.T) {
				id := workers.Draw(rt, "worker")
				retired[id] = true
				ft.Must(t, second.Retire(ctx, id))
			},
			"end":     change(func(r *session.Record) { r.State, r.EndReason = farm.StateEnded, farm.EndCrashed }),
			"requeue": change(func(r *session.Record) { r.State = farm.StateQueued }),
			"grow":    change(func(r *session.Record) { r.Share++ }),
			"move":    change(func(r *session.Record) { r.Worker = "b" }),
			"compare": func(rt *rapid.T) {
				whole, err := first.Ledger(ctx)
				ft.Must(t, err)
				followed, err := first.LedgerToAdmit(ctx)
				ft.Must(t, err)
				if whole.Held, followed.Held = byID(whole.Held), byID(followed.Held); !reflect.DeepEqual(whole, followed) {
					rt.Fatalf("the whole ledger is\n%+v\nand the followed one\n%+v", whole, followed)
				}
				for _, id := range []string{"a", "b"} {
					if _, _, own, err := first.Duties(ctx, worker(id, 1), time.Hour); err != nil || !retired[id] && len(own) != whole.Leased(id) {
						rt.Fatalf("%s is told of %v, %v, and the ledger has %+v", id, own, err, whole.Held)
					}
				}
			},
		})
	})
}

func TestAStalePassPlacesNothing(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	var placements []ledger.Placement
	for range 3 {
		s, err := services.Sessions.Open(t.Context(), noWait, "")
		ft.Must(t, err)
		placements = append(placements, ledger.Placement{SessionID: s.ID, Worker: worker("w", 1)})
	}
	rival, err := store.Place(t.Context(), 0, placements[:1])
	ft.Must(t, err)
	if stale, err := store.Place(t.Context(), 0, placements[1:]); rival != 1 || stale != 0 || err != nil {
		t.Errorf("the first pass placed %d, and the stale one %d, %v", rival, stale, err)
	}
}

func startWorkers(t *testing.T, store *Store, n, slots int) {
	for i := range n {
		w := worker(fmt.Sprint("w", i), slots)
		w.Host = w.ID
		ft.Must(t, store.Heartbeat(t.Context(), w, time.Hour))
	}
}

func awaitState(t *testing.T, store *Store, id, state string) {
	t.Helper()
	ft.Eventually(t, func() error {
		r, err := store.Session(t.Context(), id)
		if err == nil && r.State != state {
			return fmt.Errorf("it is %s", r.State)
		}
		return err
	})
}

func TestPlacingOnALargeFarmDoesNotReadAllWorkersEachTime(t *testing.T) {
	url := ft.StartRedis(t).URL
	store, first := open(t, url)
	_, second := open(t, url)
	startWorkers(t, store, 2000, 1)
	before := bytesSent(t, store)
	_, err := store.Ledger(t.Context())
	ft.Must(t, err)
	whole := bytesSent(t, store) - before

	const sessions = 40
	before, began := bytesSent(t, store), time.Now()
	for i := range sessions {
		s, err := []*service.Farm{first, second}[i%2].Sessions.Open(t.Context(), noWait, "")
		ft.Must(t, err)
		awaitState(t, store, s.ID, farm.StateStarting)
	}
	if reads := (bytesSent(t, store) - before) / whole; reads > sessions/4+int(time.Since(began)/newsFor) {
		t.Errorf("%d sessions cost as much as %d reads of the ledger", sessions, reads)
	}
}

func TestALargeFarmSaysWhatASessionWaitsForAndOutlivesItsAdmitter(t *testing.T) {
	url, ctx := ft.StartRedis(t).URL, t.Context()
	store, second := open(t, url)
	first := service.New(service.Config{Store: store})
	startWorkers(t, store, session.LargeFarm, 0)
	s, err := first.Sessions.Open(ctx, noWait, "")
	ft.Must(t, err)
	if s, err := second.Sessions.Get(ctx, s.ID); err != nil || s.WaitingFor != "a free slot" {
		t.Errorf("it waits for %q, %v", s.WaitingFor, err)
	}
	first.Close()
	if store.redis.Exists(ctx, keyAdmitting).Val() != 0 {
		t.Error("the admitter did not resign")
	}
	startWorkers(t, store, 1, 1)
	second.Sessions.Admit(ctx)
	awaitState(t, store, s.ID, farm.StateStarting)
}

func TestEachDutyHasOneWorkerUntilItLeaves(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	check := func(id, backend string, farmWanted, backendWanted bool) {
		t.Helper()
		w := farm.WorkerInfo{ID: id, Backend: backend}
		ft.Must(t, store.Heartbeat(t.Context(), w, time.Hour))
		if forFarm, forBackend, _, err := store.Duties(t.Context(), w, time.Hour); err != nil || forFarm != farmWanted || forBackend != backendWanted {
			t.Errorf("%s keeps the farm: %v, and its back end: %v; %v", id, forFarm, forBackend, err)
		}
	}
	check("a", "here", true, true)
	check("b", "here", false, false)
	check("c", "there", false, true)
	check("a", "here", true, true)
	ft.Must(t, store.Retire(t.Context(), "a"))
	check("b", "here", true, true)
}
