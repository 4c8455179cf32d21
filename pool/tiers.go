package pool

import (
	"context"
	"maps"
	"sync"
	"time"

	"slowlane/emulation"
	"slowlane/farm/agent"
)

// tierRates remembers the rates of tiers, so that one lease searches for each and the rest use it.
type tierRates struct {
	mu sync.Mutex
	// machines are the nodes of a cluster, or the worker's own host as "".
	machines map[string]*machineRates
}

type machineRates struct {
	used time.Time // guarded by tierRates.mu

	searching sync.Mutex
	rates     map[string]emulation.TierRate // written under both locks, and never changed in place
}

// tune returns host with the rates that are known for an agent's machine. If that of the tier which c asks
// for is due, its Chrome searches for it first.
func (w *Worker) tune(ctx context.Context, ref agent.Ref, host emulation.Host, c emulation.Conditions) (emulation.Host, error) {
	var name string
	if w.browsers.cluster != nil {
		name = w.browsers.cluster.Node(ref.ID)
	}
	t := &w.tiers
	t.mu.Lock()
	maps.DeleteFunc(t.machines, func(_ string, m *machineRates) bool { return time.Since(m.used) > calibratedFor })
	m := t.machines[name]
	if m == nil {
		m = &machineRates{}
		t.machines[name] = m
	}
	m.used, host.TierRates = time.Now(), m.rates
	t.mu.Unlock()

	host.NoGovernor = w.Info().NoGovernor
	tier, asked := host.TierOf(c)
	if !asked {
		return host, nil
	}
	m.searching.Lock()
	defer m.searching.Unlock()
	host.TierRates = m.rates
	if !host.RateOf(tier).Due(time.Now()) {
		return host, nil
	}
	tuned, err := agent.Tune.Call(ctx, ref, agent.TuneRequest{Host: host, Conditions: c})
	if err != nil {
		return host, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	m.rates = tuned.TierRates
	return tuned, nil
}
