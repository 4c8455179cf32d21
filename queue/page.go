package queue

import (
	"context"
	"strings"

	"slowlane/farm/paging"
)

// page returns up to limit ids from a sorted set of paging.Cursor, newest first, and a cursor if there are more.
func (s *Store) page(ctx context.Context, list, cursor string, limit int) (ids []string, next string, err error) {
	if err := paging.CheckCursor(cursor); err != nil {
		return nil, "", err
	}
	before := "+"
	if cursor != "" {
		before = "(" + cursor
	}
	entries, err := s.redis.Do(ctx, "ZRANGE", list, before, "-", "BYLEX", "REV", "LIMIT", 0, limit+1).StringSlice()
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
