package emulation

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Time zones are checked the same way on hosts without a zone database.

	"golang.org/x/text/language"
)

// Limits on conditions.
const (
	DefaultMaxCPURate = 6
	HighestCPURate    = 20
	maxDelayMs        = 60_000
	maxJitterMs       = 10_000
	minOutageS        = 0.1
	maxOutageS        = 86_400
	maxViewport       = 10_000
	maxUserAgent      = 1024
)

// Error says which condition is wrong and what would be right.
type Error struct{ Message, Hint string }

func (e *Error) Error() string { return e.Message }

func invalid(hint, format string, args ...any) error {
	return &Error{Message: fmt.Sprintf(format, args...), Hint: hint}
}

// Host is what resolving needs to know of the machine that runs the browser.
type Host struct {
	// MaxCPURate is the ceiling for cpu_rate; zero means DefaultMaxCPURate.
	MaxCPURate float64 `json:"max_cpu_rate,omitempty"`
	// Index is the host's benchmark index; zero means not known, and a tier
	// then resolves to a rate of 1 with a warning.
	Index float64 `json:"benchmark_index,omitempty"`
	// NoGovernor says that the governor cannot run there, which makes cdp the default CPU engine.
	NoGovernor bool `json:"no_governor,omitempty"`
	// TierRates are those that have been searched for. Without one, a tier's rate is estimated from Index.
	TierRates map[string]TierRate `json:"tier_rates,omitempty"`
}

// DefaultCPUEngine is the engine of conditions that name none.
func (h Host) DefaultCPUEngine() string {
	if h.NoGovernor {
		return EngineCDP
	}
	return EngineGovernor
}

// Profile is a set of conditions resolved to numbers.
type Profile struct {
	CPU         CPU
	Network     Network
	Device      *Device
	Viewport    *Viewport // the device's, with the single override on top
	UserAgent   string    // the single override only
	Locale      string
	Timezone    string
	Geolocation *Geolocation
	ColorScheme string
	Warnings    []string
}

// CPU is a resolved CPU throttle. A Rate of 1 is none.
type CPU struct {
	Rate   float64
	Tier   string
	Engine string
	Set    bool // asked for, even if as 1
}

// Governed reports whether the governor has something to slow.
func (c CPU) Governed() bool { return c.Engine == EngineGovernor && c.Rate > 1 }

// Network is a resolved network throttle.
type Network struct {
	Speed
	Name       string
	Engine     string
	Offline    bool
	JitterMs   float64
	JitterSeed int64
	Outages    Outages
	Set        bool // asked for, even if as No Throttle
}

// Throttled reports whether the network is anything but the host's own.
func (n Network) Throttled() bool {
	return n.Offline || n.Download > 0 || n.Upload > 0 || n.LatencyMs > 0 || n.JitterMs > 0 || n.Outages != Outages{}
}

// Resolve checks c and turns its names into numbers. Its errors are *Error.
func (c Conditions) Resolve(host Host) (Profile, error) {
	var p Profile
	for _, part := range []func(*Profile) error{
		func(p *Profile) error { return c.resolveCPU(p, host) }, c.resolveNetwork, c.resolveScreen, c.resolvePlace,
	} {
		if err := part(&p); err != nil {
			return Profile{}, err
		}
	}
	return p, nil
}

// within is false for NaN too.
func within(v, low, high float64) bool { return v >= low && v <= high }

// choice returns the allowed value that value spells, or "" for "".
func choice(field, value string, allowed ...string) (string, error) {
	if v := Fold(value); value == "" || slices.Contains(allowed, v) {
		return v, nil
	}
	return "", invalid("Use "+strings.Join(allowed, " or ")+".", "unknown %s %.80q", field, value)
}

