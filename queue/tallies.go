package queue

import (
	"context"
	"strconv"
	"strings"
	"time"

	"slowlane/farm/session"
)

// The fields of keyTallies.
const (
	tallyEnded  = "ended:"  // + end reason
	tallyRun    = "run:"    // + fidelity
	tallyWait   = "wait:"   // + the least of session.WaitBounds that holds the wait, or +Inf
	tallyWaitMS = "wait_ms" // the sum of the waits
)

func waitBucket(wait time.Duration) string {
	for _, bound := range session.WaitBounds {
		if wait.Seconds() <= bound {
			return strconv.FormatFloat(bound, 'g', -1, 64)
		}
	}
	return "+Inf"
}

// TallyRun implements audit.RunCounter.
func (s *Store) TallyRun(ctx context.Context, fidelity string) error {
	return s.failed(ctx, s.redis.HIncrBy(ctx, keyTallies, tallyRun+fidelity, 1).Err())
}

// Tallies implements session.Store.
func (s *Store) Tallies(ctx context.Context) (session.Tallies, error) {
	t := session.Tallies{Ended: map[string]uint64{}, Runs: map[string]uint64{}, Waits: map[float64]uint64{}}
	fields, err := s.redis.HGetAll(ctx, keyTallies).Result()
	for field, value := range fields {
		n, _ := strconv.ParseUint(value, 10, 64) // only HINCRBY writes them
		switch kind, name, _ := strings.Cut(field, ":"); kind + ":" {
		case tallyEnded:
			t.Ended[name] = n
		case tallyRun:
			t.Runs[name] = n
		case tallyWait:
			bound, _ := strconv.ParseFloat(name, 64)
			t.Waits[bound] = n
		case tallyWaitMS + ":":
			t.Waited = time.Duration(n) * time.Millisecond
		}
	}
	return t, s.failed(ctx, err)
}
