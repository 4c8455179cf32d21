package queue

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/drive"
)

// keyPriors + a hash of the owner is the set of their records' keys, by the time
// of the last lesson. That + ":" + a hash of the origin is a record, as JSON.
const keyPriors = "slowlane:priors:"

//go:embed priors.lua
var writePriors string

func priorKeys(owner, origin string) (record, index string) {
	index = fmt.Sprintf("%s%.12x", keyPriors, sha256.Sum256([]byte(owner)))
	return fmt.Sprintf("%s:%.12x", index, sha256.Sum256([]byte(origin))), index
}

func (s *Store) readPriors(ctx context.Context, key string) (r drive.PriorRecord, data []byte, err error) {
	if data, err = s.redis.Get(ctx, key).Bytes(); errors.Is(err, redis.Nil) {
		return r, nil, nil
	} else if err != nil {
		return r, nil, s.failed(ctx, err)
	}
	err = decode(data, drive.PriorFormat, &r)
	return r, data, err
}

// Priors implements drive.PriorStore.
func (s *Store) Priors(ctx context.Context, owner, origin string) (drive.PriorRecord, error) {
	key, _ := priorKeys(owner, origin)
	r, _, err := s.readPriors(ctx, key)
	return r, err
}

// UpdatePriors implements drive.PriorStore.
func (s *Store) UpdatePriors(ctx context.Context, owner, origin string, change func(*drive.PriorRecord)) error {
	key, index := priorKeys(owner, origin)
	for {
		r, was, err := s.readPriors(ctx, key)
		if err != nil {
			return err
		}
		change(&r)
		data, err := json.Marshal(r)
		if err != nil {
			return err
		}
		outcome, err := s.redis.Eval(ctx, writePriors, []string{key, index},
			was, data, farm.Now().UnixMilli(), drive.PriorRetention.Milliseconds(), drive.MaxPriorOrigins).Int()
		if err != nil || outcome == stored {
			return s.failed(ctx, err)
		}
	}
}
