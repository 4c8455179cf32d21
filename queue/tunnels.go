package queue

import (
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/tunnels"
)

const (
	keyTunnel    = "slowlane:tunnel:"     // + id: hash of data, rev, and fieldLease for each session; it expires
	keyTunnelsOf = "slowlane:tunnels-of:" // + owner: the ids of its tunnels, by when they expire
	fieldLease   = "lease:"
)

var putTunnel = redis.NewScript(`
local now, life = tonumber(redis.call('TIME')[1]), tonumber(ARGV[3])
redis.call('ZREMRANGEBYSCORE', KEYS[2], '-inf', now)
if not redis.call('ZSCORE', KEYS[2], ARGV[1]) and redis.call('ZCARD', KEYS[2]) >= tonumber(ARGV[4]) then
  return 0
end
redis.call('HSET', KEYS[1], 'data', ARGV[2])
redis.call('ZADD', KEYS[2], now + life, ARGV[1])
redis.call('EXPIRE', KEYS[1], life)
redis.call('EXPIRE', KEYS[2], life)
return 1`)

// PutTunnel implements tunnels.Store.
func (s *Store) PutTunnel(ctx context.Context, r *tunnels.Record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	kept, err := putTunnel.Run(ctx, s.redis, []string{keyTunnel + r.ID, keyTunnelsOf + r.Owner},
		r.ID, data, int(farm.TunnelLife.Seconds()), tunnels.MaxOwnerTunnels).Bool()
	if err != nil || kept {
		return s.failed(ctx, err)
	}
	return farm.Errorf(http.StatusTooManyRequests, farm.CodeTooManyTunnels, "an owner may hold %d tunnels at once", tunnels.MaxOwnerTunnels).
		WithHint("Try again when some of the commands that hold them have ended.")
}

// Tunnel implements tunnels.Store.
func (s *Store) Tunnel(ctx context.Context, id string) (*tunnels.Record, error) {
	fields, err := s.redis.HGetAll(ctx, keyTunnel+id).Result()
	if err != nil || fields["data"] == "" {
		return nil, s.failed(ctx, err)
	}
	r := &tunnels.Record{Leases: map[string]agent.Ref{}}
	if err := decode([]byte(fields["data"]), tunnels.Format, r); err != nil {
		return nil, err
	}
	r.Rev, _ = strconv.ParseInt(fields["rev"], 10, 64) // 0 until a lease has joined
	for field, data := range fields {
		if sessionID, isLease := strings.CutPrefix(field, fieldLease); isLease {
			var lease agent.Ref
			if err := decode([]byte(data), tunnels.Format, &lease); err != nil {
				return nil, err
			}
			r.Leases[sessionID] = lease
		}
	}
	return r, nil
}

var joinTunnel = redis.NewScript(`
if redis.call('EXISTS', KEYS[1]) == 1 then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
  redis.call('HINCRBY', KEYS[1], 'rev', 1)
end
return 0`)

// JoinTunnel implements tunnels.Store.
func (s *Store) JoinTunnel(ctx context.Context, id, sessionID string, lease agent.Ref) error {
	data, err := json.Marshal(lease)
	if err != nil {
		return err
	}
	if err := joinTunnel.Run(ctx, s.redis, []string{keyTunnel + id}, fieldLease+sessionID, data).Err(); err != nil {
		return s.failed(ctx, err)
	}
	return s.Signal(ctx, id)
}

// LeaveTunnel implements tunnels.Store.
func (s *Store) LeaveTunnel(ctx context.Context, id, sessionID string) error {
	return s.failed(ctx, s.redis.HDel(ctx, keyTunnel+id, fieldLease+sessionID).Err())
}

// DeleteTunnel implements tunnels.Store.
func (s *Store) DeleteTunnel(ctx context.Context, r *tunnels.Record) error {
	pipe := s.redis.TxPipeline()
	pipe.Del(ctx, keyTunnel+r.ID)
	pipe.ZRem(ctx, keyTunnelsOf+r.Owner, r.ID)
	_, err := pipe.Exec(ctx)
	return s.failed(ctx, err)
}
