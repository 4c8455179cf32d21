package queue

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/semaphore"

	"slowlane/farm/sweep/runner"
	"slowlane/internal/wait"
)

const (
	keyTurnTickets = "slowlane:sweeps:tickets"
	// turnBatch is how many recorded turns are read at a time, so that Redis stays free for others.
	turnBatch = 1000
)

// placeOf is a turn's field in its sweep's hashes.
func placeOf(t runner.Turn) string { return strconv.Itoa(t.Lane) + "/" + strconv.Itoa(t.Index) }

func turnName(t runner.Turn) string { return t.Sweep + "/" + placeOf(t) }

func turnAt(sweep, place string) (t runner.Turn, err error) {
	lane, index, _ := strings.Cut(place, "/")
	if t.Lane, err = strconv.Atoi(lane); err == nil {
		t.Index, err = strconv.Atoi(index)
	}
	t.Sweep = sweep
	return t, err
}

// ServeTurns implements runner.Store. sweep.lua keeps all that there is to know of a turn, so it also
// sends the tickets, in the same step, and asynq has no part in them.
func (s *Store) ServeTurns(atOnce int, run func(context.Context, runner.Turn)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	waiter, places := s.newClient(), semaphore.NewWeighted(int64(atOnce))
	var serving sync.WaitGroup
	serving.Go(func() {
		for places.Acquire(ctx, 1) == nil {
			ticket, err := waiter.BZPopMin(ctx, waitFor, keyTurnTickets).Result()
			if err != nil {
				wait.Sleep(ctx, retryAfter)
				places.Release(1)
				continue
			}
			serving.Go(func() {
				defer places.Release(1)
				sweep, place, _ := strings.Cut(fmt.Sprint(ticket.Member), "/")
				if turn, err := turnAt(sweep, place); err == nil {
					run(ctx, turn)
				}
			})
		}
	})
	return func() {
		cancel()
		_ = waiter.Close()
		serving.Wait()
	}
}

// ClaimTurn implements runner.Store.
func (s *Store) ClaimTurn(ctx context.Context, turn runner.Turn) (*runner.Claim, error) {
	reply, err := s.changeSweep(ctx, "claim", turnName(turn))
	if err != nil || reply == "0" {
		return nil, err
	}
	c := &runner.Claim{Turn: turn}
	_, err = fmt.Sscan(reply, new(int), &c.Token, &c.Contended, &c.Lost, &c.Instance)
	return c, err
}

func (s *Store) withClaim(ctx context.Context, operation string, c runner.Claim, args ...any) (held bool, err error) {
	reply, err := s.changeSweep(ctx, operation, append([]any{turnName(c.Turn), c.Token}, args...)...)
	return reply == "1", err
}

// KeepTurn implements runner.Store.
func (s *Store) KeepTurn(ctx context.Context, c runner.Claim) (bool, error) {
	return s.withClaim(ctx, "keep", c)
}

// RetryTurn implements runner.Store.
func (s *Store) RetryTurn(ctx context.Context, c runner.Claim, why string) (bool, error) {
	return s.withClaim(ctx, "retry", c, why)
}

// RecordTurn implements runner.Store.
func (s *Store) RecordTurn(ctx context.Context, c runner.Claim, o runner.Outcome) (bool, error) {
	return s.withClaim(ctx, "record", c, []byte(o.Runs), o.Failed, o.Contended, o.Audit)
}

// storedTurn drops the token that a turn was recorded under.
func storedTurn(turn runner.Turn, value, audit string) runner.StoredTurn {
	_, runs, _ := strings.Cut(value, " ")
	return runner.StoredTurn{Turn: turn, Runs: []byte(runs), Audit: audit}
}

// Turns implements runner.Store.
func (s *Store) Turns(ctx context.Context, turns []runner.Turn) (found []runner.StoredTurn, err error) {
	if len(turns) == 0 {
		return nil, nil
	}
	key, places := keySweep+turns[0].Sweep, make([]string, len(turns))
	for i, turn := range turns {
		places[i] = placeOf(turn)
	}
	var runs, audits *redis.SliceCmd
	if _, err := s.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		runs, audits = pipe.HMGet(ctx, key+":runs", places...), pipe.HMGet(ctx, key+":audits", places...)
		return nil
	}); err != nil {
		return nil, s.failed(ctx, err)
	}
	for i, turn := range turns {
		if value, recorded := runs.Val()[i].(string); recorded {
			audit, _ := audits.Val()[i].(string)
			found = append(found, storedTurn(turn, value, audit))
		}
	}
	return found, nil
}

// EachTurn implements runner.Store.
func (s *Store) EachTurn(ctx context.Context, id string, visit func(runner.StoredTurn) error) error {
	audits, err := s.redis.HGetAll(ctx, keySweep+id+":audits").Result()
	if err != nil {
		return s.failed(ctx, err)
	}
	seen := map[runner.Turn]bool{} // a scan may repeat itself
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		var pairs []string
		if pairs, cursor, err = s.redis.HScan(ctx, keySweep+id+":runs", cursor, "", turnBatch).Result(); err != nil {
			return s.failed(ctx, err)
		}
		for i := 0; i+1 < len(pairs); i += 2 {
			turn, err := turnAt(id, pairs[i])
			if err == nil && !seen[turn] {
				seen[turn] = true
				err = visit(storedTurn(turn, pairs[i+1], audits[pairs[i]]))
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// DropAudits implements runner.Store.
func (s *Store) DropAudits(ctx context.Context, keep runner.Turn, drop []runner.Turn) (bool, error) {
	args := []any{keep.Sweep, placeOf(keep)}
	for _, turn := range drop {
		args = append(args, placeOf(turn))
	}
	reply, err := s.changeSweep(ctx, "drop", args...)
	return reply == "1", err
}
