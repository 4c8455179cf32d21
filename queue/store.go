// Package queue keeps the farm's records in Redis and carries their tickets
// through asynq. No other package imports either.
package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/service"
)

// Keys in Redis, apart from asynq's own.
const (
	keyFarm      = "slowlane:farm"       // the farm's id, which labels its browsers
	keyAPI       = "slowlane:api"        // where the API that started last can be reached
	keySession   = "slowlane:session:"   // + id: hash of rev and data
	keyJob       = "slowlane:job:"       // + id: hash of rev and data
	keyLine      = "slowlane:line"       // queued sessions, by their turn
	keyLane      = "slowlane:lane:"      // + lane: the same for one ledger.Claim.Lane
	keyLanes     = "slowlane:lanes"      // the keys of the lanes in which something waits
	keyEnded     = "slowlane:ended"      // the ended sessions of keyAll, by when they expire
	keyEndedRuns = "slowlane:ended-runs" // the newest ended leases of runs
	keyEndedOf   = "slowlane:ended-of:"  // + owner: its newest ended sessions
	keyTallies   = "slowlane:tallies"    // the counters behind /metrics
	keyClaims    = "slowlane:claims"     // the ledger entries of queued sessions
	keyHeld      = "slowlane:held"       // the ledger entries of placed sessions
	keyPlaced    = "slowlane:placed"     // the ledger's version
	keyLive      = "slowlane:live"       // sessions that have not ended, by age
	keyAll       = "slowlane:all"        // every session, by age
	keyJobs      = "slowlane:jobs"       // durable jobs that have not finished
	keyWorkers   = "slowlane:workers"    // what each worker last said of itself
	keyBeat      = "slowlane:beat:"      // + worker: exists while it is alive
)

// Store implements service.Store on one Redis.
type Store struct {
	// SessionRetention is how long an ended session can be read. Set it before first use.
	SessionRetention time.Duration

	newClient func() *redis.Client
	redis     *redis.Client
	tickets   *asynq.Client
	log       *slog.Logger
	loggedAt  atomic.Int64 // when a failure was last logged, in Unix milliseconds
	farmID    atomic.Pointer[string]
	fitness   atomic.Pointer[fitness]

	changes  *changes
	followed followed
	peers    atomic.Pointer[peerList]
}

var _ service.Store = (*Store)(nil)

// Open connects to the Redis at a URL, and fails quickly if nothing answers there, or what does is unfit.
// One that is only short of memory opens, so that its users can make room.
func Open(ctx context.Context, rawURL string, log *slog.Logger) (*Store, error) {
	server, err := parseURL(rawURL)
	if err != nil {
		return nil, err
	}
	quietRedis()
	log = cmp.Or(log, slog.Default())
	s := &Store{SessionRetention: DefaultSessionRetention, newClient: server.newClient, log: log}
	s.redis = s.newClient()
	found, err := s.examine(ctx)
	if err != nil {
		_ = s.redis.Close()
		if errors.Is(err, redis.Nil) {
			err = fmt.Errorf("its Sentinels know no master named %q", server.master)
		}
		// Only the operator reads this one, so it holds the cause.
		return nil, cmp.Or(callersEnd(ctx), error(farm.Errorf(http.StatusServiceUnavailable, farm.CodeRedisUnavailable, "Redis cannot be used: %v", err).
			WithHint("Start Redis or correct --redis, then try again. Without --redis, slowlane up runs its own.")))
	}
	if found.unfit != nil {
		_ = s.redis.Close()
		return nil, found.unfit
	}
	subscription := s.redis.Subscribe(ctx, channelOf("none"))
	// Only a refusal counts: a subscription that is cut off is made again.
	_, err = subscription.ReceiveTimeout(ctx, 2*time.Second)
	s.changes, s.tickets = followChanges(s.redis, subscription), asynq.NewClientFromRedisClient(s.redis)
	if refusal := refusalOf(err); refusal != nil {
		_ = s.Close()
		return nil, refusal
	}
	return s, nil
}

// quietRedis stops go-redis from printing errors that it also returns.
var quietRedis = sync.OnceFunc(func() { redis.SetLogger(silence{}) })

