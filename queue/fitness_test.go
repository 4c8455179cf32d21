package queue

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"

	"slowlane/farm"
	"slowlane/farm/logins"
	ft "slowlane/internal/farmtest"
)

func TestARedisThatWouldLoseOrRefuseRecordsIsNamed(t *testing.T) {
	rights := strings.TrimPrefix(rightsHint, "Give the farm's user these rights: ")
	for _, c := range []struct{ command, says string }{
		{"CONFIG SET maxmemory-policy allkeys-lru", "allkeys-lru"},
		{"CONFIG SET maxmemory-policy volatile-lru", "evict"},
		{"ACL SETUSER default resetchannels", "ACL"},
		{"ACL SETUSER default resetkeys ~slowlane:*", "ACL"},
		{"ACL SETUSER default -@scripting", "ACL"},
		{"ACL SETUSER default -@sortedset", "ACL"},
		{"ACL SETUSER default -@list", "ACL"},
		{"ACL SETUSER default -@transaction", "ACL"},
		{"CONFIG SET min-replicas-to-write 1", "too few replicas"},
		{"REPLICAOF 127.0.0.1 1", "replica"},
		{"ACL SETUSER default resetkeys resetchannels -@all " + rights, ""},
	} {
		server := ft.StartRedis(t)
		running, _ := open(t, server.URL)
		var command []any
		for word := range strings.FieldsSeq(c.command) {
			command = append(command, word)
		}
		ft.Must(t, running.redis.Do(t.Context(), command...).Err())
		store, err := Open(t.Context(), server.URL, slog.Default())
		if err == nil {
			ft.Must(t, store.Close())
		}
		for when, err := range map[string]error{"at start": err, "in readiness": running.Ping(t.Context())} {
			if c.says == "" && err != nil || c.says != "" && (!farm.HasCode(err, "redis_unfit") || !strings.Contains(err.Error(), c.says)) {
				t.Errorf("%s, %s: %v", c.command, when, err)
			}
		}
	}
	for info, says := range map[string]string{"redis_version:6.0.16\r\n": "6.2 or later", "redis_version:7.0.1\r\ncluster_enabled:1\r\n": "cluster", "redis_version:10.0.0\r\n": "<nil>"} {
		if got := fmt.Sprint(fitnessOf(info).err()); !strings.Contains(got, says) {
			t.Errorf("%q gave %s", info, got)
		}
	}
}

func TestAServerOfTheWrongKindIsNamedAtStart(t *testing.T) {
	for _, c := range []struct{ config, mode, says string }{
		{config: "cluster-enabled yes\ncluster-port " + freePort(t), says: "is a cluster"},
		{mode: "--sentinel", says: "is a Sentinel"},
		{config: "user default on nopass ~* &* +@all -subscribe", says: "ACL"},
	} {
		dir, port := ft.TempDir(t), freePort(t)
		ft.Must(t, os.WriteFile(dir+"/conf", fmt.Appendf(nil, "bind 127.0.0.1\nport %s\ndir %s\n%s\n", port, dir, c.config), 0o600))
		ft.Start(t, nil, "redis-server", strings.Fields(dir+"/conf "+c.mode)...).Await(`(?i)ready to accept connections|Sentinel ID`)
		store, err := Open(t.Context(), "redis://127.0.0.1:"+port, slog.Default())
		if err == nil {
			ft.Must(t, store.Close())
		}
		if !farm.HasCode(err, "redis_unfit") || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestAFullRedisRefusesNewWorkAndChangesNothing(t *testing.T) {
	ctx := t.Context()
	store, services := open(t, ft.StartRedis(t).URL)
	begun, err := services.Sessions.Open(ctx, noWait, "")
	ft.Must(t, err)
	ft.Must(t, store.redis.SetRange(ctx, "ballast", 90<<20, "x").Err()) // Sent whole, it would linger in Redis's buffers too.
	for _, limit := range []string{"100mb", "50mb"} {                   // nearly full, and over
		ft.Must(t, store.redis.ConfigSet(ctx, "maxmemory", limit).Err())
		ready := services.Readiness.Serving(ctx)
		_, opened := services.Sessions.Open(ctx, noWait, "")
		_, submitted := services.Jobs.Submit(ctx, "test", "", 1, false)
		for _, err := range []error{ready, opened, submitted} {
			if !farm.HasCode(err, "redis_full") {
				t.Errorf("at %s: %v", limit, err)
			}
		}
	}
	ft.Must(t, store.redis.ConfigSet(ctx, "maxmemory", "100mb").Err())
	_, err = services.Sessions.End(ctx, begun.ID, farm.EndReleased)
	if all, _, _ := store.Sessions(ctx, true, "", 10); err != nil || len(all) != 1 {
		t.Errorf("%d sessions are stored, and ending one gave %v", len(all), err)
	}

	ft.Must(t, store.redis.Del(ctx, "ballast").Err())
	ft.Must(t, store.Ping(ctx))
	if err := store.CreateState(ctx, logins.Record{SavedState: farm.SavedState{ID: "state_a"}}, make([]byte, 30<<20)); !farm.HasCode(err, "states_full") {
		t.Errorf("a state of 30 MiB in a Redis of 100 gave %v", err)
	}
}
