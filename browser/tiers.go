package browser

import (
	"cmp"
	"context"
	"time"

	"slowlane/browser/proof"
	"slowlane/emulation"
)

// busyShare is how much of the cores other processes may use on a host that counts as quiet.
const busyShare = 0.3

// tune returns host with the rate of the tier that c asks for, and searches for that rate if it is due.
func (a *Agent) tune(ctx context.Context, host emulation.Host, c emulation.Conditions) (emulation.Host, error) {
	host.NoGovernor = a.emulator.Host().NoGovernor
	tier, asked := host.TierOf(c)
	known, began := host.RateOf(tier), time.Now()
	if !asked || !known.Due(began) {
		return host, nil
	}
	busy := func() bool {
		e := a.monitor.Since(began).Evidence
		return e != nil && e.NeighbourCores > busyShare*float64(e.Cores)
	}
	if host.Index == 0 || !known.Expired(began) {
		index, err := proof.Calibrate(ctx, a.browser)
		if err != nil {
			return host, err
		}
		host.Index = cmp.Or(host.Index, index)
		if !known.Expired(began) && busy() {
			return host, nil
		}
	}
	rate, err := proof.SearchRate(ctx, a.browser, a.emulator, tier.Engine, tier.Index, cmp.Or(known.Rate, host.Index/tier.Index))
	if err != nil {
		return host, err
	}
	return host.WithRate(tier, emulation.TierRate{Rate: rate, At: time.Now(), Busy: busy()}), nil
}

// tuneFor makes sure that a change finds the rate of its tier. A rate that the lease has is never replaced.
func (a *Agent) tuneFor(ctx context.Context, change emulation.Change) error {
	c, host := a.emulator.Conditions().With(change.Conditions), a.emulator.Host()
	if change.TabID != nil && change.CPUTier != "" {
		c.CPUEngine = emulation.EngineCDP // which alone can slow one tab
	}
	if tier, asked := host.TierOf(c); change.Reset || !asked || host.RateOf(tier).Rate > 0 {
		return nil
	}
	host, err := a.tune(ctx, host, c)
	if err == nil {
		a.emulator.SetHost(host)
	}
	return err
}
