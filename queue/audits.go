package queue

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm/audit"
	"slowlane/farm/job"
)

// keyIndex is that of an owner's entries of one kind of job, by age. Without an owner it is everybody's.
func keyIndex(kind, owner string) string { return "slowlane:" + kind + "s:" + owner }

// IndexJob implements audit.Index.
func (s *Store) IndexJob(ctx context.Context, kind string, e audit.Entry) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	expired := strconv.FormatInt(time.Now().Add(-job.Retention).UnixMicro(), 10)
	_, err = s.redis.TxPipelined(ctx, func(p redis.Pipeliner) error {
		for _, key := range slices.Compact([]string{keyIndex(kind, ""), keyIndex(kind, e.Owner)}) {
			p.ZAdd(ctx, key, redis.Z{Score: float64(e.CreatedAt.UnixMicro()), Member: data})
			p.ZRemRangeByScore(ctx, key, "-inf", expired)
			p.ZRemRangeByRank(ctx, key, 0, -audit.MaxListed-1)
			p.Expire(ctx, key, job.Retention)
		}
		return nil
	})
	return s.failed(ctx, err)
}

// IndexedJobs implements audit.Index. It leaves out entries that a newer release wrote.
func (s *Store) IndexedJobs(ctx context.Context, kind, owner string) ([]audit.Entry, error) {
	stored, err := s.redis.ZRange(ctx, keyIndex(kind, owner), 0, -1).Result()
	if err != nil {
		return nil, s.failed(ctx, err)
	}
	var entries []audit.Entry
	for _, data := range stored {
		var e audit.Entry
		if json.Unmarshal([]byte(data), &e) == nil && e.Format <= audit.EntryFormat {
			entries = append(entries, e)
		}
	}
	return entries, nil
}
