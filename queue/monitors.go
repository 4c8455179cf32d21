package queue

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hibiken/asynq"
	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/monitor"
	"slowlane/farm/monitor/watch"
	"slowlane/farm/paging"
	"slowlane/internal/wait"
)

// monitor.lua describes the keys of monitors.
const (
	keyMonitor     = "slowlane:monitor:"         // + id
	keyPoints      = "slowlane:monitor-points:"  // + id
	keyFindings    = "slowlane:monitor-changes:" // + id
	keyMonitorsDue = "slowlane:monitors:due"
	keyMonitorList = "slowlane:monitors:list" // every monitor, by age; with ":" + owner, that owner's

	taskLook     = "monitor:look"
	monitorQueue = "slowlane-monitors"
	// looksAtOnce leaves room for others while slow webhooks are waited for.
	looksAtOnce = 64
	// lostAfter is how late a look may be before its ticket counts as lost.
	lostAfter = 5 * time.Second
)

var (
	//go:embed monitor.lua
	monitorLua    string
	monitorScript = redis.NewScript(monitorLua)
)

// SaveMonitor implements watch.Store.
func (s *Store) SaveMonitor(ctx context.Context, r *watch.Record, w watch.Write) (bool, error) {
	if r.Rev == 0 {
		if err := s.admitting(ctx); err != nil {
			return false, err
		}
	}
	r.Rev++
	data, err := json.Marshal(r)
	var lookAt string
	if !w.LookAt.IsZero() {
		w.LookAt = w.LookAt.Add(time.Second - 1).Truncate(time.Second) // asynq counts whole seconds, and would be early
		lookAt = strconv.FormatInt(w.LookAt.UnixMilli(), 10)
	}
	var point []byte
	var at time.Time
	if w.Point != nil && err == nil {
		at = w.Point.At
		point, err = w.Point.Pack()
	}
	if err != nil {
		return false, err
	}
	args := []any{
		r.ID, r.Rev - 1, data, w.Definition, paging.Cursor(r.CreatedAt, r.ID), watch.MaxMonitors, watch.MaxOwnerMonitors, lookAt,
		at.UnixMilli(), point, at.Add(-monitor.Retention).UnixMilli(), monitor.MaxPoints(r.Cells), monitor.MaxChanges,
	}
	for _, c := range w.Changes {
		change, _ := json.Marshal(c) // plain data
		args = append(args, change)
	}
	keys := []string{keyMonitor + r.ID, keyPoints + r.ID, keyFindings + r.ID, keyMonitorsDue, keyMonitorList, ownersList(keyMonitorList, r.Owner)}
	switch outcome, err := monitorScript.Run(ctx, s.redis, keys, args...).Int(); {
	case err != nil || outcome == conflict:
		return false, s.failed(ctx, err)
	case outcome != stored:
		return false, farm.Errorf(http.StatusInsufficientStorage, farm.CodeMonitorsFull, "an owner may have %d monitors, and the farm %d", watch.MaxOwnerMonitors, watch.MaxMonitors).
			WithHint("Delete one, or put more pages into each.")
	case lookAt != "":
		s.sendLook(ctx, r.ID, r.Rev, asynq.ProcessAt(w.LookAt))
	}
	return true, nil
}

// sendLook sends a monitor's ticket. If that fails, reviveMonitors sends another.
func (s *Store) sendLook(ctx context.Context, id string, rev int64, option asynq.Option) {
	_, _ = s.tickets.EnqueueContext(ctx, asynq.NewTask(taskLook, fmt.Appendf(nil, "%s/%d", id, rev)), asynq.Queue(monitorQueue), asynq.MaxRetry(0), option)
}

// ServeMonitors implements watch.Store.
func (s *Store) ServeMonitors(look func(ctx context.Context, id string, rev int64)) (stop func(), err error) {
	stopTaking, err := s.serve(context.Background(), monitorQueue, looksAtOnce, func(ctx context.Context, ticket string) {
		id, revText, _ := strings.Cut(ticket, "/")
		rev, _ := strconv.ParseInt(revText, 10, 64)
		look(ctx, id, rev)
	})
	if err != nil {
		return nil, err
	}
	reviving := wait.NewBackground()
	reviving.Go(context.Background(), func(ctx context.Context) {
		for wait.Sleep(ctx, lostAfter) {
			s.reviveMonitors(ctx)
		}
	})
	return func() {
		reviving.Close()
		stopTaking()
	}, nil
}