func (c Conditions) resolveCPU(p *Profile, host Host) error {
	engine, err := choice("cpu_engine", c.CPUEngine, EngineCDP, EngineGovernor)
	if err != nil {
		return err
	}
	p.CPU = CPU{Rate: 1, Engine: cmp.Or(engine, host.DefaultCPUEngine()), Set: c.CPURate != nil || c.CPUTier != ""}
	switch {
	case c.CPURate != nil && c.CPUTier != "":
		return invalid("Give one of the two.", "cpu_rate and cpu_tier both set the slowdown")
	case c.CPURate != nil:
		ceiling := cmp.Or(host.MaxCPURate, DefaultMaxCPURate)
		if !within(*c.CPURate, 1, ceiling) {
			hint := fmt.Sprintf("1 is full speed and 4 is about a mid-range phone. The farm's --max-cpu-rate raises the ceiling, to at most %d.", HighestCPURate)
			return invalid(hint, "cpu_rate must be from 1 to %g, not %g", ceiling, *c.CPURate)
		}
		p.CPU.Rate = *c.CPURate
	case c.CPUTier != "":
		tier, err := lookup("cpu_tier", c.CPUTier, Tiers())
		if err != nil {
			return err
		}
		found := host.RateOf(TierChoice{tier, p.CPU.Engine})
		rate := cmp.Or(found.Rate, host.Index/tier.Index)
		p.CPU.Tier, p.CPU.Rate = tier.Name, max(1, math.Round(rate*100)/100)
		if rate == 0 {
			p.Warnings = append(p.Warnings, "this host is not calibrated, so "+tier.Name+" runs unthrottled")
		} else if rate < 1 {
			p.Warnings = append(p.Warnings, fmt.Sprintf(
				"this host is too slow for %s: it scores %.0f and the tier %.0f, so pages run unthrottled and slower than on such a device",
				tier.Name, rate*tier.Index, tier.Index))
		} else if found.Busy {
			p.Warnings = append(p.Warnings, "the rate of "+tier.Name+" was found while the host was busy, so pages may run faster than on such a device")
		}
	}
	return nil
}

func (c Conditions) resolveNetwork(p *Profile) error {
	engine, err := choice("network_engine", c.NetworkEngine, EngineCDP, EngineLink)
	if err != nil {
		return err
	}
	preset, err := lookup("network", cmp.Or(c.Network, PresetNoThrottle), Presets())
	if err != nil {
		return err
	}
	if c.CustomNetwork != nil {
		speed, err := c.CustomNetwork.speed()
		if err != nil {
			return err
		}
		if c.Network != "" {
			p.Warnings = append(p.Warnings, fmt.Sprintf("custom_network wins over network %q", preset.Name))
		}
		preset = Preset{Name: presetCustom, CDP: &speed, Link: &speed}
	}
	if preset.CDP == nil {
		if engine == EngineCDP {
			return invalid("Set network_engine to link.", "%s is a preset of the link engine, not of cdp", preset.Name)
		}
		engine = EngineLink
	}
	n := Network{Name: preset.Name, Engine: cmp.Or(engine, EngineCDP), Speed: *preset.Link, Offline: preset.Offline}
	if n.Engine == EngineCDP {
		n.Speed = *preset.CDP
	}
	switch {
	case c.Offline != nil && *c.Offline:
		n.Name, n.Speed, n.Offline = PresetOffline, Speed{}, true
	case c.Offline != nil && n.Offline:
		n.Name, n.Speed, n.Offline = PresetNoThrottle, Speed{Unlimited, Unlimited, 0}, false
	}
	if c.JitterMs != nil && *c.JitterMs != 0 {
		if !within(*c.JitterMs, 0, maxJitterMs) {
			return invalid("Give it in milliseconds.", "jitter_ms must be from 0 to %d, not %g", maxJitterMs, *c.JitterMs)
		}
		if n.Engine != EngineLink {
			return invalid("Set network_engine to link.", "the cdp engine has no jitter")
		}
		n.JitterMs = *c.JitterMs
	}
	if c.JitterSeed != nil {
		n.JitterSeed = *c.JitterSeed
	}
	if o := c.Outages; o != nil && *o != (Outages{}) {
		if !within(o.ForS, minOutageS, maxOutageS) || !within(o.EveryS, 2*minOutageS, maxOutageS) || o.ForS >= o.EveryS {
			return invalid(fmt.Sprintf("for_s is at least %g, and less than every_s, which is from %g to %d.", minOutageS, 2*minOutageS, maxOutageS),
				"outages cannot last %g s in every %g s", o.ForS, o.EveryS)
		}
		n.Outages = *o
	}
	n.Set = c.Network != "" || c.CustomNetwork != nil || n.Throttled()
	p.Network = n
	return nil
}

