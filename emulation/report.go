package emulation

import (
	"encoding/json"
	"fmt"
	"strings"
)

// The values of Report.Status.
const (
	StatusActive   = "emulation_active"
	StatusInactive = "emulation_inactive"
	StatusCleared  = "emulation_cleared"
)

// Report tells a user what is in force.
type Report struct {
	Status      string        `json:"status" enum:"emulation_active,emulation_inactive,emulation_cleared" doc:"With emulation_cleared, cpu and network are the string \"normal\""`
	TabID       int           `json:"tab_id,omitempty"`
	CPU         CPUReport     `json:"cpu"`
	Network     NetworkReport `json:"network"`
	Device      string        `json:"device,omitempty"`
	Viewport    *Viewport     `json:"viewport,omitempty"`
	UserAgent   string        `json:"user_agent,omitempty"`
	Locale      string        `json:"locale,omitempty"`
	Timezone    string        `json:"timezone,omitempty"`
	Geolocation *Geolocation  `json:"geolocation,omitempty"`
	ColorScheme string        `json:"color_scheme,omitempty"`
	Warning     string        `json:"warning,omitempty"`
	Tabs        []Report      `json:"tabs,omitempty" doc:"Tabs that have conditions of their own"`
}

// CPUReport is the CPU throttle in force.
type CPUReport struct {
	Rate        float64 `json:"rate"`
	Tier        string  `json:"tier,omitempty"`
	Description string  `json:"description"`
	Engine      string  `json:"engine"`
}

// NetworkReport is the network throttle in force.
type NetworkReport struct {
	Profile      string  `json:"profile"`
	DownloadKbps float64 `json:"download_kbps" doc:"-1 is unlimited"`
	UploadKbps   float64 `json:"upload_kbps" doc:"-1 is unlimited"`
	LatencyMs    float64 `json:"latency_ms"`
	JitterMs     float64 `json:"jitter_ms,omitempty"`
	Offline      bool    `json:"offline,omitempty"`
	Engine       string  `json:"engine"`
	Outages      Outages `json:"outages,omitzero" required:"false"`
}

// Report describes p.
func (p Profile) Report() Report {
	kbps := func(bytesPerS float64) float64 {
		if bytesPerS == Unlimited {
			return Unlimited
		}
		return bytesPerS / 125
	}
	n := p.Network
	r := Report{
		Status:   StatusInactive,
		CPU:      CPUReport{p.CPU.Rate, p.CPU.Tier, "No CPU slowdown", p.CPU.Engine},
		Network:  NetworkReport{n.Name, kbps(n.Download), kbps(n.Upload), n.LatencyMs, n.JitterMs, n.Offline, n.Engine, n.Outages},
		Viewport: p.Viewport, UserAgent: p.UserAgent, Locale: p.Locale, Timezone: p.Timezone,
		Geolocation: p.Geolocation, ColorScheme: p.ColorScheme, Warning: strings.Join(p.Warnings, "; "),
	}
	if p.CPU.Rate > 1 {
		r.CPU.Description = fmt.Sprintf("%gx CPU slowdown", p.CPU.Rate)
	}
	if p.Device != nil {
		r.Device = p.Device.Name
	}
	if p.CPU.Rate > 1 || n.Throttled() || p.Viewport != nil || p.Geolocation != nil || p.UserAgent+p.Locale+p.Timezone+p.ColorScheme != "" {
		r.Status = StatusActive
	}
	return r
}

// Warn adds a sentence to the report's warning.
func (r *Report) Warn(warning string) {
	if r.Warning != "" {
		r.Warning += "; "
	}
	r.Warning += warning
}

// String is the report in a line, such as "mobile, 4x CPU (governor), Slow 4G (cdp)".
func (r Report) String() string {
	var parts []string
	if r.Device != "" {
		parts = append(parts, r.Device)
	} else if r.Viewport != nil {
		parts = append(parts, fmt.Sprintf("%dx%d", r.Viewport.Width, r.Viewport.Height))
	}
	if r.CPU.Rate > 1 {
		parts = append(parts, fmt.Sprintf("%gx CPU (%s)", r.CPU.Rate, r.CPU.Engine))
	}
	if n := r.Network; n.Profile != "" && n.Profile != PresetNoThrottle {
		parts = append(parts, fmt.Sprintf("%s (%s)", n.Profile, n.Engine))
	}
	if o := r.Network.Outages; o != (Outages{}) {
		parts = append(parts, fmt.Sprintf("offline for %g s of every %g", o.ForS, o.EveryS))
	}
	for _, s := range []string{r.Locale, r.Timezone, r.ColorScheme} {
		if s != "" {
			parts = append(parts, s)
		}
	}
	if len(parts) == 0 {
		return "unthrottled"
	}
	return strings.Join(parts, ", ")
}

// cleared is the short form that answers a reset.
type cleared struct {
	Status  string `json:"status"`
	TabID   int    `json:"tab_id,omitempty"`
	CPU     any    `json:"cpu"`
	Network any    `json:"network"`
	Warning string `json:"warning,omitempty"`
}

type plainReport Report

// MarshalJSON writes the answer to a reset in its short form.
func (r Report) MarshalJSON() ([]byte, error) {
	if r.Status == StatusCleared {
		return json.Marshal(cleared{r.Status, r.TabID, "normal", "normal", r.Warning})
	}
	return json.Marshal(plainReport(r))
}

// UnmarshalJSON reads both forms.
func (r *Report) UnmarshalJSON(data []byte) error {
	var short cleared
	if err := json.Unmarshal(data, &short); err != nil {
		return err
	}
	if short.Status != StatusCleared {
		return json.Unmarshal(data, (*plainReport)(r))
	}
	*r = None().Report()
	r.Status, r.TabID, r.Warning = short.Status, short.TabID, short.Warning
	return nil
}

// None is the profile of a lease with no conditions.
func None() Profile {
	return Profile{
		CPU:     CPU{Rate: 1, Engine: EngineGovernor},
		Network: Network{Speed: Speed{Unlimited, Unlimited, 0}, Name: PresetNoThrottle, Engine: EngineCDP},
	}
}
