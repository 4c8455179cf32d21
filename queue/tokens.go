package queue

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm/access"
	"slowlane/farm/artifact"
)

const (
	keyTokens       = "slowlane:tokens"        // hash of id to record
	keyRate         = "slowlane:rate:"         // + token: when its calls so far will have been paid for
	keyStorage      = "slowlane:storage:"      // + owner: its artifacts, by expiry
	keyStorageSizes = "slowlane:storage-size:" // + owner: hash of id to bytes, and their total
)

var (
	//go:embed rate.lua
	rateLua string
	//go:embed storage.lua
	storageLua string

	rateScript    = redis.NewScript(rateLua)
	storageScript = redis.NewScript(storageLua)
)

// CreateToken implements access.TokenStore.
func (s *Store) CreateToken(ctx context.Context, r *access.TokenRecord) (bool, error) {
	if err := s.admitting(ctx); err != nil {
		return false, err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return false, err
	}
	created, err := s.redis.HSetNX(ctx, keyTokens, r.ID, data).Result()
	return created, s.failed(ctx, err)
}

// ReplaceToken implements access.TokenStore.
func (s *Store) ReplaceToken(ctx context.Context, r *access.TokenRecord) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	pipe := s.redis.TxPipeline()
	pipe.HSet(ctx, keyTokens, r.ID, data)
	pipe.Publish(ctx, channelOf(r.ID), r.ID)
	_, err = pipe.Exec(ctx)
	return s.failed(ctx, err)
}

// Token implements access.TokenStore.
func (s *Store) Token(ctx context.Context, id string) (*access.TokenRecord, error) {
	data, err := s.redis.HGet(ctx, keyTokens, id).Bytes()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	} else if err != nil {
		return nil, s.failed(ctx, err)
	}
	var r access.TokenRecord
	if err := decode(data, access.TokenFormat, &r); err != nil {
		return nil, err
	}
	return &r, nil
}

// Tokens implements access.TokenStore.
func (s *Store) Tokens(ctx context.Context) ([]*access.TokenRecord, error) {
	all, err := s.redis.HVals(ctx, keyTokens).Result()
	if err != nil {
		return nil, s.failed(ctx, err)
	}
	records := make([]*access.TokenRecord, len(all))
	for i, data := range all {
		if err := decode([]byte(data), access.TokenFormat, &records[i]); err != nil {
			return nil, err
		}
	}
	return records, nil
}

// DeleteToken implements access.TokenStore.
func (s *Store) DeleteToken(ctx context.Context, id string) error {
	return s.failed(ctx, s.redis.HDel(ctx, keyTokens, id).Err())
}

// Spend implements access.TokenStore.
func (s *Store) Spend(ctx context.Context, bucket string, perSecond float64, burst int) (time.Duration, error) {
	wait, err := rateScript.Run(ctx, s.redis, []string{keyRate + bucket}, int64(1e6/perSecond), burst).Int64()
	return time.Duration(wait) * time.Microsecond, s.failed(ctx, err)
}

// ChargeArtifact implements files.QuotaStore.
func (s *Store) ChargeArtifact(ctx context.Context, m artifact.Meta, limit int64) ([]string, error) {
	evicted, err := storageScript.Run(ctx, s.redis, []string{keyStorage + m.Owner, keyStorageSizes + m.Owner},
		m.ID, m.Size, m.ExpiresAt.UnixMilli(), limit, time.Now().UnixMilli()).StringSlice()
	return evicted, s.failed(ctx, err)
}

// RefundArtifact implements files.QuotaStore.
func (s *Store) RefundArtifact(ctx context.Context, owner, id string) error {
	return s.failed(ctx, storageScript.Run(ctx, s.redis, []string{keyStorage + owner, keyStorageSizes + owner}, id).Err())
}
