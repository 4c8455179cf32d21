package emulation

import (
	"cmp"
	"maps"
	"time"
)

// How long a tier's rate is kept: for an hour, but one from a busy host only until that is quiet.
const (
	tierRateFor     = time.Hour
	busyTierRateFor = time.Minute
)

// TierRate is the slowdown at which a host was found to score a tier's index.
type TierRate struct {
	Rate float64   `json:"rate"`
	At   time.Time `json:"at"`
	// Busy says that other processes were at work, which may have lowered the rate.
	Busy bool `json:"busy,omitempty"`
}

// Expired reports a rate that must be searched for, whatever the host is doing. The zero TierRate is one.
func (r TierRate) Expired(now time.Time) bool { return now.Sub(r.At) > tierRateFor }

// Due reports a rate that is worth searching for again, if the host is quiet.
func (r TierRate) Due(now time.Time) bool {
	return r.Expired(now) || r.Busy && now.Sub(r.At) > busyTierRateFor
}

// TierChoice is a tier under one engine.
type TierChoice struct {
	Tier
	Engine string
}

func (c TierChoice) key() string { return c.Name + " " + c.Engine }

// TierOf returns the tier that c asks for on this host, if it asks for one that exists.
func (h Host) TierOf(c Conditions) (TierChoice, bool) {
	tier, err := lookup("cpu_tier", c.CPUTier, Tiers())
	engine, badEngine := choice("cpu_engine", c.CPUEngine, EngineCDP, EngineGovernor)
	possible := engine != EngineGovernor || !h.NoGovernor
	return TierChoice{tier, cmp.Or(engine, h.DefaultCPUEngine())}, err == nil && badEngine == nil && possible
}

// RateOf returns what is known of a tier's rate.
func (h Host) RateOf(c TierChoice) TierRate { return h.TierRates[c.key()] }

// WithRate returns a copy of h that knows a tier's rate.
func (h Host) WithRate(c TierChoice, rate TierRate) Host {
	rates := map[string]TierRate{}
	maps.Copy(rates, h.TierRates)
	rates[c.key()], h.TierRates = rate, rates
	return h
}
