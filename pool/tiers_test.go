package pool

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"slowlane/emulation"
	"slowlane/farm/agent"
)

func TestAWorkerSearchesForATierOnceUnlessItsRateIsOldOrFromABusyHost(t *testing.T) {
	const leases = 4
	for name, c := range map[string]struct {
		age      time.Duration
		busy     bool
		searches int32
	}{
		"quiet": {10 * time.Minute, false, 1}, "busy just now": {0, true, 1},
		"busy before": {2 * time.Minute, true, 2}, "old": {2 * time.Hour, false, 2},
	} {
		t.Run(name, func(t *testing.T) {
			low := emulation.Conditions{CPUTier: "low-tier-mobile"}
			tier, _ := emulation.Host{}.TierOf(low)
			var searches atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				found := emulation.TierRate{Rate: 7, At: time.Now()}
				if searches.Add(1) == 1 {
					found = emulation.TierRate{Rate: 5, At: time.Now().Add(-c.age), Busy: c.busy}
				}
				_ = json.NewEncoder(w).Encode(emulation.Host{}.WithRate(tier, found))
			}))
			defer server.Close()
			w := &Worker{browsers: &browsers{}, tiers: tierRates{machines: map[string]*machineRates{}}}
			var all sync.WaitGroup
			for range leases {
				all.Go(func() {
					host, err := w.tune(t.Context(), agent.Ref{Addr: server.Listener.Addr().String(), Protocol: agent.Protocol}, emulation.Host{}, low)
					if err != nil || host.RateOf(tier).Rate == 0 {
						t.Errorf("a lease got %+v, %v", host, err)
					}
				})
			}
			all.Wait()
			if got := searches.Load(); got != c.searches {
				t.Errorf("%d leases made %d searches, want %d", leases, got, c.searches)
			}
		})
	}
}
