package queue

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/hibiken/asynq"

	"slowlane/farm/sweep/runner"
	ft "slowlane/internal/farmtest"
)

// commandsServed is how many commands Redis has run, those within scripts included.
func commandsServed(t *testing.T, store *Store) int {
	return redisStat(t, store, "total_commands_processed")
}

func bytesSent(t *testing.T, store *Store) int { return redisStat(t, store, "total_net_output_bytes") }

func redisStat(t *testing.T, store *Store, name string) int {
	stats, err := store.redis.InfoMap(t.Context(), "stats").Result()
	ft.Must(t, err)
	count, err := strconv.Atoi(stats["Stats"][name])
	ft.Must(t, err)
	return count
}

func TestAnIdleWorkerWaitsAndDoesNotPoll(t *testing.T) {
	ignore := func(context.Context, string) {}
	for name, serve := range map[string]func(*Store) (func(), error){
		"sessions": func(s *Store) (func(), error) { return s.ServeTickets("wrk_idle", 1, ignore) },
		"jobs":     func(s *Store) (func(), error) { return s.ServeJobs(t.Context(), 1, ignore) },
		"sweeps":   func(s *Store) (func(), error) { return s.ServeTurns(1, func(context.Context, runner.Turn) {}), nil },
	} {
		t.Run(name, func(t *testing.T) {
			store, _ := open(t, ft.StartRedis(t).URL)
			stop, err := serve(store)
			ft.Must(t, err)
			defer stop()
			before := commandsServed(t, store)
			time.Sleep(time.Second) // Polling makes over a thousand commands in this time.
			if made := commandsServed(t, store) - before; made > 100 {
				t.Errorf("it made %d commands in a second", made)
			}
		})
	}
}

func TestARetiredWorkerLeavesNothingInAsynq(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	ft.Must(t, store.SendTicket(t.Context(), "wrk_gone", "ses_waiting"))
	ft.Must(t, store.Retire(t.Context(), "wrk_gone"))
	keys, err := store.redis.Keys(t.Context(), "*wrk_gone*").Result()
	ft.Must(t, err)
	queues, err := asynq.NewInspectorFromRedisClient(store.redis).Queues()
	if err != nil || len(keys)+len(queues) > 0 {
		t.Errorf("the keys %q and the queues %q are left, %v", keys, queues, err)
	}
}