// reviveMonitors sends a ticket for each monitor whose look is overdue, as after the death of the replica that had it.
func (s *Store) reviveMonitors(ctx context.Context) {
	ids, _ := s.redis.ZRangeArgs(ctx, redis.ZRangeArgs{Key: keyMonitorsDue, Start: "-inf", Stop: time.Now().Add(-lostAfter).UnixMilli(), ByScore: true}).Result() // or next time
	for _, id := range ids {
		s.sendLook(ctx, id, 0, asynq.Unique(4*lostAfter))
	}
}

// Monitor implements watch.Store.
func (s *Store) Monitor(ctx context.Context, id string) (*watch.Record, error) {
	var r watch.Record
	if err := s.read(ctx, keyMonitor+id, watch.Format, &r, watch.ErrNotFound(id)); err != nil {
		return nil, err
	}
	return &r, nil
}

// MonitorDefinition implements watch.Store.
func (s *Store) MonitorDefinition(ctx context.Context, id string) ([]byte, error) {
	definition, err := s.redis.HGet(ctx, keyMonitor+id, "definition").Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, watch.ErrNotFound(id)
	}
	return definition, s.failed(ctx, err)
}

// Monitors implements watch.Store.
func (s *Store) Monitors(ctx context.Context, owner, cursor string, limit int) ([]*watch.Record, string, error) {
	return readPage(ctx, s, ownersList(keyMonitorList, owner), cursor, limit, keyMonitor, []string{"data"}, func(fields []any) (*watch.Record, error) {
		var r watch.Record
		data, _ := fields[0].(string)
		return &r, decode([]byte(data), watch.Format, &r)
	})
}

// DeleteMonitor implements watch.Store.
func (s *Store) DeleteMonitor(ctx context.Context, r *watch.Record) error {
	_, err := s.redis.TxPipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.Unlink(ctx, keyMonitor+r.ID, keyPoints+r.ID, keyFindings+r.ID)
		pipe.ZRem(ctx, keyMonitorsDue, r.ID)
		pipe.ZRem(ctx, keyMonitorList, paging.Cursor(r.CreatedAt, r.ID))
		pipe.ZRem(ctx, ownersList(keyMonitorList, r.Owner), paging.Cursor(r.CreatedAt, r.ID))
		return nil
	})
	return s.failed(ctx, err)
}

// newestIn reads up to limit of a span's entries, and returns them oldest first.
func newestIn[T any](ctx context.Context, s *Store, key string, span watch.Span, limit int, open func([]byte) (T, error)) ([]T, error) {
	before := "+inf"
	if !span.Before.IsZero() {
		before = fmt.Sprint("(", span.Before.UnixMilli())
	}
	entries, err := s.redis.Do(ctx, "ZRANGE", key, before, span.From.UnixMilli(), "BYSCORE", "REV", "LIMIT", 0, limit).StringSlice()
	if err != nil {
		return nil, s.failed(ctx, err)
	}
	slices.Reverse(entries)
	all := make([]T, len(entries))
	for i, entry := range entries {
		if all[i], err = open([]byte(entry)); err != nil {
			return nil, err
		}
	}
	return all, nil
}

// Points implements watch.Store.
func (s *Store) Points(ctx context.Context, id string, span watch.Span, limit int) ([]monitor.Point, error) {
	return newestIn(ctx, s, keyPoints+id, span, limit, monitor.Unpack)
}

// Changes implements watch.Store.
func (s *Store) Changes(ctx context.Context, id string, span watch.Span) ([]monitor.Change, error) {
	changes, err := newestIn(ctx, s, keyFindings+id, span, monitor.MaxChanges, func(data []byte) (c monitor.Change, err error) {
		err = decode(data, monitor.ChangeFormat, &c)
		return c, err
	})
	slices.SortStableFunc(changes, func(a, b monitor.Change) int {
		return cmp.Or(a.Found.Number-b.Found.Number, monitor.WorstFirst(a, b))
	})
	return changes, err
}
