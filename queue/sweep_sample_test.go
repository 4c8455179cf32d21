package queue

import (
	"encoding/json"
	"os"
	"testing"

	ft "slowlane/internal/farmtest"
)

// The sample is the hashes of a sweep that a real farm ran. Its second page failed, and only Slow 3G has a TTFB of 2 s.
func TestASweepOfFormat1StillOpens(t *testing.T) {
	store, services := open(t, ft.StartRedis(t).URL)
	data, err := os.ReadFile("testdata/sweep_v1.json")
	ft.Must(t, err)
	var hashes map[string]map[string]string
	ft.Must(t, json.Unmarshal(data, &hashes))
	for suffix, fields := range hashes {
		ft.Must(t, store.redis.HSet(t.Context(), keySweep+"sample"+suffix, fields).Err())
	}
	r, err := services.Sweeps.Results(t.Context(), "sample")
	ft.Must(t, err)
	if r.State != "done" || r.Summary.Runs != 8 || r.Summary.CellsFailed != 2 || len(r.Budgets) != 1 || r.Setup.CPUEngine != "governor" {
		t.Fatalf("got %+v", r)
	}
	for _, c := range r.Cells[:2] {
		if slow := c.Stats["ttfb"].Min >= 2000; c.Valid != 2 || slow != (c.Network == "Slow 3G") || c.Runs[*c.MedianRun].AuditID == "" {
			t.Errorf("got %+v", c)
		}
	}
}
