package queue

import (
	"context"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
)

// keyAudits + owner is that owner's audit entries, by age. Without an owner it is everybody's.
const keyAudits = "slowlane:audits:"

// IndexAudit implements farm.AuditIndex.
func (s *Store) IndexAudit(ctx context.Context, e farm.AuditEntry) error {
	data, err := json.Marshal(e)
	if err != nil {
		return err
	}
	expired := strconv.FormatInt(time.Now().Add(-farm.JobRetention).UnixMicro(), 10)
	_, err = s.redis.TxPipelined(ctx, func(p redis.Pipeliner) error {
		for _, key := range slices.Compact([]string{keyAudits, keyAudits + e.Owner}) {
			p.ZAdd(ctx, key, redis.Z{Score: float64(e.CreatedAt.UnixMicro()), Member: data})
			p.ZRemRangeByScore(ctx, key, "-inf", expired)
			p.ZRemRangeByRank(ctx, key, 0, -farm.MaxListedAudits-1)
			p.Expire(ctx, key, farm.JobRetention)
		}
		return nil
	})
	return s.failed(ctx, err)
}

// IndexedAudits implements farm.AuditIndex. It leaves out entries that a newer release wrote.
func (s *Store) IndexedAudits(ctx context.Context, owner string) ([]farm.AuditEntry, error) {
	stored, err := s.redis.ZRange(ctx, keyAudits+owner, 0, -1).Result()
	if err != nil {
		return nil, s.failed(ctx, err)
	}
	var entries []farm.AuditEntry
	for _, data := range stored {
		var e farm.AuditEntry
		if json.Unmarshal([]byte(data), &e) == nil && e.Format <= farm.AuditEntryFormat {
			entries = append(entries, e)
		}
	}
	return entries, nil
}
