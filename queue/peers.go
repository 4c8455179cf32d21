package queue

import (
	"context"
	"encoding/json"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/emulation/egress"
)

const (
	keyPeers     = "slowlane:peers"      // what each API and worker last said of its ports
	keyPeersEnds = "slowlane:peers:ends" // when each of those lapses
	peerFormat   = 1
)

// Peer is what one of the farm's processes tells the others, for their egress policy.
type Peer struct {
	Format int `json:"v"`
	// Ports are where it listens.
	Ports  egress.Rules `json:"ports,omitempty"`
	Worker bool         `json:"worker,omitempty"`
	// Open marks a worker whose pages may reach private addresses.
	Open bool `json:"open,omitempty"`
}

// setPeer also drops the entries that have lapsed, by Redis's clock.
var setPeer = redis.NewScript(`
local now = tonumber(redis.call('TIME')[1])
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZADD', KEYS[2], now + ARGV[3], ARGV[1])
for _, id in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now)) do
  redis.call('HDEL', KEYS[1], id)
  redis.call('ZREM', KEYS[2], id)
end
return 0`)

// SetPeer keeps a process's entry for the time given. 0 removes it.
func (s *Store) SetPeer(ctx context.Context, id string, p Peer, keep time.Duration) error {
	p.Format = peerFormat
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.failed(ctx, setPeer.Run(ctx, s.redis, []string{keyPeers, keyPeersEnds}, id, data, int(keep.Seconds())).Err())
}

// Peers lists the entries. One that this release cannot read counts as a worker that is not open.
func (s *Store) Peers(ctx context.Context) ([]Peer, error) {
	entries, err := s.redis.HVals(ctx, keyPeers).Result()
	peers := make([]Peer, len(entries))
	for i, data := range entries {
		if decode([]byte(data), peerFormat, &peers[i]) != nil {
			peers[i] = Peer{Worker: true}
		}
	}
	return peers, s.failed(ctx, err)
}

// ServerAddress is where Redis itself listens, which behind Sentinel or a
// balancer is not the address in its URL. It is "" if Redis does not say.
func (s *Store) ServerAddress(ctx context.Context) string {
	info, err := s.redis.ClientInfo(ctx).Result()
	if err != nil {
		return ""
	}
	return info.LAddr
}
