package queue

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"slowlane/farm"
	"slowlane/farm/logins"
	"slowlane/internal/farmtest"
)

func TestStatesAreBoundedAndExpire(t *testing.T) {
	ctx := t.Context()
	s, err := Open(ctx, farmtest.StartRedis(t).URL, slog.Default())
	farmtest.Must(t, err)
	defer s.Close()
	create := func(id string) error {
		return s.CreateState(ctx, logins.Record{Format: logins.Format, SavedState: farm.SavedState{ID: id}}, []byte("sealed "+id))
	}
	for i := range logins.MaxStates {
		farmtest.Must(t, create(fmt.Sprint(i)))
	}
	if err := create("extra"); !farm.HasCode(err, "states_full") {
		t.Fatalf("one state too many: %v", err)
	}

	farmtest.Must(t, s.redis.PExpireAt(ctx, keyState+"0", time.Unix(1, 0)).Err())
	farmtest.Must(t, s.redis.Expire(ctx, keyState+"1", time.Hour).Err())
	for id, want := range map[string]string{"0": "", "1": "sealed 1", "extra": ""} {
		if sealed, err := s.UseState(ctx, id); err != nil || string(sealed) != want {
			t.Errorf("state %s is %q, %v; want %q", id, sealed, err, want)
		}
	}
	records, err := s.States(ctx)
	if err != nil || len(records) != logins.MaxStates-1 {
		t.Fatalf("listed %d states, %v", len(records), err)
	}
	for _, r := range records {
		if time.Until(r.ExpiresAt) < logins.Retention-time.Hour {
			t.Errorf("state %s expires at %s; a use must renew it", r.ID, r.ExpiresAt)
		}
	}
	if err := create("extra"); err != nil {
		t.Errorf("an expired state must make room: %v", err)
	}
}
