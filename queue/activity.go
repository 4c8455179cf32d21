package queue

import (
	"context"
	"encoding/json"
	"regexp"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/access"
	"slowlane/farm/paging"
)

// keyActivity is the stream of what everyone did; with ":" and an owner, of what that one did.
const keyActivity = "slowlane:activity"

var streamID = regexp.MustCompile(`^\d{1,18}-\d{1,18}$`)

// oldestActivity is the stream id before which entries are past their retention.
func oldestActivity() string {
	return strconv.FormatInt(time.Now().Add(-access.ActivityRetention).UnixMilli(), 10) + "-0"
}

// AddActivity implements access.ActivityStore.
func (s *Store) AddActivity(ctx context.Context, r access.ActivityRecord) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	pipe := s.redis.Pipeline()
	for key, most := range map[string]int64{keyActivity: access.MaxActivity, keyActivity + ":" + r.Owner: access.MaxOwnerActivity} {
		pipe.XAdd(ctx, &redis.XAddArgs{Stream: key, MaxLen: most, Approx: true, Values: []any{"data", data}})
		pipe.XTrimMinID(ctx, key, oldestActivity())
		pipe.Expire(ctx, key, access.ActivityRetention)
	}
	_, err = pipe.Exec(ctx)
	return s.failed(ctx, err)
}

// Activity implements access.ActivityStore.
func (s *Store) Activity(ctx context.Context, owner, cursor string, limit int) ([]farm.Activity, string, error) {
	key, from := keyActivity, "+"
	if owner != "" {
		key += ":" + owner
	}
	if cursor != "" {
		from = cursor
		if !streamID.MatchString(cursor) {
			return nil, "", paging.ErrCursor(cursor)
		}
	}
	entries, err := s.redis.XRevRangeN(ctx, key, from, oldestActivity(), int64(limit)+1).Result()
	if err != nil {
		return nil, "", s.failed(ctx, err)
	}
	cursor = ""
	if len(entries) > limit {
		entries, cursor = entries[:limit], entries[limit].ID
	}
	page := make([]farm.Activity, len(entries))
	for i, entry := range entries {
		var r access.ActivityRecord
		data, _ := entry.Values["data"].(string)
		if err := decode([]byte(data), access.ActivityFormat, &r); err != nil {
			return nil, "", err
		}
		page[i] = r.Activity
	}
	return page, cursor, nil
}
