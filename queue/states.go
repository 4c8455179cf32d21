package queue

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/logins"
)

const (
	keyState  = "slowlane:state:" // + id: hash of data, sealed and owner, which expires
	keyStates = "slowlane:states" // the ids of saved states, and of some that have expired
)

// ownerHasNoRoom is an answer of state.lua.
const ownerHasNoRoom = 2

//go:embed state.lua
var createState string

// CreateState implements logins.Store.
func (s *Store) CreateState(ctx context.Context, r logins.Record, sealed []byte) error {
	if err := s.admitting(ctx); err != nil {
		return err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	room := s.capped(logins.MaxBytes, statesShare)
	outcome, err := s.redis.Eval(ctx, createState, []string{keyStates},
		keyState, r.ID, data, sealed, logins.Retention.Milliseconds(), logins.MaxStates, room, r.Owner, logins.Shares).Int()
	if err != nil || outcome == stored {
		return s.failed(ctx, err)
	}
	who, shares := "the farm", 1
	if outcome == ownerHasNoRoom {
		who, shares = "an owner", logins.Shares
	}
	return farm.Errorf(http.StatusInsufficientStorage, farm.CodeStatesFull, "%s keeps at most %d saved states, of %d MiB together", who, logins.MaxStates/shares, room>>20/shares).
		WithHint("List them with GET /v1/states, and delete some.")
}

// StateOwner implements logins.Store.
func (s *Store) StateOwner(ctx context.Context, id string) (string, error) {
	owner, err := s.redis.HGet(ctx, keyState+id, "owner").Result()
	if errors.Is(err, redis.Nil) {
		return "", nil
	}
	return owner, s.failed(ctx, err)
}

// UseState implements logins.Store.
func (s *Store) UseState(ctx context.Context, id string) ([]byte, error) {
	pipe := s.redis.Pipeline()
	pipe.PExpire(ctx, keyState+id, logins.Retention)
	sealed := pipe.HGet(ctx, keyState+id, "sealed")
	if _, err := pipe.Exec(ctx); errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, s.failed(ctx, err)
	}
	return sealed.Bytes()
}

// States implements logins.Store.
func (s *Store) States(ctx context.Context) (records []logins.Record, err error) {
	ids, err := s.redis.SMembers(ctx, keyStates).Result()
	if err != nil {
		return nil, s.failed(ctx, err)
	}
	pipe := s.redis.Pipeline()
	data, left := make([]*redis.SliceCmd, len(ids)), make([]*redis.DurationCmd, len(ids))
	for i, id := range ids {
		data[i], left[i] = pipe.HMGet(ctx, keyState+id, "data"), pipe.PTTL(ctx, keyState+id)
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, s.failed(ctx, err)
	}
	for i := range ids {
		text, kept := data[i].Val()[0].(string)
		if !kept {
			continue
		}
		var r logins.Record
		if err := decode([]byte(text), logins.Format, &r); err != nil {
			return nil, err
		}
		r.ExpiresAt = farm.Now().Add(left[i].Val())
		records = append(records, r)
	}
	return records, nil
}

// DeleteState implements logins.Store.
func (s *Store) DeleteState(ctx context.Context, id string) (bool, error) {
	pipe := s.redis.TxPipeline()
	deleted := pipe.Del(ctx, keyState+id)
	pipe.SRem(ctx, keyStates, id)
	_, err := pipe.Exec(ctx)
	return deleted.Val() > 0, s.failed(ctx, err)
}
