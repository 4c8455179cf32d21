// Package emulation is the vocabulary of conditions: what may be asked for,
// the presets and devices, and the numbers that a request resolves to. It
// applies nothing itself.
package emulation

import "cmp"

// The engines that deliver a throttle.
const (
	EngineCDP      = "cdp"
	EngineGovernor = "governor"
	EngineLink     = "link"
)

// Conditions are what a user asks for. A zero field is not set.
type Conditions struct {
	CPURate       *float64       `json:"cpu_rate,omitempty" doc:"CPU slowdown from 1 to 6, fractions allowed; --max-cpu-rate raises the ceiling"`
	CPUTier       string         `json:"cpu_tier,omitempty" enum:"mid-tier-mobile,low-tier-mobile" doc:"A class of device; the rate is calibrated for the worker"`
	CPUEngine     string         `json:"cpu_engine,omitempty" enum:"cdp,governor" doc:"What slows the CPU; by default the governor wherever it can run, and otherwise cdp"`
	Network       string         `json:"network,omitempty" doc:"A preset's name, such as Slow 3G, Slow 4G, Fast 4G, Offline or No Throttle"`
	Offline       *bool          `json:"offline,omitempty" doc:"true is the Offline preset; false lifts it"`
	CustomNetwork *CustomNetwork `json:"custom_network,omitempty" doc:"download and upload in bytes/s, latency in ms; wins over network"`
	NetworkEngine string         `json:"network_engine,omitempty" enum:"cdp,link" doc:"What slows the network; cdp by default"`
	JitterMs      *float64       `json:"jitter_ms,omitempty" doc:"Random variation of the delay, from 0 to 10000 ms; link engine only"`
	JitterSeed    *int64         `json:"jitter_seed,omitempty" doc:"A whole number that seeds the jitter"`
	Outages       *Outages       `json:"outages,omitempty" doc:"Go offline for the last for_s seconds of every every_s; {} for never"`
	Device        string         `json:"device,omitempty" doc:"A device's name, such as mobile or desktop"`
	Viewport      *Viewport      `json:"viewport,omitempty" doc:"width and height in CSS pixels"`
	UserAgent     string         `json:"user_agent,omitempty" doc:"The User-Agent header and navigator.userAgent"`
	Locale        string         `json:"locale,omitempty" doc:"A BCP 47 tag, such as de-DE; default takes it back"`
	Timezone      string         `json:"timezone,omitempty" doc:"An IANA time zone, such as Asia/Tokyo; default takes it back"`
	Geolocation   *Geolocation   `json:"geolocation,omitempty" doc:"latitude and longitude in degrees"`
	ColorScheme   string         `json:"color_scheme,omitempty" enum:"light,dark,default" doc:"What prefers-color-scheme matches"`
}

// CustomNetwork is a network given by its numbers.
type CustomNetwork struct {
	Download *float64 `json:"download,omitempty" doc:"Bytes a second; -1 or none is unlimited"`
	Upload   *float64 `json:"upload,omitempty" doc:"Bytes a second; -1 or none is unlimited"`
	Latency  float64  `json:"latency,omitempty" doc:"Milliseconds, from 0 to 60000"`
}

// Outages take a lease offline again and again. The zero value is none.
type Outages struct {
	EveryS float64 `json:"every_s" doc:"Seconds from the start of one outage to that of the next, from 0.2 to 86400"`
	ForS   float64 `json:"for_s" doc:"Seconds that each lasts: at least 0.1, and less than every_s"`
}

// Viewport is the size of the page and, where set, the kind of screen.
type Viewport struct {
	Width             int      `json:"width" doc:"CSS pixels, from 1 to 10000"`
	Height            int      `json:"height" doc:"CSS pixels, from 1 to 10000"`
	DeviceScaleFactor *float64 `json:"device_scale_factor,omitempty" doc:"Device pixels for each CSS pixel, from 0.1 to 10"`
	Mobile            *bool    `json:"mobile,omitempty" doc:"Lay out as a phone does, obeying the viewport meta tag"`
	Touch             *bool    `json:"touch,omitempty" doc:"Offer a touch screen"`
}

// Geolocation is the position that pages are told.
type Geolocation struct {
	Latitude  float64 `json:"latitude" doc:"Degrees, from -90 to 90"`
	Longitude float64 `json:"longitude" doc:"Degrees, from -180 to 180"`
	AccuracyM float64 `json:"accuracy_m,omitempty" doc:"Metres; 10 by default"`
}

// Change alters the conditions of a running lease. An omitted field stays.
type Change struct {
	Conditions
	TabID *int `json:"tab_id,omitempty" doc:"Change this tab only, until it closes; tabs are numbered from 1"`
	Reset bool `json:"reset,omitempty" doc:"Clear every condition; other fields but tab_id are ignored"`
}

// IsZero reports whether nothing is set.
func (c Conditions) IsZero() bool { return c == Conditions{} }

// With returns c with every field that next sets. Fields that say the same
// thing in two ways (a rate and a tier; a preset, Offline and a custom network;
// a device and its single overrides) give way to the newer.
func (c Conditions) With(next Conditions) Conditions {
	if next.CPURate != nil || next.CPUTier != "" {
		c.CPURate, c.CPUTier = next.CPURate, next.CPUTier
	}
	if next.Network != "" || next.CustomNetwork != nil {
		c.Network, c.CustomNetwork, c.Offline = next.Network, next.CustomNetwork, nil
	}
	if next.Device != "" {
		c.Device, c.Viewport, c.UserAgent = next.Device, nil, ""
	}
	if next.NetworkEngine == EngineCDP {
		c.JitterMs = nil
	}
	c.Offline = cmp.Or(next.Offline, c.Offline)
	c.CPUEngine = cmp.Or(next.CPUEngine, c.CPUEngine)
	c.NetworkEngine = cmp.Or(next.NetworkEngine, c.NetworkEngine)
	c.JitterMs = cmp.Or(next.JitterMs, c.JitterMs)
	c.JitterSeed = cmp.Or(next.JitterSeed, c.JitterSeed)
	c.Outages = cmp.Or(next.Outages, c.Outages)
	c.Viewport = cmp.Or(next.Viewport, c.Viewport)
	c.UserAgent = cmp.Or(next.UserAgent, c.UserAgent)
	c.Locale = cmp.Or(next.Locale, c.Locale)
	c.Timezone = cmp.Or(next.Timezone, c.Timezone)
	c.Geolocation = cmp.Or(next.Geolocation, c.Geolocation)
	c.ColorScheme = cmp.Or(next.ColorScheme, c.ColorScheme)
	return c
}
