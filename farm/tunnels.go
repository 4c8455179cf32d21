package farm

import (
	"fmt"
	"net/http"
	"time"
)

// Limits of tunnels.
const (
	MaxTunnelPorts = 64
	// TunnelLife is how long a tunnel lasts after its holder has last read it.
	TunnelLife = 30 * time.Second
	// MaxTunnelWait is the longest that such a read waits for news.
	MaxTunnelWait = 10 * time.Second
)

// OpenTunnelRequest asks for a tunnel to the caller's machine.
type OpenTunnelRequest struct {
	Ports []int `json:"ports" doc:"The ports of localhost that lead to the caller; at most 64"`
}

// Check refuses what is no list of ports.
func (r OpenTunnelRequest) Check() error {
	if len(r.Ports) == 0 || len(r.Ports) > MaxTunnelPorts {
		return Invalid("a tunnel has 1 to %d ports, not %d", MaxTunnelPorts, len(r.Ports)).WithHint("Name those that the page uses.")
	}
	for _, port := range r.Ports {
		if port < 1 || port > 65535 {
			return Invalid("a tunnel's port is from 1 to 65535, not %d", port).WithHint("Name the port that your server listens on, such as 3000.")
		}
	}
	return nil
}

// Tunnel leads some ports of a lease's localhost to the machine that opened it.
type Tunnel struct {
	ID       string   `json:"id" doc:"The tunnel_id of sessions, audits and sweeps"`
	Ports    []int    `json:"ports"`
	Sessions []string `json:"sessions" doc:"Those that use it. Its holder connects to each"`
	Rev      int64    `json:"rev" doc:"Grows with each session that joins"`
}

// TunnelQuery says how to read a tunnel.
type TunnelQuery struct {
	After int64   `json:"after,omitempty" doc:"With wait_s: wait for a rev other than this"`
	WaitS float64 `json:"wait_s,omitempty" doc:"Seconds to wait, from 0 to 10"`
}

// TunnelReport says what a tunnel added to a run.
type TunnelReport struct {
	RTTMS   float64 `json:"rtt_ms" doc:"The usual round trip from the browser to the caller's machine"`
	AddedMS float64 `json:"added_ms" doc:"The part of it that the network's own latency could not take in"`
	StallMS float64 `json:"stall_ms" doc:"The most by which the tunnel once lagged behind the network's latency and bandwidth"`
	Spoiled bool    `json:"spoiled" doc:"The tunnel was slower than the conditions, so timings are too slow"`
}

func (r TunnelReport) String() string {
	return fmt.Sprintf("the tunnel's round trip of %g ms added %g ms to the network's latency, and it lagged by up to %g ms", r.RTTMS, r.AddedMS, r.StallMS)
}

// ErrTunnelClosed is the error for work whose tunnel is down. That may pass, so a sweep tries again.
func ErrTunnelClosed(format string, args ...any) *Error {
	return Errorf(http.StatusServiceUnavailable, CodeTunnelClosed, format, args...).
		WithHint("Keep the command that opened the tunnel running, check its connection to the farm, and try again.")
}