func (n CustomNetwork) speed() (Speed, error) {
	down, err := throughput("download", n.Download)
	if err != nil {
		return Speed{}, err
	}
	up, err := throughput("upload", n.Upload)
	if err != nil {
		return Speed{}, err
	}
	if !within(n.Latency, 0, maxDelayMs) {
		return Speed{}, invalid("Give it in milliseconds.", "custom_network.latency must be from 0 to %d, not %g", maxDelayMs, n.Latency)
	}
	return Speed{down, up, n.Latency}, nil
}

func throughput(field string, v *float64) (float64, error) {
	switch {
	case v == nil || *v == Unlimited:
		return Unlimited, nil
	case *v == 0:
		return 0, invalid(`For no traffic at all, use network "Offline". For no limit, use -1.`, "custom_network.%s cannot be 0", field)
	case !within(*v, 1, 1e12):
		return 0, invalid("Give it in bytes a second, or -1 for no limit.", "custom_network.%s must be from 1 to 1e12, not %g", field, *v)
	}
	return *v, nil
}

func (c Conditions) resolveScreen(p *Profile) (err error) {
	if c.Device != "" {
		d, err := lookup("device", c.Device, Devices())
		if err != nil {
			return err
		}
		p.Device, p.Viewport = &d, &Viewport{d.Width, d.Height, &d.DeviceScaleFactor, &d.Mobile, &d.Touch}
	}
	if v := c.Viewport; v != nil {
		if min(v.Width, v.Height) < 1 || max(v.Width, v.Height) > maxViewport {
			return invalid("Give both in CSS pixels.", "viewport width and height must be from 1 to %d, not %dx%d", maxViewport, v.Width, v.Height)
		}
		if f := v.DeviceScaleFactor; f != nil && !within(*f, 0.1, 10) {
			return invalid("Phones have 1.5 to 3.", "viewport.device_scale_factor must be from 0.1 to 10, not %g", *f)
		}
		base := cmp.Or(p.Viewport, &Viewport{})
		p.Viewport = &Viewport{
			v.Width, v.Height,
			cmp.Or(v.DeviceScaleFactor, base.DeviceScaleFactor), cmp.Or(v.Mobile, base.Mobile), cmp.Or(v.Touch, base.Touch),
		}
	}
	if len(c.UserAgent) > maxUserAgent || strings.ContainsFunc(c.UserAgent, func(r rune) bool { return r < ' ' || r > '~' }) {
		return invalid("It is sent as an HTTP header.", "user_agent must be at most %d printable ASCII characters", maxUserAgent)
	}
	p.UserAgent = c.UserAgent
	p.ColorScheme, err = choice("color_scheme", unlessDefault(c.ColorScheme), "light", "dark")
	return err
}

// unlessDefault reads the word with which a change takes back a locale, a time zone or a colour scheme.
func unlessDefault(value string) string {
	if strings.EqualFold(value, "default") {
		return ""
	}
	return value
}

func (c Conditions) resolvePlace(p *Profile) error {
	if unlessDefault(c.Locale) != "" {
		tag, err := language.Raw.Parse(c.Locale)
		if base, _, _ := tag.Raw(); err != nil || base.String() == "und" {
			return invalid("Use a BCP 47 tag, such as en-GB or ja.", "unknown locale %.80q", c.Locale)
		}
		p.Locale = tag.String()
	}
	if unlessDefault(c.Timezone) != "" {
		// A host's zone directory also holds files that are no zone to Chrome.
		_, err := time.LoadLocation(c.Timezone)
		if err != nil || c.Timezone == "Local" || c.Timezone == "Factory" || c.Timezone[0] < 'A' || c.Timezone[0] > 'Z' {
			return invalid("Use an IANA name, such as Europe/Berlin or UTC.", "unknown timezone %.80q", c.Timezone)
		}
		p.Timezone = c.Timezone
	}
	if g := c.Geolocation; g != nil {
		if !within(g.Latitude, -90, 90) || !within(g.Longitude, -180, 180) || !within(g.AccuracyM, 0, 1e7) {
			return invalid("latitude is from -90 to 90, longitude from -180 to 180, and accuracy_m is not negative.",
				"geolocation %g, %g (accuracy %g m) is not on Earth", g.Latitude, g.Longitude, g.AccuracyM)
		}
		p.Geolocation = &Geolocation{g.Latitude, g.Longitude, cmp.Or(g.AccuracyM, 10)}
	}
	return nil
}