type silence struct{}

func (silence) Printf(context.Context, string, ...any) {}

// Close ends the connections.
func (s *Store) Close() error { return errors.Join(s.changes.close(), s.redis.Close()) }

// logFailuresEvery keeps an outage from flooding the log.
const logFailuresEvery = 10 * time.Second

// failed gives an error from Redis the form that users see. The cause may hold Redis's address, so only the log gets it.
func (s *Store) failed(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if end := callersEnd(ctx); end != nil {
		return end
	}
	if last, now := s.loggedAt.Load(), time.Now().UnixMilli(); now-last >= logFailuresEvery.Milliseconds() && s.loggedAt.CompareAndSwap(last, now) {
		s.log.Error("Redis cannot be used", "error", err)
	}
	if refusal := refusalOf(err); farm.HasCode(refusal, farm.CodeRedisFull) {
		return refusal
	}
	return farm.Errorf(http.StatusServiceUnavailable, farm.CodeRedisUnavailable, "Redis cannot be used").
		WithHint("Try again later. The farm's log has the cause.")
}

// callersEnd is why the caller gave up, if it did. A bare deadline was set to find out whether Redis answers.
func callersEnd(ctx context.Context) error {
	if cause := context.Cause(ctx); !errors.Is(cause, context.DeadlineExceeded) {
		return cause
	}
	return nil
}

// FarmID names this farm. It is made on first use and shared by all that use this Redis.
func (s *Store) FarmID(ctx context.Context) (string, error) {
	if err := s.redis.SetNX(ctx, keyFarm, farm.NewID("farm"), 0).Err(); err != nil {
		return "", s.failed(ctx, err)
	}
	id, err := s.redis.Get(ctx, keyFarm).Result()
	if err == nil {
		s.farmID.Store(&id)
	}
	return id, s.failed(ctx, err)
}

// SetAPIAddress tells workers where to send their files.
func (s *Store) SetAPIAddress(ctx context.Context, url string) error {
	return s.failed(ctx, s.redis.Set(ctx, keyAPI, url, 0).Err())
}

// APIAddress is what SetAPIAddress was last given, or "".
func (s *Store) APIAddress(ctx context.Context) (string, error) {
	url, err := s.redis.Get(ctx, keyAPI).Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return url, s.failed(ctx, err)
}

// read decodes the record at key, which must not be of a newer format.
func (s *Store) read(ctx context.Context, key string, format int, into any, missing error) error {
	data, err := s.redis.HGet(ctx, key, "data").Bytes()
	if errors.Is(err, redis.Nil) {
		return missing
	}
	if err != nil {
		return s.failed(ctx, err)
	}
	return decode(data, format, into)
}

func decode(data []byte, format int, into any) error {
	var head struct {
		Format int `json:"v"`
	}
	if err := json.Unmarshal(data, &head); err != nil {
		return fmt.Errorf("a stored record is damaged: %w", err)
	}
	if head.Format > format {
		return farm.Errorf(http.StatusServiceUnavailable, farm.CodeNewerFormat, "this record has format %d, and this release reads up to %d", head.Format, format).
			WithHint("Upgrade this API or worker.")
	}
	return json.Unmarshal(data, into)
}

// What the scripts that store a record answer.
const (
	stored = iota
	conflict
	full
	overQuota
)

// update is compare-and-set: it reads, changes and writes until no other writer came between.
func update[T any](read func() (*T, error), change func(*T) bool, write func(*T) (int, error)) (*T, error) {
	for {
		record, err := read()
		if err != nil {
			return nil, err
		}
		changed := *record
		if !change(&changed) {
			return record, nil
		}
		if outcome, err := write(&changed); err != nil {
			return nil, err
		} else if outcome == stored {
			return &changed, nil
		}
	}
}

func errFull(what string, limit int) error {
	return farm.Errorf(http.StatusTooManyRequests, farm.CodeQueueFull, "%d %s are waiting already", limit, what).
		WithHint("Try again after Retry-After seconds, or add a worker. --queue-limit sets the length.")
}
