package queue

import (
	"context"
	_ "embed"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/paging"
	"slowlane/farm/sweep/runner"
)

// sweep.lua describes the keys of sweeps.
const (
	keySweep     = "slowlane:sweep:"      // + id
	keySweepList = "slowlane:sweeps:list" // every sweep, by age; with ":" + owner, that owner's

	// sweepOverhead is about what Redis needs for a sweep beside its JSON.
	sweepOverhead = 1000
)

var (
	//go:embed sweep.lua
	sweepLua    string
	sweepScript = redis.NewScript(sweepLua)
	sweepKeys   = []string{
		"slowlane:sweeps:open", "slowlane:sweeps:turns", "slowlane:sweeps:due", "slowlane:sweeps:ended",
		"slowlane:sweeps:keepers", "slowlane:sweeps:sessions", "slowlane:sweeps:shared", keySweepList, keyTurnTickets,
	}
	// sweepFields are what sweepOf reads.
	sweepFields = []string{"data", "state", "started", "ended", "recorded", "failed", "contended", "open", "retried_contended", "retried_lost", "verdict"}
)

// changeSweep runs an operation of sweep.lua.
func (s *Store) changeSweep(ctx context.Context, operation string, args ...any) (result string, err error) {
	args = append([]any{operation, keySweep, channelOf(""), runner.Lapse.Milliseconds()}, args...)
	result, err = sweepScript.Run(ctx, s.redis, sweepKeys, args...).Text()
	return result, s.failed(ctx, err)
}

// CreateSweep implements runner.Store.
func (s *Store) CreateSweep(ctx context.Context, r *runner.Record, content runner.Content, lanes runner.Lanes) (*runner.Record, error) {
	if err := s.admitting(ctx); err != nil {
		return nil, err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	outcome, err := s.changeSweep(ctx, "create", r.ID, r.Caller.Owner, paging.Cursor(r.CreatedAt, r.ID),
		runner.MaxOpenSweeps, runner.MaxOwnerSweeps, fmt.Sprint(lanes.Turns),
		"data", data, "plan", []byte(content.Plan), "secret", content.Secret, "runs", r.Runs, "browsers", fmt.Sprint(lanes.Browsers),
		"bytes", sweepOverhead+len(data)+len(content.Plan), "per_origin", r.PerOrigin, "at_once", r.AtOnce, "quota", r.Caller.Quotas.Sessions,
		"keeper", keeperOf(r))
	if err != nil {
		return nil, err
	}
	if limit, refused := map[string]int{"2": runner.MaxOpenSweeps, "3": runner.MaxOwnerSweeps}[outcome]; refused {
		return nil, farm.Errorf(http.StatusTooManyRequests, farm.CodeQueueFull, "%d sweeps are going on already", limit).WithHint("Wait for one to end, or cancel one.")
	}
	return s.Sweep(ctx, r.ID)
}

// keeperOf names whose room an ended sweep takes. A monitor's many sweeps must not push out its owner's own.
func keeperOf(r *runner.Record) string {
	if r.MonitorID != "" {
		return r.Caller.Owner + "/monitors"
	}
	return r.Caller.Owner
}

// Sweep implements runner.Store.
func (s *Store) Sweep(ctx context.Context, id string) (*runner.Record, error) {
	fields, err := s.redis.HMGet(ctx, keySweep+id, sweepFields...).Result()
	if err != nil && !redis.HasErrorPrefix(err, "WRONGTYPE") { // such an id names a part of another sweep
		return nil, s.failed(ctx, err)
	}
	if err != nil || fields[0] == nil {
		return nil, runner.ErrNotFound(id)
	}
	return sweepOf(fields)
}

func sweepOf(fields []any) (*runner.Record, error) {
	text := func(i int) string { s, _ := fields[i].(string); return s }
	number := func(i int) int { n, _ := strconv.Atoi(text(i)); return n } // a counter starts out absent
	moment := func(i int) time.Time {
		if ms, err := strconv.ParseInt(text(i), 10, 64); err == nil {
			return time.UnixMilli(ms).UTC()
		}
		return time.Time{}
	}
	r := &runner.Record{Tally: runner.Tally{
		State: text(1), StartedAt: moment(2), EndedAt: moment(3), Recorded: number(4), Failed: number(5), Contended: number(6),
		Open: number(7), RetriedContended: number(8), RetriedLost: number(9), Verdict: text(10),
	}}
	return r, decode([]byte(text(0)), runner.Format, r)
}

// SweepContent implements runner.Store.
func (s *Store) SweepContent(ctx context.Context, id string) (runner.Content, error) {
	fields, err := s.redis.HMGet(ctx, keySweep+id, "plan", "secret").Result()
	if err != nil {
		return runner.Content{}, s.failed(ctx, err)
	}
	plan, found := fields[0].(string)
	if !found {
		return runner.Content{}, runner.ErrNotFound(id)
	}
	secret, _ := fields[1].(string)
	return runner.Content{Plan: []byte(plan), Secret: []byte(secret)}, nil
}

// Sweeps implements runner.Store.
func (s *Store) Sweeps(ctx context.Context, owner, cursor string, limit int) ([]*runner.Record, string, error) {
	return readPage(ctx, s, ownersList(keySweepList, owner), cursor, limit, keySweep, sweepFields, sweepOf)
}

// CancelSweep implements runner.Store.
func (s *Store) CancelSweep(ctx context.Context, id string) error {
	_, err := s.changeSweep(ctx, "cancel", id)
	return err
}

// NoteVerdict implements runner.Store.
func (s *Store) NoteVerdict(ctx context.Context, id, verdict string) error {
	_, err := s.changeSweep(ctx, "verdict", id, verdict)
	return err
}

// DeleteSweep implements runner.Store.
func (s *Store) DeleteSweep(ctx context.Context, id string) error {
	_, err := s.changeSweep(ctx, "delete", id)
	return err
}

// TendSweeps implements runner.Store.
func (s *Store) TendSweeps(ctx context.Context, now bool, window func() (runner.Window, error)) error {
	goOn, err := s.changeSweep(ctx, "tend", now, runner.Retention.Milliseconds(), s.capped(runner.MaxKeptSweepBytes, sweepsShare))
	if err != nil || goOn != "1" {
		return err
	}
	w, err := window()
	if err != nil {
		return err
	}
	args := []any{w.Browsers}
	for owner, n := range w.Sessions {
		args = append(args, owner, n)
	}
	_, err = s.changeSweep(ctx, "fill", args...)
	return err
}
