package queue

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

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

// ownersList is the key of an owner's list, or for "" that of everybody's.
func ownersList(all, owner string) string { return strings.TrimSuffix(all+":"+owner, ":") }

// readPage is page with some fields of each entry's hash, whose key is prefix and its id.
func readPage[T any](ctx context.Context, s *Store, list, cursor string, limit int, prefix string, fields []string, open func([]any) (*T, error)) ([]*T, string, error) {
	ids, cursor, err := s.page(ctx, list, cursor, limit)
	if err != nil {
		return nil, "", err
	}
	reads := make([]*redis.SliceCmd, len(ids))
	if _, err := s.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for i, id := range ids {
			reads[i] = pipe.HMGet(ctx, prefix+id, fields...)
		}
		return nil
	}); err != nil {
		return nil, "", s.failed(ctx, err)
	}
	var records []*T
	for _, read := range reads {
		if read.Val()[0] == nil {
			continue // deleted just now
		}
		r, err := open(read.Val())
		if err != nil {
			return nil, "", err
		}
		records = append(records, r)
	}
	return records, cursor, nil
}
