package watch_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"slowlane/farm/monitor"
	ft "slowlane/internal/farmtest"
)

// sample is a monitor's keys in Redis.
type sample struct {
	ID         string          `json:"id"`
	Record     json.RawMessage `json:"record"`
	Definition []byte          `json:"definition"`
	// Points and Changes are by their scores.
	Points  map[int64][]byte          `json:"points"`
	Changes map[int64]json.RawMessage `json:"changes"`
}

// The sample is a monitor whose page got slower at its third run, and whose webhook has not taken that alert.
func TestAMonitorOfFormat1StillOpensAndGoesOn(t *testing.T) {
	l := newLab(t)
	data, err := os.ReadFile("testdata/monitor_v1.json")
	ft.Must(t, err)
	var s sample
	ft.Must(t, json.Unmarshal(data, &s))
	c, ctx := l.client(), t.Context()
	var head struct{ Rev int }
	ft.Must(t, json.Unmarshal(s.Record, &head))
	ft.Must(t, c.HSet(ctx, "slowlane:monitor:"+s.ID, "rev", head.Rev, "data", []byte(s.Record), "definition", s.Definition).Err())
	for at, point := range s.Points {
		ft.Must(t, c.ZAdd(ctx, "slowlane:monitor-points:"+s.ID, redis.Z{Score: float64(at), Member: point}).Err())
	}
	for at, change := range s.Changes {
		ft.Must(t, c.ZAdd(ctx, "slowlane:monitor-changes:"+s.ID, redis.Z{Score: float64(at), Member: []byte(change)}).Err())
	}

	m, err := l.Monitors.Get(ctx, s.ID)
	if err != nil || m.Plan.URLs[0] != home || m.Sealed[0] != "headers" || m.Webhook.Waiting != 1 || m.Schedule != "0 3 1 1 *" {
		t.Fatalf("got %+v, %v", m, err)
	}
	h := l.history(s.ID)
	if len(h.Points) != 3 || h.Points[2].Label != "v2" || h.Points[2].Cells[0].Medians["lcp"] != 3000 || h.Points[2].Cells[0].Again["lcp"] != 3000 || *h.Changes[0].Before != 2000 {
		t.Errorf("its history is %+v", h)
	}
	_, err = l.Monitors.Change(ctx, s.ID, monitor.Request{Settings: monitor.Settings{WebhookURL: &l.hook.URL}})
	ft.Must(t, err)
	l.replica()
	l.until(s.ID, isIdle)
	if told := l.alerts(); len(told) != 1 || !strings.Contains(told[0].Text, "got slower") {
		t.Errorf("the alerts are %+v", told)
	}
}
