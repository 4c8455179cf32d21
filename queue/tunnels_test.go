package queue

import (
	"encoding/json"
	"fmt"
	"testing"

	"slowlane/farm"
	"slowlane/farm/agent"
	"slowlane/farm/tunnels"
	ft "slowlane/internal/farmtest"
)

func TestATunnelOfFormat1StillOpens(t *testing.T) {
	const id = "tun_h5m2wq7dkx4rj3ba"
	store, _ := open(t, ft.StartRedis(t).URL)
	var fields map[string]json.RawMessage
	ft.Must(t, json.Unmarshal(sampleFile(t, "tunnel_v1.json"), &fields))
	for name, value := range fields {
		ft.Must(t, store.redis.HSet(t.Context(), keyTunnel+id, name, string(value)).Err())
	}
	r, err := store.Tunnel(t.Context(), id)
	if err != nil || r.Owner != "shop" || r.Ports[1] != 5173 || r.Rev != 1 || r.Leases["ses_dxl3kkvokw7zmcbi"].Addr != "172.18.0.5:7701" {
		t.Errorf("got %+v, %v", r, err)
	}
}

func TestTunnelsAreBoundedAndExpire(t *testing.T) {
	ctx := t.Context()
	store, _ := open(t, ft.StartRedis(t).URL)
	record := func(owner string, i int) *tunnels.Record {
		return &tunnels.Record{Format: tunnels.Format, ID: fmt.Sprint(owner, i), Owner: owner}
	}
	for i := range tunnels.MaxOwnerTunnels {
		ft.Must(t, store.PutTunnel(ctx, record("shop", i)))
	}
	if err := store.PutTunnel(ctx, record("shop", -1)); !farm.HasCode(err, farm.CodeTooManyTunnels) {
		t.Errorf("one too many gave %v", err)
	}
	ft.Must(t, store.PutTunnel(ctx, record("shop", 0))) // a renewal
	ft.Must(t, store.PutTunnel(ctx, record("docs", 0)))
	ft.Must(t, store.DeleteTunnel(ctx, record("shop", 0)))
	ft.Must(t, store.JoinTunnel(ctx, "shop0", "late", agent.Ref{}))
	ft.Must(t, store.PutTunnel(ctx, record("shop", -1)))
	for _, key := range store.redis.Keys(ctx, "slowlane:tunnel*").Val() {
		if store.redis.TTL(ctx, key).Val() <= 0 {
			t.Errorf("%s never expires", key)
		}
	}
}
