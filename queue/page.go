package queue

import (
	"context"
	"regexp"
	"strings"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
)

var entryForm = regexp.MustCompile(`^\d{13}\.\w+$`)

// page returns up to limit ids from a sorted set of farm.ListEntry, newest first, and a cursor if there are more.
func (s *Store) page(ctx context.Context, list, cursor string, limit int) (ids []string, next string, err error) {
	before := "+"
	if cursor != "" {
		if !entryForm.MatchString(cursor) {
			return nil, "", farm.ErrCursor(cursor)
		}
		before = "(" + cursor
	}
	entries, err := s.redis.ZRevRangeByLex(ctx, list, &redis.ZRangeBy{Min: "-", Max: before, Count: int64(limit) + 1}).Result()
	if err != nil {
		return nil, "", s.failed(ctx, err)
	}
	if len(entries) > limit {
		entries, next = entries[:limit], entries[limit-1]
	}
	for _, entry := range entries {
		_, id, _ := strings.Cut(entry, ".")
		ids = append(ids, id)
	}
	return ids, next, nil
}
