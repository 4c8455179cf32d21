package emulation

import (
	"slices"
	"strings"
	"unicode"
)

// Unlimited is the throughput of a direction that is not throttled.
const Unlimited = -1

// Names of the presets that are not a speed.
const (
	PresetOffline    = "Offline"
	PresetNoThrottle = "No Throttle"
	presetCustom     = "Custom"
)

// Speed is a network's throughput each way and its latency.
type Speed struct {
	Download  float64 `json:"download_bytes_per_s" doc:"-1 is unlimited"`
	Upload    float64 `json:"upload_bytes_per_s" doc:"-1 is unlimited"`
	LatencyMs float64 `json:"latency_ms" doc:"With cdp, the least time a request takes; with link, the round trip"`
}

// Preset is a named network. DevTools inflates latency because CDP delays
// whole requests, so each engine has its own numbers.
type Preset struct {
	Name    string   `json:"name"`
	Aliases []string `json:"aliases,omitempty"`
	CDP     *Speed   `json:"cdp,omitempty" doc:"Absent where only the link engine has the preset"`
	Link    *Speed   `json:"link"`
	Offline bool     `json:"offline,omitempty"`
}

func kbit(down, up, rttMs float64) *Speed { return &Speed{down * 125, up * 125, rttMs} }

// Presets lists the named networks: Chrome DevTools', our 4G, and WebPageTest's.
func Presets() []Preset {
	return []Preset{
		{Name: "Slow 3G", Aliases: []string{"3G"}, CDP: &Speed{50_000, 50_000, 2000}, Link: kbit(500, 500, 400)},
		{Name: "Fast 3G", CDP: &Speed{180_000, 84_375, 562.5}, Link: kbit(1600, 750, 150)},
		{Name: "Slow 4G", CDP: &Speed{180_000, 84_375, 562.5}, Link: kbit(1600, 750, 150)},
		{Name: "4G", CDP: &Speed{500_000, 375_000, 170}, Link: kbit(4000, 3000, 170)},
		{Name: "Fast 4G", CDP: &Speed{1_012_500, 168_750, 165}, Link: kbit(9000, 1500, 60)},
		{Name: PresetOffline, CDP: &Speed{}, Link: &Speed{}, Offline: true},
		{Name: PresetNoThrottle, CDP: &Speed{Unlimited, Unlimited, 0}, Link: &Speed{Unlimited, Unlimited, 0}},
		{Name: "wpt-cable", Link: kbit(5000, 1000, 28)},
		{Name: "wpt-dsl", Link: kbit(1500, 384, 50)},
		{Name: "wpt-lte", Link: kbit(12000, 12000, 70)},
		{Name: "wpt-4g", Link: kbit(9000, 9000, 170)},
		{Name: "wpt-3g", Link: kbit(1600, 768, 300)},
		{Name: "wpt-3gslow", Link: kbit(400, 400, 400)},
		{Name: "wpt-2g", Link: kbit(280, 256, 800)},
	}
}

// Tier is a class of device, fixed by its score on Lighthouse's benchmark index.
type Tier struct {
	Name  string  `json:"name"`
	Index float64 `json:"benchmark_index"`
}

// Tiers lists the CPU tiers, with the indexes that DevTools calibrates to.
func Tiers() []Tier {
	return []Tier{{"mid-tier-mobile", 1000}, {"low-tier-mobile", 264}}
}

func (p Preset) names() []string { return append([]string{p.Name}, p.Aliases...) }
func (t Tier) names() []string   { return []string{t.Name} }

// Fold drops what does not matter in a name: case, spaces, - and _.
func Fold(name string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || r == '-' || r == '_' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// lookup finds the entry called name, or fails with the list of names.
func lookup[T interface{ names() []string }](field, name string, all []T) (T, error) {
	known := make([]string, len(all))
	for i, entry := range all {
		if slices.ContainsFunc(entry.names(), func(n string) bool { return Fold(n) == Fold(name) }) {
			return entry, nil
		}
		known[i] = entry.names()[0]
	}
	var none T
	return none, invalid("Use one of: "+strings.Join(known, ", ")+".", "unknown %s %.80q", field, name)
}
