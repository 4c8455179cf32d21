package queue

import (
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	ft "slowlane/internal/farmtest"
)

func TestPeersAreReadUntilTheyLeaveOrLapse(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	check := func(when, want string) {
		t.Helper()
		peers, err := store.Peers(t.Context())
		if got := fmt.Sprint(peers); err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", when, got, err, want)
		}
	}
	sample, err := os.ReadFile("testdata/peer-v1.json")
	ft.Must(t, err)
	ft.Must(t, store.SetPeer(t.Context(), "dead", Peer{}, time.Hour))
	ft.Must(t, store.redis.HSet(t.Context(), keyPeers, "dead", sample).Err())
	check("format 1", "[{1 [192.0.2.7:7700 host.docker.internal:7700] true true}]")
	ft.Must(t, store.redis.HSet(t.Context(), keyPeers, "dead", `{"v": 99, "open": true}`).Err())
	check("a newer format", "[{0 [] true false}]")

	ft.Must(t, store.redis.ZIncrBy(t.Context(), keyPeersEnds, -2*time.Hour.Seconds(), "dead").Err())
	ft.Must(t, store.SetPeer(t.Context(), "api", Peer{}, time.Hour))
	check("after one lapsed", "[{1 [] false false}]")
	ft.Must(t, store.SetPeer(t.Context(), "api", Peer{}, 0))
	if left := store.redis.Exists(t.Context(), keyPeers, keyPeersEnds).Val(); left != 0 {
		t.Errorf("%d keys are left", left)
	}
}

func TestALargeFarmsPeersAreReadOnlyWhenTheyChange(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	for i := range 1000 {
		ft.Must(t, store.SetPeer(t.Context(), fmt.Sprint(i), Peer{Worker: true}, time.Hour))
	}
	read := func() (open bool, bytes int) {
		before := bytesSent(t, store)
		peers, err := store.Peers(t.Context())
		ft.Must(t, err)
		return slices.ContainsFunc(peers, func(p Peer) bool { return p.Open }), bytesSent(t, store) - before
	}
	_, first := read()
	ft.Must(t, store.SetPeer(t.Context(), "7", Peer{Worker: true}, time.Hour))
	if _, again := read(); again > first/4 {
		t.Errorf("the first read took %d bytes, and the next %d", first, again)
	}
	ft.Must(t, store.SetPeer(t.Context(), "7", Peer{Worker: true, Open: true}, time.Hour))
	if open, _ := read(); !open {
		t.Error("a change was missed")
	}
}
