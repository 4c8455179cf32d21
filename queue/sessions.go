package queue

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
)

const (
	// sessionRetention is how long an ended session can be read.
	sessionRetention = 24 * time.Hour
	// front is how many waiting sessions one pass of admission looks at.
	front = 128
)

var (
	//go:embed session.lua
	sessionLua string
	//go:embed ledger.lua
	ledgerLua string

	sessionScript = redis.NewScript(sessionLua)
	ledgerScript  = redis.NewScript(ledgerLua)
)

// entry is a session's member in the lists, which sort by text. It is also the cursor.
func entry(created time.Time, id string) string {
	return fmt.Sprintf("%013d.%s", created.UnixMilli(), id)
}

var entryForm = regexp.MustCompile(`^\d{13}\.\w+$`)

// writeSession stores r as the next revision. version, if not "", is the
// ledger's version that a placement relies on.
func (s *Store) writeSession(ctx context.Context, r *farm.Record, limit int, version string) (int, error) {
	r.Rev++
	data, err := json.Marshal(r)
	if err != nil {
		return 0, err
	}
	claim, err := json.Marshal(r.Claim())
	if err != nil {
		return 0, err
	}
	turn := r.CreatedAt
	if r.Run {
		turn = turn.Add(farm.Ageing)
	}
	outcome, err := sessionScript.Run(ctx, s.redis,
		[]string{keySession + r.ID, keyLine, keyClaims, keyHeld, keyPlaced, keyLive, keyAll},
		r.ID, r.Rev-1, data, r.State, claim, turn.UnixMicro(), entry(r.CreatedAt, r.ID), limit, version,
		int(sessionRetention.Seconds()), entry(time.Now().Add(-2*sessionRetention), ""), keyChanges).Int()
	return outcome, s.failed(ctx, err)
}

// CreateSession implements farm.SessionStore.
func (s *Store) CreateSession(ctx context.Context, r *farm.Record, limit int) (*farm.Record, error) {
	switch outcome, err := s.writeSession(ctx, r, limit, ""); {
	case err != nil:
		return nil, err
	case outcome == conflict:
		return s.Session(ctx, r.ID)
	case outcome == full:
		return nil, errFull("sessions", limit)
	}
	return r, nil
}

// Session implements farm.SessionStore.
func (s *Store) Session(ctx context.Context, id string) (*farm.Record, error) {
	var r farm.Record
	missing := farm.Errorf(http.StatusNotFound, "session_not_found", "there is no session %.80q", id).
		WithHint("List the sessions, or open a new one. An ended session is forgotten after a day.")
	if err := s.read(ctx, keySession+id, farm.RecordFormat, &r, missing); err != nil {
		return nil, err
	}
	return &r, nil
}

// UpdateSession implements farm.SessionStore.
func (s *Store) UpdateSession(ctx context.Context, id string, change func(*farm.Record) bool) (*farm.Record, error) {
	return update(
		func() (*farm.Record, error) { return s.Session(ctx, id) }, change,
		func(r *farm.Record) (int, error) { return s.writeSession(ctx, r, 0, "") })
}

// Sessions implements farm.SessionStore.
func (s *Store) Sessions(ctx context.Context, withEnded bool, cursor string, limit int) ([]*farm.Record, string, error) {
	list, before := keyLive, "+"
	if withEnded {
		list = keyAll
	}
	if cursor != "" {
		if !entryForm.MatchString(cursor) {
			return nil, "", farm.Invalid("%.80q is not a cursor of this list", cursor).WithHint("Pass the cursor of the page before, unchanged.")
		}
		before = "(" + cursor
	}
	entries, err := s.redis.ZRangeArgs(ctx, redis.ZRangeArgs{Key: list, Start: before, Stop: "-", ByLex: true, Rev: true, Count: int64(limit) + 1}).Result()
	if err != nil {
		return nil, "", s.failed(ctx, err)
	}
	if cursor = ""; len(entries) > limit {
		entries = entries[:limit]
		cursor = entries[limit-1]
	}
	reads := make([]*redis.StringCmd, len(entries))
	_, _ = s.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error { // each read has its own error
		for i, e := range entries {
			_, id, _ := strings.Cut(e, ".")
			reads[i] = pipe.HGet(ctx, keySession+id, "data")
		}
		return nil
	})
	var records []*farm.Record
	for _, read := range reads {
		data, err := read.Bytes()
		if errors.Is(err, redis.Nil) {
			continue // past its retention
		}
		if err != nil {
			return nil, "", s.failed(ctx, err)
		}
		var r farm.Record
		if err := decode(data, farm.RecordFormat, &r); err != nil {
			return nil, "", err
		}
		records = append(records, &r)
	}
	return records, cursor, nil
}

// QueuePosition implements farm.SessionStore.
func (s *Store) QueuePosition(ctx context.Context, id string) (int, error) {
	rank, err := s.redis.ZRank(ctx, keyLine, id).Result()
	if errors.Is(err, redis.Nil) {
		return 0, nil
	}
	return int(rank) + 1, s.failed(ctx, err)
}

// Ledger implements farm.SessionStore.
func (s *Store) Ledger(ctx context.Context) (ledger farm.Ledger, err error) {
	data, err := ledgerScript.Run(ctx, s.redis, []string{keyPlaced, keyLine, keyClaims, keyHeld, keyWorkers}, keyBeat, front).Text()
	if err != nil {
		return ledger, s.failed(ctx, err)
	}
	err = json.Unmarshal([]byte(data), &ledger)
	slices.SortFunc(ledger.Workers, func(a, b farm.WorkerInfo) int { return strings.Compare(a.ID, b.ID) })
	return ledger, err
}

// Place implements farm.SessionStore.
func (s *Store) Place(ctx context.Context, version int64, p farm.Placement) (bool, error) {
	r, err := s.Session(ctx, p.SessionID)
	if err != nil || r.State != farm.StateQueued {
		return false, err
	}
	p.Apply(r)
	if outcome, err := s.writeSession(ctx, r, 0, strconv.FormatInt(version, 10)); err != nil || outcome != stored {
		return false, err
	}
	return true, s.SendTicket(ctx, p.Worker.ID, r.ID)
}
