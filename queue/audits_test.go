package queue

import (
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"slowlane/farm"
	"slowlane/farm/audit"
	ft "slowlane/internal/farmtest"
)

func TestTheIndexOfAudits(t *testing.T) {
	store, _ := open(t, ft.StartRedis(t).URL)
	list := func(owner string) []audit.Entry {
		entries, err := store.IndexedJobs(t.Context(), audit.JobKind, owner)
		ft.Must(t, err)
		return entries
	}

	sample, err := os.ReadFile("testdata/audit_entry_v1.json")
	ft.Must(t, err)
	ft.Must(t, store.redis.ZAdd(t.Context(), "slowlane:audits:"+"qa", redis.Z{Score: 1, Member: sample}, redis.Z{Score: 2, Member: `{"v":99,"id":"audit_new"}`}).Err())
	if got := list("qa"); len(got) != 1 || got[0].URL != "https://shop.example/" || got[0].Conditions.Network != "Slow 4G" {
		t.Errorf("of a stored entry and a newer release's, it lists %+v", got)
	}

	now := farm.Now()
	add := func(owner string, i int) {
		entry := audit.Entry{Format: audit.EntryFormat, ID: fmt.Sprint(i), Owner: owner, CreatedAt: now.Add(time.Duration(i) * time.Millisecond)}
		ft.Must(t, store.IndexJob(t.Context(), audit.JobKind, entry))
	}
	add("qa", -1)
	for i := range audit.MaxListed + 1 {
		add("busy", i)
	}
	if got := list("qa"); len(got) != 1 || got[0].ID != "-1" {
		t.Errorf("expired entries stay, or another owner has pushed one out: %+v", got)
	}
	for _, owner := range []string{"busy", ""} {
		if got := list(owner); len(got) != audit.MaxListed || got[0].ID != "1" {
			t.Errorf("%q has %d entries, from %s on", owner, len(got), got[0].ID)
		}
	}
}
