package queue

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"pgregory.net/rapid"

	"slowlane/farm"
	"slowlane/farm/ledger"
	"slowlane/farm/service"
	"slowlane/farm/session"
	ft "slowlane/internal/farmtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func open(t *testing.T, url string) (*Store, *service.Farm) {
	store, err := Open(t.Context(), url, slog.Default())
	ft.Must(t, err)
	services := service.New(service.Config{Store: store, QueueLimit: 50})
	t.Cleanup(func() {
		services.Close()
		ft.Must(t, store.Close())
	})
	return store, services
}

var noWait = farm.OpenRequest{WaitS: new(0.0)}

func worker(id string, slots int) farm.WorkerInfo {
	return farm.WorkerInfo{ID: id, Host: "host", Cores: 2, Slots: slots}
}

func TestConcurrentUpdatesAreAllKept(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	s, err := services.Sessions.Open(t.Context(), noWait, "")
	ft.Must(t, err)
	var writers sync.WaitGroup
	for range 20 {
		writers.Go(func() {
			if _, err := store.UpdateSession(t.Context(), s.ID, func(r *session.Record) bool { r.Attempts++; return true }); err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	if r, err := store.Session(t.Context(), s.ID); err != nil || r.Attempts != 20 {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestReplicasNeverOverfillAWorkerOrTheQueue(t *testing.T) {
	url := ft.StartRedis(t).URL
	store, first := open(t, url)
	_, second := open(t, url)
	ft.Must(t, store.Heartbeat(t.Context(), worker("w", 3), time.Hour))
	var refused atomic.Int32
	var callers sync.WaitGroup
	for i := range 100 {
		callers.Go(func() {
			if _, err := []*service.Farm{first, second}[i%2].Sessions.Open(t.Context(), noWait, ""); farm.HasCode(err, "queue_full") {
				refused.Add(1)
			} else if err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	var ledger ledger.Ledger
	ft.Eventually(t, func() (err error) { // The last pass of admission may still run.
		if ledger, err = store.Ledger(t.Context()); len(ledger.Held) < 3 {
			return fmt.Errorf("%d are held: %w", len(ledger.Held), err)
		}
		return nil
	})
	if len(ledger.Held) != 3 || ledger.Queued > 50 || len(ledger.Held)+ledger.Queued+int(refused.Load()) != 100 {
		t.Errorf("%d held, %d queued, %d refused", len(ledger.Held), ledger.Queued, refused.Load())
	}
}

// Whatever happens in whatever order, the queue and the ledger say what the records say.
func TestIndexesFollowTheRecords(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	ctx := t.Context()
	rapid.Check(t, func(rt *rapid.T) {
		ft.Must(t, store.redis.FlushAll(ctx).Err())
		ft.Must(t, store.Heartbeat(ctx, worker("w", 2), time.Hour))
		var ids []string
		reasons := map[string]string{}
		pick := func(rt *rapid.T) string {
			if len(ids) == 0 {
				return "none"
			}
			return rapid.SampledFrom(ids).Draw(rt, "id")
		}
		rt.Repeat(map[string]func(*rapid.T){
			"open": func(*rapid.T) {
				if s, err := services.Sessions.Open(ctx, noWait, ""); err == nil {
					ids = append(ids, s.ID)
				}
			},
			"end": func(rt *rapid.T) {
				id, reason := pick(rt), rapid.SampledFrom([]string{farm.EndReleased, farm.EndExpired, farm.EndCrashed}).Draw(rt, "reason")
				if _, err := services.Sessions.End(ctx, id, reason); err == nil && reasons[id] == "" {
					reasons[id] = reason
				}
			},
			"": func(rt *rapid.T) {
				records, _, err := store.Sessions(ctx, true, "", 500)
				ledger, ledgerErr := store.Ledger(ctx)
				ft.Must(t, errors.Join(err, ledgerErr))
				held, queued := 0, 0
				for _, id := range ids {
					r := records[slices.IndexFunc(records, func(r *session.Record) bool { return r.ID == id })]
					switch r.State {
					case farm.StateStarting:
						held++
					case farm.StateQueued:
						queued++
						if queued <= front/4 && ledger.Waiting[queued-1].ID != id {
							rt.Fatalf("the queue is out of order at %d", queued)
						}
					}
					if r.EndReason != reasons[id] {
						rt.Fatalf("%s ended as %q, but first as %q", id, r.EndReason, reasons[id])
					}
				}
				if held != len(ledger.Held) || queued != ledger.Queued || held > 2 || held < 2 && queued > 0 {
					rt.Fatalf("records: %d held, %d queued; ledger: %+v", held, queued, ledger)
				}
			},
		})
	})
}

func TestListsArePagedWithoutGapOrRepeat(t *testing.T) {
	_, services := open(t, ft.StartRedis(t).URL)
	var want, got []string
	for range 7 {
		s, err := services.Sessions.Open(t.Context(), noWait, "")
		ft.Must(t, err)
		want = append(want, s.ID)
	}
	for req := (farm.ListRequest{Limit: 3}); ; {
		page, err := services.Sessions.List(t.Context(), req)
		ft.Must(t, err)
		for _, s := range page.Sessions {
			got = append(got, s.ID)
			_, err = services.Sessions.Release(t.Context(), s.ID) // The list changes while it is read.
			ft.Must(t, err)
		}
		req.Cursor = page.Cursor
		if page.Cursor == "" {
			break
		}
	}
	slices.Sort(want)
	if !slices.Equal(want, slices.Sorted(slices.Values(got))) {
		t.Errorf("listed %v, want %v", got, want)
	}
}

func TestStoredFormatsStillOpen(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	put := func(key, file, old, replacement string) {
		data, err := os.ReadFile("testdata/" + file)
		ft.Must(t, err)
		ft.Must(t, store.redis.HSet(t.Context(), key, "rev", 1, "data", strings.Replace(string(data), old, replacement, 1)).Err())
	}
	put(keySession+"ses_1", "session_v1.json", "", "")
	put(keyJob+"job_1", "job_v1.json", "", "")
	put(keySession+"ses_2", "session_v1.json", `"v": 1`, `"v": 99`)
	s, err := services.Sessions.Get(t.Context(), "ses_1")
	if err != nil || s.EndReason != farm.EndExpired || s.Emulation.String() != "4x CPU (cdp), Slow 4G (cdp)" || s.Labels["team"] != "web" {
		t.Errorf("got %+v, %v", s, err)
	}
	var result map[string]int
	if j, err := store.Job(t.Context(), "job_1"); err != nil || j.Outcome(&result) != nil || result["answer"] != 42 {
		t.Errorf("got %+v, %v", j, err)
	}
	if _, err := services.Sessions.Get(t.Context(), "ses_2"); !farm.HasCode(err, "newer_format") {
		t.Errorf("a record from the future gave %v", err)
	}
}

func TestPrivateRedisCarriesTickets(t *testing.T) {
	for name, path := range map[string]string{"a private redis-server": os.Getenv("PATH"), "in memory": ""} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("PATH", path)
			private, err := StartPrivate(t.Context(), t.TempDir(), "")
			ft.Must(t, err)
			t.Cleanup(private.Stop)
			store, services := open(t, private.URL)
			tickets := make(chan string, 1)
			stop, err := store.ServeTickets("w", 1, func(_ context.Context, id string) { tickets <- id })
			ft.Must(t, err)
			defer stop()
			ft.Must(t, store.Heartbeat(t.Context(), worker("w", 1), time.Hour))
			s, err := services.Sessions.Open(t.Context(), noWait, "")
			ft.Must(t, err)
			if id := <-tickets; id != s.ID || !strings.HasPrefix(private.Description, name) {
				t.Errorf("got a ticket for %s from %s", id, private.Description)
			}
			ft.Must(t, store.Heartbeat(t.Context(), worker("w", 1), time.Second))
			ft.Eventually(t, func() error {
				if ledger, err := store.Ledger(t.Context()); err != nil || len(ledger.Workers) > 0 {
					return fmt.Errorf("the heartbeat has not lapsed: %w", err)
				}
				return nil
			})
		})
	}
}

func TestABadRedisIsAQuickErrorWithoutThePassword(t *testing.T) {
	for url, code := range map[string]string{"redis://:hunter2@127.0.0.1:1": "redis_unavailable", "redis://:hunter2@%zz": "invalid_request", "localhost": "invalid_request"} {
		if _, err := Open(t.Context(), url, slog.Default()); !farm.HasCode(err, code) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestOnlyTheOperatorLearnsWhyRedisFails(t *testing.T) {
	server := ft.StartRedis(t)
	_, address, _ := strings.Cut(server.URL, "://")
	var log strings.Builder
	store, err := Open(t.Context(), server.URL, slog.New(slog.NewTextHandler(&log, nil)))
	ft.Must(t, err)
	defer store.Close()
	server.Stop()
	for range 2 {
		if e := farm.AsError(store.Ping(t.Context())); e.Code != "redis_unavailable" || strings.Contains(e.Message+e.Hint, address) {
			t.Errorf("a caller gets %+v", *e)
		}
	}
	if !strings.Contains(log.String(), address) {
		t.Errorf("the log has %q", log.String())
	}
	if _, err := Open(t.Context(), server.URL, slog.Default()); err == nil || !strings.Contains(err.Error(), address) {
		t.Errorf("starting gives %v", err)
	}
}
