package queue

import (
	"context"
	"regexp"
	"strings"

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
