package queue

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/paging"
	"slowlane/farm/session"
)

const (
	// DefaultSessionRetention is how long an ended session can be read.
	DefaultSessionRetention = 24 * time.Hour
	// endedRuns is how many ended leases of runs are kept. A sweep makes up to 100,000.
	endedRuns = 1000
	// endedOfOwner is how many ended sessions of one team are kept, so that none can fill Redis.
	endedOfOwner = 5000
)

var (
	//go:embed session.lua
	sessionLua    string
	sessionScript = redis.NewScript(sessionLua)
)

// writeSession stores r as the next revision.
func (s *Store) writeSession(ctx context.Context, r *session.Record, limit int) (int, error) {
	keys, args, err := s.sessionWrite(r, limit, placing{})
	if err != nil {
		return 0, err
	}
	outcome, err := sessionScript.Run(ctx, s.redis, keys, args...).Int()
	return outcome, s.failed(ctx, err)
}

// placing is what a placement relies on: the ledger's version, and the name of the placement before it in its pass, if any.
type placing struct{ version, follows, name string }

// sessionWrite is what session.lua takes.
func (s *Store) sessionWrite(r *session.Record, limit int, p placing) (keys []string, args []any, err error) {
	r.Rev++
	data, err := json.Marshal(r)
	if err != nil {
		return nil, nil, err
	}
	claim := r.Claim()
	claimData, err := json.Marshal(claim)
	if err != nil {
		return nil, nil, err
	}
	newest, keep := keyEndedRuns, 0
	if r.Run {
		keep = endedRuns
	} else if r.Caller.Owner != "" {
		newest, keep = keyEndedOf+r.Caller.Owner, endedOfOwner
	}
	wait := r.ReadyAt.Sub(r.CreatedAt)
	keys = []string{keySession + r.ID, keyLine, keyLane + claim.Lane(), keyLanes, keyClaims, keyHeld, keyPlaced, keyLive, keyAll, keyEnded, newest, keyTallies, keyNews, keyLastPlaced}
	return keys, []any{
		r.ID, r.Rev - 1, data, r.State, claimData, claim.Turn().UnixMicro(), paging.Cursor(r.CreatedAt, r.ID), limit, r.QueuedQuota(limit), p.version,
		s.SessionRetention.Milliseconds(), time.Now().UnixMilli(), keep, keySession, channelOf(r.ID),
		tallyEnded + r.EndReason, tallyWait + waitBucket(wait), tallyWaitMS, wait.Milliseconds(), r.Worker, keyHeldBy, p.follows, p.name,
	}, nil
}

// CreateSession implements session.Store.
func (s *Store) CreateSession(ctx context.Context, r *session.Record, limit int) (*session.Record, error) {
	if !r.Run { // a run belongs to work that has begun
		if err := s.admitting(ctx); err != nil {
			return nil, err
		}
	}
	switch outcome, err := s.writeSession(ctx, r, limit); {
	case err != nil:
		return nil, err
	case outcome == conflict:
		return s.Session(ctx, r.ID)
	case outcome == full:
		return nil, errFull("sessions", limit)
	case outcome == overQuota:
		return nil, farm.Errorf(http.StatusTooManyRequests, farm.CodeQueueFull, "%d sessions of %s are waiting already", r.QueuedQuota(limit), r.Caller.Owner).
			WithHint("Try again after Retry-After seconds, or ask the admin for a token with a larger quota.")
	}
	return r, nil
}

// Session implements session.Store.
func (s *Store) Session(ctx context.Context, id string) (*session.Record, error) {
	var r session.Record
	if err := s.read(ctx, keySession+id, session.Format, &r, session.ErrNotFound(id)); err != nil {
		return nil, err
	}
	return &r, nil
}

// UpdateSession implements session.Store.
func (s *Store) UpdateSession(ctx context.Context, id string, change func(*session.Record) bool) (*session.Record, error) {
	return update(
		func() (*session.Record, error) { return s.Session(ctx, id) }, change,
		func(r *session.Record) (int, error) { return s.writeSession(ctx, r, 0) })
}

// Sessions implements session.Store.
func (s *Store) Sessions(ctx context.Context, withEnded bool, cursor string, limit int) ([]*session.Record, string, error) {
	list := keyLive
	if withEnded {
		list = keyAll
	}
	ids, cursor, err := s.page(ctx, list, cursor, limit)
	if err != nil {
		return nil, "", err
	}
	records, err := s.readSessions(ctx, ids)
	return slices.DeleteFunc(records, func(r *session.Record) bool { return r == nil }), cursor, err
}

// readSessions gives nil for a record that is past its retention.
func (s *Store) readSessions(ctx context.Context, ids []string) ([]*session.Record, error) {
	reads := make([]*redis.StringCmd, len(ids))
	_, _ = s.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error { // each read has its own error
		for i, id := range ids {
			reads[i] = pipe.HGet(ctx, keySession+id, "data")
		}
		return nil
	})
	records := make([]*session.Record, len(ids))
	for i, read := range reads {
		data, err := read.Bytes()
		if errors.Is(err, redis.Nil) {
			continue
		} else if err != nil {
			return nil, s.failed(ctx, err)
		}
		records[i] = new(session.Record)
		if err := decode(data, session.Format, records[i]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// QueuePositions implements session.Store.
func (s *Store) QueuePositions(ctx context.Context, ids []string) (map[string]int, error) {
	positions := map[string]int{}
	ranks, err := s.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, id := range ids {
			pipe.ZRank(ctx, keyLine, id)
		}
		return nil
	})
	if err != nil && !errors.Is(err, redis.Nil) {
		return positions, s.failed(ctx, err)
	}
	for i, reply := range ranks {
		if rank, err := reply.(*redis.IntCmd).Result(); err == nil {
			positions[ids[i]] = int(rank) + 1
		}
	}
	return positions, nil
}

// ForgetSessions drops from the list of all sessions those whose records have expired.
func (s *Store) ForgetSessions(ctx context.Context) error {
	now := time.Now()
	entries, err := s.redis.ZRangeArgs(ctx, redis.ZRangeArgs{Key: keyEnded, Start: 0, Stop: now.UnixMilli(), ByScore: true, Count: 5000}).Result()
	if err != nil {
		return s.failed(ctx, err)
	}
	_, err = s.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, e := range entries {
			pipe.ZRem(ctx, keyAll, e)
			pipe.ZRem(ctx, keyEnded, e)
		}
		return nil
	})
	return s.failed(ctx, err)
}
