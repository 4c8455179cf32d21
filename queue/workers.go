package queue

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
)

const (
	keyHeldBy = "slowlane:held-by:" // + worker: the ids of its sessions in keyHeld
	keyDuty   = "slowlane:duty:"    // + "farm", or a back end: the worker that looks after it
)

// heartbeat has the ledger read afresh when a worker's offer, which is the value of its beat, is new.
// If Redis has lost its data, later workers must still find the browsers that bear the farm's id.
var heartbeat = redis.NewScript(`
local workers, beat, news, farm = unpack(KEYS)
local id, data, offer, alive, farm_id = unpack(ARGV)
redis.call("HSET", workers, id, data)
if redis.call("SET", beat, offer, "PX", alive, "GET") ~= offer then
  redis.call("DEL", news)
end
if farm_id then redis.call("SETNX", farm, farm_id) end
return 0`)

// Heartbeat says that a worker is alive, for the time given.
func (s *Store) Heartbeat(ctx context.Context, w farm.WorkerInfo, alive time.Duration) error {
	data, err := json.Marshal(w)
	if err != nil {
		return err
	}
	w.Warm = 0 // It changes with each lease, and placing does not go by it.
	args := []any{w.ID, data, farm.Fingerprint(w), alive.Milliseconds()}
	if id := s.farmID.Load(); id != nil {
		args = append(args, *id)
	}
	return s.failed(ctx, heartbeat.Run(ctx, s.redis, []string{keyWorkers, keyBeat + w.ID, keyNews, keyFarm}, args...).Err())
}

// duties answers who has each of two duties, and then a worker's sessions. A duty whose holder has left is free at once.
var duties = redis.NewScript(`
local held, own = KEYS[1], KEYS[2]
local worker, keep, beat = unpack(ARGV)
local reply = {}
for i = 1, 2 do
  reply[i] = redis.call("GET", KEYS[2 + i])
  if not reply[i] or reply[i] == worker or redis.call("EXISTS", beat .. reply[i]) == 0 then
    redis.call("SET", KEYS[2 + i], worker, "PX", keep)
    reply[i] = worker
  end
end
for _, id in ipairs(redis.call("SMEMBERS", own)) do
  if redis.call("HEXISTS", held, id) == 1 then reply[#reply + 1] = id else redis.call("SREM", own, id) end
end
return reply`)

// Duties gives w, for the time given, the care of the farm and that of its back end, each unless another worker
// has it. It also lists the sessions that are placed on w.
func (s *Store) Duties(ctx context.Context, w farm.WorkerInfo, keep time.Duration) (forFarm, forBackend bool, sessions []string, err error) {
	keys := []string{keyHeld, keyHeldBy + w.ID, keyDuty + "farm", keyDuty + "backend:" + w.Backend}
	reply, err := duties.Run(ctx, s.redis, keys, w.ID, keep.Milliseconds(), keyBeat).StringSlice()
	if err != nil {
		return false, false, nil, s.failed(ctx, err)
	}
	return reply[0] == w.ID, reply[1] == w.ID, reply[2:], nil
}

// Alive says which of some workers are.
func (s *Store) Alive(ctx context.Context, workers []string) (map[string]bool, error) {
	alive, keys := map[string]bool{}, make([]string, len(workers))
	if len(workers) == 0 {
		return alive, nil
	}
	for i, worker := range workers {
		keys[i] = keyBeat + worker
	}
	beats, err := s.redis.MGet(ctx, keys...).Result()
	for i, beat := range beats {
		alive[workers[i]] = beat != nil
	}
	return alive, s.failed(ctx, err)
}

// KnownWorkers lists the ids of workers that have not been retired, alive or not.
func (s *Store) KnownWorkers(ctx context.Context) ([]string, error) {
	ids, err := s.redis.HKeys(ctx, keyWorkers).Result()
	return ids, s.failed(ctx, err)
}

// Retire forgets a worker, with its queue of tickets. Its leases stay, for others to adopt.
func (s *Store) Retire(ctx context.Context, worker string) error {
	queue := ticketQueue(worker)
	keys := []string{keyBeat + worker, keyHeldBy + worker, keyNews}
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
