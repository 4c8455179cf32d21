package queue

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
)

// Shares of Redis's maxmemory. New work is refused before Redis refuses writes, so that what has begun can end.
const (
	statesShare, sweepsShare = 0.25, 0.5
	fullShare                = 0.9
)

// fitnessFor is how long new work goes by the last look at Redis.
const fitnessFor = time.Second

// fitness is what a look at Redis found.
type fitness struct {
	at time.Time
	// unfit is why it would lose or refuse what the farm writes, and full that it is short of memory.
	unfit, full error
	maxMemory   float64
}

// probe does each kind of thing that the farm and asynq need the right to.
var probe = redis.NewScript(`
for _, key in ipairs(KEYS) do
  for _, write in ipairs({{"SET", key, 1}, {"HSET", key, 1, 1}, {"SADD", key, 1}, {"ZADD", key, 1, 1}, {"LPUSH", key, 1}}) do
    redis.call(unpack(write))
    redis.call("DEL", key)
  end
end
for _, channel in ipairs(ARGV) do redis.call("PUBLISH", channel, "") end
return 1`)

func errUnfit(hint, format string, args ...any) error {
	return farm.Errorf(http.StatusServiceUnavailable, farm.CodeRedisUnfit, format, args...).WithHint("%s", hint)
}

func errOutOfMemory(detail string) error {
	return farm.Errorf(http.StatusServiceUnavailable, farm.CodeRedisFull, "Redis is full%s", detail).
		WithHint("Raise its maxmemory, or delete sweeps and saved states. Work that has begun goes on.")
}

const rightsHint = "Give the farm's user these rights: ~slowlane:* ~asynq:* &slowlane:* &asynq:* +@all -@dangerous +info"

// refusalOf names what Redis's own error says of its set-up. It is nil for any other error.
func refusalOf(err error) error {
	switch text := fmt.Sprint(err); {
	case strings.Contains(text, "OOM command not allowed"):
		return errOutOfMemory("")
	case strings.Contains(text, "NOPERM") || strings.Contains(text, "ACL failure") || strings.Contains(text, "user executing the script"):
		return errUnfit(rightsHint, "Redis's ACL withholds a command, a key or a channel that the farm needs")
	case strings.Contains(text, "READONLY"):
		return errUnfit("Name the primary in --redis, or its Sentinels.", "Redis is a read-only replica")
	case strings.Contains(text, "NOREPLICAS"):
		return errUnfit("Start its replicas, or lower min-replicas-to-write.", "Redis has too few replicas, and refuses changes")
	case strings.Contains(text, "MISCONF"):
		return errUnfit("Free its disk; its log has the cause.", "Redis cannot write its files, and refuses changes")
	}
	return nil
}

// examine looks at Redis. Its error means that there was no answer.
func (s *Store) examine(ctx context.Context) (*fitness, error) {
	text, err := s.redis.Info(ctx).Result() // managed servers forbid CONFIG, but not this
	f := fitnessOf(text)
	if err == nil && f.unfit == nil {
		err = probe.Run(ctx, s.redis, []string{"slowlane:probe", "asynq:probe"}, channelOf("probe"), "asynq:cancel").Err()
	}
	if err == nil && f.err() == nil {
		_, err = s.redis.TxPipelined(ctx, func(tx redis.Pipeliner) error { return tx.Del(ctx, "slowlane:probe").Err() })
	}
	switch refusal := refusalOf(err); {
	case farm.HasCode(refusal, farm.CodeRedisFull):
		f.full = refusal
	case refusal != nil:
		f.unfit = refusal
	case err != nil:
		return nil, err
	}
	s.fitness.Store(f)
	return f, nil
}

// fitnessOf judges the reply to INFO. What a server does not report counts as good.
func fitnessOf(text string) *fitness {
	info := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		info[name] = value
	}
	f := &fitness{at: time.Now()}
	var major, minor int
	_, unversioned := fmt.Sscanf(info["redis_version"], "%d.%d", &major, &minor)
	switch policy := info["maxmemory_policy"]; {
	case unversioned == nil && (major < 6 || major == 6 && minor < 2):
		f.unfit = errUnfit("Upgrade it, or use Valkey.", "Redis is version %d.%d, and the farm needs 6.2 or later", major, minor)
	case info["cluster_enabled"] == "1":
		f.unfit = errUnfit("Use one server, or one with Sentinel. On a managed Redis, turn cluster mode off.", "Redis is a cluster, which the farm cannot use")
	case cmp.Or(info["server_mode"], info["redis_mode"]) == "sentinel":
		f.unfit = errUnfit("Write it as redis+sentinel://HOST:26379/MASTER.", "the server at --redis is a Sentinel")
	case policy != "" && policy != "noeviction":
		f.unfit = errUnfit("Set maxmemory-policy to noeviction; on a managed Redis, in its parameters.",
			"Redis's maxmemory-policy is %.40s, so it would evict logins and sweeps in silence", policy)
	}
	used, _ := strconv.ParseFloat(info["used_memory"], 64)
	f.maxMemory, _ = strconv.ParseFloat(info["maxmemory"], 64)
	if f.maxMemory > 0 && used > fullShare*f.maxMemory {
		f.full = errOutOfMemory(fmt.Sprintf(": it uses %.0f of its maxmemory of %.0f MiB", used/(1<<20), f.maxMemory/(1<<20)))
	}
	return f
}

func (f *fitness) err() error {
	if f.unfit != nil {
		return f.unfit
	}
	return f.full
}

// Ping implements readiness.Store.
func (s *Store) Ping(ctx context.Context) error {
	f, err := s.examine(ctx)
	if err != nil {
		return s.failed(ctx, err)
	}
	return f.err()
}

// admitting refuses new work that Redis would lose, or could not see to its end.
func (s *Store) admitting(ctx context.Context) error {
	if f := s.fitness.Load(); time.Since(f.at) < fitnessFor {
		return f.err()
	}
	return s.Ping(ctx)
}

// capped is a limit in bytes, or a share of Redis's memory if that is less.
func (s *Store) capped(limit int, share float64) int {
	if memory := s.fitness.Load().maxMemory; memory > 0 {
		return min(limit, int(share*memory))
	}
	return limit
}
