package sweep

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"

	"slowlane/emulation"
	"slowlane/farm"
	"slowlane/farm/sweep/results"
)

// Column is one device, network and CPU: what a run's lease is asked for, and how reports name it.
type Column struct {
	Name       results.Condition    `json:"name"`
	Conditions emulation.Conditions `json:"conditions"`
}

// entry is one value of an axis.
type entry struct {
	place, name string
	conditions  emulation.Conditions
}

// Columns crosses the plan's axes, with the engines pinned.
func (p Plan) Columns(maxCPURate float64, governor bool) ([]Column, error) {
	if listed := len(p.Devices) + len(p.Networks) + len(p.CustomNetworks) + len(p.CPURates) + len(p.CPUTiers); listed > 2*maxConditions {
		return nil, farm.Invalid("%d devices, networks and CPUs make more than %d conditions", listed, maxConditions).WithHint("List fewer.")
	}
	common, err := p.common(governor)
	if err != nil {
		return nil, err
	}
	defaults := farm.DefaultAuditConditions()
	var devices, networks, cpus []entry
	for i, name := range p.Devices {
		devices = append(devices, entry{fmt.Sprintf("devices[%d]", i), "", emulation.Conditions{Device: cmp.Or(name, " ")}})
	}
	for i, name := range p.Networks {
		networks = append(networks, entry{fmt.Sprintf("networks[%d]", i), "", emulation.Conditions{Network: cmp.Or(name, " ")}})
	}
	for _, name := range slices.Sorted(maps.Keys(p.CustomNetworks)) {
		if strings.TrimSpace(name) == "" || len(name) > MaxName || strings.ContainsFunc(name, unicode.IsControl) {
			return nil, farm.Invalid("custom_networks: %.80q is not a name of 1 to %d characters", name, MaxName).WithHint("Reports show it as a column's title.")
		}
		if results.IsPreset(name) {
			return nil, farm.At(farm.Invalid("a preset has this name").WithHint("Choose another, so that reports and budgets can tell the two apart."), "custom_networks.%s", name)
		}
		networks = append(networks, entry{"custom_networks." + name, name, emulation.Conditions{CustomNetwork: new(p.CustomNetworks[name])}})
	}
	for i, rate := range p.CPURates {
		cpus = append(cpus, entry{fmt.Sprintf("cpu_rates[%d]", i), "", emulation.Conditions{CPURate: &rate}})
	}
	for i, tier := range p.CPUTiers {
		cpus = append(cpus, entry{fmt.Sprintf("cpu_tiers[%d]", i), "", emulation.Conditions{CPUTier: cmp.Or(tier, " ")}})
	}
	network, cpu := "network", "cpu_rate"
	if p.CustomNetwork != nil {
		network = "custom_network"
	}
	if p.Offline != nil && !*p.Offline {
		p.Offline = nil
	}
	if p.CPUTier != "" {
		cpu = "cpu_tier"
	}
	if err := cmp.Or(
		orSingle(&devices, "device", emulation.Conditions{Device: p.Device}, emulation.Conditions{Device: defaults.Device}),
		orSingle(&networks, network, emulation.Conditions{Network: p.Network, CustomNetwork: p.CustomNetwork, Offline: p.Offline}, emulation.Conditions{Network: defaults.Network}),
		orSingle(&cpus, cpu, emulation.Conditions{CPURate: p.CPURate, CPUTier: p.CPUTier}, emulation.Conditions{CPURate: new(min(*defaults.CPURate, maxCPURate))}),
	); err != nil {
		return nil, err
	}
	if len(devices)*len(networks)*len(cpus) > maxConditions {
		return nil, farm.Invalid("%d devices, %d networks and %d CPUs make more than %d conditions", len(devices), len(networks), len(cpus), maxConditions).WithHint("List fewer.")
	}

	resolve := func(c emulation.Conditions) (emulation.Profile, error) {
		return common.With(c).Resolve(emulation.Host{MaxCPURate: maxCPURate})
	}
	if err := cmp.Or(
		nameEntries(devices, resolve, func(p emulation.Profile) string { return p.Device.Name }),
		nameEntries(networks, resolve, func(p emulation.Profile) string { return p.Network.Name }),
		nameEntries(cpus, resolve, func(p emulation.Profile) string { return cmp.Or(p.CPU.Tier, fmt.Sprint(p.CPU.Rate)) }),
	); err != nil {
		return nil, err
	}
	var all []Column
	for _, device := range devices {
		for _, network := range networks {
			for _, cpu := range cpus {
				c := Column{results.Condition{Device: device.name, Network: network.name}, device.conditions.With(network.conditions).With(cpu.conditions).With(common)}
				if c.Conditions.CPURate != nil {
					c.Name.CPURate = *c.Conditions.CPURate
				} else {
					c.Name.CPUTier = cpu.name
				}
				all = append(all, c)
			}
		}
	}
	return all, nil
}

