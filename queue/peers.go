package queue

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/emulation/egress"
	"slowlane/farm/session"
)

const (
	keyPeers     = "slowlane:peers"      // what each API and worker last said of its ports
	keyPeersEnds = "slowlane:peers:ends" // when each of those lapses
	keyPeersMark = "slowlane:peers:mark" // changes when keyPeers does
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
local changed = redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2]
redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
redis.call('ZADD', KEYS[2], now + ARGV[3], ARGV[1])
for _, id in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now)) do
  redis.call('HDEL', KEYS[1], id)
  redis.call('ZREM', KEYS[2], id)
  changed = true
end
if changed then redis.call('SET', KEYS[3], ARGV[4]) end
return 0`)

// SetPeer keeps a process's entry for the time given. 0 removes it.
func (s *Store) SetPeer(ctx context.Context, id string, p Peer, keep time.Duration) error {
	p.Format = peerFormat
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return s.failed(ctx, setPeer.Run(ctx, s.redis, []string{keyPeers, keyPeersEnds, keyPeersMark}, id, data, int(keep.Seconds()), rand.Text()).Err())
}

// peerList is the entries as they were when Redis had this mark.
type peerList struct {
	mark  string
	peers []Peer
}

// Peers lists the entries. One that this release cannot read counts as a worker that is not open. Each lease
// asks, so on a large farm they are read only when they have changed.
func (s *Store) Peers(ctx context.Context) ([]Peer, error) {
	pipe := s.redis.Pipeline()
	mark, count := pipe.MGet(ctx, keyPeersMark), pipe.HLen(ctx, keyPeers)
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, s.failed(ctx, err)
	}
	now := fmt.Sprint(mark.Val(), count.Val())
	if known := s.peers.Load(); known != nil && known.mark == now && count.Val() >= session.LargeFarm {
		return known.peers, nil
	}
	entries, err := s.redis.HVals(ctx, keyPeers).Result()
	if err != nil {
		return nil, s.failed(ctx, err)
	}
	peers := make([]Peer, len(entries))
	for i, data := range entries {
		if decode([]byte(data), peerFormat, &peers[i]) != nil {
			peers[i] = Peer{Worker: true}
		}
	}
	s.peers.Store(&peerList{now, peers})
	return peers, nil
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
