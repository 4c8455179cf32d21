package queue

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
)

// Heartbeat says that a worker is alive, for the time given.
func (s *Store) Heartbeat(ctx context.Context, w farm.WorkerInfo, alive time.Duration) error {
	data, err := json.Marshal(w)
	if err != nil {
		return err
	}
	_, err = s.redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.HSet(ctx, keyWorkers, w.ID, data)
		pipe.Set(ctx, keyBeat+w.ID, "", alive)
		// If Redis has lost its data, later workers must still find the browsers that bear this id.
		if id := s.farmID.Load(); id != nil {
			pipe.SetNX(ctx, keyFarm, *id, 0)
		}
		return nil
	})
	return s.failed(ctx, err)
}

// KnownWorkers lists the ids of workers that have not been retired, alive or not.
func (s *Store) KnownWorkers(ctx context.Context) ([]string, error) {
	ids, err := s.redis.HKeys(ctx, keyWorkers).Result()
	return ids, s.failed(ctx, err)
}

// Retire forgets a worker, with its queue of tickets. Its leases stay, for others to adopt.
func (s *Store) Retire(ctx context.Context, worker string) error {
	queue := ticketQueue(worker)
	keys := []string{keyBeat + worker}
	scan := s.redis.Scan(ctx, 0, "asynq:{"+queue+"}:*", 1000).Iterator()
	keys = slices.AppendSeq(keys, scan.Vals(ctx))
	if err := scan.Err(); err != nil {
		return s.failed(ctx, err)
	}
	_, err := s.redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.Del(ctx, keys...)
		pipe.SRem(ctx, "asynq:queues", queue)
		pipe.HDel(ctx, keyWorkers, worker)
		return nil
	})
	return s.failed(ctx, err)
}