// Override puts conditions on top of the plan's. One that names a device, a network or a CPU takes the place of its list.
func (p *Plan) Override(c emulation.Conditions) {
	if c.Device != "" {
		p.Devices = nil
	}
	if c.Network != "" || c.CustomNetwork != nil {
		p.Networks, p.CustomNetworks = nil, nil
	}
	if c.CPURate != nil || c.CPUTier != "" {
		p.CPURates, p.CPUTiers = nil, nil
	}
	p.Conditions = p.With(c)
}

// common is the conditions that all cells share.
func (p Plan) common(governor bool) (c emulation.Conditions, err error) {
	c.CPUEngine = emulation.Host{NoGovernor: !governor}.DefaultCPUEngine()
	forCDP := func(name string) bool {
		_, err := emulation.Conditions{Network: name, NetworkEngine: emulation.EngineCDP}.Resolve(emulation.Host{})
		return err == nil
	}
	// Under cdp a server's time hides within the latency, so a side with a slower server would pass as unchanged.
	if len(p.Variants) > 0 || len(p.CustomNetworks) == 0 && !slices.ContainsFunc(orElse(p.Networks, p.Network), forCDP) {
		c.NetworkEngine = emulation.EngineLink
	}
	for _, e := range []entry{
		{place: "cpu_engine", conditions: emulation.Conditions{CPUEngine: p.CPUEngine}},
		{place: "network_engine", conditions: emulation.Conditions{NetworkEngine: p.NetworkEngine}},
		{place: "jitter_ms", conditions: emulation.Conditions{JitterMs: p.JitterMs, JitterSeed: p.JitterSeed}},
		{place: "outages", conditions: emulation.Conditions{Outages: p.Outages}},
		{place: "viewport", conditions: emulation.Conditions{Viewport: p.Viewport}},
		{place: "user_agent", conditions: emulation.Conditions{UserAgent: p.UserAgent}},
		{place: "locale", conditions: emulation.Conditions{Locale: p.Locale}},
		{place: "timezone", conditions: emulation.Conditions{Timezone: p.Timezone}},
		{place: "geolocation", conditions: emulation.Conditions{Geolocation: p.Geolocation}},
		{place: "color_scheme", conditions: emulation.Conditions{ColorScheme: p.ColorScheme}},
	} {
		c = c.With(e.conditions)
		if _, err := c.Resolve(emulation.Host{}); err != nil {
			return c, farm.At(err, "%s", e.place)
		}
	}
	resolved, err := c.Resolve(emulation.Host{})
	c.CPUEngine, c.NetworkEngine = resolved.CPU.Engine, resolved.Network.Engine
	return c, err
}

// nameEntries checks the values of one axis, and gives each the name that reports use.
func nameEntries(axis []entry, resolve func(emulation.Conditions) (emulation.Profile, error), name func(emulation.Profile) string) error {
	seen := map[string]bool{}
	for i := range axis {
		e := &axis[i]
		profile, err := resolve(e.conditions)
		if err != nil {
			return farm.At(err, "%s", e.place)
		}
		if e.name = cmp.Or(e.name, name(profile)); seen[e.name] {
			return farm.At(farm.Invalid("%s is listed twice", e.name).WithHint("List each once; runs sets how often a cell is measured."), "%s", e.place)
		}
		seen[e.name] = true
	}
	return nil
}

// orSingle gives an axis that lists nothing the plan's single value, or else the default.
func orSingle(axis *[]entry, place string, single, fallback emulation.Conditions) error {
	if len(*axis) == 0 {
		*axis = []entry{{place: place, conditions: cmp.Or(single, fallback)}}
	} else if !single.IsZero() {
		return farm.Invalid("%s: it cannot go with %s", place, (*axis)[0].place).WithHint("Put all the values in the list.")
	}
	return nil
}

func orElse[T any](list []T, fallback T) []T {
	if len(list) == 0 {
		return []T{fallback}
	}
	return list
}
